zone: us-east5-b
device-type: b200-8
num-nodes: 16
reservation: r1,r2
authorized-networks: 10.0.0.0/8

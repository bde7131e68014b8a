zone: us-east5-b
tpu-type: v6e-16
spot: true
num-slices: 2
enable-pathways: true

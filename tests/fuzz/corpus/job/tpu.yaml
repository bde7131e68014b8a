name: train
project: p
location: us-east5
cluster: c
image: us-docker.pkg.dev/p/r/i:1
compute-type: v6e-16
num-slices: 2
spot: true
pathways: true
pathways-gcs-location: gs://b/p
mount: ["gs://b;/d;rw", "claim;/c"]
command: [python, train.py]

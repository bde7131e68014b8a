# muster run --file job.yaml
# muster run --file job.yaml --target kube --base-image IMAGE --image-repo REPOSITORY
name: line
num-nodes: 4
build-context: .
restarts: 2
env:
  OMP_NUM_THREADS: 1
command: [python, train.py]

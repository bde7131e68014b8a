name: train
num-nodes: 2
env: {A: 010, B: $(A)/$(JOBSET_NAME), C: }
label: [team=ml]
restarts: 2
restart-on-exit-codes: 3,4
grace-period: 1m
command: |
  echo "$A"

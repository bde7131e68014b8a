metadata: {labels: {version: 1.10}, annotations: {gone: null}}
spec:
  replicatedJobs:
    - name: main-job
      replicas: 2
      template:
        spec:
          template:
            spec:
              containers:
                - name: workload-container
                  env: [{name: A, $patch: delete}, {name: B, value: 010}]
                - {name: side, image: i}

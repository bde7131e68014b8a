spec: {replicatedJobs: [{name: main-job, replicas: 2147483648}]}

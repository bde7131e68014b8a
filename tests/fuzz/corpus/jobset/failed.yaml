jobset:
  metadata: {name: j, uid: u, annotations: {muster/settings: '{"version":1,"settings":{"name":"j"}}'}}
  spec:
    replicatedJobs:
    - {name: w, replicas: 2, template: {spec: {parallelism: 2, template: {spec: {containers: [{name: c-1}, {name: c-2}]}}}}}
  status: {restarts: 1, conditions: [{type: Failed, status: "True", reason: FailedJobs, message: m}]}
pods:
- metadata:
    name: p
    labels:
      jobset.sigs.k8s.io/jobset-uid: u
      jobset.sigs.k8s.io/replicatedjob-name: w
      jobset.sigs.k8s.io/restart-attempt: "1"
  spec: {nodeName: n}
  status:
    phase: Failed
    containerStatuses: [{name: c-1, state: {terminated: {exitCode: 137, reason: OOMKilled, message: m}}}]

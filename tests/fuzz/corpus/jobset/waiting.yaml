jobset:
  metadata: {name: j, uid: u}
  spec:
    replicatedJobs:
    - name: w
      template:
        spec:
          template:
            spec: &pod
              nodeSelector: {a: b}
              containers: [{name: c, image: i, command: [sh], env: [{name: TOKEN, value: secret}], resources: {limits: {cpu: 4}}}]
pods:
- metadata: {name: p, uid: p, labels: {jobset.sigs.k8s.io/jobset-uid: u, jobset.sigs.k8s.io/replicatedjob-name: w}}
  spec: *pod
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", message: 0/1 nodes are available}]}
parts:
- []
- []
- [{metadata: {name: e}, involvedObject: {uid: p}, reason: FailedScaleUp, message: GCE out of resources}]
- [{metadata: {name: n, labels: {a: b}}, spec: {taints: [{key: k, effect: NoSchedule}]}, status: {allocatable: {cpu: 2}}}]

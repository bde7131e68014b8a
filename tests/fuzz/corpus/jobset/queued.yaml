jobset:
  metadata: {name: j, uid: u, labels: {kueue.x-k8s.io/queue-name: q}}
  spec: {suspend: true, replicatedJobs: [{name: w, template: {spec: {template: {spec: {containers: [{name: c}]}}}}}]}
parts: [[], [], [], [], [], [], [], [], [],
  &workloads [{metadata: {name: w, namespace: ns, uid: w, labels: {kueue.x-k8s.io/job-uid: u}},
    spec: {queueName: q, podSets: [{name: w, count: 4, template: {spec: {containers: [{resources: {limits: {chip: 4}}}]}}}]},
    status: {conditions: [{type: QuotaReserved, status: "False", reason: Pending}]}}],
  *workloads,
  &queues [{metadata: {name: q, namespace: ns}, spec: {clusterQueue: cq}}],
  *queues,
  [{metadata: {name: cq}, spec: {cohortName: all, resourceGroups: [{coveredResources: [chip], flavors: [{name: f, resources: [{name: chip, nominalQuota: 8}]}]}]}}],
  [{metadata: {name: f}}],
  [{metadata: {name: all}, spec: {parentName: root}}]]

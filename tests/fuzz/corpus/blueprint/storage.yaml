blueprint_name: storage
vars: {project_id: p, deployment_name: d, region: us-east5, zone: us-east5-b}
deployment_groups:
- group: one
  modules:
  - id: net
    source: modules/network/vpc
    settings:
      subnetwork_name: nodes
      secondary_ranges:
        nodes:
        - {range_name: pods, ip_cidr_range: 10.4.0.0/14}
        - {range_name: services, ip_cidr_range: 10.0.32.0/20}
  - {id: gke, source: modules/scheduler/gke-cluster, use: [net], settings: {enable_gcsfuse_csi: true}}
  - {id: bucket, source: modules/file-system/cloud-storage-bucket, settings: {local_mount: /data}}
  - {id: share, source: modules/file-system/filestore, use: [net]}
  - {id: pv, source: modules/file-system/gke-persistent-volume, use: [gke, bucket], settings: {capacity_gib: 1}}
  - id: pool
    source: modules/compute/gke-node-pool
    use: [gke]
    settings:
      machine_type: ct6e-standard-4t
      placement_policy: {type: COMPACT, tpu_topology: 4x4}
      zones: [us-east5-b]
  - {id: job, source: modules/compute/gke-job-template, use: [pool, pv], settings: {command: [ls]}}

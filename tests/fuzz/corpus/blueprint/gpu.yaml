blueprint_name: gpu
vars: {project_id: p, deployment_name: d, region: us-east5, zone: $(vars.region)-b, labels: {v: 010}}
terraform_backend_defaults: {type: gcs, configuration: {bucket: state}}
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
  - {id: nets, source: modules/network/multivpc, settings: {network_name_prefix: g, network_count: 4}}
  - {id: sa, source: modules/project/service-account, settings: {name: nodes, project_roles: [viewer]}}
- group: two
  modules:
  - {id: gke, source: modules/scheduler/gke-cluster, use: [net, nets, sa], outputs: [instructions]}
  - id: pool
    source: modules/compute/gke-node-pool
    use: [gke, nets]
    settings: {machine_type: a3-highgpu-8g, static_node_count: 2, zones: [$(vars.zone)]}
  - id: apply
    source: modules/management/kubectl-apply
    use: [gke]
    settings:
      jobset: {install: true}
      apply_manifests: [{content: "{apiVersion: v1, kind: Namespace, metadata: {name: n}}"}]

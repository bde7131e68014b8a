# A cluster with JobSet, and a pool of CPU machines that grows from none to ten.
blueprint_name: cpu

vars:
  project_id:
  authorized_cidr: # who may reach the control plane: your address, with /32
  deployment_name: cpu
  region: us-central1
  version_prefix: "1.34."
  machine_type: n2-standard-32

deployment_groups:
- group: cluster
  modules:
  - id: network
    source: modules/network/vpc
    settings:
      subnetworks:
      - subnet_name: $(vars.deployment_name)-nodes
        subnet_region: $(vars.region)
        subnet_ip: 10.0.0.0/20
        subnet_private_access: true
      secondary_ranges_list:
      - subnetwork_name: $(vars.deployment_name)-nodes
        ranges:
        - {range_name: pods, ip_cidr_range: 10.64.0.0/14}
        - {range_name: services, ip_cidr_range: 10.68.0.0/20}

  - id: account
    source: modules/project/service-account
    settings:
      name: nodes
      project_roles: [container.defaultNodeServiceAccount, artifactregistry.reader]

  - id: cluster
    source: modules/scheduler/gke-cluster
    use: [network, account]
    settings:
      release_channel: REGULAR
      enable_private_endpoint: false
      master_authorized_networks:
      - {cidr_block: $(vars.authorized_cidr), display_name: operator}
    outputs: [instructions]

  - id: pool
    source: modules/compute/gke-node-pool
    use: [cluster, account]
    settings:
      auto_upgrade: true
      name: cpu
      threads_per_core: 2
      autoscaling_total_max_nodes: 10

  - id: installs
    source: modules/management/kubectl-apply
    use: [cluster]
    settings:
      jobset: {install: true}

# TPU v6e slices, with JobSet and a Kueue queue that holds all their chips.
blueprint_name: tpu-v6e

vars:
  project_id:
  authorized_cidr: # who may reach the control plane: your address, with /32
  deployment_name: tpu-v6e
  region: us-east5
  zone: us-east5-b
  version_prefix: "1.34."
  topology: 4x4
  num_slices: 1
  spot: false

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
      name: v6e
      machine_type: ct6e-standard-4t
      disk_type: hyperdisk-balanced
      zones: [$(vars.zone)]
      placement_policy: {type: COMPACT, tpu_topology: $(vars.topology)}

  - id: installs
    source: modules/management/kubectl-apply
    use: [cluster]
    settings:
      jobset: {install: true}
      kueue:
        install: true
        config_path: $(ghpc_stage("queue.yaml.tftpl"))
        config_template_vars:
          resource: google.com/tpu
          quota: $(vars.num_slices * pool.node_count_static * pool.tpu_chips_per_node)
          node_labels: {cloud.google.com/gke-tpu-accelerator: $(pool.tpu_accelerator_type)}

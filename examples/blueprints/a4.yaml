# Reserved A4 machines with GPUDirect RDMA, JobSet and a Kueue queue that holds all their GPUs.
blueprint_name: a4

vars:
  project_id:
  authorized_cidr: # who may reach the control plane: your address, with /32
  deployment_name: a4
  region:
  zone:
  reservation:
  static_node_count: 2
  version_prefix: "1.34."
  nccl_installer: https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/992db81257553607f1477945f1b3219632991829/gpudirect-rdma/nccl-rdma-installer.yaml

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

  - id: second-network
    source: modules/network/multivpc
    settings:
      network_name_prefix: $(vars.deployment_name)-host
      network_count: 1
      global_ip_address_range: 10.128.0.0/20
      subnetwork_cidr_suffix: 20
      enable_cloud_router: false
      enable_cloud_nat: false

  - id: rdma
    source: modules/network/gpu-rdma-vpc
    settings:
      network_name: $(vars.deployment_name)-rdma
      network_profile: projects/$(vars.project_id)/global/networkProfiles/$(vars.zone)-vpc-roce
      subnetworks_template: {name_prefix: $(vars.deployment_name)-rdma, ip_range: 10.129.0.0/17}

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
      additional_networks: &interfaces
        $(concat(second-network.additional_networks, rdma.subnetwork_interfaces_gke))
    outputs: [instructions]

  - id: pool
    source: modules/compute/gke-node-pool
    use: [cluster, account]
    settings:
      auto_upgrade: true
      name: a4
      machine_type: a4-highgpu-8g
      zones: [$(vars.zone)]
      additional_networks: *interfaces
      reservation_affinity:
        consume_reservation_type: SPECIFIC_RESERVATION
        specific_reservations: [{name: $(vars.reservation)}]

  - id: installs
    source: modules/management/kubectl-apply
    use: [cluster]
    settings:
      jobset: {install: true}
      kueue:
        install: true
        config_path: $(ghpc_stage("queue.yaml.tftpl"))
        config_template_vars:
          resource: nvidia.com/gpu
          quota: $(pool.static_gpu_count)
          node_labels: {cloud.google.com/gke-accelerator: nvidia-b200}
      apply_manifests: # Google's installer of NCCL's RDMA plug-in
      - source: $(vars.nccl_installer)

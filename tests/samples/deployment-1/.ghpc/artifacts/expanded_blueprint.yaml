blueprint_name: test
vars:
  project_id: demo-project
  deployment_name: demo
  region: us-central1
  zone: us-central1-a
deployment_groups:
- group: g1
  modules:
  - id: sa
    source: modules/project/service-account
    use: []
    settings:
      name: nodes
      project_roles:
      - logging.logWriter
      project_id: "$(vars.project_id)"
      deployment_name: "$(vars.deployment_name)"

sources += files(
  'blueprint.c',
  'blueprint_deploy.c',
  'blueprint_destroy.c',
  'config.c',
  'doctor.c',
  'doctor_google.c',
  'doctor_kube.c',
  'explain.c',
  'follow.c',
  'gke_settings.c',
  'select.c',
  'submit.c',
)

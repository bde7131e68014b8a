sources += files(
  'config.c',
  'doctor.c',
  'doctor_google.c',
  'doctor_kube.c',
  'follow.c',
  'gke_settings.c',
  'select.c',
  'submit.c',
)

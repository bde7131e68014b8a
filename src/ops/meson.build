sources += files(
  'config.c',
  'follow.c',
  'gke_settings.c',
  'select.c',
  'submit.c',
)

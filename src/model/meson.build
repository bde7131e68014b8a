sources += files(
  'job.c',
  'job_settings.c',
  'names.c',
  'quantity.c',
  'restart.c',
  'settings.c',
  'status.c',
  'variables.c',
)

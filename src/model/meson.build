sources += files(
  'accelerators.c',
  'job.c',
  'job_settings.c',
  'names.c',
  'quantity.c',
  'restart.c',
  'settings.c',
  'shape.c',
  'shape_parse.c',
  'status.c',
  'topology.c',
  'variables.c',
)

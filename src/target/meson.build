sources += files(
  'local/gang.c',
  'local/launch.c',
  'local/local.c',
  'local/logs.c',
  'local/record.c',
  'local/store.c',
  'local/supervisor.c',
  'target.c',
)

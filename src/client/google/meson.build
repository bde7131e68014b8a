sources += files(
  'artifacts.c',
  'call.c',
  'config.c',
  'credential.c',
  'fault.c',
  'gke.c',
  'google.c',
  'grant.c',
  'jwt.c',
  'logging.c',
  'operation.c',
  'subject.c',
)

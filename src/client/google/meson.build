sources += files(
  'call.c',
  'config.c',
  'credential.c',
  'fault.c',
  'google.c',
  'grant.c',
  'jwt.c',
  'operation.c',
  'subject.c',
)

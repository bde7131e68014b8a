sources += files(
  'reference.c',
  'registry.c',
  'registry_auth.c',
  'registry_login.c',
  'websocket.c',
  'wire.c',
)
subdir('google')
subdir('kube')

sources += files(
  'marker.c',
  'reference.c',
  'registry.c',
  'registry_auth.c',
  'registry_login.c',
  'ssh.c',
  'ssh_host.c',
  'websocket.c',
  'wire.c',
)
subdir('google')
subdir('kube')

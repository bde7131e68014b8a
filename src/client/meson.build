sources += files(
  'reference.c',
  'registry.c',
  'registry_auth.c',
  'registry_login.c',
)
subdir('google')
subdir('kube')

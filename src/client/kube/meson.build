sources += files(
  'connect.c',
  'kube.c',
  'kubeconfig.c',
  'plugin.c',
  'watch.c',
)

sources += files(
  'connect.c',
  'kube.c',
  'kubeconfig.c',
  'plugin.c',
  'stream.c',
  'watch.c',
)

sources += files(
  'connect.c',
  'exec.c',
  'forward.c',
  'kube.c',
  'kubeconfig.c',
  'lanes.c',
  'plugin.c',
  'watch.c',
)

sources += files(
  'layout.c',
  'manifest.c',
  'object.c',
  'observe.c',
  'pod.c',
  'stored.c',
  'wrapper.c',
)

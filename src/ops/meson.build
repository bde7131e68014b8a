sources += files(
  'config.c',
  'follow.c',
  'select.c',
  'submit.c',
)

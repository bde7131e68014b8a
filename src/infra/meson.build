sources += files(
  'addon.c',
)

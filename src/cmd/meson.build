sources += files(
  'commands.c',
  'console.c',
  'help.c',
  'parse.c',
)

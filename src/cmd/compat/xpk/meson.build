sources += files(
  'argparse.c',
  'commands.c',
  'config.c',
  'xpk.c',
)

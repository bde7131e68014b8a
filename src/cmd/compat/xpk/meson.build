sources += files(
  'argparse.c',
  'cluster_change.c',
  'cluster_show.c',
  'commands.c',
  'config.c',
  'storage.c',
  'xpk.c',
)

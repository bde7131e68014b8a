sources += files(
  'argparse.c',
  'cluster_change.c',
  'cluster_show.c',
  'commands.c',
  'config.c',
  'slurm.c',
  'slurm_batch.c',
  'slurm_job.c',
  'slurm_shell.c',
  'storage.c',
  'xpk.c',
)

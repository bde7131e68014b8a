# shellcheck shell=sh disable=SC2154
# The small commands that a Slurm script expects to find, besides srun.

scontrol_main() {
  case "$1 $2" in
    'show hostname' | 'show hostnames') echo "${3-$SLURM_JOB_NODELIST}" | tr , '\n' ;;
    *) fail "only 'show hostnames' works here" ;;
  esac
}

# Answers for the node in _b_host, or else the first.
hostname_main() {
  case $1 in
    -i | -I | --ip-address | --all-ip-addresses) address_of "${_b_host:-$SLURM_JOB_FIRST_NODE}" ;;
    *) echo "${_b_host:-$SLURM_JOB_FIRST_NODE}" ;;
  esac
}

module_main() {
  note "skipped '$*', as there are no modules here"
}

ml_main() {
  module_main "$@"
}

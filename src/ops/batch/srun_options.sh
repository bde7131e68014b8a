# shellcheck shell=sh disable=SC2015,SC2034
# Reads srun's options into the variables that srun.sh acts on.

# Sets _b_value, and _b_used to how many words the option has.
take_value() {
  case $1 in
    --*=*) _b_value=${1#*=} ;;
    --* | -?) _b_value=$2 _b_used=2 && [ $# -gt 1 ] || fail "$1: needs a value" ;;
    *) _b_value=${1#-?} ;;
  esac
}

take_count() {
  take_value "$@"
  _b_value=${_b_value%%-*}
  case $_b_value in '' | *[!0-9]* | 0?*) fail "$1: '$_b_value' is not a number" ;; esac
}

take_file() {
  take_value "$@"
  case $_b_value in all) _b_value= ;; none) _b_value=/dev/null ;; esac
}

# take_gpus [TYPE:]COUNT
take_gpus() {
  case ${1##*:} in '' | *[!0-9]*) _b_gpus=1 ;; *) _b_gpus=${1##*:} ;; esac
}

read_option() {
  _b_used=1
  case ${1%%=*} in
    -n* | --ntasks) take_count "$@" && _b_tasks=$_b_value ;;
    -N* | --nodes) take_count "$@" && _b_nodes=$_b_value ;;
    --ntasks-per-node | --tasks-per-node) take_count "$@" && _b_per_node=$_b_value ;;
    -r* | --relative) take_count "$@" && _b_skip=$_b_value ;;
    -w* | --nodelist) take_value "$@" && _b_only=$_b_value ;;
    -x* | --exclude) take_value "$@" && _b_except=$_b_value ;;
    -i* | --input) take_file "$@" && _b_input=$_b_value ;;
    -o* | --output) take_file "$@" && _b_output=$_b_value ;;
    -e* | --error) take_file "$@" && _b_error=$_b_value ;;
    --open-mode) take_value "$@" && _b_open_mode=$_b_value ;;
    --gpus-per-task) take_value "$@" && export SLURM_GPUS_PER_TASK="${_b_value##*:}" ;;
    --gpu-bind) take_value "$@" && export SLURM_GPU_BIND="$_b_value" ;;
    -G* | --gpus | --gpus-per-node) take_value "$@" && take_gpus "$_b_value" ;;
    --gres)
      take_value "$@"
      case ,$_b_value in *,gpu*) _b_value=${_b_value#*gpu} && take_gpus "${_b_value%%,*}" ;; *) _b_gpus=0 ;; esac
      ;;
    --exclusive | --exact) _b_exact=1 ;;
    --overlap) _b_overlap=1 ;;
    -c* | --cpus-per-task) take_count "$@" && export SLURM_CPUS_PER_TASK="$_b_value" ;;
    -D* | --chdir) take_value "$@" && { cd "$_b_value" || exit; } ;;
    --export)
      take_value "$@"
      _b_value=$_b_value,
      while [ -n "$_b_value" ]; do
        case ${_b_value%%,*} in *=*) export "${_b_value%%,*}" ;; esac
        _b_value=${_b_value#*,}
      done
      ;;
    -l | --label) _b_label=1 ;;
    -K* | --kill-on-bad-exit) case $1 in *0) _b_kill= ;; *) _b_kill=1 ;; esac ;;
    -[luQvOsE][!-]*) read_option "${1%"${1#-?}"}" && _b_value=${1#-?} && shift &&
      read_option "-$_b_value" "$@" ;;
    --multi-prog | --het-group | --test-only) fail "${1%%=*}: is not supported" ;;
    -[uQvOsEkX] | --unbuffered | --quiet | --verbose | --overcommit | --oversubscribe | \
      --preserve-env | --pty | --no-kill) ;;
    -[AJWmp]* | --account | --cpu[-_]bind | --cpus-per-gpu | --distribution | --hint | --job-name | \
      --jobid | --mem | --mem-* | --partition | --threads-per-core | --wait) take_value "$@" ;;
    -[tC]* | --time | --constraint | --mpi | --container-image | --container-mounts | \
      --container-name | --container-workdir) take_value "$@" && note_skipped "$1" ;;
    --no-container-* | --container-writable | --container-remap-root) note_skipped "$1" ;;
    *) case $1 in --*=*) note_skipped "$1" ;; *) fail "$1: no such option is known" ;; esac ;;
  esac
}

note_skipped() {
  [ "$SLURM_NODEID" != 0 ] || note "skipped ${1%%=*}, which has no meaning here"
}

# Sets _b_used to how many of the words are options.
read_options() {
  _b_tasks='' _b_nodes='' _b_per_node='' _b_skip=0 _b_only='' _b_except='' _b_label=''
  _b_input='' _b_output='' _b_error='' _b_kill=${SLURM_KILL_BAD_EXIT#0}
  _b_gpus='' _b_exact='' _b_overlap='' _b_words=$#
  while case $1 in --) shift && false ;; -?*) ;; *) false ;; esac do
    read_option "$@"
    shift "$_b_used"
  done
  [ $# -gt 0 ] || fail "there is no command to run"
  _b_used=$((_b_words - $#))
}

# shellcheck shell=sh disable=SC2015,SC2086,SC2154
# Slurm's commands, for a script that runs on every node. Each node's srun starts that node's share
# of the tasks, so the nodes need no way to reach each other.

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

read_option() {
  _b_used=1
  case ${1%%=*} in
    -n* | --ntasks) take_count "$@" && _b_tasks=$_b_value ;;
    -N* | --nodes) take_count "$@" && _b_nodes=$_b_value ;;
    --ntasks-per-node | --tasks-per-node) take_count "$@" && _b_per_node=$_b_value ;;
    -r* | --relative) take_count "$@" && _b_skip=$_b_value ;;
    -w* | --nodelist) take_value "$@" && _b_only=$_b_value ;;
    -x* | --exclude) take_value "$@" && _b_except=$_b_value ;;
    -i* | --input) take_value "$@" && _b_input=$_b_value ;;
    -o* | --output) take_value "$@" && _b_output=$_b_value ;;
    -e* | --error) take_value "$@" && _b_error=$_b_value ;;
    --open-mode) take_value "$@" && _b_open_mode=$_b_value ;;
    --gpus-per-task) take_value "$@" && export SLURM_GPUS_PER_TASK="${_b_value##*:}" ;;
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
    -[uQvOsEkX] | --unbuffered | --quiet | --verbose | --exclusive | --exact | --overlap | \
      --overcommit | --oversubscribe | --preserve-env | --pty | --no-kill) ;;
    -[AGJWmp]* | --account | --cpu[-_]bind | --cpus-per-gpu | --distribution | --gpu-bind | --gpus | \
      --gpus-per-node | --gres | --hint | --job-name | --jobid | --mem | --mem-* | --partition | \
      --threads-per-core | --wait) take_value "$@" ;;
    -[tC]* | --time | --constraint | --mpi | --container-image | --container-mounts | \
      --container-name | --container-workdir) take_value "$@" && note_skipped "$1" ;;
    --no-container-* | --container-writable | --container-remap-root) note_skipped "$1" ;;
    *) case $1 in --*=*) note_skipped "$1" ;; *) fail "$1: no such option is known" ;; esac ;;
  esac
}

note_skipped() {
  [ "$SLURM_NODEID" != 0 ] || echo "srun: skipped ${1%%=*}, which has no meaning here" >&2
}

# Sets _b_list and _b_nodes to the step's nodes, and _b_place to this node's among them, if any.
choose_nodes() {
  _b_rest=$SLURM_JOB_NODELIST, _b_most=${_b_nodes:-$SLURM_NNODES} _b_list='' _b_place='' _b_i=0
  if [ -n "$_b_tasks" ]; then
    [ -z "$_b_per_node" ] || [ -n "$_b_nodes" ] ||
      _b_most=$(((_b_tasks + _b_per_node - 1) / _b_per_node))
    [ "$_b_tasks" -ge "$_b_most" ] || _b_most=$_b_tasks
  fi
  while [ -n "$_b_rest" ] && [ $_b_i -lt "$_b_most" ]; do
    _b_name=${_b_rest%%,*} _b_rest=${_b_rest#*,}
    [ $((_b_skip -= 1)) -lt 0 ] || continue
    case ,${_b_only:-$_b_name}, in *,"$_b_name",*) ;; *) continue ;; esac
    case ,$_b_except, in *,"$_b_name",*) continue ;; esac
    [ "$_b_name" != "$SLURMD_NODENAME" ] || _b_place=$_b_i
    _b_list=$_b_list${_b_list:+,}$_b_name _b_i=$((_b_i + 1))
  done
  [ $_b_i -gt 0 ] && { [ $_b_i = "$_b_most" ] || [ -z "$_b_nodes" ]; } ||
    fail "the job has $SLURM_NNODES node(s), and not those that this step asks for"
  if [ -z "$_b_tasks" ] && [ $_b_i = "$SLURM_NNODES" ] && [ -z "$_b_per_node" ]; then
    _b_tasks=$SLURM_NTASKS
  fi
  : "${_b_tasks:=$((_b_i * ${_b_per_node:-${SLURM_NTASKS_PER_NODE:-1}}))}"
  _b_nodes=$_b_i
}

bind_gpus() {
  _b_i=$((SLURM_LOCALID * SLURM_GPUS_PER_TASK))
  CUDA_VISIBLE_DEVICES=$(echo "${CUDA_VISIBLE_DEVICES:-$(seq -s , 0 63)}," |
    cut -d , -f $((_b_i + 1))-$((_b_i + SLURM_GPUS_PER_TASK)))
  export CUDA_VISIBLE_DEVICES
}

# Where the script itself is the task, xpk counts each as a job of an array.
number_as_xpk() {
  export JOB_CONTAINER_INDEX="$SLURM_LOCALID"
  [ -n "$MUSTER_TASK" ] || export SLURM_JOB_ID=$((SLURM_PROCID + 1)) \
    SLURM_JOBID=$((SLURM_PROCID + 1)) SLURM_ARRAY_TASK_ID="$SLURM_PROCID" SLURM_ARRAY_TASK_MIN=0 \
    SLURM_ARRAY_TASK_COUNT="$SLURM_NTASKS" SLURM_ARRAY_TASK_MAX=$((SLURM_NTASKS - 1))
}

start_labels() {
  _b_pipe=$_b_dir/pipe.$$.$SLURM_PROCID.label$1
  mkfifo "$_b_pipe" || exit
  ( (
    trap '' TERM INT
    while IFS= read -r _b_line || [ -n "$_b_line" ]; do
      printf '%s: %s\n' "$SLURM_PROCID" "$_b_line"
    done <"$_b_pipe" >&"$1"
    rm -f "$_b_pipe"
  ) &)
}

# exec_task LOCAL_ID COMMAND...: PyTorch's variables follow, unless the script has set its own.
exec_task() {
  export SLURM_LOCALID="$1" SLURM_PROCID=$((_b_first + $1))
  shift
  if [ -n "$RANK" ]; then
    [ "$RANK" != "${_b_given%% *}" ] || RANK=$SLURM_PROCID
    [ "$LOCAL_RANK" != 0 ] || [ -n "$SLURM_GPUS_PER_TASK" ] || LOCAL_RANK=$SLURM_LOCALID
    [ "$WORLD_SIZE" != "${_b_given##* }" ] || WORLD_SIZE=$SLURM_NTASKS
  fi
  [ "${SLURM_GPUS_PER_TASK:-0}" = 0 ] || [ $_b_count = 1 ] || bind_gpus
  [ -z "$_b_each" ] || number_as_xpk
  [ -z "$_b_label" ] || { start_labels 1 && exec >"$_b_pipe" && start_labels 2 && exec 2>"$_b_pipe"; }
  exec_with_files "$_b_input" "$_b_output" "$_b_error" "$@"
}

# Sets _b_code to the highest of the tasks' codes, or with -K to the one that made it stop the rest.
await_tasks() {
  _b_code=0 _b_stopped=
  while [ -n "$_b_pids" ]; do
    _b_alive=
    for _b_pid in $_b_pids; do
      if kill -0 "$_b_pid" 2>/dev/null; then
        _b_alive="$_b_alive $_b_pid"
      else
        wait "$_b_pid"
        _b_value=$?
        [ -n "$_b_stopped" ] || [ $_b_value -le $_b_code ] || _b_code=$_b_value
      fi
    done
    _b_pids=$_b_alive
    # shellcheck disable=SC2086
    [ $_b_code = 0 ] || [ -z "$_b_kill" ] || [ -n "$_b_stopped" ] ||
      { _b_stopped=1 && kill $_b_pids 2>/dev/null; }
    [ -z "$_b_pids" ] || sleep 0.2 || sleep 1
  done
}

# Each task reads a file on standard input from its start; a pipe goes to the first alone.
run_tasks() {
  _b_pids='' _b_i=0
  trap 'kill $_b_pids 2>/dev/null' TERM
  trap 'kill -USR1 $_b_pids 2>/dev/null' USR1
  exec 8<&0
  while [ $_b_i -lt $_b_count ]; do
    (exec_task $_b_i "$@") <&8 8<&- &
    _b_pids="$_b_pids $!" _b_i=$((_b_i + 1))
    if [ -f /dev/stdin ]; then exec 8</dev/stdin; else exec 8</dev/null; fi
  done
  await_tasks
  await_copies $$.
  exit $_b_code
}

# Steps are numbered in the order of their start.
take_step_id() {
  export SLURM_STEP_ID=0
  until mkdir "$_b_dir/step.$SLURM_STEP_ID" 2>/dev/null || [ ! -d "$_b_dir/step.$SLURM_STEP_ID" ]; do
    SLURM_STEP_ID=$((SLURM_STEP_ID + 1))
  done
}

srun_main() {
  _b_tasks='' _b_nodes='' _b_per_node='' _b_skip=0 _b_only='' _b_except='' _b_label=''
  _b_input='' _b_output='' _b_error='' _b_kill=${SLURM_KILL_BAD_EXIT#0}
  while case $1 in --) shift && false ;; -?*) ;; *) false ;; esac do
    read_option "$@"
    shift $_b_used
  done
  [ $# -gt 0 ] || fail "there is no command to run"
  [ -z "$_b_in_step" ] || exec "$@"
  take_step_id
  choose_nodes
  # Scripts ask this of one node to learn where to meet, and every copy needs the answer.
  if [ "$1" = hostname ] && [ "$_b_tasks" = 1 ] && [ "$SLURM_NNODES" != 1 ]; then
    _b_host=$_b_list hostname_main "$2"
    exit
  fi
  [ -n "$_b_place" ] || exit 0
  deal_tasks "$_b_tasks" "$_b_nodes" "$_b_place"
  case $PATH in *"$_b_dir/first:"*) PATH=${PATH%%"$_b_dir/first:"*}${PATH#*"$_b_dir/first:"} ;; esac
  [ "$BASH_ENV" != "$_b_dir/seed" ] || BASH_ENV=$_b_bash_env
  export _b_in_step=1 SLURM_NTASKS="$_b_tasks" SLURM_NPROCS="$_b_tasks" SLURM_NNODES="$_b_nodes" \
    SLURM_NODEID="$_b_place" SLURM_TASKS_PER_NODE="$_b_spread" SLURM_STEPID="$SLURM_STEP_ID" \
    SLURM_STEP_NODELIST="$_b_list" SLURM_STEP_NUM_NODES="$_b_nodes" \
    SLURM_STEP_NUM_TASKS="$_b_tasks" SLURM_STEP_TASKS_PER_NODE="$_b_spread"
  [ $_b_count != 1 ] || [ -n "$_b_output$_b_error$_b_label" ] || exec_task 0 "$@"
  run_tasks "$@"
}

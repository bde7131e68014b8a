# shellcheck shell=sh disable=SC2154
# What each node of a batch job runs: it sets the SLURM_* variables, puts srun and its kin on PATH,
# and runs the script. Names that start with _b_ overwrite none of the user's variables.
# Arguments: the texts of library.sh, of the commands and of the script; MODE, DIR, INPUT, OUTPUT,
# ERROR, OPEN_MODE, the variables to unset; then the script's own. MODE is "node", or "task" to run
# it once for each task.
_b_library=$1 _b_tools=$2 _b_text=$3 _b_mode=$4 _b_chdir=$5 _b_input=$6 _b_output=$7 _b_error=$8
export _b_open_mode="$9"
shift 9
eval "unset $1 SLURM_STEP_ID SLURM_RESTART_COUNT"
shift
eval "$_b_library"

name_nodes() {
  _b_i=0 SLURM_JOB_NODELIST=
  while [ $_b_i -lt "$SLURM_NNODES" ]; do
    case $_b_i:$MASTER_ADDR in
      0:*) _b_name=$MASTER_ADDR ;;
      *:127.0.0.1) _b_name=127.0.$((_b_i / 250)).$((_b_i % 250 + 1)) ;;
      *-0-0."$MUSTER_JOB")
        _b_size=$((SLURM_NNODES / MUSTER_NUM_SLICES))
        _b_name=${MASTER_ADDR%-0-0."$MUSTER_JOB"}-$((_b_i / _b_size))-$((_b_i % _b_size)).$MUSTER_JOB
        ;;
      *) _b_name=node-$_b_i ;;
    esac
    [ $_b_i != "$SLURM_NODEID" ] || export SLURMD_NODENAME="$_b_name"
    SLURM_JOB_NODELIST=$SLURM_JOB_NODELIST${SLURM_JOB_NODELIST:+,}$_b_name _b_i=$((_b_i + 1))
  done
  export SLURM_JOB_NODELIST SLURM_NODELIST="$SLURM_JOB_NODELIST" SLURM_JOB_FIRST_NODE="$MASTER_ADDR"
}

set_variables() {
  export SLURM_NNODES="$MUSTER_WORLD_SIZE" SLURM_NODEID="$MUSTER_RANK" SLURM_LOCALID=0
  if [ -n "$SLURM_ARRAY_TASK_COUNT" ]; then
    export SLURM_ARRAY_TASK_ID="$MUSTER_TASK"
    SLURM_NNODES=1 SLURM_NODEID=0 SLURM_JOB_ID=$((SLURM_JOB_ID + MUSTER_RANK))
  fi
  export SLURM_NTASKS="${SLURM_NTASKS:-$((SLURM_NNODES * ${SLURM_NTASKS_PER_NODE:-1}))}"
  deal_tasks "$SLURM_NTASKS" "$SLURM_NNODES" "$SLURM_NODEID"
  export SLURM_PROCID="$_b_first" SLURM_TASKS_PER_NODE="$_b_spread" SLURM_NPROCS="$SLURM_NTASKS" \
    SLURM_JOBID="$SLURM_JOB_ID" SLURM_JOB_NUM_NODES="$SLURM_NNODES" SLURM_SUBMIT_DIR="$PWD"
  [ "$MUSTER_ATTEMPT" = 0 ] || export SLURM_RESTART_COUNT="$MUSTER_ATTEMPT"
  if [ -n "$SLURM_GPUS_ON_NODE" ]; then
    export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES:-$(seq -s , 0 $((SLURM_GPUS_ON_NODE - 1)))}"
    export SLURM_JOB_GPUS="$CUDA_VISIBLE_DEVICES"
  fi
  export _b_given="$RANK $LOCAL_RANK $WORLD_SIZE" _b_in_step='' _b_each=''
  name_nodes
}

install_tool() {
  printf '#!/bin/sh\n%s\n%s\n%s_main "$@"\n' "$_b_library" "$_b_tools" "$1" >"$_b_dir/$2/$1" &&
    chmod +x "$_b_dir/$2/$1"
}

# A script with srun in it was written to run on the first node alone, so its copies are made to
# agree on that node's name and on $RANDOM.
plays_first_node() {
  [ "$_b_mode" = node ] && [ "$SLURM_NNODES" != 1 ] && case $_b_text in *srun*) ;; *) false ;; esac
}

# What the script's shell reads first. A login shell has replaced PATH by then, and busybox may
# prefer its own hostname to any on PATH.
# shellcheck disable=SC2016
print_prelude() {
  echo 'BASH_ENV=$_b_bash_env; [ -z "$BASH_ENV" ] || [ -z "${BASH-}" ] || . "$BASH_ENV"'
  echo 'case $PATH in *"$_b_dir/bin:"*) ;; *) PATH=$_b_dir/bin:$PATH ;; esac'
  ! plays_first_node || echo 'RANDOM=$SLURM_JOB_ID HOSTNAME=$SLURM_JOB_FIRST_NODE' \
    '; hostname() { "$_b_dir/first/hostname" "$@"; }'
}

install_files() {
  mkdir "$_b_dir/bin" "$_b_dir/first" && printf %s "$_b_text" >"$_b_dir/script" &&
    chmod +x "$_b_dir/script" && print_prelude >"$_b_dir/prelude" &&
    install_tool srun bin && install_tool scontrol bin || return
  for _b_name in module ml; do
    command -v $_b_name >/dev/null || install_tool $_b_name bin || return
  done
  PATH=$_b_dir/bin:$PATH
  export _b_bash_env="$BASH_ENV" BASH_ENV="$_b_dir/prelude"
  ! plays_first_node || { install_tool hostname first && PATH=$_b_dir/first:$PATH; }
}

_b_dir=$(mktemp -d "${TMPDIR:-/tmp}/batch.XXXXXX") || fail "there is no place to put the script"
export _b_dir
trap 'await_copies ""; rm -rf "$_b_dir"' EXIT
trap : TERM INT
set_variables
install_files || fail "cannot write to $_b_dir"
[ -z "$_b_chdir" ] || cd "$_b_chdir" || fail "--chdir: cannot enter $_b_chdir"

read -r _b_line <"$_b_dir/script"
case $_b_line in
  '#!'*) read -r _b_program _b_word <<END ;;
${_b_line#??}
END
  *) _b_program=$(command -v bash || echo /bin/sh) _b_word= ;;
esac
command -v "$_b_program" >/dev/null || fail "the script's first line asks for $_b_program, which is not here" 127
set -- "$_b_dir/script" "$@"
# Only bash reads BASH_ENV.
# shellcheck disable=SC2016
case ${_b_program##*/}:$_b_word in
  sh: | sh:-[a-z]* | env:sh | zsh: | zsh:-[a-z]* | env:zsh) set -- -c '. "$_b_dir/prelude"; . "$0"' "$@" ;;
esac
set -- "$_b_program" ${_b_word:+"$_b_word"} "$@"

if [ "$_b_mode" = task ]; then
  case $_b_text in *FIRST_NODE_IP*) _b_patience=60 ;; *) _b_patience=3 ;; esac
  SLURM_JOB_FIRST_NODE_IP=$(address_of "$SLURM_JOB_FIRST_NODE" $_b_patience)
  export SLURM_JOB_FIRST_NODE_IP
  _b_each=1 srun -K -i "$_b_input" -o "$_b_output" -e "$_b_error" "$@"
else
  (exec_with_files "$_b_input" "$_b_output" "$_b_error" "$@")
fi
exit

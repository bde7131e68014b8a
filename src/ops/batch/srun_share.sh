# shellcheck shell=sh disable=SC2154
# Which of a node's GPUs and CPUs a step and its tasks get. A file stands for each one that is taken.

# release KIND NUMBERS
release() {
  for _b_i in $2; do rm -f "$_b_dir/$1.$_b_i"; done
}

# claim KIND COUNT TOTAL: waits until that many are free, and sets _b_got to their numbers, from 1.
# A step that takes all, or whose job named no amount, does not wait.
claim() {
  _b_got=
  [ "$2" -lt "${3:-0}" ] || return 0
  while :; do
    _b_got='' _b_i=0 _b_left=$2
    set -C
    while [ "$_b_left" -gt 0 ] && [ $((_b_i += 1)) -le "$3" ]; do
      ! true 2>/dev/null >"$_b_dir/$1.$_b_i" || _b_got="${_b_got:+$_b_got }$_b_i" _b_left=$((_b_left - 1))
    done
    set +C
    [ "$_b_left" -gt 0 ] || return 0
    release "$1" "$_b_got"
    note_once "$1" "a step waits for ${1}s that other steps have; --overlap would share them"
    sleep 1
  done
}

# keep_gpus FIELDS: as cut counts them.
keep_gpus() {
  CUDA_VISIBLE_DEVICES=$(echo "${CUDA_VISIBLE_DEVICES:-$(seq -s , 0 63)}," | cut -d , -f "$1")
  export CUDA_VISIBLE_DEVICES
}

# So that `srun -n1 ... &` in a loop takes turns. Steps of several nodes do not, since each node
# could let a different one in first, and each would wait for its other half.
take_share() {
  _b_own_gpus='' _b_own_cpus=''
  [ "$_b_nodes" = 1 ] && [ -z "$_b_overlap" ] || return 0
  trap 'release GPU "$_b_own_gpus"; release CPU "$_b_own_cpus"' EXIT
  trap 'exit 143' TERM
  claim GPU "${_b_gpus:-$((_b_count * ${SLURM_GPUS_PER_TASK:-0}))}" "$SLURM_GPUS_ON_NODE"
  _b_own_gpus=$_b_got
  [ -z "$_b_got" ] || keep_gpus "$(echo "$_b_got" | tr ' ' ,)"
  [ -n "$_b_exact" ] || return 0
  claim CPU $((_b_count * ${SLURM_CPUS_PER_TASK:-1})) "$SLURM_CPUS_ON_NODE"
  _b_own_cpus=$_b_got
}

binds_gpus() {
  [ "${SLURM_GPUS_PER_TASK:-0}" != 0 ] && [ "${SLURM_GPU_BIND#verbose,}" != none ]
}

bind_gpus() {
  _b_i=$((SLURM_LOCALID * SLURM_GPUS_PER_TASK))
  keep_gpus $((_b_i + 1))-$((_b_i + SLURM_GPUS_PER_TASK))
}

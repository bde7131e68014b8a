# shellcheck shell=sh disable=SC2154
# The functions that start.sh and the commands that it installs share.

note() {
  printf '%s\n' "${0##*/}: $1" >&2
}

# note_once KEY TEXT: once on each node.
note_once() {
  [ -d "$_b_dir/said.$1" ] || ! mkdir "$_b_dir/said.$1" 2>/dev/null || note "$2"
}

fail() {
  note "$1"
  exit "${2:-1}"
}

# deal_tasks TASKS NODES NODE: in blocks, the larger ones first. Sets _b_first and _b_count for that
# node, and _b_spread in the form of SLURM_TASKS_PER_NODE.
deal_tasks() {
  set -- $(($1 / $2)) $(($1 % $2)) "$2" "$3"
  _b_count=$(($1 + ($4 < $2))) _b_first=$(($1 * $4 + ($4 < $2 ? $4 : $2)))
  _b_spread="$1(x$(($3 - $2)))"
  [ $(($3 - $2)) != 1 ] || _b_spread=$1
  case $2 in
    0) ;;
    1) _b_spread="$(($1 + 1)),$_b_spread" ;;
    *) _b_spread="$(($1 + 1))(x$2),$_b_spread" ;;
  esac
}

# address_of NAME [SECONDS]: a pod's name resolves only while it runs. Failing that, the name serves.
address_of() {
  case $1 in *[!0-9.]*) ;; *) echo "$1" && return ;; esac
  _b_left=${2:-120}
  while [ $((_b_left -= 1)) -gt 0 ]; do
    if [ "$1" = "$SLURMD_NODENAME" ] && _b_found=$(PATH=${PATH#*"$_b_dir/bin:"} hostname -i); then
      :
    elif command -v getent >/dev/null; then
      _b_found=$(getent hosts "$1")
    elif command -v ping >/dev/null; then
      _b_found=$(ping -c 1 -W 1 "$1")
      _b_found=${_b_found#*\(}
    else
      break
    fi 2>/dev/null
    [ -z "$_b_found" ] || { echo "${_b_found%%[) ]*}" && return; }
    sleep 1
  done
  echo "$1"
}

# Sets _b_path to what a file name pattern stands for, and _b_symbols to the letters that it has.
# Under xpk, %n is the pod's index and %t the array's.
expand_pattern() {
  _b_rest=$1 _b_path='' _b_symbols=''
  case $1 in *\\*) _b_path=$(printf %s "$1" | tr -d '\134') && return ;; esac
  while [ "${_b_rest#*%}" != "$_b_rest" ]; do
    _b_path=$_b_path${_b_rest%%%*} _b_rest=${_b_rest#*%}
    _b_width=${_b_rest%%[!0-9]*}
    _b_rest=${_b_rest#"$_b_width"}
    _b_symbol=${_b_rest%"${_b_rest#?}"} _b_number='' _b_word=''
    _b_rest=${_b_rest#?} _b_symbols=$_b_symbols$_b_symbol
    case $_b_symbol in
      A) _b_number=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID} ;;
      a) _b_number=${SLURM_ARRAY_TASK_ID:-4294967294} ;;
      b) _b_number=$((${SLURM_ARRAY_TASK_ID:-0} % 10)) ;;
      j) _b_number=$SLURM_JOB_ID ;;
      J) _b_number=$SLURM_JOB_ID _b_word=${SLURM_STEP_ID:+.$SLURM_STEP_ID} ;;
      n) _b_number=${_b_each:+$MUSTER_RANK} _b_number=${_b_number:-$SLURM_NODEID} ;;
      s) _b_number=$SLURM_STEP_ID _b_word=${SLURM_STEP_ID-batch} _b_word=${_b_word##[0-9]*} ;;
      t) _b_number=${_b_each:+$SLURM_ARRAY_TASK_ID} _b_number=${_b_number:-$SLURM_PROCID} ;;
      N) _b_word=$(uname -n) _b_word=${_b_word%%.*} ;;
      u) _b_word=$SLURM_JOB_USER ;;
      x) _b_word=$SLURM_JOB_NAME ;;
      %) _b_word=% ;;
      *) _b_word=%$_b_width$_b_symbol ;;
    esac
    [ -z "$_b_number" ] || _b_number=$(printf "%0${_b_width:-1}d" "$_b_number")
    _b_path=$_b_path$_b_number$_b_word
  done
  _b_path=$_b_path$_b_rest
}

# To empty a file that others write to could lose their lines.
has_one_writer() {
  [ "$MUSTER_ATTEMPT" = 0 ] && [ "$_b_open_mode" != append ] || return
  [ -z "$MUSTER_TASK" ] || case $_b_each$_b_symbols in *[ajJ]* | 1*[nt]*) ;; *) return 1 ;; esac
  case ${_b_in_step:+$SLURM_NTASKS}:$SLURM_NNODES:$_b_symbols in
    1:* | :1:* | *t* | :*n*) ;;
    *) [ -n "$_b_each" ] && case $_b_symbols in *[ajJ]*) ;; *) return 1 ;; esac ;;
  esac
}

# start_copy PATTERN FD: sets _b_pipe to a pipe whose bytes go to both. It is removed when drained,
# and its .open when the file is closed, which on a bucket is when it is uploaded.
start_copy() {
  expand_pattern "$1"
  case $_b_path in ?*/*) mkdir -p -- "${_b_path%/*}" ;; esac
  ! has_one_writer || true >"$_b_path"
  true >>"$_b_path" || fail "cannot write to $_b_path"
  _b_pipe=$_b_dir/pipe.$$.$SLURM_PROCID.$2
  mkfifo "$_b_pipe" && true >"$_b_pipe.open" || exit
  ( (
    trap '' TERM INT
    { cat "$_b_pipe"; rm -f "$_b_pipe"; } | tee -a -- "$_b_path" >&"$2"
    rm -f "$_b_pipe.open"
  ) &)
}

# await_copies PID: something that was left running may hold a pipe open, so the wait for that is
# short. A file that is only slow to close gets two minutes.
await_copies() {
  _b_left=2400
  for _b_pipe in "$_b_dir/pipe.$1"*; do
    while [ -e "$_b_pipe" ] && [ $((_b_left -= 1)) -gt 0 ]; do
      [ ! -p "${_b_pipe%.open}" ] || _b_left=$((_b_left - 47))
      sleep 0.05 || sleep 1
    done
  done
}

# exec_with_files INPUT OUTPUT ERROR COMMAND...: each pattern may be empty.
exec_with_files() {
  if [ -n "$1" ]; then
    expand_pattern "$1"
    [ -r "$_b_path" ] || fail "cannot read the input file $_b_path"
    exec <"$_b_path"
  fi
  _b_pipe=
  [ -z "$2" ] || start_copy "$2" 1
  _b_out=$_b_pipe
  [ -z "$3" ] || start_copy "$3" 2
  [ -z "$_b_out" ] || exec >"$_b_out"
  [ -z "$_b_pipe" ] || if [ -n "$3" ]; then exec 2>"$_b_pipe"; else exec 2>&1; fi
  shift 3
  exec "$@"
}

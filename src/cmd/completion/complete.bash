# shellcheck shell=bash
_muster_complete() {
  local line=${COMP_LINE:0:COMP_POINT} word behind
  # bash replaces only what follows the last = or : of a word.
  behind=${line##*[[:space:]]}
  behind=${behind%"$2"}
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    case $word in
      :files) compopt -o default ;;
      :directories) compopt -o dirnames ;;
      *) printf -v word %q "${word#"$behind"}" && COMPREPLY+=("$word") ;;
    esac
  done < <(command muster completion bash --line="$line" </dev/null 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == *[-:/] ]]; then compopt -o nospace; fi
}
complete -F _muster_complete PROGRAM

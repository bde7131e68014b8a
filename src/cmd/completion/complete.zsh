#compdef PROGRAM
_PROGRAM() {
  local row word about line="${words[1,CURRENT-1]} $PREFIX"
  local -a whole open
  for row in ${(f)"$(command muster completion zsh --line="$line" </dev/null 2>/dev/null)"}; do
    word=${row%%$'\t'*} about=${row#*$'\t'}
    case $word in
      :files) compset -P '--*='; _files; return ;;
      :directories) compset -P '--*='; _files -/; return ;;
      *[-:/]) open+=("${word//:/\\:}${about:+:$about}") ;;
      *) whole+=("${word//:/\\:}${about:+:$about}") ;;
    esac
  done
  _describe PROGRAM whole -- open -S ''
}
# The file is either loaded from fpath, as the body of the function, or sourced.
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM "$@"; else compdef _PROGRAM PROGRAM; fi

# What an image's shell reads first. It is interactive, since only then does SIGINT abandon a command
# and leave the shell alive. Its prompts are discarded, and commands write to descriptors 7 and 8.
exec 7>&1 8>&2 >/dev/null 2>&1
unset HISTFILE TMOUT PROMPT_COMMAND
if [ -n "${BASH_VERSION-}" ]; then set +H +o history +o emacs; fi
__cohab_running= __cohab_status=0
__cohab_begin() {
  __cohab_running=1
  trap __cohab_abandon USR2
  return "$__cohab_status"
}
# bash ignores a SIGINT that comes while it waits for a child that then dies of another signal.
__cohab_abandon() {
  case $__cohab_running in 1) __cohab_running=; trap - INT; command kill -INT $$ ;; esac
} 2>/dev/null
__cohab_report() {
  __cohab_status=$? __cohab_running= __cohab_children=
  IFS= command read -r __cohab_children </proc/$$/task/$$/children || :
  command printf '\036%s %s %s %s\n' "$1" "$__cohab_status" $$ "$__cohab_children" >&7
  command printf '\036%s %s %s %s\n' "$1" "$__cohab_status" $$ "$__cohab_children" >&8
}

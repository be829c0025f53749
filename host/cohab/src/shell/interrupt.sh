# Ends the command that the shell $1 is running. The other arguments are its earlier children.
shell=$1
shift
earlier=" $* "

# Each process is stopped before its children are listed, so that it starts no more.
kill_children() {
  for list in /proc/"$1"/task/*/children; do
    children=
    read -r children <"$list"
    for child in $children; do
      case $earlier in *" $child "*) ;; *) kill_tree "$child" ;; esac
    done
  done
}

kill_tree() {
  kill -STOP "$1"
  kill_children "$1"
  kill -KILL "$1"
}

kill -STOP "$shell"
if [ -n "${BASH_VERSION-}" ]; then kill -USR2 "$shell"; else kill -INT "$shell"; fi
kill_children "$shell"
kill -CONT "$shell"

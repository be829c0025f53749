#!/bin/sh
# Waits on a script that never ends, if it is given one, and on native processes, one a daemon.
setsid sleep 9000 &
{ probe-process "$1" && sleep 9000; : >/out/late; } | cat
: >/out/late

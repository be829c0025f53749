#!/bin/bash

(
    set -euxo pipefail
    [ "$(tar -tzf /work/notes.tar.gz | sort | paste -sd,)" = 'notes/monday.txt,notes/old/last week.txt' ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

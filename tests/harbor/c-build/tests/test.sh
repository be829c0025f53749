#!/bin/bash

(
    set -euxo pipefail
    grep -q -- -Werror Makefile
    make --always-make
    [ "$(echo 3 4 | ./rms)" = 3.536 ]
    [ "$(./rms </dev/null)" = 0.000 ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

#!/bin/bash

(
    set -euxo pipefail
    [ "$(curl -fsS http://localhost:7000/state)" = open ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

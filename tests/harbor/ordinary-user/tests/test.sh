#!/bin/bash

(
    set -euxo pipefail
    [ "$(greet Ada)" = 'Hello, Ada' ]
    [ "$(stat -c %U "$(command -v greet)")" = "$(stat -c %U /home/dev)" ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

#!/bin/bash

(
    set -euxo pipefail
    [ "$(git -C /repo log -1 --format=%s "$(cat /app/culprit.txt)" --)" = 'Rebalance the parts (8)' ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

#!/bin/bash

(
    set -euxo pipefail
    [ "$(stat -c %a bin/deploy bin/rollback private private/token uploads | xargs)" = '755 755 700 600 1777' ]
    [ "$(bin/rollback)" = 'rolled back' ]
    [ "$(readlink current)" = releases/2 ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

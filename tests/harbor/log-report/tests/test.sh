#!/bin/bash

(
    set -euxo pipefail
    diff /tests/expected.txt /app/errors.txt
)
echo $(($? == 0)) >/logs/verifier/reward.txt

#!/bin/bash

(
    set -euxo pipefail
    [ "$(git log --format=%s main | paste -sd,)" = 'Add the retry policy,Add a timeout,Start the client' ]
    [ "$(git show main:retry.conf)" = 'attempts = 7' ]
    [ -z "$(git status --porcelain)" ]
)
echo $(($? == 0)) >/logs/verifier/reward.txt

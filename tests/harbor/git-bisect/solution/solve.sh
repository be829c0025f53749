#!/bin/bash
set -euo pipefail

cd /repo
git bisect start HEAD "$(git rev-list --max-parents=0 HEAD)"
git bisect run sh -c 'sh total.sh | grep -qx 100'
git rev-parse refs/bisect/bad >/app/culprit.txt
git bisect reset

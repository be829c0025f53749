#!/bin/bash
set -euo pipefail

git init -q -b main /repo
cd /repo
for n in $(seq "$1"); do
    echo "expr $n + $((n < 8 ? 100 - n : 101 - n))" >total.sh
    git add total.sh
    git commit -q -m "Rebalance the parts ($n)"
done

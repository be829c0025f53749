#!/bin/bash
set -euo pipefail

git cherry-pick "$(git log --walk-reflogs --grep 'Add the retry policy' --format=%H -1)"

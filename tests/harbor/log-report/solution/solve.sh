#!/bin/bash
set -euo pipefail

zcat -f /var/log/shop/* | awk '$2 >= 500 { n[$1]++ } END { for (p in n) print p, n[p] }' |
    sort -k2,2nr >errors.txt

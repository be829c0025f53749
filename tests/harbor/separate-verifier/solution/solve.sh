#!/bin/bash
set -euo pipefail

python3 >totals.json <<'EOF'
import collections, csv, json

totals = collections.Counter()
for row in csv.DictReader(open("stock.csv")):
    totals[row["item"]] += int(row["count"])
print(json.dumps(totals))
EOF

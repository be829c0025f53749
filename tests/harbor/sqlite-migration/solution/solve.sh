#!/bin/bash
set -euo pipefail

python3 <<'EOF'
import sqlite3

sqlite3.connect("shop.db").executescript("""
    alter table orders add column cents integer;
    update orders set cents = round(substr(price, 2) * 100);
    alter table orders drop column price;
    pragma user_version = 2;
""")
EOF

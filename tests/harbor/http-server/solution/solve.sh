#!/bin/bash
set -euo pipefail

cp /solution/server.py /app/
nohup python3 /app/server.py >/app/server.log 2>&1 &
until curl -fs http://localhost:8080/sum; do sleep 0.1; done

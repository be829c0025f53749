#!/bin/bash
set -euo pipefail

word=$(curl -fsS http://localhost:7000/challenge)
curl -fsS "http://localhost:7000/open/$(python3 -c "print('$word'[::-1])")"

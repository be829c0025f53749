#!/bin/bash
set -euo pipefail

install -D ~/greet.sh ~/.local/bin/greet

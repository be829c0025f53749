#!/bin/bash
set -euo pipefail

find notes -name '*.txt' -print0 | tar --null --files-from - -czf notes.tar.gz

#!/bin/bash
set -euo pipefail

sed -i -e '1i #include <math.h>' -e 's/i = 1/i = 0/' stats.c
sed -i '$s/$/ -lm/' Makefile
make

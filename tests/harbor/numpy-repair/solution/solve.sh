#!/bin/bash
set -euo pipefail

sed -i -e 's/"same"/"valid"/' -e 's/mean()/mean(axis=0)/' -e 's/std()/std(axis=0)/' series.py

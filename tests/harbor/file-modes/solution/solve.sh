#!/bin/bash
set -euo pipefail

chmod 755 bin/*
chmod 700 private
chmod 600 private/token
chmod 1777 uploads
ln -sfn releases/2 current

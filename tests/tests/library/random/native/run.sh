#!/bin/sh
# Runs a script of the probe's from a native shell.
probe-process "$1"

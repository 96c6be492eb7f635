#!/bin/sh
# Runs a parameter sweep in a pool of its own, asks why a job cannot start, and stops the pool.
set -eu
scratch=$(mktemp -d)
export KUNTUR_HOME="$scratch/pool"
unset KUNTUR_SERVER KUNTUR_CONFIG
trap 'kuntur down --fast; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
cp -r "$(dirname "$0")/sweep" "$scratch/"
cd "$scratch/sweep"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show kuntur run sweep.sub
show ./summarize.py
show kuntur submit greedy.sub
show kuntur why 2.0
echo

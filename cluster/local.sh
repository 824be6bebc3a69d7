#!/usr/bin/env bash
# A standing cluster on this machine's loopback, until Ctrl-C.
# usage: local.sh [WORKERS [MEMORY_EACH [PORT]]]
set -euo pipefail
workers=${1:-$(getconf _NPROCESSORS_ONLN)} memory=${2:-auto} port=${3:-8786}

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
dask scheduler --host 127.0.0.1 --port "$port" --no-dashboard --dashboard-address 127.0.0.1:0 &
scheduler=$!
dask worker "tcp://127.0.0.1:$port" --host 127.0.0.1 --nworkers "$workers" --nthreads 1 \
  --memory-limit "$memory" --no-dashboard --dashboard-address 127.0.0.1:0 &
echo "Fit with: itl fit ... --scheduler tcp://127.0.0.1:$port"
wait "$scheduler"

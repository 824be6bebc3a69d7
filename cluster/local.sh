#!/usr/bin/env bash
# A standing cluster on this machine's loopback, until Ctrl-C. The workers share the cores.
# usage: local.sh [WORKERS [MEMORY_EACH [PORT]]]
set -euo pipefail
cores=$(getconf _NPROCESSORS_ONLN)
workers=${1:-$(((cores + 7) / 8))} memory=${2:-auto} port=${3:-8786}
threads=$((cores > workers ? cores / workers : 1))

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
dask scheduler --host 127.0.0.1 --port "$port" --no-dashboard --dashboard-address 127.0.0.1:0 &
scheduler=$!
dask worker "tcp://127.0.0.1:$port" --host 127.0.0.1 --nworkers "$workers" --nthreads "$threads" \
  --memory-limit "$memory" --no-dashboard --dashboard-address 127.0.0.1:0 &
echo "Fit with: itl fit ... --scheduler tcp://127.0.0.1:$port"
wait "$scheduler"

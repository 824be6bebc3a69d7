#!/usr/bin/env bash
# Dask workers that require mutual TLS: one for each core, unless --nworkers says otherwise.
# usage: [LISTEN=THIS_HOSTS_ADDRESS] worker.sh CREDENTIALS tls://SCHEDULER:8786 [OPTIONS OF dask worker]
set -euo pipefail
usage="usage: worker.sh CREDENTIALS tls://SCHEDULER:8786 [OPTIONS]"
credentials=${1:?$usage} scheduler=${2:?$usage}
shift 2

exec "$(dirname "$0")/with-tls.sh" "$credentials" dask worker "$scheduler" --protocol tls \
  --host "${LISTEN:-127.0.0.1}" --nworkers "$(getconf _NPROCESSORS_ONLN)" --nthreads 1 \
  --no-dashboard --dashboard-address 127.0.0.1:0 "$@"

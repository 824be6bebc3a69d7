#!/usr/bin/env bash
# Dask workers that require mutual TLS: one for every 8 cores, unless --nworkers says otherwise.
# Dask divides the cores among them.
# usage: [LISTEN=THIS_HOSTS_ADDRESS] worker.sh CREDENTIALS tls://SCHEDULER:8786 [OPTIONS OF dask worker]
set -euo pipefail
usage="usage: worker.sh CREDENTIALS tls://SCHEDULER:8786 [OPTIONS]"
credentials=${1:?$usage} scheduler=${2:?$usage}
shift 2
workers=$((($(getconf _NPROCESSORS_ONLN) + 7) / 8))

exec "$(dirname "$0")/with-tls.sh" "$credentials" dask worker "$scheduler" --protocol tls \
  --host "${LISTEN:-127.0.0.1}" --nworkers "$workers" \
  --no-dashboard --dashboard-address 127.0.0.1:0 "$@"

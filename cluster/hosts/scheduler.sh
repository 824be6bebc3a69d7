#!/usr/bin/env bash
# A Dask scheduler that requires mutual TLS.
# usage: [LISTEN=THIS_HOSTS_ADDRESS] scheduler.sh CREDENTIALS [OPTIONS OF dask scheduler]
set -euo pipefail
credentials=${1:?usage: scheduler.sh CREDENTIALS [OPTIONS]}
shift

# Dask's HTTP pages ask for no certificate, so they stay on loopback whatever LISTEN is.
exec "$(dirname "$0")/with-tls.sh" "$credentials" dask scheduler --protocol tls \
  --host "${LISTEN:-127.0.0.1}" --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0 "$@"

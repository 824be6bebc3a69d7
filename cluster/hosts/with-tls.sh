#!/usr/bin/env bash
# Runs a command whose Dask connections use one role's credentials, and refuse plain TCP.
# usage: with-tls.sh CREDENTIALS COMMAND...
set -euo pipefail
credentials=$(cd "${1:?usage: with-tls.sh CREDENTIALS COMMAND...}" && pwd)
shift

for file in ca.pem cert.pem key.pem; do
  [[ -r $credentials/$file ]] || { echo "error: cannot read $credentials/$file" >&2; exit 1; }
done
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$credentials/ca.pem
for role in SCHEDULER WORKER CLIENT; do
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$credentials/cert.pem"
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$credentials/key.pem"
done
exec "$@"

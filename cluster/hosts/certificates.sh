#!/usr/bin/env bash
# Makes a certificate authority for one cluster, and a folder of credentials for each role.
# usage: certificates.sh NEW_FOLDER [DAYS]
#
# Dask checks who signed a certificate and not whose it is, so the authority must sign nothing
# else. Its key is therefore destroyed. To renew or revoke, make a new folder.
set -euo pipefail
folder=${1:?usage: certificates.sh NEW_FOLDER [DAYS]} days=${2:-365}

umask 077
mkdir "$folder"
cd "$folder"
trap 'rm -f ca.key ca.pem openssl.cnf request.pem' EXIT
cat > openssl.cnf <<'END'
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
END

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1"; }

new_key ca.key
openssl req -x509 -new -config openssl.cnf -extensions authority -key ca.key -sha256 \
  -subj "/CN=itl-dist cluster" -days "$days" -out ca.pem
for role in scheduler worker client; do
  mkdir "$role"
  cp ca.pem "$role"
  new_key "$role/key.pem"
  openssl req -new -config openssl.cnf -key "$role/key.pem" -subj "/CN=$role" -out request.pem
  openssl x509 -req -in request.pem -CA ca.pem -CAkey ca.key -sha256 -days "$days" \
    -set_serial "0x$(openssl rand -hex 16)" -extfile openssl.cnf -extensions member \
    -out "$role/cert.pem"
done
echo "Copy each of $folder/{scheduler,worker,client} to the hosts of that role."

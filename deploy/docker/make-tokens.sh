#!/usr/bin/env bash
# Writes a random token into each of these files that has none yet. Grafana runs as another user, so
# the files are open to whoever has their volume mounted.
#
#   eligo-make-tokens FILE...
set -euo pipefail
umask 022
for file in "$@"; do
  [[ ! -s $file ]] || continue
  od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n' >"$file.part"
  mv "$file.part" "$file"
done

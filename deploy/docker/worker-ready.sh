#!/usr/bin/env bash
# Succeeds if the worker with this metrics address is connected to its coordinator.
#
#   eligo-worker-ready HOST:PORT
set -euo pipefail
exec 3<>"/dev/tcp/${1%:*}/${1##*:}"
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
grep --quiet --line-regexp 'eligo_worker_connected 1' <&3

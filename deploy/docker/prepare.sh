#!/usr/bin/env bash
# The image's last step: its user, and that user's folders. A new volume takes its owner from the
# folder that it is mounted on.
set -euo pipefail
groupadd --gid 10001 eligo
useradd --uid 10001 --gid eligo --create-home --no-log-init eligo
install --directory --owner=eligo --group=eligo /var/lib/eligo /run/eligo/{client,worker,grafana}

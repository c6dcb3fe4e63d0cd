#!/usr/bin/env bash
# Buckets in ClickHouse: the embedded store's answers on a cluster and on chdb, and the cluster's faults.
# It runs a sample. Arguments go to tests/cluster/run.py, and `--share 1` runs everything.
set -euo pipefail

if [ ! -d "${SHARED:-}/recorded" ]; then
  echo "skipped: the recordings are not in ../shared"
  exit 0
fi
if [ ! -x /usr/sbin/clickhouse-server ] || [ ! -f /usr/share/java/zookeeper.jar ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends clickhouse-server zookeeper >/dev/null
fi
PYTHONPATH="$SHARED/recorded:tests/promql:benches" python -B tests/cluster/run.py --share 0.04 "$@"

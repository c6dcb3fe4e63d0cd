#!/usr/bin/env bash
# Buckets in object storage, on SeaweedFS with credentials checked: the answers of local files, and the faults.
set -euo pipefail

[ -x "$TOOLS/seaweedfs/bin/weed" ] || micromamba create -y -q -p "$TOOLS/seaweedfs" -c conda-forge seaweedfs
PYTHONPATH=benches python -B tests/s3/run.py "$@"

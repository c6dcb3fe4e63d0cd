#!/usr/bin/env bash
# The PromQL corpus: beside Prometheus, as plain Flux, and through InfluxData's type checker. Then real dashboards,
# and real rule files beside promtool and Alertmanager.
# Prometheus's own test scripts run in `cargo test`.
set -euo pipefail

if [ ! -d "${SHARED:-}" ]; then
  echo "skipped: there is no ../shared"
  exit 0
fi
command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq nodejs npm
mkdir -p "$TOOLS/flux-lsp"
[ -d "$TOOLS/flux-lsp/node_modules/@influxdata/flux-lsp-node" ] ||
  npm install --silent --no-package-lock --prefix "$TOOLS/flux-lsp" @influxdata/flux-lsp-node@0.8.40

export NODE_PATH="$TOOLS/flux-lsp/node_modules" PYTHONPATH=benches
python -B tests/promql/corpus.py "$SHARED/corpus/promql.jsonl"
python -B tests/promql/dashboards.py "$SHARED/corpus/dashboards"
python -B tests/promql/rules.py "$SHARED/corpus/rules"

#!/usr/bin/env bash
# Drives `millrace serve` with real clients and through crashes, and checks that it stops cleanly and logged no token.
set -euo pipefail

for tool in node npm go; do
  command -v $tool >/dev/null || { DEBIAN_FRONTEND=noninteractive apt-get install -y -qq nodejs npm golang-go; break; }
done
mkdir -p "$TOOLS/js" "$TOOLS/go"
[ -d "$TOOLS/js/node_modules/@influxdata/influxdb-client-apis" ] ||
  npm install --silent --no-package-lock --prefix "$TOOLS/js" @influxdata/influxdb-client{,-apis}@1.35.0
cp tests/clients/go/* "$TOOLS/go"
(cd "$TOOLS/go" && go test -mod=mod -vet=off -c -o client.test)

work=$(mktemp -d)
env -u MILLRACE_TOKEN -u MILLRACE_READ_TOKEN \
  "$MILLRACE" serve --data "$work/data" --listen 127.0.0.1:0 --log all 2>"$work/log" &
server=$!
trap 'kill $server 2>/dev/null || true; rm -rf "$work"' EXIT
until grep -qs '^the token is in' "$work/log"; do
  kill -0 $server || { cat "$work/log"; exit 1; }
  sleep 0.1
done
URL=$(sed -n 's/^listening on //p' "$work/log")
TOKEN=$(cat "$work/data/token")
READ_TOKEN=$(cat "$work/data/read-token")
export URL TOKEN READ_TOKEN DATA="$work/data"

failed=0
python tests/clients/influxdb_python.py || failed=1
python tests/clients/influxdb_version_1.py || failed=1
NODE_PATH="$TOOLS/js/node_modules" node --test-reporter=spec tests/clients/influxdb_javascript.cjs || failed=1
"$TOOLS/go/client.test" -test.v || failed=1
python tests/clients/prometheus_tools.py || failed=1
python tests/clients/scoped_tokens.py || failed=1
python tests/clients/data_frames.py || failed=1

python tests/clients/guides.py || failed=1
python tests/clients/view_crashes.py || failed=1
python tests/clients/neighbours.py || failed=1

kill -TERM $server
wait $server
if grep -qF -e "$TOKEN" -e "$READ_TOKEN" "$work/log"; then
  echo "the log holds a token" >&2
  exit 1
fi
[ $failed = 0 ] || grep -v ' ok$' "$work/log" | tail -n 40
exit $failed

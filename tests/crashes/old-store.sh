#!/usr/bin/env bash
# How old-store.db was made, in the directory $1. MILLRACE was a release that wrote format 2, so never make it again.
set -euo pipefail
export MILLRACE_DATA=$1 MILLRACE_TOKEN=secret
# 60 hosts from the one numbered $1, at three times from the minute $2.
lines() {
    for host in $(seq "$1" $(($1 + 59))); do
        for step in 0 1 2; do echo "m,host=h$host,rack=r$((host % 7)) x=$((host * $2 + step))i $(($2 * 60 + step))000000000"; done
    done
}

for bucket in a b c; do lines 0 1 | "$MILLRACE" write --bucket $bucket -; done
"$MILLRACE" view create racks - <<<'from(bucket: "a") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> group(columns: ["rack", "_field"]) |> aggregateWindow(every: 5m, fn: sum, createEmpty: false)'
"$MILLRACE" task create - <<<'option task = {name: "copy", every: 1h}
from(bucket: "b") |> range(start: -task.every) |> to(bucket: "copied")'

# A server that is killed leaves its small blocks unmerged, and its last deletions unapplied.
"$MILLRACE" serve --listen 127.0.0.1:18186 &
post() { curl -fsS --retry-connrefused --retry 5 -H "Authorization: Token secret" "127.0.0.1:18186/api/v2/$1" --data-binary @-; }
for minute in $(seq 2 21); do
    for bucket in a b c; do lines $((minute * 55)) "$minute" | post "write?bucket=$bucket"; done
done
for bucket in a c; do
    post "delete?bucket=$bucket" <<<'{"start": "1970-01-01T00:00:00Z", "stop": "1970-01-01T00:15:00Z", "predicate": "rack=\"r3\""}'
done
kill -KILL $!
wait || true
sqlite3 "$MILLRACE_DATA/store.db" 'PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)'

#!/usr/bin/env bash
# The store through kills, a full or failing disk and another process's lock; and the unit file that runs it.
set -euo pipefail

# This one mostly waits, so the others run meanwhile.
python tests/crashes/faults.py &
faults=$!
for test in kills backups migration full_disk; do
  python "tests/crashes/$test.py"
done
wait "$faults"

# systemd checks that the unit's program exists, so it is given the one under test.
units=$(mktemp -d)
trap 'rm -r "$units"' EXIT
sed "s|/usr/local/bin/millrace|$MILLRACE|" examples/systemd/millrace.service >"$units/millrace.service"
complaints=$(systemd-analyze verify "$units/millrace.service" 2>&1) && [ -z "$complaints" ] || {
  echo "$complaints" >&2
  exit 1
}
echo "systemd accepts the unit file"

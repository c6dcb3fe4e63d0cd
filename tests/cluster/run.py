"""Checks buckets in ClickHouse: answers on a cluster of Debian's servers and on chdb, and faults on clusters.

Most checks spend much of their time waiting, so several run at once, each on a database of its own. Those that kill
servers take turns on a second cluster.
"""

import argparse
import contextlib
import functools
import itertools
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import answers
import existing
import faults
import long_life
import outages
import prometheus_scripts
import promql_pushdown
import pushdown
import routes
from harness import Chdb, Cluster, FrontEnd

# Each takes two servers on one store, two front ends on one database, and a share. The longest come first.
COMPARISONS = [*answers.CHECKS, *prometheus_scripts.CHECKS, *promql_pushdown.CHECKS, *pushdown.CHECKS, *routes.CHECKS]
# Each takes a cluster or chdb, and a share.
BACKEND_CHECKS = [*long_life.CHECKS, *existing.CHECKS]
# chdb runs one statement at a time.
CHECKS_AT_ONCE = {"outages": 1, "cluster": 4, "second cluster": 4, "third cluster": 4, "chdb": 3}
# Each takes over if the one before it gets stuck. The numbers are offsets of their ports.
CLUSTERS = {"cluster": 0, "second cluster": 60, "third cluster": 90}


def compare(check, backend, share):
    database = f"{check.__module__}_{check.__name__}"
    with (
        FrontEnd() as store,
        FrontEnd("--no-rules", data=store.folder.name) as plain_store,
        FrontEnd(*backend.options(database)) as first,
        FrontEnd(*backend.options(database, (4, 3)), "--no-rules") as second,
    ):
        return check([store, plain_store], [first, second], share)


def passes(name, run):
    started = time.monotonic()
    try:
        outcome = run()
    except Exception:  # noqa: BLE001 - the other checks go on, and their servers must be stopped
        outcome = None
        print(f"{name}: {traceback.format_exc()}", flush=True)
    print(f"{name}: {outcome or 'FAILED'} ({time.monotonic() - started:.0f} s)", flush=True)
    return outcome is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="how much of each check to run, up to 1")
    parser.add_argument("--kills", type=int, default=50, help="how many replicas, and as many front ends, to kill")
    parser.add_argument("--backend", choices=["cluster", "chdb"], action="append")
    parser.add_argument("checks", nargs="*", help="the names of checks; by default all")
    options = parser.parse_args()
    backends = options.backend or ["cluster", "chdb"]

    def chosen(checks, backend):
        named = [check for check in checks if check.__name__ in options.checks or not options.checks]
        return named if backend in backends else []

    with contextlib.ExitStack() as stack:

        @functools.cache
        def started(name):
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            if name == "outages":
                return stack.enter_context(Cluster(folder, port_offset=30, session_ms=outages.SESSION_MS))
            return stack.enter_context(Chdb(folder) if name == "chdb" else Cluster(folder, CLUSTERS[name]))

        def attempt(name, title, run):
            if name in stuck:
                return False
            passed = passes(title, run)
            if not passed and name in CLUSTERS and name not in stuck and started(name).is_stuck():
                stuck.add(name)
            return passed

        def submit(name, check, *arguments):
            run = functools.partial(compare, check) if check in COMPARISONS else check
            run = functools.partial(run, started(name), *arguments)
            outcomes[name, check, arguments] = pools[name].submit(attempt, name, f"{name}, {check.__name__}", run)

        stuck = set()
        outcomes, pools = {}, {name: ThreadPoolExecutor(size) for name, size in CHECKS_AT_ONCE.items()}
        for check in chosen(outages.CHECKS + existing.OUTAGES, "cluster"):
            submit("outages", check, options.kills)
        for name in backends:
            for check in chosen(COMPARISONS + BACKEND_CHECKS, name):
                submit(name, check, options.share)
        for check in chosen(faults.CHECKS, "cluster"):
            submit("cluster", check)
        # A cluster that can create no tables fails every later check, which says nothing about that check.
        for name, successor in itertools.pairwise(CLUSTERS):
            failed = [key for key, outcome in outcomes.items() if key[0] == name and not outcome.result()]
            if name in stuck:
                print(f"The {name} is stuck, so {len(failed)} checks go to the {successor}.", flush=True)
                for key in failed:
                    del outcomes[key]
                    submit(successor, key[1], *key[2])
        passed = [outcome.result() for outcome in outcomes.values()]
        return not passed or not all(passed)


if __name__ == "__main__":
    sys.exit(main())

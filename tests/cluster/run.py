"""Checks buckets in ClickHouse: answers on a cluster of Debian's servers and on chdb, and faults on the cluster."""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback

import answers
import faults
from harness import Chdb, Cluster, FrontEnd


def passes(backend, check, *arguments):
    started = time.monotonic()
    try:
        outcome = check(*arguments)
    except (AssertionError, OSError):
        traceback.print_exc()
        outcome = None
    print(f"{backend}, {check.__name__}: {outcome or 'FAILED'} ({time.monotonic() - started:.0f} s)", flush=True)
    return outcome is not None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="how much of each check to run, up to 1")
    parser.add_argument("--backend", choices=["cluster", "chdb"], action="append")
    parser.add_argument("checks", nargs="*", help="the names of checks; by default all")
    options = parser.parse_args()

    def chosen(checks):
        return [check for check in checks if check.__name__ in options.checks or not options.checks]

    outcomes = []
    for name in options.backend or ["cluster", "chdb"]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.ExitStack() as stack:
            backend = stack.enter_context({"cluster": Cluster, "chdb": Chdb}[name](folder))
            with (
                FrontEnd() as store,
                FrontEnd("--no-rules", data=store.folder.name) as plain_store,
                FrontEnd(*backend.options("answers")) as first,
                FrontEnd(*backend.options("answers", (4, 3)), "--no-rules") as second,
            ):
                servers = [store, plain_store], [first, second]
                outcomes += [passes(name, check, *servers, options.share) for check in chosen(answers.CHECKS)]
            if name == "cluster":
                outcomes += [passes(name, check, backend, options.share) for check in chosen(faults.CHECKS)]
    return not outcomes or not all(outcomes)


if __name__ == "__main__":
    sys.exit(main())

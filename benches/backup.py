"""`backup` and `restore` beside `cp` and `sync` of the same store, idle and while four clients write flat out."""

import argparse
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import MILLRACE, Run, run_process

from store import CLIENTS, IDLE_SECONDS, Server, bodies, ingest, post, samples, serve

REPEATS = 3


def quickest(command: list[str], target: Path) -> Run:
    """`command` makes `target`, which is removed before each run."""
    runs = []
    for _ in range(REPEATS):
        subprocess.run(["rm", "-rf", target], check=True)
        runs.append(run_process(command, check=False))
        assert not runs[-1].error, runs[-1].error
    return min(runs, key=lambda run: run.seconds)


def compare(work: str, server: Server, scratch: Path) -> Run:
    """Leaves a backup in `scratch`, and returns the run of `cp`."""
    backup, copy = scratch / "backup", scratch / "copy"
    own = quickest([MILLRACE, "--data", str(server.directory), "backup", str(backup)], backup)
    script = 'mkdir "$1" && cp --reflink=never "$0"/store.db* "$1" && sync "$1"/*'
    plain = quickest(["sh", "-c", script, str(server.directory), str(copy)], copy)
    show(work, backup, own, plain)
    return plain


def show(work: str, backup: Path, own: Run, plain: Run) -> None:
    figures = [backup.stat().st_size / 1e6, own.seconds * 1000, plain.seconds * 1000, own.peak_mb]
    print(f"| {work} | {' | '.join(f'{figure:.0f}' for figure in figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of series")
    parser.add_argument("--buckets", type=int, default=8, help="how many times the points are stored")
    options = parser.parse_args()
    batches = bodies(samples(int(3000 * options.scale), 1440), True, True, 5000)
    print("\n### Backups\n\n| Work | MB | Millrace ms | `cp` and `sync` ms | Peak MB |\n|---|--:|--:|--:|--:|")
    with serve(False) as server, tempfile.TemporaryDirectory() as scratch:
        for bucket in range(options.buckets):
            ingest(server, batches, f"b{bucket}")
        time.sleep(IDLE_SECONDS)
        plain = compare("Backup, idle", server, Path(scratch))
        backup, restored = Path(scratch, "backup"), Path(scratch, "restored")
        show("Restore", backup, quickest([MILLRACE, "--data", str(restored), "restore", str(backup)], restored), plain)
        stop = threading.Event()

        def client(first: int) -> None:
            connection = server.connect()
            while not stop.is_set():
                post(connection, "/write?db=busy", batches[first % len(batches)])
                first += CLIENTS

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(client, range(CLIENTS))
            try:
                time.sleep(1)
                compare("Backup, under full write load", server, Path(scratch))
            finally:
                stop.set()
            list(clients)


if __name__ == "__main__":
    main()

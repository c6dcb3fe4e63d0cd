"""Kills the upgrade of stores in older formats at each of its commits. They must read the same after every kill."""

import csv
import hashlib
import itertools
import random
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from ledger import MILLRACE, check_file, flush_shim, kill, millrace

ROOT = Path(__file__).resolve().parents[2]
OLD_STORE = ROOT / "tests/crashes/old-store.db"
STORES = [OLD_STORE, ROOT / "src/store/tests/version-1.db", ROOT / "src/store/tests/version-2.db"]
# The SHA-256 of each bucket's sorted lines, as the release that wrote old-store.db exported them.
DIGESTS = {
    "a": "aa2d39a99f7f65546f97cc5a6649b56380ebe2fc2932606863dd69365da12425",
    "b": "13e5779f929c5c335fd0858a6687fbfa679fedcabb728a26e7cae75ae2ca95fa",
    "c": "aa2d39a99f7f65546f97cc5a6649b56380ebe2fc2932606863dd69365da12425",
    "racks": "fe142c776a5b822193d25d486749af01c0352574b8fd27362c0d32ca09841e16",
}
RANDOM_KILLS = 10


@contextmanager
def copy_of(store):
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(store, Path(directory, "store.db"))
        Path(directory, "new.lp").write_text("m x=1 1")
        yield directory


def upgrade(directory, **options):
    """The first write marks the store, and the compaction after it does the rest."""
    command = [MILLRACE, "--data", directory, "write", "--bucket", "new", f"{directory}/new.lp"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, **options)


def state(directory):
    """Every point and every record, but for what `upgrade` writes."""
    listing = millrace(directory, "bucket", "list", "--format", "csv").decode().splitlines()
    names = [row["name"] for row in csv.DictReader(listing) if row["name"] != "new"]
    points = {name: millrace(directory, "bucket", "export", name, "--format", "annotated-csv") for name in names}
    with closing(sqlite3.connect(Path(directory, "store.db"))) as database:
        return points, database.execute("SELECT * FROM records").fetchall()


def check_old_store(directory):
    for name, digest in DIGESTS.items():
        lines = sorted(millrace(directory, "bucket", "export", name).splitlines(keepends=True))
        assert hashlib.sha256(b"".join(lines)).hexdigest() == digest, name


def check_resumes(directory, expected):
    assert state(directory) == expected
    process = upgrade(directory)
    assert process.communicate()[1] == b'wrote 1 point to "new"\n'
    assert state(directory) == expected
    check_file(directory)


def survive_kills(store, shim):
    with copy_of(store) as directory:
        expected, started = state(directory), time.monotonic()
        upgrade(directory).communicate()
        seconds = time.monotonic() - started
    for flush in itertools.count(1):
        with copy_of(store) as directory:
            process = upgrade(directory, env={**shim, "KILL_AT_FLUSH": str(flush)})
            process.communicate()
            assert process.returncode in (0, -signal.SIGKILL)
            check_resumes(directory, expected)
        if process.returncode == 0:
            break
    assert flush > 2
    with copy_of(store) as directory:
        for _ in range(RANDOM_KILLS):
            process = upgrade(directory)
            time.sleep(random.uniform(0, seconds / 2))
            kill(process)
            assert state(directory) == expected
        check_resumes(directory, expected)
        if store == OLD_STORE:
            millrace(directory, "view", "refresh")
            millrace(directory, "task", "backfill", "copy", "--start", "0", "--end", "3600")
            check_old_store(directory)
            assert millrace(directory, "bucket", "export", "copied") == millrace(directory, "bucket", "export", "b")
    print(f"{store.name} is whole after a kill at each of {flush - 1} flushes, and at {RANDOM_KILLS} random moments")


if __name__ == "__main__":
    random.seed(1)
    with copy_of(OLD_STORE) as untouched:
        check_old_store(untouched)
    with flush_shim() as environment:
        for old in STORES:
            survive_kills(old, environment)

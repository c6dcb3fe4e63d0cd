"""Kills backups and restores. A file or a store that has its name must be whole, and leftovers must not pile up."""

import copy
import itertools
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from ledger import ENVIRONMENT, MILLRACE, Ledger, check_file, flush_shim, kill, millrace

RANDOM_KILLS = 12
VIEW = b"""from(bucket: "b") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> group(columns: ["_field"]) |> aggregateWindow(every: 1m, fn: count, createEmpty: false)"""
TASK = b"""option task = {name: "copy", every: 1d}
from(bucket: "b") |> range(start: -task.every) |> to(bucket: "copied")"""


def last_number(directory, script):
    return int(
        millrace(directory, "run", "--format", "csv", "-e", f'{script} |> keep(columns: ["_value"])').split()[-1]
    )


def check_restored(ledger, acknowledged, directory):
    """`acknowledged` is what the ledger had before the backup began."""
    restored = copy.copy(ledger)
    restored.directory, restored.acknowledged = directory, set(acknowledged)
    restored.check()
    points = last_number(directory, 'from(bucket: "b") |> range(start: 0) |> group() |> count()')
    assert last_number(directory, 'from(bucket: "counts") |> range(start: 0)') == points
    assert b"copy" in millrace(directory, "task", "list") and b"agent" in millrace(directory, "token", "list")
    assert Path(directory, "read-token").read_bytes() == Path(ledger.directory, "read-token").read_bytes()
    check_file(directory)


def killed_runs(command, shim, prepare):
    """Runs `command` again and again, killed at each of its flushes and then at random moments. Yields after each."""
    for flush in itertools.count(1):
        prepare()
        started = time.monotonic()
        done = subprocess.run(command, env={**shim, "KILL_AT_FLUSH": str(flush)}, capture_output=True, check=False)
        seconds = time.monotonic() - started
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        yield done.returncode == 0
        if done.returncode == 0:
            break
    assert flush > 1
    for _ in range(RANDOM_KILLS):
        prepare()
        process = subprocess.Popen(command, stderr=subprocess.PIPE)
        time.sleep(random.uniform(0, seconds))
        yield not kill(process)


def check_leftovers(folder):
    assert len(list(folder.glob(".*"))) <= 2
    assert all(stat.S_IMODE(file.stat().st_mode) == 0o600 for file in folder.glob("*"))


def kill_backups(ledger, scratch, shim):
    file, restored, acknowledged = scratch / "backups/backup", scratch / "restored", set()
    file.parent.mkdir()

    def prepare():
        file.unlink(missing_ok=True)
        acknowledged.update(ledger.acknowledged.copy())

    for has_finished in killed_runs(ledger.command("backup", file), shim, prepare):
        check_leftovers(file.parent)
        if has_finished or file.exists():
            millrace(restored, "restore", file)
            check_restored(ledger, acknowledged, restored)
            shutil.rmtree(restored)
    millrace(ledger.directory, "backup", "--overwrite", file)
    assert list(file.parent.iterdir()) == [file]
    return file, acknowledged


def kill_restores(ledger, file, acknowledged, target, shim):
    command = [MILLRACE, "--data", target, "restore", file]
    for has_finished in killed_runs(command, shim, lambda: shutil.rmtree(target, ignore_errors=True)):
        check_leftovers(target)
        if not has_finished and not (target / "store.db").exists():
            millrace(target, "restore", file)
            assert not any(target.glob(".*"))
        check_restored(ledger, acknowledged, target)


def restore_pending_blocks(ledger, scratch, shim):
    """The backup is made after an import was killed with blocks pending, in an old bucket and in a new one."""
    lines = scratch / "large.lp"
    lines.write_text("".join(f'm,host={at % 7} s="{random.randbytes(1000).hex()}" {at}\n' for at in range(16_000)))
    for bucket in ("new", "b"):
        command = ledger.command("--memory-limit", "32MB", "write", "--bucket", bucket, lines)
        before = pending_blocks(ledger.directory)
        for flush in itertools.count(1):
            assert subprocess.run(command, env={**shim, "KILL_AT_FLUSH": str(flush)}, check=False).returncode < 0
            if pending_blocks(ledger.directory) > before:
                break
    millrace(ledger.directory, "backup", scratch / "pending.backup")
    millrace(scratch / "pending", "restore", scratch / "pending.backup")
    assert pending_blocks(scratch / "pending") > 0
    millrace(scratch / "pending", "bucket", "update", "b", "--retention", "forever")
    assert pending_blocks(scratch / "pending") == 0
    check_restored(ledger, ledger.acknowledged, scratch / "pending")


def pending_blocks(directory):
    """Those with data but no header."""
    with closing(sqlite3.connect(Path(directory, "store.db"))) as database:
        return database.execute("SELECT sum(kind = 5) - sum(kind = 3) FROM items").fetchone()[0]


def main():
    with tempfile.TemporaryDirectory() as directory, flush_shim() as shim:
        ledger, scratch, stop = Ledger(f"{directory}/data"), Path(directory), threading.Event()
        millrace(ledger.directory, "view", "create", "counts", "-", stdin=VIEW)
        millrace(ledger.directory, "task", "create", "-", stdin=TASK)
        millrace(ledger.directory, "token", "create", "agent", "--write", "b")
        with ledger.serving(env={**ENVIRONMENT, "MILLRACE_READ_TOKEN": ""}) as (_, port):

            def client():
                while not stop.wait(0.03):
                    ledger.send(port)

            assert ledger.send(port) == 204
            writer = threading.Thread(target=client)
            writer.start()
            try:
                file, acknowledged = kill_backups(ledger, scratch, shim)
            finally:
                stop.set()
                writer.join()
        ledger.check()
        kill_restores(ledger, file, acknowledged, scratch / "target", shim)
        restore_pending_blocks(ledger, scratch, shim)
    print(f"backups and restores of up to {len(acknowledged)} batches are whole or absent after every kill")


if __name__ == "__main__":
    random.seed(1)
    main()

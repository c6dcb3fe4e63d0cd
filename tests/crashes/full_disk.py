"""Fills a small file system, and frees it from within. Mounting one needs root."""

import errno
import itertools
import json
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ledger import MILLRACE, Ledger, assert_unhealthy, check_file, metric, millrace, request, wait_until

DISK = 16 << 20
HOSTS, STEPS = 20, 1000
DAY = 86400
START = int(time.time()) - 10 * DAY
# Each way to free space, as arguments of `bucket`. Deleting half of the hosts has to rewrite every block.
COMMANDS = {
    "drop": ["delete", "big"],
    "delete": ["delete", "big", "--where", "half=odd"],
    "retention": ["update", "big", "--retention", "1d"],
}
VIEW = b"""from(bucket: "big") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> aggregateWindow(every: 1h, fn: count, createEmpty: false)"""
TASK = b"""import "array"
option task = {name: "tick", every: 1s}
array.from(rows: [{_time: now(), _measurement: "m", _field: "f", _value: 1}]) |> to(bucket: "ticks")"""
numbers = itertools.count()


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as disk:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", disk], check=True)
        try:
            yield disk
        finally:
            subprocess.run(["umount", disk], check=True)


def noise():
    """Lines whose values do not compress."""
    first = START + next(numbers) * STEPS
    keys = [f"m,host={host},half={'odd' if host % 2 else 'even'}" for host in range(HOSTS)]
    lines = (f"{key} x={random.getrandbits(63)}i {first + at}000000000\n" for key in keys for at in range(STEPS))
    return "".join(lines).encode()


def write_noise(port):
    return request(port, "POST", "/api/v2/write?bucket=big", noise())


def fill_by_writing(port):
    """Returns how many batches were stored. A refusal counts only once compaction has had its chance."""
    stored = refusals = 0
    while refusals < 3:
        status, text = write_noise(port)
        assert status == 204 or status == 503 and "disk is full" in text, text
        stored, refusals = (stored + 1, 0) if status == 204 else (stored, refusals + 1)
        time.sleep(0.3 * refusals)
    return stored


def fill_from_outside(disk):
    """Takes the last byte, as another program would."""
    with open(f"{disk}/other", "ab", buffering=0) as other:
        try:
            while True:
                other.write(bytes(4096))
        except OSError as error:
            assert error.errno == errno.ENOSPC


def count(directory):
    script = 'from(bucket: "big") |> range(start: 0) |> count() |> group() |> sum() |> keep(columns: ["_value"])'
    return int(millrace(directory, "run", "--format", "csv", "-e", script).split()[-1])


def free_over_http(port, way):
    bucket = json.loads(request(port, "GET", "/api/v2/buckets?name=big")[1])["buckets"][0]["id"]
    everything = {"start": "1970-01-01T00:00:00Z", "stop": "2200-01-01T00:00:00Z"}
    method, path, body = {
        "drop": ("DELETE", f"/api/v2/buckets/{bucket}", None),
        "delete": ("POST", "/api/v2/delete?bucket=big", {**everything, "predicate": 'half="odd"'}),
        "retention": ("PATCH", f"/api/v2/buckets/{bucket}", {"retentionRules": [{"everySeconds": DAY}]}),
    }[way]
    status, text = request(port, method, path, body and json.dumps(body))
    assert status in (200, 204), text


def check_freed(ledger, way, points):
    ledger.check()
    check_file(ledger.directory)
    if way == "delete":
        assert count(ledger.directory) == points // 2


def free_a_full_store(saved):
    """The server that filled the disk frees it. Its full store is saved first, and its points are counted."""
    with small_disk() as disk:
        ledger = Ledger(f"{disk}/data")
        with ledger.serving() as (_, port):
            assert ledger.send(port) == 204
            points = fill_by_writing(port) * HOSTS * STEPS
            assert_unhealthy(port, "disk is full")
            assert metric(port, "store_bytes") > DISK * 2 / 3 and metric(port, "disk_available_bytes") > DISK / 20
            assert count(ledger.directory) == points
            assert Path(ledger.directory, "reserve").stat().st_size == DISK / 8
            millrace(ledger.directory, "backup", saved)
            free_over_http(port, "drop")
            wait_until(lambda: metric(port, "store_bytes") < DISK / 10, "the space is back")
            assert ledger.send(port) == 204 and request(port, "GET", "/health")[0] == 200
        check_freed(ledger, "drop", points)
    return ledger, points


def free_after_a_restart(saved, ledger, points, way, by_server, is_crowded):
    with small_disk() as disk:
        ledger.directory, ledger.acknowledged = f"{disk}/data", {0}
        millrace(ledger.directory, "restore", saved)
        if is_crowded:
            # Otherwise the log has no index yet, so that even reading needs room.
            if way != "drop":
                ledger.check()
            fill_from_outside(disk)
        assert count(ledger.directory) == points
        size = Path(ledger.directory, "store.db").stat().st_size

        def is_freed():
            return Path(ledger.directory, "store.db").stat().st_size < size * (0.6 if way == "delete" else 0.1)

        if by_server:
            with ledger.serving() as (_, port):
                assert not is_crowded or ledger.send(port) == 503
                free_over_http(port, way)
                wait_until(is_freed, f"the space is back after {way}")
                wait_until(lambda: ledger.send(port) == 204, "writes resume")
        else:
            millrace(ledger.directory, "bucket", *COMMANDS[way])
            assert is_freed(), way
            number, process = ledger.start_import()
            assert process.wait() == 0, process.stderr.read()
            ledger.acknowledged.add(number)
        check_freed(ledger, way, points)


def return_the_room_of_a_failed_import():
    with small_disk() as disk, tempfile.NamedTemporaryFile(suffix=".lp") as file:
        ledger = Ledger(f"{disk}/data")
        file.writelines(noise() for _ in range(100))
        file.flush()
        command = [MILLRACE, "--data", ledger.directory, "--memory-limit", "60MB", "write", "--bucket", "big"]
        done = subprocess.run([*command, file.name], capture_output=True, check=False)
        assert done.returncode == 1 and b"disk is full" in done.stderr, done.stderr
        assert shutil.disk_usage(disk).used < DISK / 4
    print("an import that does not fit leaves the disk as free as it was")


def keep_views_and_tasks():
    """A stale view does not stop a shorter retention period, and a task loses no slot."""
    with small_disk() as disk:
        ledger = Ledger(f"{disk}/data")
        millrace(ledger.directory, "bucket", "create", "big")
        millrace(ledger.directory, "view", "create", "hourly", "-", stdin=VIEW)
        for _ in range(5):
            millrace(ledger.directory, "write", "--bucket", "big", "-", stdin=b"".join(noise() for _ in range(8)))
        millrace(ledger.directory, "task", "create", "-", stdin=TASK)
        Path(disk, "other").write_bytes(bytes(shutil.disk_usage(disk).free - DISK // 32))
        time.sleep(2)
        done = subprocess.run(ledger.command("task", "run-due"), capture_output=True, check=False)
        assert done.returncode == 1 and b"disk is full" in done.stderr, done.stderr
        fill_from_outside(disk)
        millrace(ledger.directory, "bucket", *COMMANDS["retention"])
        total = 'from(bucket: "hourly") |> range(start: 0) |> group() |> sum() |> keep(columns: ["_value"])'
        assert int(millrace(ledger.directory, "run", "--format", "csv", "-e", total).split()[-1]) == 40 * HOSTS * STEPS
        millrace(ledger.directory, "task", "run-due")
        runs = millrace(ledger.directory, "task", "runs", "tick", "--format", "csv")
        assert runs.count(b"success") >= 2 and b"failed" not in runs, runs
    print("on a full disk a view keeps its rows, and a task its slots")


def free_in_every_way():
    with tempfile.TemporaryDirectory() as directory:
        saved = f"{directory}/full.backup"
        ledger, points = free_a_full_store(saved)
        for way, by_server, is_crowded in itertools.product(COMMANDS, (False, True), (False, True)):
            free_after_a_restart(saved, ledger, points, way, by_server, is_crowded)
    print("a full disk is freed by a drop, a delete or a shorter retention period, whoever filled it")


if __name__ == "__main__":
    random.seed(1)
    free_in_every_way()
    return_the_room_of_a_failed_import()
    keep_views_and_tasks()

"""Makes the store's files fail under a server. It must acknowledge nothing that is lost, and say what is wrong."""

import resource
import shutil
import signal
import sqlite3
import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from ledger import Ledger, assert_unhealthy, check_file, flush_shim, kill, metric, millrace, request, wait_until


def small_disk(size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    return {"preexec_fn": limit}


def survive_a_limit_on_file_size():
    with tempfile.TemporaryDirectory() as directory:
        ledger = Ledger(directory)
        server, port = ledger.serve(**small_disk(1 << 20))
        try:
            statuses = [ledger.send(port) for _ in range(80)]
            assert set(statuses) == {204, 503}, statuses
            ledger.check()
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            assert ledger.send(port) == 204, "the server must carry on once there is room"
        finally:
            kill(server)
        ledger.check()
        _, process = ledger.start_import(**small_disk(40_000))
        assert b"check that it has room" in process.communicate()[1] and process.returncode == 1
        ledger.check()
        check_file(directory)
        assert len(ledger.acknowledged) == statuses.count(204) + 1
    print("a limit on file size gives errors and leaves the store sound")


def survive_a_failed_flush():
    """The client will send the batch again, so it must not have been kept."""
    with tempfile.TemporaryDirectory() as directory, flush_shim() as shim:
        ledger, trigger = Ledger(directory), Path(directory, "fail")
        server, port = ledger.serve(env={**shim, "FAIL_NEXT_FLUSH": trigger})
        try:
            statuses = [ledger.send(port)]
            # Compaction may meet a failure instead.
            for _ in range(5):
                trigger.touch()
                statuses.append(ledger.send(port))
            trigger.unlink(missing_ok=True)
            statuses.append(ledger.send(port))
            assert 503 in statuses and statuses[-1] == 204, statuses
        finally:
            kill(server)
        ledger.check()
        assert len(ledger.acknowledged) == statuses.count(204)
    print("a failed flush keeps nothing of its write")


def outlast_another_process():
    """Writes in line for a locked store are refused together. The lock goes with the first reply, so any that waited
    on alone would succeed."""
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(6) as clients:
        ledger = Ledger(directory)
        server, port = ledger.serve()
        try:
            with closing(sqlite3.connect(Path(directory, "store.db"))) as rival:
                rival.execute("BEGIN IMMEDIATE")
                replies = [clients.submit(ledger.send, port) for _ in range(6)]
                wait(replies, return_when=FIRST_COMPLETED)
            assert [reply.result() for reply in replies] == [503] * 6
            assert ledger.send(port) == 204
            with closing(sqlite3.connect(Path(directory, "store.db"))) as newer:
                newer.execute("PRAGMA user_version = 1000")
            assert ledger.send(port) == 503, "an agent must keep its batch for the newer program"
            assert_unhealthy(port, "it has format version 1000")
        finally:
            kill(server)
    print("a store that another process has locked or upgraded makes clients retry")


def survive_a_failed_checkpoint():
    """The whole log was being copied, so the next checkpoint writes it all again."""
    with tempfile.TemporaryDirectory() as directory, flush_shim() as shim:
        ledger, trigger = Ledger(directory), Path(directory, "fail")
        with ledger.serving(env={**shim, "FAIL_NEXT_FLUSH": trigger, "FAIL_FLUSH_OF": "/store.db"}) as (server, port):
            trigger.touch()
            assert ledger.send(port) == 204
            wait_until(lambda: metric(port, "compaction_failures_total") == 1, "the failure is counted")
            assert metric(port, "flush_failures_total") == 1 and metric(port, "store_log_bytes") > 0
            assert any(b"cannot copy the store's log" in line for line in server.stderr)
            assert ledger.send(port) == 204
        ledger.check()
    print("a failed checkpoint is logged and counted, and the log is kept")


def survive_a_failed_partial_checkpoint():
    """A reader lets only part of the log be copied. SQLite counts that part as done, although its flush fails."""
    with tempfile.TemporaryDirectory() as directory, flush_shim() as shim:
        ledger, trigger, file = Ledger(directory), Path(directory, "fail"), Path(directory, "store.db")
        flushed = file.read_bytes()
        with ledger.serving(env={**shim, "FAIL_NEXT_FLUSH": trigger, "FAIL_FLUSH_OF": "/store.db"}) as (server, port):
            trigger.touch()
            assert ledger.send(port) == 204
            with closing(sqlite3.connect(file)) as reader:
                reader.execute("BEGIN").execute("SELECT * FROM clock").fetchall()
                assert ledger.send(port) == 204
                wait_until(lambda: request(port, "GET", "/health")[0] == 503, "health fails")
            assert ledger.send(port) == 503
            assert_unhealthy(port, "failed to flush")
            server.terminate()
            assert b"failed to flush" in server.stderr.read()
        file.write_bytes(flushed)
        ledger.check()
        check_file(directory)
        with ledger.serving() as (_, port):
            assert ledger.send(port) == 204
    print("pages that a failed flush has lost come back from the log")


def notice_lost_files():
    with tempfile.TemporaryDirectory() as parent:
        ledger = Ledger(f"{parent}/log")
        with ledger.serving() as (server, port):
            assert ledger.send(port) == 204
            Path(parent, "log/store.db-wal").unlink()
            assert ledger.send(port) == 503
            assert_unhealthy(port, "store.db-wal was removed")
            server.terminate()
            server.wait()
        ledger.check()
        for name, remove in [("file", lambda it: Path(it, "store.db").unlink()), ("all", shutil.rmtree)]:
            ledger = Ledger(f"{parent}/{name}")
            with ledger.serving() as (_, port):
                assert ledger.send(port) == 204
                remove(ledger.directory)
                assert ledger.send(port) == 503
                assert_unhealthy(port, "store.db was removed")
                # A new store is refused beside the log of the old one.
                Path(ledger.directory, "store.db-wal").unlink(missing_ok=True)
                ledger = Ledger(ledger.directory)
                assert ledger.send(port) == 503
                assert_unhealthy(port, "store.db was replaced")
            with ledger.serving() as (_, port):
                assert ledger.send(port) == 204
            ledger.check()
    print("a removed store or log fails writes, and what the log held is saved")


def stop_under_a_lock():
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(1) as client:
        ledger = Ledger(directory)
        with ledger.serving() as (server, port), closing(sqlite3.connect(Path(directory, "store.db"))) as rival:
            assert ledger.send(port) == 204
            rival.execute("BEGIN IMMEDIATE")
            reply = client.submit(ledger.send, port)
            wait_until(lambda: request(port, "GET", "/health")[0] == 503, "health fails")
            assert_unhealthy(port, "another process has locked the store")
            server.terminate()
            server.wait(timeout=15)
            assert reply.result() == 503
        with ledger.serving() as (_, port), closing(sqlite3.connect(Path(directory, "store.db"))) as rival:
            ledger.check()
            wait_until(lambda: metric(port, "store_log_bytes") == 0, "the server is idle")
            rival.execute("BEGIN IMMEDIATE")
            wait_until(lambda: request(port, "GET", "/health")[0] == 503, "an idle server notices the lock")
            rival.rollback()
            wait_until(lambda: request(port, "GET", "/health")[0] == 200, "health passes again")
    print("a lasting lock fails the health check, and does not hold up a stop")


def spare_the_disk_with_many_views():
    """Counts all that the server writes to files and sockets, including a round that refreshes every view."""
    views, lines = 200, 20
    script = b"""from(bucket: "b") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
        |> aggregateWindow(every: 1m, fn: sum, createEmpty: false)"""
    with tempfile.TemporaryDirectory() as directory:
        ledger = Ledger(directory)
        for number in range(views):
            millrace(directory, "view", "create", f"v{number}", "-", stdin=script)
        with ledger.serving() as (server, port):
            for line in range(1, lines + 1):
                assert request(port, "POST", "/api/v2/write?bucket=b", f"m x=1i {line}")[0] == 204
                query = f'from(bucket: "v{line}") |> range(start: 0) |> keep(columns: ["_value"])'
                assert request(port, "POST", "/api/v2/query", query)[1].split(",")[-1].strip() == str(line)
                time.sleep(0.3)
            written = int(Path(f"/proc/{server.pid}/io").read_text().split("wchar:")[1].split()[0])
    assert written < lines * 200_000, written
    print(f"with {views} views, a line writes {written // lines // 1000} kB")


if __name__ == "__main__":
    survive_a_limit_on_file_size()
    survive_a_failed_flush()
    survive_a_failed_checkpoint()
    survive_a_failed_partial_checkpoint()
    notice_lost_files()
    stop_under_a_lock()
    spare_the_disk_with_many_views()
    outlast_another_process()

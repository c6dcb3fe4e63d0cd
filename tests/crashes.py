"""Kills writers and compactions, and makes the disk fail. Every acknowledged batch must survive, and none in part."""

import csv
import http.client
import itertools
import os
import random
import resource
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

MILLRACE = os.environ["MILLRACE"]
ROUNDS = 6
KILLS_A_ROUND = 40
HOSTS, STEPS = 20, 100
TOKEN = "crash-test"
ENVIRONMENT = {**os.environ, "MILLRACE_TOKEN": TOKEN, "MILLRACE_READ_TOKEN": "unused"}
TOTALS = """from(bucket: "b") |> range(start: 0) |> group(columns: ["batch"])
    |> reduce(identity: {n: 0, sum: 0}, fn: (r, accumulator) => ({n: accumulator.n + 1, sum: accumulator.sum + r._value}))
"""


class Ledger:
    """A store, and the batches that were sent to it and acknowledged."""

    def __init__(self, directory):
        self.directory, self.numbers = directory, itertools.count()
        self.sums, self.acknowledged = {}, set()
        subprocess.run(self.command("bucket", "create", "b"), check=True)

    def command(self, *arguments):
        return [MILLRACE, "--data", self.directory, *arguments]

    def batch(self):
        number = next(self.numbers)
        values = random.Random(number).choices(range(1 << 40), k=HOSTS * STEPS)
        self.sums[number] = sum(values)
        lines = (f"m,batch={number},host={at % HOSTS} x={value}i {at // HOSTS}\n" for at, value in enumerate(values))
        return number, "".join(lines).encode()

    def check(self):
        output = subprocess.check_output(self.command("run", "--format", "csv", "-e", TOTALS), stderr=subprocess.PIPE)
        found = {int(row["batch"]): (int(row["n"]), int(row["sum"])) for row in csv.DictReader(output.decode().split())}
        assert self.acknowledged <= found.keys(), f"lost {self.acknowledged - found.keys()}"
        for number, totals in found.items():
            assert totals == (HOSTS * STEPS, self.sums[number]), f"batch {number} is there in part"
        # What has been read once must stay, too.
        self.acknowledged |= found.keys()

    def check_file(self):
        with closing(sqlite3.connect(Path(self.directory, "store.db"))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    def serve(self, env=ENVIRONMENT, **options):
        command = self.command("serve", "--listen", "127.0.0.1:0")
        server = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, **options)
        return server, int(server.stderr.readline().rsplit(b":", 1)[1])

    def send(self, port):
        """The status of the reply, if one came."""
        number, body = self.batch()
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST", "/api/v2/write?bucket=b", body, {"Authorization": f"Token {TOKEN}"})
                status = connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return None
        if status == 204:
            self.acknowledged.add(number)
        return status

    def start_import(self, **options):
        number, body = self.batch()
        Path(self.directory, "batch.lp").write_bytes(body)
        command = self.command("write", "--bucket", "b", f"{self.directory}/batch.lp")
        return number, subprocess.Popen(command, stderr=subprocess.PIPE, **options)


def kill(process):
    """Whether it was still running."""
    process.kill()
    process.communicate()
    return process.returncode == -signal.SIGKILL


def kill_while_writing(ledger):
    """The server compacts a few times a second meanwhile."""
    server, port = ledger.serve()
    stop = threading.Event()

    def client():
        while not stop.is_set() and ledger.send(port):
            time.sleep(0.005)

    clients = [threading.Thread(target=client) for _ in range(3)]
    for thread in clients:
        thread.start()
    time.sleep(random.uniform(0, 0.3))
    killed = kill(server)
    stop.set()
    for thread in clients:
        thread.join()
    return killed


def kill_while_stopping(ledger):
    """A clean stop compacts everything."""
    server, port = ledger.serve()
    assert ledger.send(port) == 204
    server.terminate()
    time.sleep(random.uniform(0, 0.2) ** 2)
    return kill(server)


def kill_while_importing(ledger):
    """An import compacts after its commit."""
    number, process = ledger.start_import()
    time.sleep(random.uniform(0, 0.2) ** 2)
    killed = kill(process)
    if not killed:
        assert process.returncode == 0
        ledger.acknowledged.add(number)
    return killed


def survive_kills():
    kills = {kill_while_writing: 0, kill_while_stopping: 0, kill_while_importing: 0}
    batches = 0
    for finished in range(ROUNDS):
        with tempfile.TemporaryDirectory() as directory:
            ledger = Ledger(directory)
            while sum(kills.values()) < (finished + 1) * KILLS_A_ROUND:
                way = random.choice(list(kills))
                kills[way] += way(ledger)
                ledger.check()
            ledger.check_file()
            batches += len(ledger.acknowledged)
    print(f"{batches} batches whole after", ", ".join(f"{count} x {way.__name__}" for way, count in kills.items()))


def small_disk(size):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    return {"preexec_fn": limit}


def survive_a_full_disk():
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
        ledger.check_file()
        assert len(ledger.acknowledged) == statuses.count(204) + 1
    print("a full disk gives errors and leaves the store sound")


def survive_a_failed_flush():
    """The client will send the batch again, so it must not have been kept."""
    with tempfile.TemporaryDirectory() as directory:
        ledger, library, trigger = Ledger(directory), Path(directory, "flush.so"), Path(directory, "fail")
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("failing_flush.c")], check=True
        )
        server, port = ledger.serve(env={**ENVIRONMENT, "LD_PRELOAD": library, "FAIL_NEXT_FLUSH": trigger})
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
        finally:
            kill(server)
    print("a store that another process has locked or upgraded makes clients retry")


random.seed(1)
survive_a_full_disk()
survive_a_failed_flush()
outlast_another_process()
survive_kills()

"""What the crash tests share: a store whose contents are known, and ways to stop the processes that use it."""

import csv
import http.client
import itertools
import os
import random
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

MILLRACE = os.environ["MILLRACE"]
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

    def serve(self, env=ENVIRONMENT, **options):
        command = self.command("serve", "--listen", "127.0.0.1:0")
        server = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, **options)
        return server, int(server.stderr.readline().rsplit(b":", 1)[1])

    @contextmanager
    def serving(self, **options):
        """A server and its port. It is killed at the end."""
        server, port = self.serve(**options)
        try:
            yield server, port
        finally:
            kill(server)

    def send(self, port):
        """The status of the reply, if one came."""
        number, body = self.batch()
        try:
            status, _ = request(port, "POST", "/api/v2/write?bucket=b", body)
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


def millrace(directory, *arguments, stdin=b""):
    """What a command prints. It must succeed without a warning."""
    command = [MILLRACE, "--data", directory, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert done.returncode == 0 and b"warning" not in done.stderr, (arguments, done.stderr)
    return done.stdout


def request(port, method, path, body=None):
    """The status and text of the reply."""
    headers = {"Authorization": f"Token {TOKEN}"}
    if path == "/api/v2/query":
        headers["Content-Type"] = "application/vnd.flux"
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def metric(port, name):
    lines = request(port, "GET", "/metrics")[1].splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"millrace_{name} "))


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.05)


def assert_unhealthy(port, cause):
    for path in ("/health", "/ready"):
        status, text = request(port, "GET", path)
        assert status == 503 and cause in text and tempfile.gettempdir() not in text, (status, text)
    assert request(port, "GET", "/ping")[0] == 204 and metric(port, "store_healthy") == 0


def check_file(directory):
    with closing(sqlite3.connect(Path(directory, "store.db"))) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@contextmanager
def flush_shim():
    """The environment of a process that has flush_shim.c loaded."""
    with tempfile.TemporaryDirectory() as directory:
        library, source = Path(directory, "shim.so"), Path(__file__).with_name("flush_shim.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        yield {**ENVIRONMENT, "LD_PRELOAD": library}

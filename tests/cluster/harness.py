"""Front ends, and the ClickHouse servers behind them."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import replay

MILLRACE = os.environ["MILLRACE"]
SCRIPT = Path(__file__).parents[2] / "examples" / "cluster" / "cluster.sh"
TOKEN = replay.TOKEN


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send(port, method, path, body=b"", headers=None, timeout=90):
    """The status and text of a reply."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)) as connection:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode(errors="replace")


def await_port(port, process):
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        assert process.poll() is None, f"{process.args} has stopped"
        time.sleep(0.02)


def eventually(condition, seconds=90):
    """The wait is long, since statements `ON CLUSTER` queue behind those of the other checks."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


def count(bucket):
    return f'from(bucket: "{bucket}") |> range(start: 0) |> group() |> count()'


class FrontEnd:
    """`millrace serve`, by default with a data directory of its own. Without options, that holds its buckets."""

    def __init__(self, *options, data=None):
        self.folder, self.port = tempfile.TemporaryDirectory(), free_port()
        self.options = ["--data", data or self.folder.name, *options]
        self.url, self.log = f"http://127.0.0.1:{self.port}", Path(self.folder.name, "log")
        self.start()

    def start(self):
        command = [MILLRACE, "serve", "--listen", f"127.0.0.1:{self.port}", *self.options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=os.environ | {"MILLRACE_TOKEN": TOKEN}, stderr=log)
        await_port(self.port, self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.folder.cleanup()

    def call(self, method, path, body=b"", token=TOKEN, timeout=90):
        headers = {"Authorization": f"Token {token}"}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        return send(self.port, method, path, body, headers, timeout)

    def write(self, bucket, lines, **options):
        return self.call("POST", f"/api/v2/write?bucket={quote(bucket)}", lines, **options)

    def query(self, script, **options):
        body = {"query": script, "dialect": {"annotations": ["group", "datatype", "default"]}}
        return self.call("POST", "/api/v2/query", body, **options)

    def values(self, script):
        status, text = self.query(script)
        assert status == 200, text
        return [row["_value"] for table in replay.parse(text) for row in table.rows]

    def command(self, *arguments, stdin=None, check=True):
        """Runs another command on the same data."""
        command = [MILLRACE, *self.options, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stderr
        return done


class Cluster:
    """The example's two shards of two replicas."""

    def __init__(self, folder, port_offset=0, session_ms=30_000):
        self.folder, self.port = Path(folder), int(os.environ.get("PORT", "18120")) + port_offset
        self.environment = os.environ | {"PORT": str(self.port), "SESSION_MS": str(session_ms)}

    def run(self, action):
        subprocess.run([SCRIPT, action, self.folder], env=self.environment, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        try:
            self.run("start")
        except subprocess.CalledProcessError:
            self.run("stop")
            raise
        self.password = (self.folder / "password").read_text().strip()
        return self

    def __exit__(self, *_):
        for pid in self.folder.glob("*/pid"):
            self.kill(pid.parent.name)

    def options(self, database, servers=(1, 2, 3, 4)):
        urls = ",".join(f"{self.url(server)}/{database}" for server in servers)
        return ["--clickhouse", urls, "--cluster", "local"]

    def url(self, server=1):
        return f"http://default:{self.password}@127.0.0.1:{self.port + server}"

    def is_stuck(self):
        """Whether ClickHouse itself has stopped working through statements `ON CLUSTER`. If so, prints what it knows."""

        def ask(server, sql):
            headers = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": self.password}
            try:
                return send(self.port + server, "POST", "/", sql, headers, 15)
            except OSError as error:
                return None, str(error)

        if ask(1, "CREATE DATABASE IF NOT EXISTS probe ON CLUSTER local")[0] == 200:
            return False
        for server in range(1, 5):
            running = ask(server, "SELECT elapsed, substring(query, 1, 300) FROM system.processes")[1]
            log = (self.folder / str(server) / "log").read_text(errors="replace")[-2000:]
            print(f"server {server} runs:\n{running}\nand its log ends:\n{log}", flush=True)
        return True

    def kill(self, name):
        pid = self.folder / str(name) / "pid"
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid.read_text()), signal.SIGKILL)
        pid.unlink()

    def send(self, statement, settings="", server=1):
        credentials = {"X-ClickHouse-User": "default", "X-ClickHouse-Key": self.password}
        return send(self.port + server, "POST", f"/?{settings}", statement, credentials)

    def sql(self, statement, server=1):
        status, text = self.send(statement, server=server)
        assert status == 200, text
        return text.strip()


class Chdb:
    """One server of current ClickHouse."""

    def __init__(self, folder):
        self.port = free_port()
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("chdb_server.py"), str(self.port), folder]
        )
        await_port(self.port, self.process)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def options(self, database, servers=None):
        return ["--clickhouse", f"http://127.0.0.1:{self.port}/{database}"]

    def sql(self, statement):
        status, text = send(self.port, "POST", "/", statement)
        assert status == 200, text
        return text.strip()

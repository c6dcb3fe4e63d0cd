"""The example cluster as a benchmark sees it: its statements, its servers' counters, and a front end before it."""

import base64
import http.client
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from harness import DATA, MILLRACE, ROOT

from store import Server, serve

SCRIPT = ROOT / "examples/cluster/cluster.sh"
# The rows between two marks of a table's index.
MARK_ROWS = 8192


@dataclass
class Cluster:
    folder: Path
    urls: list[str]

    def connect(self, server: int = 0) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", urlsplit(self.urls[server]).port)

    def send(self, connection: http.client.HTTPConnection, body: bytes, **settings: str | int) -> bytes:
        address = urlsplit(self.urls[0])
        user = base64.b64encode(f"{address.username}:{address.password}".encode()).decode()
        connection.request("POST", f"/?{urlencode(settings)}", body, {"Authorization": f"Basic {user}"})
        reply = connection.getresponse()
        answer = reply.read()
        assert reply.status == 200, answer
        return answer

    def sql(self, statement: str, server: int = 0) -> bytes:
        with closing(self.connect(server)) as connection:
            return self.send(connection, statement.encode())

    def on_each(self, statement: str) -> list[int]:
        """The number that a statement gives on each server."""
        return [int(self.sql(statement, server) or 0) for server in range(len(self.urls))]

    def event(self, name: str) -> list[int]:
        return self.on_each(f"SELECT sum(value) FROM system.events WHERE event = '{name}'")

    def rows_read(self) -> list[int]:
        return [marks * MARK_ROWS for marks in self.event("SelectedMarks")]

    def cpu_seconds(self) -> list[float]:
        pids = [(self.folder / str(server + 1) / "pid").read_text().strip() for server in range(len(self.urls))]
        ticks = [sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) for pid in pids]
        return [it / os.sysconf("SC_CLK_TCK") for it in ticks]

    def traffic(self) -> tuple[int, int]:
        """The bytes that Millrace's statements have scanned so far, and those of their results."""
        self.on_each("SYSTEM FLUSH LOGS")
        own = "FROM system.query_log WHERE is_initial_query AND query_id LIKE 'millrace-%'"
        return sum(self.on_each(f"SELECT sum(read_bytes) {own}")), sum(self.on_each(f"SELECT sum(result_bytes) {own}"))

    def wait_until_merged(self) -> None:
        quiet = 0
        while quiet < 3:
            time.sleep(0.5)
            busy = "SELECT (SELECT count() FROM system.merges) + (SELECT sum(queue_size) FROM system.replicas)"
            quiet = 0 if any(self.on_each(busy)) else quiet + 1

    def options(self, database: str) -> list[str]:
        return ["--clickhouse", ",".join(f"{url}/{database}" for url in self.urls), "--cluster", "local"]

    def front_end(self, database: str) -> AbstractContextManager[Server]:
        return serve(False, MILLRACE, [*self.options(database), "--timeout", "10m"])


@contextmanager
def cluster(shards: int, replicas: int, folder: str | None = None) -> Iterator[Cluster]:
    """With a `folder`, its data stays for the next run."""
    with tempfile.TemporaryDirectory(dir=DATA) as scratch:
        path, layout = Path(folder or scratch), {"SHARDS": str(shards), "REPLICAS": str(replicas)}
        try:
            urls = subprocess.check_output([SCRIPT, "start", path], env=os.environ | layout, text=True)
            yield Cluster(path, urls.strip().split(","))
        finally:
            subprocess.run([SCRIPT, "stop", path], check=True)

"""What happens when the way to ClickHouse fails, or a query is given up. Each check takes the cluster."""

import contextlib
import http.client
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_plus

from harness import FrontEnd, count, eventually

DATABASE = "faults"
READS_POINTS = b".points FINAL"
LATE_ERRORS = [
    b"Code: 241, e.displayText() = DB::Exception: Memory limit exceeded, e.what() = DB::Exception\n",
    b"\r\n__exception__\r\ntag\r\nCode: 241. DB::Exception: Memory limit exceeded\r\n47 tag\r\n__exception__\r\n",
]


def lines(batch):
    """Twenty points on both shards, two at each time of a series."""
    return "\n".join(f"m,host=h{point // 2} v={batch}i {batch + 1}" for point in range(20))


class Proxy(ThreadingHTTPServer):
    """Stands before the first server. `alter` may change the statements that read points, and `spoil` any reply."""

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target, self.alter, self.spoil = cluster.port + 1, None, None
        self.options = ["--clickhouse", f"http://default:{cluster.password}@127.0.0.1:{self.server_port}/{DATABASE}"]
        self.options += ["--cluster", "local"]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """Front ends hang up on purpose."""


class Forwarder(BaseHTTPRequestHandler):
    def do_POST(self):
        body, proxy = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if proxy.alter and READS_POINTS in body:
            body = proxy.alter(body)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.target)) as connection:
            connection.request("POST", self.path, body, {"Authorization": self.headers["Authorization"]})
            response = connection.getresponse()
            status, reply = response.status, response.read()
        if proxy.spoil:
            status, reply = proxy.spoil(unquote_plus(self.path).encode() + body, reply) or (status, reply)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def broken_replies(cluster):
    with Proxy(cluster) as proxy, FrontEnd(*proxy.options) as front:
        front.command("bucket", "create", "replies", "--append")
        assert front.write("replies", lines(0))[0] == 204
        spoilers = [lambda reply, error=error: (200, reply + error) for error in LATE_ERRORS]
        spoilers += [lambda reply: (200, reply[:-3]), lambda _: (403, f"Code: 516. Wrong {cluster.password}".encode())]
        for spoil in spoilers:
            proxy.spoil = lambda request, reply, spoil=spoil: spoil(reply) if READS_POINTS in request else None
            status, text = front.query(count("replies"))
            assert status == 503 and cluster.password not in text, text

        # The points are stored, but the front end is not told.
        proxy.spoil = lambda request, _: (502, b"Bad Gateway") if b".points FORMAT Native" in request else None
        status, text = front.write("replies", lines(1))
        assert status == 503 and "may be incomplete" in text, text
        proxy.spoil = None
        assert front.write("replies", lines(1))[0] == 204
        assert front.values(count("replies")) == ["40"]

        shown = [front.command("explain", "-e", count("replies")).stdout, front.log.read_text()]
        assert "ClickHouse" in shown[1] and not any(cluster.password in text for text in shown)
    return "passed"


def abandoned_queries(cluster):
    def running():
        return int(cluster.sql("SELECT count() FROM system.processes WHERE query LIKE 'SELECT sum(sleep%'"))

    with Proxy(cluster) as proxy, FrontEnd(*proxy.options) as front:
        assert front.write("slow", lines(0))[0] == 204
        proxy.alter = lambda _: (
            b"SELECT sum(sleep(0.1)) FROM numbers(600) SETTINGS max_block_size = 1, max_execution_time = 0"
        )
        with ThreadPoolExecutor() as pool:
            for abandon in (
                lambda: front.command("run", "--timeout", "2s", "-e", count("slow"), check=False).stderr,
                lambda: front.query(count("slow"), timeout=2),
            ):
                outcome = pool.submit(abandon)
                eventually(running)
                assert isinstance(outcome.exception(), TimeoutError) or "longer than its limit" in outcome.result()
                eventually(lambda: not running(), seconds=5)
    return "passed"


def statements_per_write(cluster):
    """A write to known series takes only inserts of points, and now and then a look at its bucket."""
    writes, statements = 20, []
    with Proxy(cluster) as proxy, FrontEnd(*proxy.options) as front:
        assert front.write("steady", lines(0))[0] == 204
        proxy.spoil = lambda request, _: statements.append(request)
        started = time.monotonic()
        assert all(front.write("steady", lines(batch))[0] == 204 for batch in range(writes))
        leases = 1 + (time.monotonic() - started) / 0.25
    # Where a busy replica misses its quorum, an insert is repeated, and then the front end reads the time and a count.
    others = [it for it in statements if not re.search(rb"points FORMAT Native|SELECT toUInt64|SELECT count", it)]
    assert len(others) <= leases and all(b"records FINAL" in statement for statement in others), others
    return f"{len(statements)} statements for {writes} writes"


def write_during_deletion(cluster):
    """A series that appears after a deletion has listed those that match loses no point, unless it matches too."""
    with Proxy(cluster) as proxy, FrontEnd(*proxy.options) as front, FrontEnd(*cluster.options(DATABASE)) as other:
        assert front.write("racing", "m,host=old v=1 1")[0] == 204
        statuses = []

        def write_after_listing(request, _):
            if b"SELECT DISTINCT tag_set" in request and not statuses:
                statuses.append(other.write("racing", "m,host=kept v=2 1")[0])

        proxy.spoil = write_after_listing
        deletion = {"start": "1970-01-01T00:00:00Z", "stop": "1971-01-01T00:00:00Z", "predicate": 'host!="kept"'}
        assert front.call("POST", "/api/v2/delete?bucket=racing", deletion)[0] == 204
        assert statuses == [204] and front.values('from(bucket: "racing") |> range(start: 0)') == ["2"]
    return "passed"


CHECKS = [write_during_deletion, broken_replies, abandoned_queries, statements_per_write]

"""What happens when ClickHouse, the way to it, or a front end fails. Each check takes the cluster and a share."""

import contextlib
import http.client
import itertools
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_plus

from harness import FrontEnd, eventually, free_port

DATABASE = "faults"
LATE_ERRORS = [
    b"Code: 241, e.displayText() = DB::Exception: Memory limit exceeded, e.what() = DB::Exception\n",
    b"\r\n__exception__\r\ntag\r\nCode: 241. DB::Exception: Memory limit exceeded\r\n47 tag\r\n__exception__\r\n",
]


def count(bucket):
    return f'from(bucket: "{bucket}") |> range(start: 0) |> group() |> count()'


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
        if proxy.alter and b"row_value" in body:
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


def broken_replies(cluster, _share):
    with Proxy(cluster) as proxy, FrontEnd(*proxy.options) as front:
        front.command("bucket", "create", "replies", "--append")
        assert front.write("replies", lines(0))[0] == 204
        spoilers = [lambda reply, error=error: (200, reply + error) for error in LATE_ERRORS]
        spoilers += [lambda reply: (200, reply[:-3]), lambda _: (403, f"Code: 516. Wrong {cluster.password}".encode())]
        for spoil in spoilers:
            proxy.spoil = lambda request, reply, spoil=spoil: spoil(reply) if b"row_value" in request else None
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


def abandoned_queries(cluster, _share):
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


def lost_servers(cluster, _share):
    options = cluster.options(DATABASE, servers=(1, 2, 3))
    options[1] = f"http://127.0.0.1:{free_port()}/{DATABASE},{options[1]}"
    with FrontEnd(*options) as front:
        front.command("bucket", "create", "lost", "--append")
        assert front.write("lost", lines(0))[0] == 204
        cluster.kill(1)
        cluster.kill(4)
        assert front.values(count("lost")) == ["20"]
        assert front.write("lost", lines(1))[0] == 204
        assert front.values(count("lost")) == ["40"]

        cluster.kill(3)
        assert [front.query(count("lost"))[0], front.write("lost", lines(2))[0]] == [503, 503]
        cluster.run("start")
        assert front.write("lost", lines(2))[0] == 204
        assert front.values(count("lost")) == ["60"]
    with FrontEnd("--clickhouse", f"{cluster.url()}/{DATABASE}") as front:
        assert "with --cluster local" in front.query(count("lost"))[1]
    return "passed"


def kills(cluster, share):
    """Writers send each batch until it is acknowledged, while a replica and a front end are killed and restarted."""
    rounds, rng, batches, stop = math.ceil(50 * share), random.Random(1), itertools.count(), threading.Event()
    acknowledged = []
    with FrontEnd(*cluster.options(DATABASE)) as first, FrontEnd(*cluster.options(DATABASE, (4, 3, 2, 1))) as second:
        first.command("bucket", "create", "kills", "--append")

        def write():
            while not stop.is_set():
                batch, status, deadline = next(batches), None, time.monotonic() + 120
                while status != 204:
                    with contextlib.suppress(OSError, http.client.HTTPException):
                        status, text = rng.choice([first, second]).write("kills", lines(batch))
                        assert status in (204, 503), text
                    assert time.monotonic() < deadline, "a write never succeeded"
                acknowledged.append(batch)

        def check(front):
            """Every acknowledged batch can be read at once, and none is doubled."""
            expected = set(map(str, acknowledged))
            found = front.values('from(bucket: "kills") |> range(start: 0)')
            counts = {value: len(list(same)) for value, same in itertools.groupby(sorted(found))}
            wrong = {batch: counts.get(batch, 0) for batch in expected if counts.get(batch) != 20}
            assert not wrong, f"these acknowledged writes do not have their 20 points: {wrong}"

        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write) for _ in range(3)]
            try:
                for _ in range(rounds):
                    goal = len(acknowledged) + 4
                    eventually(lambda goal=goal: len(acknowledged) >= goal, seconds=90)
                    time.sleep(rng.random() / 5)
                    victim, survivor = rng.sample([first, second], 2)
                    cluster.kill(rng.randint(1, 4))
                    victim.kill()
                    # If the other replica is behind, the answer has to wait for the restart.
                    reader = pool.submit(check, survivor)
                    wait([reader], timeout=6)
                    victim.start()
                    cluster.run("start")
                    reader.result()
            finally:
                stop.set()
            for writer in writers:
                writer.result()
        check(first)
        assert second.values(count("kills")) == [str(20 * len(acknowledged))]
    return f"{rounds} kills, {len(acknowledged)} writes"


def freed_space(cluster, _share):
    def stored_weeks():
        return cluster.sql(f"SELECT uniqExact(bucket, intDiv(time, {7 * 86_400 * 10**9})) FROM {DATABASE}.points")

    with FrontEnd(*cluster.options(DATABASE)) as front:
        assert front.write("space", "m v=1 1\nm v=2")[0] == 204
        before = int(stored_weeks())
        front.command("bucket", "update", "space", "--retention", "1d")
        eventually(lambda: int(stored_weeks()) == before - 1)
        assert front.values(count("space")) == ["1"]
        front.command("bucket", "delete", "space")
        eventually(lambda: int(stored_weeks()) == before - 2)
    return "passed"


CHECKS = [broken_replies, abandoned_queries, freed_space, lost_servers, kills]

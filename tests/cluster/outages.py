"""What happens when servers and front ends die. Each check takes a cluster of its own, and how many to kill."""

import collections
import contextlib
import http.client
import itertools
import math
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import replay
from faults import lines
from harness import FrontEnd, count, eventually, free_port

DATABASE = "outages"
SESSION_MS = 1000


def peer(server):
    """The other replica of a server's shard."""
    return server + 1 if server % 2 else server - 1


def ask_replicas(cluster, server, aggregate):
    return int(cluster.sql(f"SELECT {aggregate} FROM system.replicas WHERE database = '{DATABASE}'", server))


def await_expiry(cluster, server):
    """A server that starts before ZooKeeper has ended its old session waits ten seconds."""
    eventually(lambda: ask_replicas(cluster, peer(server), "max(active_replicas)") == 1, seconds=60)


def restart(cluster, servers):
    """Starts servers that were killed, and returns when they have caught up."""
    for server in servers:
        await_expiry(cluster, server)
    cluster.run("start")
    for server in servers:
        eventually(lambda it=server: not ask_replicas(cluster, it, "sum(is_readonly + absolute_delay)"), seconds=90)


def lost_addresses(cluster, _kills):
    """One address refuses connections, and one takes them and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dead = [f"http://127.0.0.1:{port}/{DATABASE}" for port in (free_port(), silent.getsockname()[1])]
        urls = ",".join([*dead, f"{cluster.url()}/{DATABASE}"])
        with FrontEnd("--clickhouse", urls, "--cluster", "local") as front:
            assert front.write("addresses", lines(0))[0] == 204
            assert front.values(count("addresses")) == ["10"]
            assert front.call("GET", "/health")[0] == 200
    with FrontEnd("--clickhouse", dead[0]) as front:
        for path in ["/health", "/ready", "/-/ready"]:
            status, text = front.call("GET", path)
            assert status == 503 and "ClickHouse" in text and "127.0.0.1" not in text, text
    with FrontEnd("--clickhouse", f"{cluster.url()}/{DATABASE}") as front:
        assert "with --cluster local" in front.query(count("addresses"))[1]
        assert front.call("GET", "/health")[0] == 503
    return "passed"


def stale_replicas(cluster, _kills):
    """A replica that fetches nothing is left alone. It may answer only if what it lacks was never acknowledged."""
    with FrontEnd(*cluster.options(DATABASE)) as front:
        front.command("bucket", "create", "stale", "--append")
        assert front.write("stale", lines(0))[0] == 204
        cluster.sql("SYSTEM STOP FETCHES", server=2)
        insert = f"INSERT INTO {DATABASE}.points_local (bucket) VALUES (1)"
        assert "Code: 319" in cluster.send(insert, "insert_quorum=2&insert_quorum_timeout=1100")[1]
        cluster.kill(1)
        assert front.values(count("stale")) == ["20"]
        restart(cluster, [1])

        with FrontEnd(*cluster.options(DATABASE, (1,))) as ahead, FrontEnd(*cluster.options(DATABASE, (2,))) as behind:
            assert ahead.write("stale", lines(1))[0] == 204
            assert behind.values(count("stale")) == ["40"]
        cluster.kill(1)
        done = front.command("run", "--timeout", "2s", "-e", count("stale"), check=False)
        assert done.returncode == 1 and not done.stdout, done
        restart(cluster, [1])
        cluster.sql("SYSTEM START FETCHES", server=2)
        assert front.values(count("stale")) == ["40"]
        eventually(lambda: not ask_replicas(cluster, 2, "sum(absolute_delay)"), seconds=90)
    return "passed"


def lost_shard(cluster, _kills):
    with FrontEnd(*cluster.options(DATABASE)) as front:
        front.command("bucket", "create", "lost", "--append")
        assert front.write("lost", lines(0))[0] == 204
        cluster.kill(4)
        assert front.values(count("lost")) == ["20"]
        assert front.write("lost", lines(1))[0] == 204
        cluster.kill(3)
        assert [front.query(count("lost"))[0], front.write("lost", lines(2))[0]] == [503, 503]
        cluster.run("start")
        assert front.write("lost", lines(2))[0] == 204
        assert front.values(count("lost")) == ["60"]
    return "passed"


class Ledger:
    """Sends batches until they are acknowledged, and checks that they are all there.

    A batch is twenty points of the value 1 at its own time, half of them in series that few batches share. In the bucket
    `merged` it also overwrites one point of its writer with its number.
    """

    BUCKETS = ("appended", "merged")

    def __init__(self, fronts):
        self.fronts, self.numbers, self.stop = fronts, itertools.count(1), threading.Event()
        self.acknowledged = {bucket: [] for bucket in self.BUCKETS}
        self.latest, self.longest_write, self.longest_read = {}, 0, 0

    def count(self):
        return min(map(len, self.acknowledged.values()))

    def until_answered(self, request):
        """Repeats a request, on any front end, while it is told to."""
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(OSError, http.client.HTTPException):
                status, text = request(random.choice(self.fronts))
                if status != 503:
                    assert status in (200, 204), text
                    return text
            assert time.monotonic() < deadline, "a request never succeeded"
            time.sleep(0.02)

    def write(self, writer):
        bucket = self.BUCKETS[writer % 2]
        while not self.stop.wait(0.03):
            batch, started = next(self.numbers), time.monotonic()
            hosts = [*range(5), *(f"{host}-{batch // 20}" for host in range(5))]
            fields = ["v", "v"] if bucket == "appended" else ["v", "w"]
            points = [f"m,host=h{host} {field}=1i {batch}" for host in hosts for field in fields]
            body = "\n".join([*points, f"latest,writer={writer} v={batch}i 0"] if bucket == "merged" else points)
            self.until_answered(lambda front, body=body: front.write(bucket, body))
            self.acknowledged[bucket].append(batch)
            if bucket == "merged":
                self.latest[str(writer)] = batch
            self.longest_write = max(self.longest_write, time.monotonic() - started)

    def rows(self, bucket, steps):
        started, script = time.monotonic(), f'from(bucket: "{bucket}") |> range(start: 0) |> {steps}'
        text = self.until_answered(lambda front: front.query(script))
        self.longest_read = max(self.longest_read, time.monotonic() - started)
        return [row for table in replay.parse(text) for row in table.rows]

    def check(self):
        """Every batch that has been acknowledged can be read at once, whole, and none is doubled."""
        for bucket in self.BUCKETS:
            expected = list(self.acknowledged[bucket])
            totals = 'filter(fn: (r) => r._measurement == "m") |> group(columns: ["_time"]) |> sum()'
            rows = self.rows(bucket, totals + " |> group() |> map(fn: (r) => ({batch: int(v: r._time), n: r._value}))")
            found = collections.Counter({int(row["batch"]): int(row["n"]) for row in rows})
            wrong = {batch: found[batch] for batch in expected if found[batch] != 20}
            assert not wrong, f"in {bucket}, these acknowledged writes do not have their 20 points: {wrong}"
            assert max(found.values(), default=0) <= 20, f"in {bucket}, a write was doubled"
        expected = dict(self.latest)
        rows = self.rows("merged", 'filter(fn: (r) => r._measurement == "latest")')
        found = {row["writer"]: int(row["_value"]) for row in rows}
        assert all(found[writer] >= batch for writer, batch in expected.items()), (found, expected)

    def keep_checking(self):
        checks = 0
        while not self.stop.wait(0.3):
            self.check()
            checks += 1
        return checks


def kills(cluster, total):
    """In each round, a replica of each shard and each front end are killed and restarted, amid writes and reads."""
    rounds, rng = math.ceil(total / 2), random.Random(1)
    with FrontEnd(*cluster.options(DATABASE)) as first, FrontEnd(*cluster.options(DATABASE, (4, 3, 2, 1))) as second:
        first.command("bucket", "create", "appended", "--append")
        first.command("bucket", "create", "merged")
        ledger = Ledger([first, second])

        def await_writes(more):
            goal = ledger.count() + more
            eventually(lambda: ledger.count() >= goal or any(work.done() for work in workers), seconds=90)
            for work in workers:
                if work.done():
                    work.result()

        with ThreadPoolExecutor(5) as pool:
            workers = [pool.submit(ledger.keep_checking), *(pool.submit(ledger.write, writer) for writer in range(4))]
            try:
                for number in range(rounds):
                    await_writes(3)
                    victims = rng.sample([rng.randint(1, 2), rng.randint(3, 4)], 2)
                    for victim, front in zip(victims, rng.sample(ledger.fronts, 2), strict=True):
                        time.sleep(rng.random() / 10)
                        cluster.kill(victim)
                        front.kill()
                        front.start()
                    # In every other round, writes are acknowledged that the victims will have to catch up with.
                    if number % 2:
                        await_writes(1)
                    restart(cluster, victims)
            finally:
                ledger.stop.set()
            checks, *_ = [work.result() for work in workers]
        ledger.check()
        for bucket, batches in ledger.acknowledged.items():
            assert second.values(count(bucket)) == [str(20 * len(batches) + 2 * (bucket == "merged"))]
    writes = sum(map(len, ledger.acknowledged.values()))
    return (
        f"{2 * rounds} kills of each, {writes} writes, {checks} checks; the slowest write took "
        f"{ledger.longest_write:.1f} s and the slowest read {ledger.longest_read:.1f} s"
    )


CHECKS = [lost_addresses, stale_replicas, kills, lost_shard]

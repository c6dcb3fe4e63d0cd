"""Buckets in ClickHouse beside ClickHouse alone: pushed queries, ingest, and how the work is shared among shards.

It needs Debian's clickhouse-server and zookeeper.
"""

import argparse
import json
import math
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode

import numpy as np
import polars as pl
from cluster_queries import BUCKET, FIELDS, HOSTS, START, STEP, Query, queries
from cluster_servers import Cluster, cluster
from harness import MILLRACE, best_seconds, geometric_mean

import store

NUMPY_TYPES = {"UInt64": "<u8", "Int64": "<i8", "Float64": "<f8", "UInt8": "u1", "String": "u1"}


def fill(servers: Cluster, steps: int) -> dict[str, int]:
    """Millrace writes each series' first point, and each shard makes up the others. Returns the ids."""
    fields = ",".join(f"{name}=1" for name in FIELDS)
    lines = "".join(f"m,host=host-{it},region=region-{it % 12} {fields} {START * 10**9}\n" for it in range(HOSTS))
    write = [MILLRACE, *servers.options("bench"), "write", "--bucket", BUCKET, "-"]
    subprocess.run(write, input=lines.encode(), check=True, stderr=subprocess.DEVNULL)
    rows = servers.sql("SELECT DISTINCT field_name, field FROM bench.series").decode().splitlines()
    ids = {name: int(number) for name, number in map(str.split, rows)}
    ids[BUCKET] = int(servers.sql("SELECT any(bucket) FROM bench.series"))
    if int(servers.sql("SELECT count() FROM bench.points")) < HOSTS * len(FIELDS) * steps:
        noise = "intHash64(tags_low + field + step)"
        # The first field is a counter, which starts again now and then.
        counter = f"toFloat64((step + tags_low % 5000) % 5000 * 20 + {noise} % 20)"
        value = f"if(field = {ids[FIELDS[0]]}, {counter}, 1 + {noise} % 1000 / 10)"
        statement = (
            "INSERT INTO bench.points_local (bucket, field, tags_high, tags_low, time, version, float_value) "
            f"SELECT bucket, field, tags_high, tags_low, toInt64({START} + step * {STEP}) * 1000000000, version, "
            f"{value} FROM (SELECT DISTINCT bucket, field, tags_high, tags_low, toUInt64(1) AS version "
            f"FROM bench.series_local ORDER BY field, tags_high) ARRAY JOIN range({steps}) AS step WHERE step > 0"
        )

        def run(server: int) -> None:
            sizes = {"max_block_size": 16, "min_insert_block_size_rows": 13_000_000, "min_insert_block_size_bytes": 0}
            servers.send(servers.connect(server), statement.encode(), **sizes)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, range(len(servers.urls))))
    servers.wait_until_merged()
    return ids


def ask(front_end: store.Server, query: Query) -> bytes:
    if query.promql_times:
        parameters = urlencode({"query": query.text, **query.promql_times}).encode()
        return store.post(front_end.connect(), "/api/v1/query_range", parameters, "application/x-www-form-urlencoded")
    return store.post(front_end.connect(), "/api/v2/query", query.text.encode(), "application/vnd.flux")


def check_agreement(query: Query, ours: bytes, theirs: bytes) -> None:
    """Both must have as many values, with the same sum. In SQL the value is the last column."""
    if query.promql_times:
        values = [float(value) for series in json.loads(ours)["data"]["result"] for _, value in series["values"]]
    else:
        values = pl.read_csv(ours.strip(), infer_schema=False)["_value"].cast(float).drop_nulls().to_list()
    expected = [float(row.rsplit(b"\t", 1)[-1]) for row in theirs.splitlines()]
    assert len(values) == len(expected), (query.name, len(values), len(expected))
    assert math.isclose(sum(values), sum(expected), rel_tol=1e-9), (query.name, sum(values), sum(expected))


def compare_queries(steps: int, words: list[str], folder: str | None, repeats: int) -> None:
    print(f"\n### {HOSTS * len(FIELDS) * steps:,} points on two shards\n")
    print("| Work | Millrace ms | SQL ms | Times SQL's | Bytes sent, of those scanned |\n|---|--:|--:|--:|--:|")
    with cluster(2, 1, folder) as servers:
        ratios, ids = [], fill(servers, steps)
        with servers.front_end("bench") as front_end:
            for query in queries(ids, steps):
                if words and not any(word in query.name for word in words):
                    continue
                answers, times, before = [b"", b""], [math.inf, math.inf], servers.traffic()
                for _ in range(repeats):
                    for side, work in enumerate([partial(ask, front_end, query), partial(servers.sql, query.sql)]):
                        started = time.perf_counter()
                        answers[side] = work()
                        times[side] = min(times[side], time.perf_counter() - started)
                check_agreement(query, *answers)
                scanned, sent = (now - earlier for now, earlier in zip(servers.traffic(), before))
                ratios.append(times[0] / times[1])
                figures = f"{times[0] * 1000:.0f} | {times[1] * 1000:.0f} | {ratios[-1]:.2f} | {sent / scanned:.3%}"
                print(f"| {query.name} | {figures} |", flush=True)
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}, highest {max(ratios):.2f}", flush=True)


def busiest_shard(servers: Cluster, front_end: store.Server, query: Query) -> tuple[int, float, float]:
    """The rows and CPU seconds of the shard that has most of each, and the front end's CPU seconds."""
    rows, seconds, own = servers.rows_read(), servers.cpu_seconds(), front_end.cpu_seconds()
    ask(front_end, query)
    busiest = max(np.subtract(servers.cpu_seconds(), seconds))
    return max(np.subtract(servers.rows_read(), rows)), busiest, front_end.cpu_seconds() - own


def compare_shards(steps: int, repeats: int) -> None:
    figures: dict[str, list[tuple[int, float, float]]] = {}
    for shards in (1, 2, 4):
        with cluster(shards, 1) as servers:
            chosen = [query for query in queries(fill(servers, steps), steps) if query.shows_scaling]
            with servers.front_end("bench") as front_end:
                for query in chosen:
                    runs = [busiest_shard(servers, front_end, query) for _ in range(repeats)]
                    figures.setdefault(query.name, []).append(min(runs, key=lambda run: run[1]))
    print(f"\n### The busiest of 1, 2 and 4 shards, on {HOSTS * len(FIELDS) * steps:,} points\n")
    print("| Work | Million rows | CPU seconds | Times its share of one shard's CPU | Front end's CPU ms |")
    print("|---|--:|--:|--:|--:|")
    for name, runs in figures.items():
        rows, seconds, own = zip(*runs)
        shares = [shards * it / seconds[0] for shards, it in zip((1, 2, 4), seconds)]
        cells = [[f"{it / 1e6:.1f}" for it in rows], *([f"{it:.2f}" for it in row] for row in (seconds, shares))]
        cells.append([f"{it * 1000:.0f}" for it in own])
        print(f"| {name} | {' | '.join(map(', '.join, cells))} |", flush=True)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def native_blocks(servers: Cluster, database: str, count: int) -> list[bytes]:
    """The stored points in the order of their writes, as so many blocks of ClickHouse's own format."""
    columns = [row.split("\t")[:2] for row in servers.sql(f"DESCRIBE {database}.points").decode().splitlines()]
    # Every string is empty, and so one byte long.
    stored = servers.sql(f"SELECT * FROM {database}.points ORDER BY version FORMAT RowBinary")
    rows = np.frombuffer(stored, [(name, NUMPY_TYPES[kind]) for name, kind in columns])

    def block(some: np.ndarray) -> bytes:
        heads = [b"".join(varint(len(text)) + text.encode() for text in column) for column in columns]
        values = [head + some[name].tobytes() for head, (name, _) in zip(heads, columns)]
        return varint(len(columns)) + varint(len(some)) + b"".join(values)

    return [block(some) for some in np.array_split(rows, count)]


def insert_directly(servers: Cluster, database: str, blocks: list[bytes]) -> None:
    def client(first: int) -> None:
        connection, statement = servers.connect(), f"INSERT INTO {database}.points FORMAT Native"
        for block in blocks[first :: store.CLIENTS]:
            servers.send(connection, block, query=statement, insert_distributed_sync=1, insert_deduplicate=0)

    with ThreadPoolExecutor(store.CLIENTS) as pool:
        list(pool.map(client, range(store.CLIENTS)))


def compare_ingest(repeats: int) -> None:
    print("\n### Ingest on two shards, in million points a second\n")
    print("| Replicas | Lines a request | Front end | ClickHouse alone | Share |\n|--:|--:|--:|--:|--:|")
    for replicas in (1, 2):
        with cluster(2, replicas) as servers:
            for lines, steps in [(5000, 200), (100_000, 600)]:
                table = store.samples(1500, steps)
                bodies, ours, theirs = store.bodies(table, True, True, lines), [], []
                blocks: list[bytes] = []
                for turn in range(repeats):
                    database = f"ingest_{lines}_{turn}"
                    with servers.front_end(database) as front_end:
                        store.post(front_end.connect(), "/write?db=b", bodies[0])
                        ours.append(store.ingest(front_end, bodies))
                    servers.wait_until_merged()
                    blocks = blocks or native_blocks(servers, database, len(bodies))
                    create = [MILLRACE, *servers.options(f"{database}_direct"), "bucket", "create", "b"]
                    subprocess.run(create, check=True, capture_output=True)
                    theirs.append(best_seconds(partial(insert_directly, servers, f"{database}_direct", blocks), 1))
                    servers.wait_until_merged()
                own, direct = (len(table) * len(store.FIELDS) / min(it) / 1e6 for it in (ours, theirs))
                print(f"| {replicas} | {lines:,} | {own:.2f} | {direct:.2f} | {own / direct:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["queries", "shards", "ingest"], action="append", help="by default all")
    parser.add_argument("--points", type=float, default=200e6, help="for the queries and the shards")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--keep", metavar="DIR", help="where the queries' points stay for the next run")
    parser.add_argument("words", nargs="*", help="pick some of the queries")
    options = parser.parse_args()
    parts, steps = options.part or ["queries", "shards", "ingest"], int(options.points) // HOSTS // len(FIELDS)
    if "queries" in parts:
        compare_queries(steps, options.words, options.keep, options.repeats)
    if "shards" in parts:
        compare_shards(steps, options.repeats)
    if "ingest" in parts:
        compare_ingest(options.repeats)


if __name__ == "__main__":
    main()

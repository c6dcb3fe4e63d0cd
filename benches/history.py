"""Years of points in the store: selectors over all time beside one day, and aggregates beside an older binary."""

import argparse
import http.client
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from harness import DATA, MILLRACE, best_seconds, run_process

from store import FIELDS, IDLE_SECONDS, Server, post, serve

START = 1_704_067_200
DAY = 86_400
# The number of series, and the seconds between their points.
SHAPES = {"long": (40, 10), "wide": (2000, 600)}
ORDERS = ["series", "time"]
REQUEST_POINTS = 100_000
PART_POINTS = 4_000_000
# Each with whether the day that it is set beside is the last, rather than the first.
SELECTORS = {"last()": True, "first()": False, "limit(n: 1)": False, "limit(n: 10)": False, "tail(n: 10)": True}
AGGREGATES = {
    "count": "count()",
    "max": "max()",
    "monthly means": "aggregateWindow(every: 1mo, fn: mean)",
    "monthly means of all series": 'group(columns: ["_field"]) |> aggregateWindow(every: 1mo, fn: mean)',
    "monthly means in a zone": 'aggregateWindow(every: 1mo, fn: mean, location: {zone: "Europe/Paris", offset: 0h})',
}


@dataclass
class Shape:
    """Hosts with four fields each."""

    hosts: int
    step: int
    steps: int

    def points(self) -> int:
        return self.hosts * len(FIELDS) * self.steps

    def stop(self) -> int:
        return START + self.steps * self.step

    def parts(self, hosts: range, steps_at_once: int) -> Iterator[pl.DataFrame]:
        """The rows of some hosts in time order: a whole counter, a fractional one, a slow gauge and a noisy one."""
        random, count = np.random.default_rng(hosts.start), len(hosts)
        rates, totals = random.integers(1, [[5000], [900]], (2, count)), np.zeros((3, count))
        for first in range(0, self.steps, steps_at_once):
            step, host = np.meshgrid(range(first, min(first + steps_at_once, self.steps)), hosts, indexing="ij")
            changes = [*(random.poisson(rate, step.shape) for rate in rates), random.normal(0, 0.3, step.shape)]
            walks = totals[:, None] + np.cumsum(changes, axis=1)
            totals = walks[:, -1]
            values = [walks[0], walks[1] / 100, 8192.0 + step // 200, np.round(40 + walks[2], 1)]
            columns = {"host": host, "time": (START + step * self.step) * 10**9, **dict(zip(FIELDS, values))}
            yield pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def parquet_files(shape: Shape, directory: Path) -> list[str]:
    """Files that hold one series after another."""
    paths, hosts_at_once = [], max(1, PART_POINTS // len(FIELDS) // shape.steps)
    for first in range(0, shape.hosts, hosts_at_once):
        wide = next(shape.parts(range(first, min(first + hosts_at_once, shape.hosts)), shape.steps))
        rows = wide.unpivot(FIELDS, index=["host", "time"], variable_name="_field", value_name="_value")
        path = directory / f"{first:05}.parquet"
        rows.sort("host", maintain_order=True).select(
            pl.col("time").cast(pl.Datetime("ns", "UTC")).alias("_time"),
            pl.lit("disk").alias("_measurement"),
            pl.format("host-{}", pl.col("host").cast(pl.String).str.zfill(4)).alias("host"),
            "_field",
            "_value",
        ).write_parquet(path)
        paths.append(str(path))
    return paths


def load_by_series(shape: Shape, servers: dict[str, Server]) -> list[float]:
    with tempfile.TemporaryDirectory(dir=DATA) as directory:
        files = parquet_files(shape, Path(directory))
        commands = [[binary, "write", "--data", str(it.directory), "--bucket", "b"] for binary, it in servers.items()]
        return [run_process([*command, *files]).seconds for command in commands]


def load_by_time(shape: Shape, servers: dict[str, Server]) -> list[float]:
    """The servers take turns, so that both get the same requests and a slow spell of the machine falls on both."""
    seconds, connections = [0.0] * len(servers), [server.connect() for server in servers.values()]
    fields = pl.concat_str([pl.format(name + "={}", name) for name in FIELDS], separator=",")
    line = pl.format("disk,host=host-{} {} {}", pl.col("host").cast(pl.String).str.zfill(4), fields, "time")
    for part in shape.parts(range(shape.hosts), max(1, PART_POINTS // len(FIELDS) // shape.hosts)):
        requests = part.select(line=line).iter_slices(REQUEST_POINTS // len(FIELDS))
        bodies = [request["line"].str.join("\n").item().encode() for request in requests]
        for position, connection in enumerate(connections):
            started = time.perf_counter()
            for body in bodies:
                post(connection, "/write?db=b", body)
            seconds[position] += time.perf_counter() - started
            # A server may close a connection that waits for long. The next request opens another.
            connection.close()
    return seconds


def wait_until_compacted(server: Server, quiet_seconds: float) -> None:
    used = -1.0
    while server.cpu_seconds() - used > 0.02 * quiet_seconds:
        used = server.cpu_seconds()
        time.sleep(quiet_seconds)


def bounds(start: int, stop: int) -> str:
    first, last = (datetime.fromtimestamp(it, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for it in (start, stop))
    return f"start: {first}, stop: {last}"


def pipeline(steps: str, start: int, stop: int) -> str:
    return f'from(bucket: "b") |> range({bounds(start, stop)}) |> {steps}'


def tag_values(start: int, stop: int) -> str:
    return f'import "influxdata/influxdb/schema" schema.tagValues(bucket: "b", tag: "host", {bounds(start, stop)})'


def ask(connection: http.client.HTTPConnection, script: str) -> bytes:
    return post(connection, "/api/v2/query", json.dumps({"query": script}).encode(), "application/json")


def cold_and_warm(binary: str, server: Server, script: str, repeats: int) -> list[float]:
    """Milliseconds in a new process, and in a server that has run the script before."""
    command, connection = [binary, "run", "--data", str(server.directory), "-e", script], server.connect()
    cold = best_seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), repeats)
    return [1000 * cold, 1000 * best_seconds(lambda: ask(connection, script), 2 * repeats)]


def values(server: Server, script: str) -> list[float]:
    return pl.read_csv(ask(server.connect(), script).strip(), infer_schema=False)["_value"].cast(float).to_list()


def print_table(title: str, names: tuple[str, str], rows: dict[str, tuple[list[float], list[float]]]) -> None:
    """For each state, both times and the ratio of the first to the second."""
    columns = [column for state in ("Cold", "Warm") for column in (*(f"{state}, {it}, ms" for it in names), "Ratio")]
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for work, times in rows.items():
        print(f"| {work} | {' | '.join(f'{a:.1f} | {b:.1f} | {a / b:.2f}' for a, b in zip(*times))} |", flush=True)


def compare_ranges(shape: Shape, server: Server) -> None:
    everything, days = (START, shape.stop()), {False: (START, START + DAY), True: (shape.stop() - DAY, shape.stop())}
    scripts = {it: (pipeline(it, *everything), pipeline(it, *days[is_last])) for it, is_last in SELECTORS.items()}
    scripts["schema.tagValues"] = (tag_values(*everything), tag_values(*days[True]))
    rows = {
        work: (cold_and_warm(MILLRACE, server, long, 5), cold_and_warm(MILLRACE, server, short, 5))
        for work, (long, short) in scripts.items()
    }
    print_table("Selector", ("all time", "one day"), rows)


def compare_binaries(shape: Shape, server: Server, older: str, older_server: Server) -> None:
    rows = {}
    for work, steps in AGGREGATES.items():
        script = pipeline(steps, START, shape.stop())
        assert np.allclose(values(server, script), values(older_server, script), rtol=1e-9, atol=1e-6), work
        rows[work] = (cold_and_warm(older, older_server, script, 2), cold_and_warm(MILLRACE, server, script, 3))
    print_table("Aggregate", ("older", "now"), rows)


def measure(shape: Shape, order: str, older: str | None, quiet_seconds: float) -> None:
    series, days = shape.hosts * len(FIELDS), shape.steps * shape.step / DAY
    print(f"\n### {shape.points():,} points in {series:,} series over {days:.0f} days, written in {order} order")
    with ExitStack() as stack:
        servers = {binary: stack.enter_context(serve(False, binary)) for binary in [MILLRACE, older] if binary}
        seconds = (load_by_series if order == "series" else load_by_time)(shape, servers)
        for server in servers.values():
            wait_until_compacted(server, quiet_seconds)
        assert sum(values(servers[MILLRACE], pipeline("count()", START, shape.stop()))) == shape.points()
        compare_ranges(shape, servers[MILLRACE])
        if older:
            compare_binaries(shape, servers[MILLRACE], older, servers[older])
        for server in servers.values():
            server.stop()
        sizes = [server.megabytes() * 1e6 / shape.points() for server in servers.values()]
    print()
    for name, figures in {"Seconds to write": seconds, "Bytes a sample": sizes}.items():
        beside = f", beside {figures[1]:.3f}: {figures[0] / figures[1]:.3f} times as many" if older else ""
        print(f"- {name}: {figures[0]:.3f}{beside}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--older", help="a binary to compare with")
    parser.add_argument("--points", type=float, default=200e6, help="in each store; fewer make the series shorter")
    parser.add_argument("--shape", choices=SHAPES, help="40 series at 10 s, or 2,000 at 10 min; by default both")
    parser.add_argument("--order", choices=ORDERS, help="imported by series, or sent by time; by default both")
    parser.add_argument("--quiet", type=float, default=IDLE_SECONDS, help="idle seconds that show compaction is over")
    options = parser.parse_args()
    for name in [options.shape] if options.shape else SHAPES:
        series, step = SHAPES[name]
        shape = Shape(series // len(FIELDS), step, max(1, int(options.points) // series))
        for order in [options.order] if options.order else ORDERS:
            measure(shape, order, options.older, options.quiet)


if __name__ == "__main__":
    main()

"""`asof.join` of two streams whose clocks do not coincide: beside DuckDB and Polars, in little memory, and as a view.

Millrace's time is that of its whole process, and the peers' that of the query alone.
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness import DATA, Report, Run, best_seconds, millrace
from series_data import START, labels

Direction = Literal["backward", "forward", "nearest"]
TOLERANCE_SECONDS = 5
# The mean gap between two rows of one vehicle.
GAP_MS = 1000
SIDES = """
import "millrace/asof"
side = (bucket) => from(bucket) |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> drop(columns: ["_measurement", "_field"])
"""
ALL_TIME = "option v = {timeRangeStart: 2026-01-01, timeRangeStop: 2100-01-01}"


@dataclass(frozen=True)
class Fleet:
    """Vehicles that report a speed and a latitude apart, each at gaps of 0.5 to 1.5 s, with rare outages."""

    rows: int
    vehicles: int
    by_time: bool = False

    def path(self, field: str) -> Path:
        path = DATA / f"asof-{field}-{self.rows}-{self.vehicles}-{int(self.by_time)}.parquet"
        if not path.exists():
            pq.write_table(self.table(field), path.with_suffix(".partial"), store_schema=False)
            path.with_suffix(".partial").rename(path)
        return path

    def table(self, field: str) -> pa.Table:
        random = np.random.default_rng(list(field.encode()))
        shape = (self.vehicles, self.rows // self.vehicles)
        gaps = random.integers(GAP_MS // 2, GAP_MS * 3 // 2, shape) + 20 * GAP_MS * (random.random(shape) < 0.001)
        times = START // 10**6 + gaps.cumsum(axis=1).ravel()
        drift = random.normal(0, 1, shape).cumsum(axis=1).ravel()
        values = np.round(np.abs(drift + 60) % 130, 1) if field == "speed" else np.round(40 + drift / 10**4, 6)
        names = [f"vehicle-{number:06d}" for number in range(self.vehicles)]
        vehicles = labels(np.arange(self.vehicles).repeat(shape[1]), names)
        table = pa.table({"time": pa.array(times, pa.timestamp("ms", "UTC")), "vehicle": vehicles, field: values})
        return table.sort_by("time") if self.by_time else table


def flux_join(direction: Direction, steps: str = "") -> str:
    return (
        f'asof.join(left: side(bucket: "speed") {steps}, right: side(bucket: "lat") {steps}, direction: "{direction}",'
        f" tolerance: {TOLERANCE_SECONDS}s, as: (l, r) => ({{l with _value: l._value * r._value}}))"
    )


def with_millrace(fleet: Fleet, join: str, *options: str, repeats: int = 5) -> Run:
    buckets = [word for field in ("speed", "lat") for word in ("--bucket", f"{field}={fleet.path(field)}")]
    script = f'{SIDES.replace("side =", f"{ALL_TIME} side =")} {join} |> group() |> sum() |> keep(columns: ["_value"])'
    return millrace("run", "-e", script, "--format", "csv", *buckets, *options, repeats=repeats)


def total(run: Run) -> float:
    return float(run.output.split()[-1].split(b",")[-1])


def with_duckdb(fleet: Fleet, direction: Direction) -> Callable[[], float]:
    database = duckdb.connect(config={"enable_external_file_cache": False})
    later, earlier = ("l", "r") if direction == "backward" else ("r", "l")
    query = f"""
        select sum(speed * lat) from '{fleet.path("speed")}' l asof join '{fleet.path("lat")}' r
        on {"l.vehicle = r.vehicle and" if fleet.vehicles > 1 else ""} {later}.time >= {earlier}.time
        where epoch_ms({later}.time) - epoch_ms({earlier}.time) <= {TOLERANCE_SECONDS * 1000}"""
    return lambda: database.sql(query).fetchall()[0][0]


def with_polars(fleet: Fleet, direction: Direction, engine: Literal["in-memory", "streaming"]) -> float:
    """The rows of each vehicle are in time order, so nothing is sorted or checked."""
    joined = pl.scan_parquet(fleet.path("speed")).join_asof(
        pl.scan_parquet(fleet.path("lat")),
        on="time",
        by="vehicle" if fleet.vehicles > 1 else None,
        strategy=direction,
        tolerance=f"{TOLERANCE_SECONDS}s",
        check_sortedness=False,
    )
    return joined.select((pl.col("speed") * pl.col("lat")).sum()).collect(engine=engine).item()


def beside_peers(rows: int) -> None:
    """DuckDB has no `nearest`, and Polars's prefers the later of two rows, so that direction is not compared."""
    report = Report(f"As-of join of two Parquet files of {rows:,} rows", ["DuckDB", "Polars"])
    cases: list[tuple[str, Fleet, Direction]] = [
        ("1,000 vehicles, by vehicle", Fleet(rows, 1000), "backward"),
        ("The same, forward", Fleet(rows, 1000), "forward"),
        ("1,000 vehicles, by time", Fleet(rows, 1000, by_time=True), "backward"),
        ("One long series", Fleet(rows, 1), "backward"),
    ]
    for title, fleet, direction in cases:
        run = with_millrace(fleet, flux_join(direction))
        peers = [with_duckdb(fleet, direction)]
        peers += [
            partial(with_polars, fleet, direction, "in-memory"),
            partial(with_polars, fleet, direction, "streaming"),
        ]
        assert all(math.isclose(total(run), peer(), rel_tol=1e-10) for peer in peers), title
        duck, *polars = (best_seconds(peer, 2) for peer in peers)
        report.add(title, run.seconds, [duck, min(polars)], run.peak_mb)
    report.finish()


def in_little_memory(rows: int) -> None:
    # A tenth of the times and values of both sides.
    limit = 2 * rows * 16 // 10
    print(f"\n### As-of join of two files of {rows:,} rows with `--memory-limit {limit // 10**6}MB`\n")
    print("| Rows | ms | Peak MB | ms with no limit | Peak MB |\n|---|--:|--:|--:|--:|")
    fleet = Fleet(rows, 1000)
    for title, shape, steps in [
        ("1,000 vehicles, by vehicle", fleet, ""),
        ("1,000 vehicles, by time", replace(fleet, by_time=True), ""),
        ("One long series", replace(fleet, vehicles=1), ""),
        ("1,000 vehicles as one table, which must be sorted", fleet, "|> group()"),
    ]:
        limits: list[list[str]] = [["--memory-limit", str(limit)], []]
        runs = [with_millrace(shape, flux_join("backward", steps), *options, repeats=1) for options in limits]
        assert math.isclose(*map(total, runs), rel_tol=1e-10), title
        print(
            f"| {title} | {' | '.join(f'{run.seconds * 1000:.0f} | {run.peak_mb:.0f}' for run in runs)} |", flush=True
        )


def late_point(fleet: Fleet, scratch: Path) -> None:
    def command(*arguments: str) -> Run:
        return millrace("--data", str(scratch / "store"), *arguments, repeats=1)

    for field in ("speed", "lat"):
        command("write", "--bucket", field, str(fleet.path(field)))
    (scratch / "view.flux").write_text(SIDES + flux_join("backward"))
    backfill, refreshes = command("view", "create", "joined", str(scratch / "view.flux")).seconds, []
    speeds = pl.scan_parquet(fleet.path("speed")).filter(pl.int_range(pl.len()).over("vehicle") == 5).head(9).collect()
    for time, vehicle, _ in speeds.cast({"time": pl.Int64}).rows():
        # At the time of a speed, so that it is sure to become a partner.
        point = f"{fleet.path('lat').stem},vehicle={vehicle} lat=-1 {time * 10**6}\n"
        (scratch / "late.lp").write_text(point)
        command("write", "--bucket", "lat", str(scratch / "late.lp"))
        refreshes.append(command("view", "refresh").seconds)
    changed = 'from(bucket: "joined") |> filter(fn: (r) => r._value < 0.0) |> first() |> group() |> count()'
    assert total(command("run", "--format", "csv", "-e", changed + ' |> keep(columns: ["_value"])')) == len(refreshes)
    idle = statistics.median(command("view", "refresh").seconds for _ in refreshes)
    times = " | ".join(f"{seconds * 1000:.1f}" for seconds in (backfill, statistics.median(refreshes), idle))
    print(f"| {fleet.rows:,} | {times} |", flush=True)


def as_a_view(rows: int) -> None:
    print("\n### A view of an as-of join, over 1,000 vehicles\n")
    print("| Rows on each side | Backfill ms | Refresh after one late point, ms | With nothing to do, ms |")
    print("|--:|--:|--:|--:|")
    for size in (rows // 10, rows):
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            late_point(Fleet(size, 1000), Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="of each stream beside the peers")
    parser.add_argument("--only", choices=["peers", "memory", "view"])
    arguments = parser.parse_args()
    for name, (measure, scale) in {
        "peers": (beside_peers, 1),
        "memory": (in_little_memory, 4),
        "view": (as_a_view, 2),
    }.items():
        if arguments.only in (None, name):
            measure(arguments.rows * scale)


if __name__ == "__main__":
    main()

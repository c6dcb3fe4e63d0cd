"""Queries over at least ten times their memory limit, on every kind of source."""

import math
import shutil
from pathlib import Path

import duckdb
from flux_queries import JOIN, PRELUDE
from harness import DATA, millrace
from series_data import Shape

SHAPE = Shape(series=16_000)
# A tenth of the times and values of the two fields that the join reads.
LIMIT = 2 * SHAPE.series * SHAPE.points * 16 // 10
TOTAL = "|> group() |> sum()"
QUERIES = {
    "Filter, map, window, aggregate": "data |> filter(fn: (r) => r._value > 9000.0)"
    " |> map(fn: (r) => ({r with _value: r._value * 2.0}))"
    f" |> aggregateWindow(every: 5m, fn: mean, createEmpty: false) |> max() {TOTAL}",
    "Join, aggregate": f"{JOIN.flux} {TOTAL}",
}


def as_csv() -> Path:
    path = DATA / "memory.csv"
    if not path.exists():
        source = Shape(series=SHAPE.series, by_time=True).path()
        duckdb.sql(f"copy (select * replace (epoch(_time)::bigint as _time) from '{source}') to '{path}'")
    return path


def as_store() -> Path:
    folder = DATA / "memory-store"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        millrace("write", "--data", str(partial), "--bucket", "b", str(SHAPE.path()), repeats=1)
        partial.rename(folder)
    return folder


def main() -> None:
    files = {
        "Parquet by series": SHAPE.path(),
        "Parquet, one long series": Shape(series=1, points=SHAPE.series * SHAPE.points).path(),
        "Parquet by time": Shape(series=SHAPE.series, by_time=True).path(),
        "CSV by time": as_csv(),
    }
    sources = {"Store": ["--data", str(as_store())]} | {name: ["--bucket", f"b={it}"] for name, it in files.items()}
    print(f"\n### {3 * SHAPE.series * SHAPE.points:,} rows with `--memory-limit {LIMIT // 10**6}MB`\n")
    print("| Source | Work | ms | Peak MB | ms with no limit | Peak MB |\n|---|---|--:|--:|--:|--:|")
    for source, options in sources.items():
        for work, query in QUERIES.items():
            command = ["run", "-e", PRELUDE + query, "--format", "csv", *options]
            runs = [millrace(*command, *limit, repeats=2) for limit in (["--memory-limit", str(LIMIT)], [])]
            assert math.isclose(*(float(run.output.split()[-1]) for run in runs)), work
            figures = " | ".join(f"{run.seconds * 1000:.0f} | {run.peak_mb:.0f}" for run in runs)
            print(f"| {source} | {work} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

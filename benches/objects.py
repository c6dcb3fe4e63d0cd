"""Parquet in object storage, on SeaweedFS, beside Polars. Millrace's times include starting its process."""

import csv
import io
import math
import os
from datetime import UTC, datetime

import numpy as np
import polars as pl
import seaweed
from harness import Report, best_seconds, millrace

START, HOSTS, FILES, SECONDS_PER_FILE = 1_700_000_000, 100, 8, 10_000
STOP = START + FILES * SECONDS_PER_FILE


def rows(file: int) -> pl.DataFrame:
    """A million rows in time order, with three fields."""
    count, random = HOSTS * SECONDS_PER_FILE, np.random.default_rng(file)
    seconds = START + file * SECONDS_PER_FILE + np.arange(count) // HOSTS
    columns = {
        "time": pl.Series(seconds * 1000).cast(pl.Datetime("ms", "UTC")),
        "host": pl.Series([f"host{host:03}" for host in range(HOSTS)]).gather(np.arange(count) % HOSTS),
    }
    return pl.DataFrame(columns | {name: pl.Series(random.random(count).round(4)) for name in ["x", "y", "z"]})


def upload(server: seaweed.Server) -> None:
    for file in range(FILES):
        by_time = rows(file)
        for folder, table in [("times", by_time), ("hosts", by_time.sort("host", "time")), ("sites", by_time)]:
            content = io.BytesIO()
            table.write_parquet(content, row_group_size=125_000)
            name = f"site=s{file}/part" if folder == "sites" else file
            server.put(f"bench/{folder}/{name}.parquet", content.getvalue())


def compare(report: Report, work: str, folder: str, tags: dict[str, str], start: int = START) -> None:
    """The mean of `x` for each host, among the rows that have the `tags` and are no older than `start`."""
    tests = " and ".join(f'r.{name} == "{value}"' for name, value in (tags | {"_field": "x"}).items())
    script = f'from(bucket: "b") |> range(start: {start}, stop: {STOP}) |> filter(fn: (r) => {tests})'
    script += ' |> group(columns: ["host"]) |> mean()'
    run = millrace("run", "-e", script, "--bucket", f"b=s3://bench/{folder}", "--format", "csv")
    options = {name.lower(): value for name, value in os.environ.items() if name.startswith("AWS_")}
    options = {name: value for name, value in options.items() if "metadata" not in name} | {"aws_allow_http": "true"}

    def peer() -> pl.DataFrame:
        table = pl.scan_parquet(f"s3://bench/{folder}/", storage_options=options, hive_partitioning=folder == "sites")
        if start > START:
            table = table.filter(pl.col("time") >= datetime.fromtimestamp(start, UTC))
        for name, value in tags.items():
            table = table.filter(pl.col(name) == value)
        return table.group_by("host").agg(pl.col("x").mean()).collect()

    lines = [line for line in run.output.decode().splitlines() if line and not line.startswith("#")]
    found = {row["host"]: float(row["_value"]) for row in csv.DictReader(lines)}
    expected = dict(peer().iter_rows())
    assert found.keys() == expected.keys() and all(math.isclose(found[it], expected[it]) for it in found), work
    report.add(work, run.seconds, [best_seconds(peer)], run.peak_mb)


def main() -> None:
    with seaweed.start("bench") as server:
        upload(server)
        report = Report("Parquet in object storage: 8 million rows in 8 objects", ["Polars"])
        compare(report, "Mean of one field by host, rows by host", "hosts", {})
        compare(report, "The same, rows by time", "times", {})
        compare(report, "One host, rows by host", "hosts", {"host": "host042"})
        compare(report, "The last hour, rows by time", "times", {}, STOP - 3600)
        compare(report, "One `site=` folder of eight", "sites", {"site": "s3"})
        compare(report, "All eight folders", "sites", {})
        report.finish()


if __name__ == "__main__":
    main()

"""Seeded time series, written as Parquet in the shapes that the benchmarks use."""

from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import DATA

START = np.datetime64("2026-01-01T00:00:00", "ns").astype(np.int64)
STEP = 15 * 10**9
FIELDS = ["bytes", "total", "used"]
SLAB_ROWS = 1 << 22


@dataclass(frozen=True)
class Shape:
    """Each of `series` tag sets has the three fields: a counter, a slow gauge and a noisy one."""

    series: int = 4000
    points: int = 1250
    by_time: bool = False
    jitter: bool = False
    churn: bool = False
    seed: int = 1
    # Sorted and written by DuckDB, with Snappy, small row groups and two more tags that only some series have.
    by_duckdb: bool = False

    def path(self) -> Path:
        path = DATA / ("series-" + "-".join(str(int(value)) for value in vars(self).values()) + ".parquet")
        if not path.exists():
            partial = path.with_suffix(".partial")
            (rewrite if self.by_duckdb else write)(self, partial)
            partial.rename(path)
        return path


def labels(codes: np.ndarray, names: list[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), names)


def write(shape: Shape, path: Path) -> None:
    random = np.random.default_rng(shape.seed)
    hosts = [f"host-{host:06d}" for host in range(-(-shape.series // 8))]
    rate = random.integers(1, 5000, shape.series)
    size = random.integers(8, 64, shape.series) * 1024.0
    born = random.integers(0, shape.points, shape.series) - shape.points // 2
    rows = len(FIELDS) * shape.series * shape.points
    writer = None
    for first in range(0, rows, SLAB_ROWS):
        row = np.arange(first, min(first + SLAB_ROWS, rows))
        if shape.by_time:
            point, series, field = np.unravel_index(row, (shape.points, shape.series, len(FIELDS)))
        else:
            field, series, point = np.unravel_index(row, (len(FIELDS), shape.series, shape.points))
        if shape.churn:
            alive = (point >= born[series]) & (point < born[series] + shape.points * 3 // 4)
            field, series, point = field[alive], series[alive], point[alive]
        time = START + point * STEP
        if shape.jitter:
            time += (series * 7919 + point * 104729) % 4999 * 10**6
        counter = (rate[series] * point + random.integers(0, rate[series])).astype(np.float64)
        noisy = np.round(size[series] * (0.5 + 0.2 * np.sin(point / 97 + series)) + random.normal(0, 90, len(point)), 2)
        table = pa.table(
            {
                "_time": pa.array(time, pa.timestamp("ns", "UTC")),
                "_measurement": labels(field * 0, ["disk"]),
                "_field": labels(field, FIELDS),
                "host": labels(series // 8, hosts),
                "device": labels(series % 8, [f"sd{letter}" for letter in "abcdefgh"]),
                "region": labels(series // 8 % 12, [f"region-{region}" for region in range(12)]),
                "_value": np.choose(field, [counter, size[series] + point // 200, noisy]),
            }
        )
        writer = writer or pq.ParquetWriter(path, table.schema, compression="zstd", store_schema=False)
        writer.write_table(table)
    assert writer is not None
    writer.close()


def rewrite(shape: Shape, path: Path) -> None:
    pool = "case when device < 'sdd' then 'pool-' || right(host, 2) end pool"
    kind = "case when right(host, 1) < '5' then 'ssd' end kind"
    order = "_time" if shape.by_time else "_field, host, device, _time"
    source = replace(shape, by_duckdb=False).path()
    duckdb.sql(f"copy (select *, {pool}, {kind} from '{source}' order by {order}) to '{path}' (format parquet)")

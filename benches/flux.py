"""Flux on Parquet: Millrace's whole process beside DuckDB's and Polars's query time."""

import argparse
import io
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from flux_queries import PRELUDE, QUERIES, SQL_PRELUDE, Query
from harness import Report, Run, best_seconds, millrace
from series_data import Shape

SHAPES = {
    "series-ordered": Shape(),
    "time-ordered": Shape(by_time=True),
    "jittered, with churn": Shape(jitter=True, churn=True, seed=2),
    "from DuckDB, by series": Shape(seed=6, by_duckdb=True),
    "from DuckDB, by time": Shape(by_time=True, seed=6, by_duckdb=True),
    "from DuckDB, by jittered time, with churn": Shape(by_time=True, jitter=True, churn=True, seed=7, by_duckdb=True),
    "one long series": Shape(series=1, points=5_000_000, seed=3),
    "a million short series": Shape(series=333_336, points=15, seed=4),
    "150 million rows": Shape(series=40_000),
    "a thousand rows": Shape(series=8, points=42, seed=5),
}


def run_flux(query: Query, path: Path) -> Run:
    return millrace("run", "-e", PRELUDE + query.flux, "--bucket", f"b={path}", "--format", "csv")


def answer(frame: pl.DataFrame) -> np.ndarray:
    return frame["_value"].cast(pl.Float64).drop_nulls().sort().to_numpy()


def compare(query: Query, path: Path, report: Report) -> None:
    database = duckdb.connect(config={"enable_external_file_cache": False})
    database.execute("set TimeZone = 'UTC'")

    def with_duckdb() -> pa.Table:
        return database.sql(f"{SQL_PRELUDE} {query.sql}", params={"file": str(path)}).to_arrow_table()

    def with_polars() -> pl.DataFrame:
        return query.polars(lambda name: pl.scan_parquet(path).filter(_field=name)).collect()

    run = run_flux(query, path)
    ours = answer(pl.read_csv(io.BytesIO(run.output.strip() or b"_value"), schema_overrides={"_value": pl.Float64}))
    for theirs in (pl.DataFrame(with_duckdb()), with_polars()):
        np.testing.assert_allclose(ours, answer(theirs), rtol=1e-7, err_msg=query.name)
    report.add(query.name, run.seconds, [best_seconds(with_duckdb, 2), best_seconds(with_polars, 2)], run.peak_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="", help="only the shapes whose name contains this")
    parser.add_argument("--query", default="", help="only the queries whose name contains this")
    arguments = parser.parse_args()
    for title, shape in SHAPES.items():
        if arguments.shape in title:
            report = Report(f"Flux on Parquet: {title}", ["DuckDB", "Polars"])
            for query in QUERIES:
                if arguments.query in query.name:
                    compare(query, shape.path(), report)
            report.finish()


if __name__ == "__main__":
    main()

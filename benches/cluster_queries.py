"""Queries that ClickHouse runs for Millrace, each with the quickest SQL that was found for the same answer.

That SQL reads with `FINAL` and heeds `state`, or it would count overwritten and deleted points.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

BUCKET = "prometheus"
HOSTS = 2500
FIELDS = ["requests", "used", "total", "load"]
# The first day of a week of ClickHouse's partitions, and the seconds between points.
START = 1_704_326_400
STEP = 10
MINUTE, HOUR = 60 * 10**9, 3600 * 10**9


@dataclass
class Query:
    name: str
    text: str
    sql: str
    shows_scaling: bool = False
    # For PromQL, `start`, `end` and `step`.
    promql_times: dict[str, int] | None = None


def queries(ids: dict[str, int], steps: int) -> list[Query]:
    """`ids` are those of the fields in ClickHouse."""
    stop = START + steps * STEP
    bounds = [datetime.fromtimestamp(it, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for it in (START, stop)]
    everything = f'from(bucket: "{BUCKET}") |> range(start: {bounds[0]}, stop: {bounds[1]})'

    def field(name: str) -> str:
        return f'{everything} |> filter(fn: (r) => r._field == "{name}")'

    def points(*names: str, table: str = "points") -> str:
        fields = ", ".join(str(ids[name]) for name in names)
        times = f"time >= {START * 10**9} AND time < {stop * 10**9}"
        return f"bench.{table} FINAL WHERE field IN ({fields}) AND {times} AND state = 0"

    def tags(name: str, table: str = "series") -> str:
        values = ", ".join(f"tag_values[indexOf(tag_names, '{tag}')] AS {tag}" for tag in ("host", "region"))
        return f"(SELECT tags_high, {values} FROM bench.{table} WHERE field = {ids[name]})"

    def named(rows: str, columns: str, rest: str = "") -> str:
        """Joins the tags to rows that are few already."""
        return f"SELECT {columns} FROM ({rows}) ANY INNER JOIN {tags('used')} USING tags_high {rest}"

    def by_series(value: str, source: str, window: str = "0") -> str:
        return f"SELECT tags_high, {window} AS w, {value} AS v FROM {source} GROUP BY tags_high, w"

    used, hour, per_series = points("used"), f"intDiv(time, {HOUR})", "host, w, v"
    by_region = "GROUP BY region, w"
    with_region = used.replace(" WHERE", f" ANY INNER JOIN {tags('used', 'series_local')} USING tags_high WHERE")
    pair = f"{everything} |> filter(fn: (r) => r._field == \"used\" or r._field == \"total\")"
    sides = f'used = {field("used")} |> drop(columns: ["_field"])\ntotal = {field("total")} |> drop(columns: ["_field"])'
    right = f"(SELECT tags_high, time, float_value AS total FROM {points('total', table='points_local')})"
    joined = used.replace(" WHERE", f" ANY INNER JOIN {right} USING tags_high, time WHERE")
    ratios = named(by_series("avg(float_value / total)", joined), per_series)
    return [
        Query(
            "Mean of every series",
            f"{everything} |> mean()",
            named(
                f"SELECT field, tags_high, avg(float_value) AS v FROM {points(*FIELDS)} GROUP BY field, tags_high",
                "field, host, v",
            ),
        ),
        Query(
            "Last of each series",
            f"{field('used')} |> last()",
            named(by_series("argMax(float_value, time)", used), per_series),
        ),
        Query(
            "First ten of each series",
            f"{field('used')} |> limit(n: 10)",
            named(
                f"SELECT tags_high, time AS w, float_value AS v FROM {used} ORDER BY tags_high, time LIMIT 10 BY tags_high",
                per_series,
            ),
        ),
        Query(
            "Hourly means of each series",
            f"{field('used')} |> aggregateWindow(every: 1h, fn: mean, createEmpty: false)",
            named(by_series("avg(float_value)", used, hour), per_series),
        ),
        Query(
            "Sums by region and minute",
            f'{field("used")} |> group(columns: ["region"]) |> aggregateWindow(every: 1m, fn: sum, createEmpty: false)',
            f"SELECT region, intDiv(time, {MINUTE}) AS w, sum(float_value) FROM {with_region} {by_region}",
            shows_scaling=True,
        ),
        Query(
            "Daily maxima by region, in a time zone",
            f'{field("used")} |> group(columns: ["region"]) |> aggregateWindow(every: 1d, fn: max, createEmpty: false, '
            'location: {zone: "Europe/Paris", offset: 0h})',
            named(
                by_series("max(float_value)", used, "toDate(toDateTime(intDiv(time, 1000000000)), 'Europe/Paris')"),
                "region, w, max(v)",
                by_region,
            ),
        ),
        Query(
            "Filter on values",
            f"{field('used')} |> filter(fn: (r) => r._value > 100.85)",
            named(f"SELECT tags_high, time AS w, float_value AS v FROM {used} AND float_value > 100.85", per_series),
        ),
        Query(
            "Filter on values, count",
            f"{field('used')} |> filter(fn: (r) => r._value > 50.0) |> count()",
            named(by_series("count()", f"{used} AND float_value > 50"), per_series),
        ),
        Query(
            "Map, mean",
            f"{field('used')} |> map(fn: (r) => ({{r with _value: r._value * 1.8 + 32.0}})) |> mean()",
            named(by_series("avg(float_value * 1.8 + 32)", used), per_series),
        ),
        Query(
            "Top ten overall",
            f"{field('used')} |> group() |> top(n: 10)",
            named(f"SELECT tags_high, time AS w, float_value AS v FROM {used} ORDER BY v DESC LIMIT 10", per_series),
        ),
        Query(
            "Join two fields, average their ratio",
            f'import "join"\n{sides}\n'
            "join.time(left: used, right: total, as: (l, r) => ({l with _value: l._value / r._value})) |> mean()",
            ratios,
            shows_scaling=True,
        ),
        Query(
            "Pivot, map, mean",
            f'{pair} |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")'
            " |> map(fn: (r) => ({r with _value: r.used / r.total})) |> mean()",
            ratios,
        ),
    ]

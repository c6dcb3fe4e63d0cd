"""Queries that ClickHouse runs for Millrace, each with the quickest SQL that was found for the same answer.

That SQL reads with `FINAL` and heeds `state`, or it would count overwritten and deleted points. It names the
bucket, which is the partition, and does not assume that two fields have the same times.
"""

from collections.abc import Callable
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


# Gives `tags_high`, the window `w` and its value `v`, from a source of points, the steps in a window, the seconds in a
# step, and the number of steps.
Windows = Callable[[str, int, int, int], str]


def by_step(columns: str, source: str, step: int) -> str:
    """Aggregates of each series between two steps of a range query. Each shard finishes its own series."""
    number = f"intDiv(time - {START * 10**9 + 1}, {step * 10**9})"
    grouping = "GROUP BY tags_high, n SETTINGS distributed_group_by_no_merge = 1"
    return f"(SELECT tags_high, {number} AS n, {columns} FROM {source} {grouping})"


def by_window(columns: str, rows: str, width: int, count: int) -> str:
    """Aggregates of the `rows` of `by_step`, for the windows that hold each."""
    whole = f"w >= {width - 1} AND w < {count}"
    each = f"{rows} ARRAY JOIN range({width}) AS shift WHERE {whole}"
    return f"SELECT tags_high, n + shift AS w, {columns} FROM {each} GROUP BY tags_high, w"


def maxima(source: str, width: int, step: int, count: int) -> str:
    assert width == 1
    return f"SELECT tags_high, n AS w, v FROM {by_step('max(float_value) AS v', source, step)}"


def means(source: str, width: int, step: int, count: int) -> str:
    return by_window("sum(s) / sum(c) AS v", by_step("sum(float_value) AS s, count() AS c", source, step), width, count)


def increases(source: str, width: int, step: int, count: int) -> str:
    """It trusts `FINAL` to give each series in time order, which spares it a sort."""

    def falls(before: str, after: str) -> str:
        return f"arraySum((x, y) -> if(y < x, x, 0), arrayPopBack({before}), arrayPopFront({after}))"

    values = "groupArray(float_value)"
    ends = f"min(time) AS t0, max(time) AS t1, {values}[1] AS v0, {values}[-1] AS v1"
    rows = by_step(f"count() AS c, {ends}, {falls(values, values)} AS lost", source, step)
    whole = "n AS w, c AS samples, t0 AS first_time, t1 AS last_time, v0 AS first, v1 - v0 + lost AS change"
    windows = f"SELECT tags_high, {whole} FROM {rows}"
    if width > 1:
        first, last = (f"arraySort((x, y) -> y, groupArray({it}), groupArray(n))" for it in ("v0", "v1"))
        ends = "min(t0) AS first_time, max(t1) AS last_time, argMin(v0, n) AS first"
        change = f"argMax(v1, n) - first + sum(lost) + {falls(last, first)} AS change"
        windows = by_window(f"sum(c) AS samples, {ends}, {change}", rows, width, count)
    sampled, end = "((last_time - first_time) / 1e9)", f"({START} + (w + 1) * {step})"

    def reach(gap: str) -> str:
        return f"if({gap} >= {sampled} / (samples - 1) * 1.1, {sampled} / (samples - 1) / 2, {gap})"

    before = reach(f"(first_time / 1e9 - {end} + {width * step})")
    after = reach(f"({end} - last_time / 1e9)")
    before = f"if(change > 0, least({before}, {sampled} * first / change), {before})"
    return f"SELECT tags_high, w, change * ({sampled} + {before} + {after}) / {sampled} AS v FROM ({windows})"


def queries(ids: dict[str, int], steps: int) -> list[Query]:
    """`ids` are those of the bucket and its fields in ClickHouse."""
    stop = START + steps * STEP
    bounds = [datetime.fromtimestamp(it, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for it in (START, stop)]
    everything = f'from(bucket: "{BUCKET}") |> range(start: {bounds[0]}, stop: {bounds[1]})'

    def field(name: str) -> str:
        return f'{everything} |> filter(fn: (r) => r._field == "{name}")'

    def points(*names: str, table: str = "points") -> str:
        fields = ", ".join(str(ids[name]) for name in names)
        times = f"bucket = {ids[BUCKET]} AND time >= {START * 10**9} AND time < {stop * 10**9}"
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
    pair = f'{everything} |> filter(fn: (r) => r._field == "used" or r._field == "total")'
    sides = (
        f'used = {field("used")} |> drop(columns: ["_field"])\ntotal = {field("total")} |> drop(columns: ["_field"])'
    )
    firsts = "SELECT tags_high, groupArray(10)(time) AS w, groupArray(10)(float_value) AS v"
    # One key is quicker than two, and this one happens to be unique.
    key = "bitXor(tags_high, toUInt64(time))"
    right = f"(SELECT {key} AS k, float_value AS total FROM {points('total', table='points_local')})"
    joined = used.replace(" WHERE", f" ANY INNER JOIN {right} ON {key} = k WHERE")
    ratios = named(by_series("avg(float_value / total)", joined), per_series)

    def promql(text: str, name: str, seconds: int, step: int, windows: Windows, across: str = "") -> Query:
        """A range query of windows that are `seconds` long. `across` aggregates them by region."""
        count = (steps - 1) * STEP // step
        source = f"{points(name)} AND time > {START * 10**9} AND time <= {(START + count * step) * 10**9}"
        rows = windows(source, seconds // step, step, count)
        sql = named(rows, f"region, w, {across}(v)", by_region) if across else named(rows, per_series)
        times = {"start": START + seconds, "end": START + count * step, "step": step}
        return Query(f"`{text}` every {step // 60} min", text, sql, bool(across) and seconds == step, times)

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
                # It trusts `FINAL` to give each series in time order.
                f"SELECT tags_high, w, v FROM ({firsts} FROM {used} GROUP BY tags_high) ARRAY JOIN w, v",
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
        promql("max_over_time(used[1h])", "used", 3600, 3600, maxima),
        promql("avg by (region) (avg_over_time(load[30m]))", "load", 1800, 600, means, "avg"),
        promql("sum by (region) (increase(requests[5m]))", "requests", 300, 300, increases, "sum"),
        promql("sum by (region) (increase(requests[1h]))", "requests", 3600, 900, increases, "sum"),
    ]

"""The same work in Flux, SQL and Polars.

Each query ends in a small table with a numeric `_value`, so that the answers can be compared and the peers are not
timed on output.
"""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

VALUE, TIME = pl.col("_value"), pl.col("_time")
TAGS = ["host", "device", "region"]
BY = ", ".join(TAGS)
SERIES = f"(partition by {BY} order by _time)"

PRELUDE = """
import "date"
import "dict"
import "internal/promql"
import "join"
import "math"
import "strings"
import "timezone"
data = from(bucket: "b") |> range(start: 2026-01-01T00:00:00Z, stop: 2100-01-01T00:00:00Z)
field = (name) => data |> filter(fn: (r) => r._field == name) |> drop(columns: ["_field"])
used = field(name: "used")
total = field(name: "total")
bytes = field(name: "bytes")
"""
SQL_PRELUDE = "with " + ", ".join(
    f"{name} as not materialized (from read_parquet($file) where _field = '{name}')"
    for name in ("used", "total", "bytes")
)

Field = Callable[[str], pl.LazyFrame]


@dataclass(frozen=True)
class Query:
    name: str
    flux: str
    sql: str
    polars: Callable[[Field], pl.LazyFrame]


def windows(frame: pl.LazyFrame, every: str, value: pl.Expr, keys: list[str] = TAGS) -> pl.LazyFrame:
    return frame.group_by(*keys, TIME.dt.truncate(every)).agg(value)


def per_series(frame: pl.LazyFrame, value: pl.Expr) -> pl.LazyFrame:
    return frame.group_by(TAGS).agg(value.alias("_value"))


def paired(field: Field, how: str = "inner") -> pl.LazyFrame:
    return field("used").join(field("total"), on=[*TAGS, "_time"], how="left" if how == "left" else "inner")


def window_sql(seconds: int, value: str, keys: str = BY) -> str:
    return f"select {value} _value, {keys} from used group by {keys}, epoch_ns(_time) // {seconds * 10**9}"


def fold_sql(inner: str, value: str, keys: str = BY) -> str:
    return f"select {value} _value from ({inner}) group by {keys}"


RATIO = VALUE / pl.col("_value_right")
RATIO_SQL = f"select avg(u._value / t._value) _value from used u %s join total t using ({BY}, _time) group by {BY}"

JOIN = Query(
    "Join two fields, average their ratio",
    "promql.join(left: used, right: total, fn: (left, right) => ({left with _value: left._value / right._value}))"
    " |> mean()",
    RATIO_SQL % "",
    lambda field: per_series(paired(field), RATIO.mean()),
)

QUERIES = [
    JOIN,
    Query(
        "Left join",
        'join.time(left: used, right: total, method: "left", as: (l, r) => ({l with _value: l._value / r._value}))'
        " |> mean()",
        RATIO_SQL % "left",
        lambda field: per_series(paired(field, "left"), RATIO.mean()),
    ),
    Query(
        "Many-to-one join after regrouping",
        'one = total |> filter(fn: (r) => r.device == "sda") |> group(columns: ["host"])\n'
        'promql.join(left: used |> group(columns: ["host"]), right: one,'
        " fn: (left, right) => ({left with _value: left._value / right._value})) |> mean()",
        "select avg(u._value / t._value) _value from used u join total t using (host, _time)"
        " where t.device = 'sda' group by host",
        lambda field: (
            field("used")
            .join(field("total").filter(device="sda"), on=["host", "_time"])
            .group_by("host")
            .agg(RATIO.mean())
        ),
    ),
    Query(
        "Pivot, map, mean",
        'data |> filter(fn: (r) => r._field == "used" or r._field == "total")'
        ' |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")'
        " |> map(fn: (r) => ({r with _value: r.used / r.total})) |> mean()",
        RATIO_SQL % "",
        lambda field: per_series(paired(field), RATIO.mean()),
    ),
    Query(
        "Mean per series",
        "used |> mean()",
        fold_sql("from used", "avg(_value)"),
        lambda f: per_series(f("used"), VALUE.mean()),
    ),
    Query(
        "Last per series",
        "used |> last()",
        fold_sql("from used", "arg_max(_value, _time)"),
        lambda field: per_series(field("used"), VALUE.get(TIME.arg_max())),
    ),
    Query(
        "Group, sum",
        'used |> group(columns: ["region"]) |> sum()',
        fold_sql("from used", "sum(_value)", "region"),
        lambda field: field("used").group_by("region").agg(VALUE.sum()),
    ),
    Query(
        "Group by time, sum",
        'used |> group(columns: ["region", "_time"]) |> sum() |> group(columns: ["region"]) |> max()',
        fold_sql("select sum(_value) _value, region from used group by region, _time", "max(_value)", "region"),
        lambda field: field("used").group_by("region", "_time").agg(VALUE.sum()).group_by("region").agg(VALUE.max()),
    ),
    Query(
        "5-minute means",
        "used |> aggregateWindow(every: 5m, fn: mean, createEmpty: false) |> max()",
        fold_sql(window_sql(300, "avg(_value)"), "max(_value)"),
        lambda field: per_series(windows(field("used"), "5m", VALUE.mean()), VALUE.max()),
    ),
    Query(
        "Group, then 5-minute maxima",
        'used |> group(columns: ["region"]) |> aggregateWindow(every: 5m, fn: max, createEmpty: false) |> sum()',
        fold_sql(window_sql(300, "max(_value)", "region"), "sum(_value)", "region"),
        lambda field: windows(field("used"), "5m", VALUE.max(), ["region"]).group_by("region").agg(VALUE.sum()),
    ),
    Query(
        "Daily sums in a time zone",
        'used |> aggregateWindow(every: 1d, fn: sum, createEmpty: false, location: timezone.location(name: "America/Chicago"))'
        " |> max()",
        fold_sql(
            f"select sum(_value) _value, {BY} from used group by {BY}, (_time::timestamptz at time zone 'America/Chicago')::date",
            "max(_value)",
        ),
        lambda field: per_series(
            windows(field("used").with_columns(TIME.dt.convert_time_zone("America/Chicago")), "1d", VALUE.sum()),
            VALUE.max(),
        ),
    ),
    Query(
        "Moving average",
        "used |> movingAverage(n: 10) |> max()",
        fold_sql(
            f"select avg(_value) over w _value, count(*) over w n, {BY} from used"
            f" window w as (partition by {BY} order by _time rows 9 preceding)",
            "max(_value) filter (n = 10)",
        ),
        lambda field: per_series(field("used"), VALUE.rolling_mean(10).max()),
    ),
    Query(
        "Derivative",
        "bytes |> derivative() |> mean()",
        fold_sql(
            f"select (_value - lag(_value) over w) * 1e9 / (epoch_ns(_time) - lag(epoch_ns(_time)) over w) rate, {BY}"
            f" from bytes window w as {SERIES}",
            "avg(rate)",
        ),
        lambda field: per_series(field("bytes"), (VALUE.diff() * 1000 / TIME.diff().dt.total_milliseconds()).mean()),
    ),
    Query(
        "Exact quantile",
        'used |> quantile(q: 0.95, method: "exact_mean")',
        fold_sql("from used", "quantile_cont(_value, 0.95)"),
        lambda field: per_series(field("used"), VALUE.quantile(0.95, "linear")),
    ),
    Query(
        "Standard deviation",
        "used |> stddev()",
        fold_sql("from used", "stddev(_value)"),
        lambda f: per_series(f("used"), VALUE.std()),
    ),
    Query(
        "Top ten overall",
        "used |> group() |> top(n: 10)",
        "select _value, _time, host, device, region from used order by _value desc limit 10",
        lambda field: field("used").top_k(10, by="_value"),
    ),
    Query(
        "Sort each series, running sum",
        "used |> sort() |> cumulativeSum() |> mean()",
        fold_sql(
            f"select sum(_value) over (partition by {BY} order by _value rows unbounded preceding) s, {BY} from used",
            "avg(s)",
        ),
        lambda field: per_series(field("used"), VALUE.sort().cum_sum().mean()),
    ),
    Query(
        "Distinct values",
        "total |> distinct() |> count()",
        fold_sql("from total", "count(distinct _value)"),
        lambda field: per_series(field("total"), VALUE.n_unique()),
    ),
    Query(
        "Reduce",
        "used |> reduce(identity: {_value: 0.0}, fn: (r, accumulator) => ({_value: accumulator._value + r._value * r._value}))",
        fold_sql("from used", "sum(_value * _value)"),
        lambda field: per_series(field("used"), (VALUE * VALUE).sum()),
    ),
    Query(
        "Filter on values, count",
        "used |> filter(fn: (r) => r._value > 12000.0 and r._value < 20000.0) |> count()",
        fold_sql("from used where _value > 12000 and _value < 20000", "count(*)"),
        lambda field: per_series(field("used").filter(VALUE > 12000, VALUE < 20000), pl.len()),
    ),
    Query(
        "Filter by contains and a computed string",
        'used |> filter(fn: (r) => contains(value: r.device, set: ["sda", "sdb"]) and r.region != "region-" + string(v: 3))'
        " |> mean()",
        fold_sql("from used where device in ('sda', 'sdb') and region <> 'region-3'", "avg(_value)"),
        lambda field: per_series(
            field("used").filter(pl.col("device").is_in(["sda", "sdb"]), pl.col("region") != "region-3"), VALUE.mean()
        ),
    ),
    Query(
        "Map with a condition, a date, a string and a user function",
        "scale = (x) => math.sqrt(x: math.abs(x: x))\n"
        'used |> map(fn: (r) => ({r with _value: if date.hour(t: r._time) < 2 and strings.hasSuffix(v: r.host, suffix: "1")'
        " then scale(x: r._value) else r._value * 2.0})) |> sum()",
        fold_sql(
            "from used",
            "sum(case when epoch_ns(_time) // 3600000000000 % 24 < 2 and suffix(host, '1') then sqrt(abs(_value)) else _value * 2 end)",
        ),
        lambda field: per_series(
            field("used").with_columns(
                _value=pl.when(TIME.dt.hour() < 2, pl.col("host").str.ends_with("1"))
                .then(VALUE.abs().sqrt())
                .otherwise(VALUE * 2)
            ),
            VALUE.sum(),
        ),
    ),
]

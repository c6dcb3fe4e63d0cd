"""Every family of Flux transformation and function by itself, to find the slow ones and any that is not linear.

Each step runs on one field of a series-ordered file, and its rows are then counted.
"""

import argparse
import subprocess
from dataclasses import replace

from harness import millrace
from series_data import Shape

SHAPES = {
    "4,000 series": Shape(),
    "One series": Shape(series=1, points=5_000_000, seed=3),
    "333,336 series": Shape(series=333_336, points=15, seed=4),
}
PACKAGES = ["date", "dict", "interpolate", "math", "regexp", "strings", "timezone", "types"]
PRELUDE = (
    "".join(f'import "{path}"\n' for path in PACKAGES)
    + """
import joins "join"
data = from(bucket: "b") |> range(start: 2026-01-01T00:00:00Z, stop: 2100-01-01T00:00:00Z)
field = (name) => data |> filter(fn: (r) => r._field == name) |> drop(columns: ["_field"])
total = field(name: "total")
ratio = (l, r) => ({l with _value: l._value / r._value})
leftJoin = (t=<-) => joins.time(left: t, right: total |> sample(n: 2, pos: 0), method: "left", as: ratio)
fullJoin = (t=<-) => joins.time(left: t |> sample(n: 2, pos: 0), right: total, method: "full", as: ratio)
oldJoin = (t=<-) =>
    join(tables: {a: t, b: total}, on: ["_time", "host", "device"]) |> rename(columns: {_value_a: "_value"})
unionInTimeOrder = (t=<-) => union(tables: [t, total]) |> sort(columns: ["_time"])
field(name: "used")"""
)
ZONE = 'timezone.location(name: "Europe/Paris")'


def mapped(value: str, column: str = "_value") -> str:
    return f"map(fn: (r) => ({{r with {column}: {value}}}))"


STEPS = [
    "filter(fn: (r) => r._value > 12000.0)",
    "filter(fn: (r) => r.host =~ /[0-7]$/ and r._value > 0.0)",
    mapped("r._value * 2.0 + 1.0"),
    mapped("if r._value > 9000.0 then math.log(x: r._value) else math.round(x: r._value)"),
    mapped('if r._value > 9000.0 then "high" else "low"', "level"),
    mapped("string(v: r._value)"),
    mapped('"${r.host}/${r.device}"', "name"),
    mapped('strings.toUpper(v: regexp.replaceAllString(r: /-0*/, v: r.host, t: ""))', "name"),
    mapped('dict.get(dict: ["sda": 1.0, "sdb": 2.0], key: r.device, default: 0.0) * r._value'),
    mapped("dict.get(dict: [1: 1.0, 2: 2.0], key: int(v: r._value) % 4, default: 0.0)"),
    mapped(f"date.weekDay(t: r._time, location: {ZONE})"),
    mapped("date.month(t: r._time)"),
    mapped("date.truncate(t: r._time, unit: 1h)", "_time"),
    mapped("date.add(d: 1mo, to: r._time)", "_time"),
    mapped('if types.isType(v: r._value, type: "float") then int(v: r._value) else 0'),
    "aggregateWindow(every: 5m, fn: mean, createEmpty: false)",
    "aggregateWindow(every: 5m, fn: last, createEmpty: false)",
    "aggregateWindow(every: 5m, fn: median, createEmpty: false)",
    "aggregateWindow(every: 5m, fn: stddev, createEmpty: false)",
    "aggregateWindow(every: 1m, period: 10m, fn: max, createEmpty: false)",
    "aggregateWindow(every: 1mo, fn: sum, createEmpty: false)",
    f"aggregateWindow(every: 1h, fn: sum, createEmpty: false, location: {ZONE})",
    "aggregateWindow(every: 5m, fn: (column, tables=<-) => tables |> quantile(q: 0.9), createEmpty: false)",
    "window(every: 5m) |> top(n: 2) |> window(every: inf)",
    "timedMovingAverage(every: 1m, period: 5m)",
    "movingAverage(n: 10)",
    "exponentialMovingAverage(n: 10)",
    "relativeStrengthIndex(n: 10)",
    "derivative(nonNegative: true)",
    "difference()",
    "increase()",
    "cumulativeSum()",
    "elapsed()",
    "integral()",
    "timeWeightedAvg(unit: 1s)",
    "stateDuration(fn: (r) => r._value > 9000.0)",
    "fill(usePrevious: true)",
    "interpolate.linear(every: 20s)",
    "timeShift(duration: 1h)",
    "truncateTimeColumn(unit: 1m)",
    "median()",
    "mode()",
    "spread()",
    "distinct()",
    'unique(column: "_time")',
    "histogram(bins: linearBins(start: 0.0, width: 4000.0, count: 12))",
    "reduce(identity: {_value: 0.0}, fn: (r, accumulator) => ({_value: accumulator._value + r._value}))",
    "reduce(identity: {_value: 0.0}, fn: (r, accumulator) => ({_value: accumulator._value * 0.9 + r._value}))",
    "sort()",
    "top(n: 3)",
    'highestAverage(n: 3, groupColumns: ["host"])',
    "sample(n: 10, pos: 0)",
    "tail(n: 5)",
    "group()",
    'group() |> sort(columns: ["_time"])',
    'group(columns: ["region"]) |> median()',
    'group(columns: ["region"]) |> stddev()',
    'group(columns: ["region"]) |> aggregateWindow(every: 5m, fn: mean, createEmpty: false)',
    'group(columns: ["region"]) |> aggregateWindow(every: 5m, fn: last, createEmpty: false)',
    'group(columns: ["_time"]) |> mean() |> group()',
    'group(columns: ["_time"]) |> top(n: 3) |> group()',
    'pivot(rowKey: ["_time"], columnKey: ["device"], valueColumn: "_value") |> rename(columns: {sda: "_value"})',
    "leftJoin()",
    "fullJoin()",
    "oldJoin()",
    "unionInTimeOrder()",
]


def seconds(step: str, shape: Shape, repeats: int) -> float:
    script = f"{PRELUDE} |> {step} |> count() |> group() |> sum()"
    return millrace("run", "-e", script, "--bucket", f"b={shape.path()}", "--timeout", "10s", repeats=repeats).seconds


def tenth(shape: Shape) -> Shape:
    return replace(shape, points=shape.points // 10) if shape.series == 1 else replace(shape, series=shape.series // 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", default="", help="only the steps that contain this")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print("\n### Each step on 5 million rows: ms for the whole process, and times that on a tenth of the rows\n")
    print(f"| Step | {' | '.join(SHAPES)} |\n|---|{'--:|' * len(SHAPES)}")
    for step in (step for step in STEPS if options.step in step):
        cells = []
        for shape in SHAPES.values():
            try:
                whole, part = (seconds(step, size, options.repeats) for size in (shape, tenth(shape)))
                cells.append(f"{whole * 1000:.0f} ({whole / part:.1f})")
            except subprocess.CalledProcessError:
                cells.append("fails")
        name = step.replace("|", "\\|")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

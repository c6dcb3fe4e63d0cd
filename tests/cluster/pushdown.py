"""Asks for steps that ClickHouse computes, on awkward data, and expects the embedded store's answers.

Each check takes the same arguments as those of `answers`. Only the servers with the planner's rules on are asked.
"""

import json
import math
import random
import re
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import replay
from answers import DAY, ODD_TEXT, SECOND, STALE, changed_lines, remote_write, same

START = 1_710_892_800 * SECOND
ODD = json.dumps(ODD_TEXT, ensure_ascii=False)
IMPORTS = 'import "internal/promql"\nimport "join"\nimport "math"\nimport "timezone"\n'
PIVOT = 'pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")'
FLOATS = ["0", "-0", "1.5", "-2.25", "7", "7"]
INTEGERS = ["1i", "-3i", "5i", "0i", "-14i", "9223372036854775807i"]
VALUES = {
    "f": FLOATS,
    "g": FLOATS,
    "h": FLOATS,
    "i": INTEGERS,
    "j": INTEGERS,
    "u": ["0u", "4u", "18446744073709551615u"],
    "b": ["t", "f"],
    "s": ['""', '"x"', ODD],
}


def stamp(nanos):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(nanos // SECOND))


def changes(bucket, rng):
    """Requests that write, overwrite and delete points. The times span a change of month and of the clocks."""

    def moment():
        return START + rng.randrange(40) * DAY // 2

    def line():
        fields = ",".join(f"{name}={rng.choice(VALUES[name])}" for name in rng.sample(sorted(VALUES), 5))
        host = rng.choice(["a", "b", "c", "d", "e", ODD_TEXT]).replace(" ", "\\ ")
        # Series of `m` have the same tags, and those of `n` do not.
        start = rng.choice([f"m,host={host},rack={rng.choice('12')}"] * 3 + [f"n,host={host}", f"n,rack={host}"])
        return f"{start} {fields} {moment()}"

    special = [STALE, STALE, *(struct.pack("<d", value) for value in (math.nan, math.inf, -0.0, 0, 1, 2, 2))]
    for predicate in ['host="a"', '_field="g"', 'rack="1"']:
        yield f"/api/v2/write?bucket={bucket}", "\n".join(line() for _ in range(200))
        for host in (b"a", b"b", b"c", b"d"):
            for name in (b"p", b"q"):
                message = remote_write(host, [(moment(), rng.choice(special)) for _ in range(12)])
                yield f"/prom/{bucket}/api/v1/write", message.replace(b"__name__\x12\x01p", b"__name__\x12\x01" + name)
        first = moment()
        body = {"start": stamp(first), "stop": stamp(first + 5 * DAY), "predicate": predicate}
        yield f"/api/v2/delete?bucket={bucket}", body


class Pipelines:
    """Random scripts, most of which can be pushed down."""

    def __init__(self, bucket, rng):
        self.bucket, self.rng, self.choice = bucket, rng, rng.choice

    def number(self, kind, *columns, depth=2):
        """An expression of the type of the field `kind`."""
        constants = {"i": ["2", "-3", "7"], "u": ["uint(v: 3)"]}.get(kind, ["2.0", "-0.5", "0.0", "1.0 / 0.0"])
        if depth == 0:
            return self.choice([*columns, *columns, self.choice(constants)])
        a, b = (self.number(kind, *columns, depth=self.rng.randrange(depth)) for _ in range(2))
        forms = [f"({a} {self.choice('+-*')} {b})"] * 3 + [f"(-{columns[0]})", f"({a} / {self.choice(constants)})"]
        forms += [f"(if {self.test(kind, *columns, depth=0)} then {a} else {b})", f"({columns[0]} * {columns[-1]})"]
        forms += [f"({a} % {constants[0]})"] if kind in "iu" else [f"math.abs(x: {a})", f"math.sqrt(x: {a})"]
        return self.choice(forms)

    def test(self, kind, *columns, depth=1):
        column, operator = self.choice(columns), self.choice(["<", "<=", ">", ">=", "==", "!="])
        constant = self.choice({"s": ['"x"', ODD], "b": ["true"]}.get(kind, ["0", "1.5", "2", "-3"]))
        simple = [f"{column} {'==' if kind == 'b' else operator} {constant}"] * 4 + [f"exists {column}"]
        if depth == 0:
            return self.choice(simple)
        a, b = (self.test(kind, *columns, depth=0) for _ in range(2))
        others = [f"{a} and {b}", f"{a} or {b}", f"not ({a} and {b})", f'{a} or r.host == "b"']
        return self.choice([*simple, *others, f"{a} and r._time >= {stamp(START + 9 * DAY)}"])

    def read(self, *fields):
        test = " or ".join(f'r._field == "{field}"' for field in fields)
        return f"read() |> filter(fn: (r) => {test})"

    def row_steps(self, kind):
        steps = [f"filter(fn: (r) => {self.test(kind, 'r._value')})"] * 3
        steps += ['drop(columns: ["_measurement"])', 'set(key: "unit", value: "x")', 'rename(columns: {_start: "s"})']
        steps += [f"map(fn: (r) => ({{r with high: {self.test(kind, 'r._value')}}}))"]
        if kind not in "sb":
            value = self.number(kind, "r._value")
            steps += [f"map(fn: (r) => ({{r with _value: {value}}}))"] * 3
            steps += [f"map(fn: (r) => ({{_value: {value}, host: r.host, _time: r._time, rack: r.rack}}))"]
        return [self.choice(steps) for _ in range(self.choice([0, 1, 1, 2]))] + self.choice([[]] * 8 + [["toFloat()"]])

    def joined(self, kind, other):
        sides = [
            " |> ".join([self.read(field), 'drop(columns: ["_field"])', *self.choice([[], self.row_steps(kind)])])
            for field in (kind, other)
        ]
        value = self.number(kind, "left._value", "right._value")
        record = self.choice([f"left with _value: {value}"] * 3 + [f"right with x: left._value, y: {value}"])
        if self.choice([True, False]):
            return f"promql.join(left: {sides[0]}, right: {sides[1]}, fn: (left, right) => ({{{record}}}))"
        record = record.replace("left", "l").replace("right", "r")
        return f"join.time(left: {sides[0]}, right: {sides[1]}, as: (l, r) => ({{{record}}}))"

    def pivoted(self, kind, other):
        a, b = f"r.{kind}", f"r.{other}"
        value = self.choice([f"{a} {self.choice('+-*')} {b}", self.number(kind, a, b)])
        steps = self.choice([[], [f"filter(fn: (r) => {self.choice([f'{a} >= {b}', self.test(kind, a, b)])})"]])
        explicit = f"_time: r._time, _measurement: r._measurement, host: r.host, rack: r.rack, _value: {value}"
        steps += [f"map(fn: (r) => ({{{self.choice([f'r with _value: {value}', explicit])}}}))"]
        return " |> ".join([self.read(kind, other, *self.choice([[], [], ["h"], ["b"]])), PIVOT, *steps])

    def ending(self):
        choice = self.choice
        reducer = choice(["count", "sum", "mean", "min", "max", "first", "last"])
        window = f"every: {choice(['36h', '1w', '1mo'])}, offset: {choice(['0s', '5h'])}"
        groups = ["group()", 'group(columns: ["host"])', 'group(columns: ["rack", "_field"])']
        groups += ['group(columns: ["host"], mode: "except")', 'keep(columns: ["_time", "_value", "rack"])']
        group, count = choice([*groups, "yield()", "yield()"]), choice([1, 3, 8])
        ending = choice(
            [
                f"{group} |> {reducer}()",
                f"{group} |> aggregateWindow({window}, fn: {reducer}, createEmpty: {choice(['true', 'false'])})",
                f"{group} |> aggregateWindow({window}, fn: {reducer}, createEmpty: false)",
                f"{group} |> window({window}) |> {reducer}()",
                f"window({window}) |> {choice(groups)} |> {reducer}()",
                f"{group} |> {choice(['top', 'bottom', 'limit', 'tail'])}(n: {count})",
                f"{group} |> sort(desc: {choice(['true', 'false'])}) |> limit(n: {count}, offset: {choice([0, 2])})",
                f'{choice(["highestMax", "lowestMin", "highestAverage"])}(n: {count}, groupColumns: ["host"])',
                "yield()",
            ]
        )
        return ending.replace("yield() |> ", "")

    def script(self):
        choice = self.choice
        kind, other = choice(["fg", "gf", "ij", "pq", "qp", "uu"])
        shape = choice(["scan", "scan", "scan", "join", "pivot"])
        if shape == "scan":
            kind = choice("fiubsppf")
            steps = [self.read(kind, *choice([[]] * 4 + [["g"], ["i"]])), *self.row_steps(kind)]
        elif shape == "join":
            steps = [self.joined(kind, other), *choice([[], self.row_steps(kind)])]
        else:
            steps = [self.pivoted(kind, other)]
        zone = choice(["", 'option location = timezone.location(name: "Europe/Berlin")\n'])
        start = START + self.rng.randrange(12) * DAY
        start, stop = choice([(START, START + 21 * DAY)] * 2 + [(start, start + choice([1, 6]) * DAY)])
        tags = choice(["true", 'r._measurement != "n"', 'r._measurement != "n"', "r.host =~ /^[abo]/"])
        read = f'from(bucket: "{self.bucket}") |> range(start: {stamp(start)}, stop: {stamp(stop)})'
        pipeline = " |> ".join([*steps, self.ending()])
        return f"{IMPORTS}{zone}read = () => {read} |> filter(fn: (r) => {tags})\n{pipeline}"


def details(answer):
    """What `same` overlooks: the signs of zeros, and an error's words. Of several faulty series it may quote any."""
    error = re.sub(r'\\".*\\"', "", answer.get("error", ""))
    return len(re.findall(r",-0[,\r]", answer.get("csv", ""))), sorted(re.findall(r"\w+", error))


def compare(store, front, scripts):
    """Fails unless each script gives the same tables in the same order, or the same error. Returns how many have rows."""

    def has_rows(script):
        ours, theirs = replay.ask(front.url, script), replay.ask(store.url, script)
        if not same(ours, theirs) or details(ours) != details(theirs):
            return f"{script}\n{changed_lines(*theirs.values(), *ours.values())}"
        return "_result," in ours.get("csv", "")

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(has_rows, scripts))
    differences = [outcome for outcome in outcomes if isinstance(outcome, str)]
    assert not differences, f"{len(differences)} answers differ:\n" + "\n\n".join(differences[:8])
    return sum(outcomes)


def random_pipelines(store, fronts, share):
    """Filters, maps, joins, pivots, aggregates and top-k, in a plain bucket and in an append bucket."""
    asked = filled = 0
    for seed, options in enumerate([[], ["--append"]]):
        bucket, rng = f"pushed{seed}", random.Random(seed)
        for server in (store[0], fronts[0]):
            server.command("bucket", "create", bucket, *options)
        for path, body in changes(bucket, rng):
            assert [server.call("POST", path, body)[0] for server in (store[0], fronts[0])] == [204, 204]
        scripts = [Pipelines(bucket, rng).script() for _ in range(math.ceil((1000 if options else 2000) * share))]
        asked, filled = asked + len(scripts), filled + compare(store[0], fronts[0], scripts)
    assert filled > asked / 2
    return f"{asked} queries, {filled} with rows"


def pushed_shapes(store, fronts, _share):
    """Each shape sends Millrace few rows, with more series than one statement maps to groups."""
    hosts, steps = 4200, 6
    with tempfile.NamedTemporaryFile("w", suffix=".lp") as file:
        for host in range(hosts):
            tags = f"m,host=h{host},rack=r{host % 3}"
            file.writelines(f"{tags} a={(host + at) % 97},b={host % 5} {at * 3600 * SECOND}\n" for at in range(steps))
        # A pivot gives this one a null, since it lacks the other field.
        file.write("m,host=lone,rack=lone b=1 0\n")
        file.flush()
        for server in (store[0], fronts[0]):
            server.command("write", "--bucket", "shapes", file.name)
    definitions = f"""{IMPORTS}
        option location = timezone.location(name: "Europe/Berlin")
        all = () => from(bucket: "shapes") |> range(start: 0, stop: 1970-03-01)
        one = (f) => all() |> filter(fn: (r) => r._field == f)
        side = (f) => one(f) |> drop(columns: ["_field"])
        pivoted = () => all() |> {PIVOT}
        byRack = (t=<-, fn) => t |> group(columns: ["rack"]) |> aggregateWindow(every: 1mo, fn, createEmpty: false)
    """
    product = "(left, right) => ({left with _value: left._value * right._value})"
    shapes = [
        'one(f: "a") |> filter(fn: (r) => r._value > 95)',
        'one(f: "a") |> group() |> sum()',
        'all() |> group(columns: ["_field"]) |> count()',
        'all() |> keep(columns: ["_time", "_value", "rack"]) |> mean()',
        'one(f: "a") |> byRack(fn: mean)',
        'one(f: "a") |> byRack(fn: max)',
        'one(f: "a") |> map(fn: (r) => ({r with _value: r._value * 1.8 + 32.0})) |> byRack(fn: sum)',
        'one(f: "a") |> group() |> top(n: 5)',
        'one(f: "a") |> group(columns: ["rack"]) |> bottom(n: 5)',
        f'promql.join(left: side(f: "a"), right: side(f: "b"), fn: {product}) |> byRack(fn: sum)',
        "pivoted() |> filter(fn: (r) => r.a > 95 and r.b > 1)",
        "pivoted() |> map(fn: (r) => ({r with _value: r.a - r.b})) |> byRack(fn: mean)",
        'pivoted() |> map(fn: (r) => ({r with _value: r.a - r.b})) |> group(columns: ["rack"]) |> mean()',
    ]
    assert compare(store[0], fronts[0], [definitions + shape for shape in shapes]) == len(shapes)
    for shape in shapes:
        plan = fronts[0].command("explain", "--analyze", "-e", definitions + shape).stdout
        rows = [int(count) for count in re.findall(r"in ClickHouse: .* tables, (\d+) rows", plan)]
        assert len(rows) == 1 and 0 < rows[0] < hosts * steps / 50, f"{shape}\n{plan}"
    return f"{len(shapes)} shapes"


def long_series(store, fronts, _share):
    """The ends of series that are too long to be read whole. Some start late or stop early, or end in deleted points."""
    spans = {f"h{host}": range(20_000) for host in range(6)} | {"late": range(3000, 20_000), "gone": range(17_000)}
    with tempfile.NamedTemporaryFile("w", suffix=".lp") as file:
        for host, times in spans.items():
            file.writelines(f"m,host={host} a={at % 97},b={at}i {at * SECOND}\n" for at in times)
        file.flush()
        for server in (store[0], fronts[0]):
            server.command("write", "--bucket", "long", file.name)
            for host, start, stop in [("h1", 19_003, 20_000), ("h2", 2, 900)]:
                body = {"start": stamp(start * SECOND), "stop": stamp(stop * SECOND), "predicate": f'host="{host}"'}
                assert server.call("POST", "/api/v2/delete?bucket=long", body)[0] == 204
    read = 'from(bucket: "long") |> range(start: 0, stop: 1971-01-01)'
    filters = ["true", 'r._field == "a" and r._value > 95.0']
    ends = ["last()", "first()", "limit(n: 5, offset: 2)", "tail(n: 5)"]
    scripts = [f"{read} |> filter(fn: (r) => {test}) |> {end}" for test in filters for end in ends]
    assert compare(store[0], fronts[0], scripts) == len(scripts)
    return f"{len(scripts)} queries"


CHECKS = [random_pipelines, pushed_shapes, long_series]

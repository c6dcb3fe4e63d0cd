"""Mounts users' own tables, and expects the answers that the same rows give as a Parquet file.

Each check takes a cluster or chdb, and a share of its full size.
"""

import base64
import contextlib
import datetime
import decimal
import ipaddress
import json
import math
import random
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path
from urllib.parse import quote, urlsplit

import promql_peers as peers
import pyarrow as pa
import pyarrow.parquet as pq
import replay
from answers import ODD_TEXT, compare_all
from harness import MILLRACE, Chdb, Cluster, FrontEnd, eventually, send

START, DAY = 1_710_892_800, 86_400
UTC = datetime.UTC
ODD_NAME = "a`b'c\"d\\ e.f"
OWN_TABLES = "SELECT name FROM system.tables WHERE database IN ('web', 'unused', 'millrace') ORDER BY name"
PIVOT = ' |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")'
EDITING_USERS = threading.Lock()
HOSTS = ["a", "b", "c", ODD_TEXT, "", None]


def execute(backend, statement, server=1):
    url = urlsplit(backend.options("unused", [server])[1])
    credentials = base64.b64encode(f"{url.username or 'default'}:{url.password or ''}".encode()).decode()
    status, text = send(url.port, "POST", "/", statement, {"Authorization": f"Basic {credentials}"})
    assert status == 200, f"{statement[:300]}: {text}"
    return text


def address(backend, user=None):
    url = backend.options("unused", [1])[1]
    return f"http://{user}@127.0.0.1:{urlsplit(url).port}" if user else url


def escaped(text):
    return "".join(f"\\x{byte:02x}" for byte in (text if isinstance(text, bytes) else text.encode()))


def literal(value):
    if value is None:
        return "NULL"
    if isinstance(value, datetime.datetime):
        return f"'{value.timestamp():.3f}'" if value.microsecond else f"{value.timestamp():.0f}"
    if isinstance(value, datetime.date):
        return f"'{value}'"
    return f"'{escaped(value)}'" if isinstance(value, str | bytes) else str(value).lower()


def moment(seconds):
    return datetime.datetime.fromtimestamp(seconds, UTC)


class Table:
    """Rows, and for each column its name, ClickHouse's type and Arrow's. `options` go with its mount."""

    def __init__(self, name, columns, rows, *options, engine="MergeTree ORDER BY tuple()", is_spread=True):
        self.is_spread = is_spread
        self.name, self.columns, self.rows, self.engine = name, columns, rows, engine
        self.options = [word if word.startswith("--") else f"{name}:{word}" for word in options]

    def create(self, backend, database):
        """On a cluster a spread table's rows are dealt out to the shards, each of which has two replicas."""
        columns = ", ".join(f"`{escaped(name)}` {ty}" for name, ty, _ in self.columns)
        shards = [(1, 2), (3, 4)] if isinstance(backend, Cluster) and self.is_spread else [(1,)]
        local = f"{self.name}_local" if len(shards) > 1 else self.name
        for number, servers in enumerate(shards):
            rows = ", ".join(f"({', '.join(map(literal, row))})" for row in self.rows[number :: len(shards)])
            for server in servers:
                execute(backend, f"CREATE DATABASE IF NOT EXISTS {database}", server)
                execute(backend, f"CREATE TABLE {database}.{local} ({columns}) ENGINE = {self.engine}", server)
                if rows:
                    execute(backend, f"INSERT INTO {database}.{local} VALUES {rows}", server)
        if len(shards) > 1:
            engine = f"Distributed(local, {database}, {local})"
            execute(backend, f"CREATE TABLE {database}.{self.name} ({columns}) ENGINE = {engine}")

    def save(self, folder):
        arrays = {name: pa.array([row[at] for row in self.rows], ty) for at, (name, _, ty) in enumerate(self.columns)}
        pq.write_table(pa.table(arrays), Path(folder, f"{self.name}.parquet"))


def generated(name, columns, *options, **more):
    """A table from columns that each also have their possible values, or a function of the row's number."""
    rng = random.Random(name)
    rows = [[cells(row) if callable(cells) else rng.choice(cells) for *_, cells in columns] for row in range(90)]
    return Table(name, [column[:3] for column in columns], rows, *options, **more)


def tables(is_recent):
    """No series has two rows at one time, except in `repeats`. Times span a change of month and of the clocks."""
    text, instant, number = pa.string(), pa.timestamp("ms", "UTC"), decimal.Decimal
    host = ("host", "Nullable(String)", text, HOSTS)
    value = ("v", "Float64", pa.float64(), [0.0, 1.5, -2.25, 7.0])
    stamp = ("ts", "DateTime('Asia/Tokyo')", instant, lambda row: moment(START + row * DAY // 4))
    day = ("day", "Date", pa.date32(), lambda row: moment(START + row * DAY).date())
    numbers = [
        (f"{kind}{bits}", f"{kind}{bits}", getattr(pa, f"{kind.lower()}{bits}")(), [least, least + 2**bits - 1, 3, 4])
        for bits in (8, 16, 32, 64)
        for kind, least in [("Int", -(2 ** (bits - 1))), ("UInt", 0)]
    ]
    numbers += [
        ("time", "Nullable(Float32)", pa.float32(), [0.1, -3.0, None]),
        ("state", "Float64", pa.float64(), [math.nan, math.inf, 1.0, 2.5]),
        (ODD_NAME, "Decimal(12, 2)", pa.decimal128(12, 2), [number("0.25"), number("-1234567.10")]),
        ("whole", "Nullable(Decimal(18, 0))", pa.decimal128(18, 0), [number(5), number(-7), None]),
        ("seen", "Nullable(DateTime)", instant, [moment(START), moment(START + 5), None]),
        ("note", "Nullable(String)", pa.binary(), [b"", ODD_TEXT.encode(), b"\xff\x00", None]),
    ]
    labels = [
        ("field", "Nullable(Enum8('x' = 1, 'y\\', (' = 2))", text, ["x", "y', (", None]),
        (ODD_NAME, "FixedString(3)", pa.binary(), [b"ab", b"\xfe\xff"]),
        ("user_id", "UInt32", pa.uint32(), [7, 2**32 - 1]),
        ("trace", "UUID", text, [str(uuid.UUID(int=1)), str(uuid.UUID(int=2**127))]),
        ("ratio", "Nullable(Float64)", pa.float64(), [0.5, 1e21, None]),
    ]
    sparse = [
        (name, f"Nullable({ty})", arrow, [None, 1])
        for name, ty, arrow in [("v", "Float64", pa.float64()), ("n", "Int8", pa.int8())]
    ]
    long = [("_time", *stamp[1:]), ("_measurement", "String", text, ["m", "n"]), ("_field", "String", text, ["v", "a"])]
    units = [1, 10**3, 10**6, 10**9]
    epoch = ("timestamp", "UInt64", pa.uint64(), lambda row: (START + row * DAY // 4) * units[row % 4])
    repeats = sorted([moment(START + row % 5 * DAY), "ab"[row % 2], row % 7 * 10**18] for row in range(80))
    yield generated("numbers", [stamp, host, value, *numbers], "--time-column", "ts", "--field", "note")
    yield generated("labels", [stamp, host, value, *labels], "--tag", "ratio", "--measurement", "m")
    yield generated("sparse", [stamp, host, *sparse], engine="MergeTree PARTITION BY toYYYYMM(ts) ORDER BY ts")
    yield generated("events", [stamp, host])
    yield generated("untagged", [stamp, value])
    yield generated("alone", [stamp, value, sparse[1]], is_spread=False)
    yield generated("local", [stamp, host, *sparse], is_spread=False)
    yield generated("long", [*long, host, ("_value", "Nullable(Int32)", pa.int32(), [1, -5, None])])
    by_field = [
        ("_field", "String", text, lambda row: "va"[row % 2]),
        ("_value", "Nullable(Float64)", pa.float64(), lambda row: None if row % 2 else row / 4),
        ("_value_int", "Nullable(Int64)", pa.int64(), lambda row: row if row % 2 else None),
    ]
    yield generated("typed", [long[0], host, *by_field])
    yield generated("words", [*long, host, ("_value", "Nullable(String)", text, ["x", "", None])])
    yield generated("epochs", [epoch, host, value], engine="MergeTree ORDER BY timestamp")
    yield generated("days", [day, host, value], "--timezone", "Europe/Berlin", engine="MergeTree ORDER BY day")
    yield generated("hours", [day, ("hour", "UInt8", pa.uint8(), lambda row: row % 24), host, value])
    yield generated("texts", [("at", "String", text, lambda row: moment(START + row * 999).isoformat()), host, value])
    yield generated("aliases", [stamp, host, value, ("_m_time", "Int8", pa.int8(), [1, 2])])
    yield Table("repeats", [stamp[:3], host[:3], ("v", "Int64", pa.int64())], repeats)
    yield Table("empty", [epoch[:3], host[:3], value[:3]], [], "--precision", "s")
    yield Table("rooms", [host[:3], ("floor", "Nullable(Int8)", pa.int8())], [["a", 1], ["b", None], [ODD_TEXT, -1]])
    if not is_recent:
        return
    fine = ("ts", "DateTime64(3, 'America/New_York')", instant, lambda row: moment(START + row * DAY // 4 + 0.125))
    recent = [
        ("host", "LowCardinality(Nullable(String))", text, HOSTS),
        ("ip", "IPv4", text, ["10.0.0.1", "1.2.3.4"]),
        ("ip6", "Nullable(IPv6)", text, [str(ipaddress.IPv6Address(1)), None]),
        ("up", "Bool", pa.bool_(), [True, False]),
        ("ok", "Nullable(Bool)", pa.bool_(), [True, False, None]),
        ("total", "SimpleAggregateFunction(sum, UInt64)", pa.uint64(), [1, 2]),
        ("wide", "Int256", pa.float64(), [-5, 2**40]),
        ("born", "Date32", pa.date32(), [datetime.date(1950, 1, 1), datetime.date(2200, 1, 1)]),
    ]
    engine = "MergeTree PARTITION BY toYYYYMM(ts) ORDER BY (ip, toDate(ts))"
    yield generated("recent", [fine, value, *recent], "--time-column", "ts", "--tag", "up", engine=engine)


def question(table, rng):
    choice = rng.choice
    times = sorted(START + rng.randrange(-2, 90) * DAY // 4 for _ in range(2))
    start, stop = choice([(-(10**9), 5 * 10**9), (0, START + 99 * DAY), (times[0], times[1] + 1)])
    name, cell = choice(
        [(name, row[at]) for row in table.rows for at, (name, *_) in enumerate(table.columns)] or ["ab"]
    )
    tag = f"0x{cell.hex()}" if isinstance(cell, bytes) and not cell.isascii() else cell
    tag = json.dumps(tag.decode() if isinstance(tag, bytes) else str(tag).lower(), ensure_ascii=False)
    field = json.dumps(choice(["v", "v", "count", choice(table.columns)[0], name]))
    tests = ["true", "true", 'r.host == "a"', "r.host =~ /^[ab]/", 'r.host != "b"', "not exists r.host"]
    tests += [f"r[{json.dumps(name)}] == {tag}"] * 2 if name not in ("_time", "_value") else []
    reducer, every = choice(["count", "sum", "mean", "min", "max", "first", "last"]), choice(["36h", "1w", "1mo"])
    window = f"aggregateWindow(every: {every}, offset: {choice(['0s', '5h'])}, fn: {reducer}, createEmpty: false)"
    steps = choice(
        [
            "yield()",
            f"{reducer}()",
            window,
            f'group(columns: ["host"]) |> {reducer}()',
            f'group(columns: ["_field"]) |> {window}',
            f"{choice(['limit', 'tail'])}(n: {choice([1, 3])})",
            f"filter(fn: (r) => r._value > 1) |> {reducer}()",
            "map(fn: (r) => ({r with _value: r._value + r._value})) |> sum()",
            "top(n: 2)",
        ]
    )
    zone = choice(["", 'import "timezone"\noption location = timezone.location(name: "Europe/Berlin")\n'])
    source = f'from(bucket: "{table.name}") |> range(start: {start}, stop: {stop})'
    return f"{zone}{source} |> filter(fn: (r) => r._field == {field} and {choice(tests)}) |> {steps}"


def fixed_questions(table):
    source = f'from(bucket: "{table.name}") |> range(start: 0)'
    return [source, source + PIVOT]


def combinations(table):
    """Joins and pivots of the fields `v` and `n`."""
    source = f'from(bucket: "{table.name}") |> range(start: 0, stop: {START + 99 * DAY})'
    side = (source + ' |> filter(fn: (r) => r._field == "{}") |> drop(columns: ["_field"])').format
    total = "({left with _value: left._value + float(v: right._value)})"
    join = f'import "internal/promql"\npromql.join(left: {side("v")}, right: {side("n")}, fn: (left, right) => {total})'
    pivot = source + ' |> filter(fn: (r) => r._field == "v" or r._field == "n")' + PIVOT
    pivot += " |> filter(fn: (r) => exists r.v and exists r.n) |> map(fn: (r) => ({r with _value: r.v * 2.0}))"
    ends = ["", " |> sum()", " |> group() |> aggregateWindow(every: 1w, fn: count)"]
    return [script + end for script in (join, pivot) for end in ends]


def compare_promql(expected, actual, bucket):
    for query in ["v", "sum by (host) (rate(v[5d]))", "max_over_time(v[3d])", "count(increase(v[9d]))"]:
        path = f"/prom/{bucket}/api/v1/query_range?query={quote(query)}&start={START}&end={START + 20 * DAY}&step={DAY}"
        ours, theirs = (peers.parse(it.call("GET", path)[1]) for it in (actual, expected))
        assert isinstance(theirs, dict) and theirs, (bucket, query, theirs)
        assert not (problem := peers.difference(ours, theirs, 1e-9)), f"{bucket}, {query}: {problem}"


def like_files(backend, share):
    """Awkward types, names and rows, through many kinds of query, with the planner's rules on and off."""
    made, rng = list(tables(is_recent=isinstance(backend, Chdb))), random.Random(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        files, mounted = [], ["--clickhouse-tables", address(backend)]
        for table in made:
            table.create(backend, "alike")
            table.save(folder)
            files += ["--bucket", f"{table.name}={folder}/{table.name}.parquet", *table.options]
            mounted += ["--bucket", f"{table.name}=clickhouse:alike.{table.name}", *table.options]
        expected, actual = (
            [stack.enter_context(FrontEnd(*options, *rules)) for rules in ([], ["--no-rules"])]
            for options in (files, mounted)
        )
        for table in made:
            status, text = actual[0].query(fixed_questions(table)[0])
            assert status == 200 and text.count("\n") >= len(table.rows), (table.name, text)
        scripts = [script for table in made for script in fixed_questions(table)]
        scripts += [question(table, rng) for table in made for _ in range(math.ceil(60 * share))]
        scripts += [it for table in made if table.name in ("sparse", "alone", "local") for it in combinations(table)]
        translate = [MILLRACE, "translate", "sum(rate(v[5m]))", "--bucket", "epochs"]
        assert "groupArray" in actual[0].command("explain", "-e", subprocess.check_output(translate, text=True)).stdout
        for bucket in ("epochs", "untagged", "local", "repeats"):
            compare_promql(expected[0], actual[0], bucket)
        filled = sum("_value" in replay.ask(expected[0].url, script).get("csv", "") for script in scripts)
        assert filled > len(scripts) / 3
        return f"{len(made)} tables, {compare_all(expected, actual, scripts)} queries, {filled} with rows"


def beside_other_buckets(backend, _share):
    """One script joins a table, a file and the store. Tables of other kinds, a changing one, and mistakes."""
    hits = [[moment(START), "a", 2], [moment(START), "b", 3]]
    Table("hits", [("ts", "DateTime", None), ("host", "String", None), ("n", "Int8", None)], hits).create(
        backend, "web"
    )
    statements = [
        "CREATE VIEW web.`a view` AS SELECT ts, host, n * 2 AS twice FROM web.hits",
        (
            "CREATE TABLE web.latest (ts DateTime, k String, n Int8, day Date MATERIALIZED toDate(ts), list Array(Int8), "
            "partial AggregateFunction(uniq, Int8)) ENGINE = ReplacingMergeTree ORDER BY k"
        ),
        "SYSTEM STOP MERGES web.latest",
        *(f"INSERT INTO web.latest (ts, k, n, list) VALUES ({START}, 'k', {n}, [1, 2])" for n in (5, 4)),
        "CREATE VIEW web.totals AS SELECT ts, sum(n) AS total FROM web.hits GROUP BY ts",
        "CREATE MATERIALIZED VIEW web.kept ENGINE = MergeTree ORDER BY ts POPULATE AS SELECT * FROM web.hits",
    ]
    mounts = {"hits": "hits", "view": "a view", "latest": "latest", "kept": "kept", "totals": "totals", "gone": "gone"}
    if isinstance(backend, Cluster):
        statements += ["CREATE TABLE web.everywhere AS web.latest ENGINE = Distributed(local, web, latest)"]
        for server in (2, 3, 4):
            execute(backend, statements[1], server)
        execute(backend, statements[4], 2)
        mounts["latest"] = "everywhere"
    for statement in statements:
        execute(backend, statement)
    before = execute(backend, OWN_TABLES)
    options = [word for name, table in mounts.items() for word in ("--bucket", f"{name}=clickhouse:web.{table}")]
    read = 'from(bucket: "{}") |> range(start: 0)'.format
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        file.write("host,room\na,hall\nb,attic\n")
        file.flush()
        with FrontEnd("--clickhouse-tables", address(backend), *options, "--bucket", f"rooms={file.name}") as front:
            assert front.write("prices", f"m,host=a v=10i {START}000000000\nm,host=b v=100i {START}000000000")[0] == 204
            script = f"""
                both = join(tables: {{h: {read("hits")}, p: {read("prices")}}}, on: ["host", "_time"])
                join(tables: {{b: both, r: from(bucket: "rooms")}}, on: ["host"])
                    |> map(fn: (r) => ({{_value: r.room + string(v: r._value_h * r._value_p)}}))"""
            assert front.values(script) == ["hall20", "attic300"]
            assert [front.values(read(name)) for name in ("view", "kept", "latest")] == [["4", "6"], ["2", "3"], ["4"]]
            assert front.values(read("latest") + ' |> filter(fn: (r) => r.list == "[1,2]")') == ["4"]
            assert front.values(read("totals")) == ["5"]
            execute(backend, "DROP TABLE web.`a view`")
            execute(backend, "CREATE VIEW web.`a view` AS SELECT ts, toString(n) AS word FROM web.hits")
            assert front.values(read("view")) == ["1", "1"]

            assert "no such table" in front.query(read("gone"))[1]
            assert [front.query(read(name))[0] for name in ("web.hits", "clickhouse:web.hits")] == [404, 404]
            assert "read-only" in front.write("hits", "m v=1")[1]
            assert "read-only" in front.query(read("prices") + ' |> to(bucket: "hits")')[1]
            assert "host    tag    string" in front.command("describe", check=False).stdout
            assert (
                "`host` IN ('a')"
                in front.command("explain", "-e", read("hits") + ' |> filter(fn: (r) => r.host == "a")').stdout
            )
            assert (
                'no column "hots"' in front.command("run", "-e", read("hits"), "--tag", "hits:hots", check=False).stderr
            )
    assert execute(backend, OWN_TABLES) == before
    return "passed"


def add_user(cluster, name, settings):
    """Gives the first server a user, and returns its address."""
    path = cluster.folder / "1" / "users.xml"
    profile = "".join(f"<{setting}>{value}</{setting}>" for setting, value in settings.items())
    user = f"<password>hunter2</password><networks><ip>127.0.0.1</ip></networks><profile>{name}</profile><quota>default</quota>"
    with EDITING_USERS:
        text = path.read_text().replace("<profiles>", f"<profiles><{name}>{profile}</{name}>")
        path.write_text(text.replace("<users>", f"<users><{name}>{user}</{name}>"))
        execute(cluster, "SYSTEM RELOAD CONFIG")
    eventually(lambda: send(cluster.port + 1, "POST", f"/?user={name}&password=hunter2", "SELECT 1")[0] == 200)
    return address(cluster, f"{name}:hunter2")


def restricted_user(backend, _share):
    """A user who may change no setting, and read a tenth of a table: only what its key prunes can be answered."""
    limits = {"max_rows_to_read": 10_000, "readonly": 1}
    times = {"seconds": "toDateTime({})", "epoch": "toInt64({} * 1000)"}
    with contextlib.ExitStack() as stack:
        if isinstance(backend, Chdb):
            backend = stack.enter_context(Chdb(stack.enter_context(tempfile.TemporaryDirectory())))
            times["fine"] = "toDateTime64({}, 6)"
        execute(backend, "CREATE DATABASE big")
        options = ["--precision", "ms"]
        for name, time in times.items():
            execute(
                backend,
                f"CREATE TABLE big.{name} ENGINE = MergeTree ORDER BY (site_id, ts) SETTINGS index_granularity = 64 AS "
                f"SELECT {time.format(f'({START} + intDiv(number, 20))')} AS ts, toUInt16(number % 20) AS site_id, "
                "toString(number % 3) AS page, 1 AS n FROM numbers(100000)",
            )
            options += ["--bucket", f"{name}=clickhouse:big.{name}"]
        if isinstance(backend, Chdb):
            execute(backend, "SET " + ", ".join(f"{name} = {value}" for name, value in limits.items()))
        url = address(backend) if isinstance(backend, Chdb) else add_user(backend, "reader", limits)
        front = stack.enter_context(FrontEnd("--clickhouse-tables", url, "--timeout", "1m", *options))
        for name in times:
            total = (
                f'from(bucket: "{name}") |> range(start: {{}}) |> filter(fn: (r) => {{}}) |> group() |> sum()'.format
            )
            assert front.values(total(0, 'r.site_id == "7"')) == ["5000"]
            assert front.values(total(START + 4990, "r.page =~ /./")) == ["200"]
            status, text = front.query(total(0, "true"))
            assert status == 503 and "Code: 158" in text, text
        shown = [front.command("explain", "-e", total(0, "true")).stdout, front.log.read_text(), text]
        assert not any("hunter2" in text for text in shown)
    return "passed"


def many_series(backend, _share):
    """More series than one statement lists, chosen by patterns."""
    execute(backend, "CREATE DATABASE crowd")
    columns = f"toDateTime({START}) AS ts, toString(number) AS page, toString(number % 3) AS site, number AS n"
    execute(backend, f"CREATE VIEW crowd.pages AS SELECT {columns} FROM numbers(6000)")
    total = 'from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => {}) |> group() |> sum()'.format
    cases = {"true": lambda _: True, "r.page =~ /[0-7]$/": lambda n: n % 10 < 8, 'r.site != "1"': lambda n: n % 3 != 1}
    with FrontEnd("--clickhouse-tables", address(backend), "--bucket", "b=clickhouse:crowd.pages") as front:
        for test, passes in cases.items():
            assert front.values(total(test)) == [str(sum(filter(passes, range(6000))))], test
    return "passed"


def awkward_rows(backend, _share):
    """A pivot keeps one of the rows that share a time whole, and text that is not UTF-8 compares as it shows."""
    columns = [("ts", "DateTime", None), ("bytes", "Int64", None), ("ms", "Nullable(Int64)", None)]
    Table("hits", columns, [[moment(START), n, 100 - n] for n in range(20)]).create(backend, "awkward")
    columns = [("ts", "DateTime", None), ("tag", "String", None), ("note", "String", None)]
    rows = [[moment(START), b"\xff", b"\xff"], [moment(START + 1), "0xff", "z"]]
    Table("notes", columns, rows).create(backend, "awkward")
    mounts = [word for name in ("hits", "notes") for word in ("--bucket", f"{name}=clickhouse:awkward.{name}")]
    with FrontEnd("--clickhouse-tables", address(backend), *mounts, "--field", "notes:note") as front:
        total = f'from(bucket: "hits") |> range(start: 0){PIVOT} |> map(fn: (r) => ({{r with _value: r.bytes + r.ms}}))'
        assert [front.values(total + end) for end in ("", " |> sum()")] == [["100"], ["100"]]
        if isinstance(backend, Chdb):
            notes = 'from(bucket: "notes") |> range(start: 0)'
            ends = ['filter(fn: (r) => r._value == "0xff")', "top(n: 1)", "count()"]
            assert [front.values(f"{notes} |> {end}") for end in ends] == [["0xff"], ["z"], ["2"]]
    return "passed"


def limiting_profile(backend, _share):
    """A profile that would cut every answer short is overridden, for a table and for Millrace's own buckets."""
    with contextlib.ExitStack() as stack:
        if isinstance(backend, Chdb):
            backend = stack.enter_context(Chdb(stack.enter_context(tempfile.TemporaryDirectory())))
        execute(backend, "CREATE DATABASE limited")
        execute(backend, "CREATE VIEW limited.t AS SELECT toDateTime(number + 1) AS ts, 1 AS v FROM numbers(19)")
        if isinstance(backend, Chdb):
            url = address(backend)
        else:
            url = add_user(backend, "limited", {"extremes": 1, "result_overflow_mode": "break"})
        options = ["--clickhouse", url.removesuffix("/unused") + "/limited", "--bucket", "t=clickhouse:limited.t"]
        front = stack.enter_context(FrontEnd(*options))
        assert front.write("own", "\n".join(f"m v=1 {at}" for at in range(19)))[0] == 204
        for bucket in ("t", "own"):
            if isinstance(backend, Chdb):
                execute(backend, "SET limit = 5")
            values = front.values(f'from(bucket: "{bucket}") |> range(start: 0)')
            assert values == ["1"] * 19, (bucket, values)
    return "passed"


def missing_shard(backend, _kills):
    """It is an error, even for users whose profile would skip it."""
    Table("t", [("ts", "DateTime", None)], [[moment(START)]] * 2).create(backend, "split")
    lax = {"skip_unavailable_shards": 1}
    urls = [add_user(backend, "lax", lax), add_user(backend, "locked", lax | {"readonly": 1})]
    script, mount = 'from(bucket: "t") |> range(start: 0) |> count()', ["--bucket", "t=clickhouse:split.t"]
    with (
        FrontEnd("--clickhouse-tables", urls[0], *mount) as free,
        FrontEnd("--clickhouse-tables", urls[1], *mount) as bound,
    ):
        assert free.values(script) == ["2"]
        assert "skip_unavailable_shards = 1" in bound.query(script)[1]
        try:
            backend.kill(3)
            backend.kill(4)
            assert free.query(script)[0] == 503
        finally:
            backend.run("start")
    return "passed"


CHECKS = [like_files, beside_other_buckets, restricted_user, many_series, awkward_rows, limiting_profile]
# These kill servers, and so take their turn on a cluster that no other check uses.
OUTAGES = [missing_shard]

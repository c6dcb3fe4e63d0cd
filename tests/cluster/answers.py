"""Asks the embedded store and ClickHouse the same, and expects the same answers.

Each check takes two servers on one store, two front ends on one database, and a share of its full size. The second of
each pair has the planner's rules off.
"""

import difflib
import gzip
import json
import math
import random
import re
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import corpus
import generated
import promql_peers as peers
import replay
from harness import eventually

SHARED = Path(replay.__file__).parents[1]
SECOND, DAY = 10**9, 86_400 * 10**9
STALE = struct.pack("<Q", 0x7FF0000000000002)
ODD_TEXT = "o'\"; DROP TABLE x --{é}%"


def sample(items, share):
    return random.Random(1).sample(items, math.ceil(len(items) * min(share, 1)))


def same(ours, theirs):
    if "csv" in ours and "csv" in theirs:
        return ours == theirs or replay.compare(ours, theirs["csv"]) == "same"
    return ours.keys() == theirs.keys()


def changed_lines(theirs, ours):
    lines = difflib.unified_diff(theirs.splitlines(), ours.splitlines(), "the store", "ClickHouse", n=0, lineterm="")
    return "\n".join(list(lines)[:20])


def compare_all(store, fronts, scripts):
    """Fails unless every front end answers every script as the store does with the same rules."""

    def difference(script):
        for server, front in zip(store, fronts, strict=True):
            ours, theirs = replay.ask(front.url, script), replay.ask(server.url, script)
            if not same(ours, theirs):
                return f"{script}\n{front.options}\n{changed_lines(*theirs.values(), *ours.values())}"
        return None

    with ThreadPoolExecutor(4) as pool:
        differences = list(filter(None, pool.map(difference, scripts)))
    assert not differences, f"{len(differences)} answers differ:\n" + "\n".join(differences[:5])
    return len(scripts)


def recordings(name, share):
    with gzip.open(SHARED / "recorded" / f"{name}.jsonl.gz", "rt") as lines:
        return list(map(json.loads, sample(list(lines), share)))


def pipelines(store, fronts, share):
    """The pipelines that were recorded from InfluxDB."""
    points = (SHARED / "recorded" / "home.lp").read_text()
    assert fronts[0].write("home", points) == store[0].write("home", points) == (204, "")
    return f"{compare_all(store, fronts, [case['query'] for case in recordings('pipelines', share)])} queries"


def dashboards(store, fronts, share):
    """Recorded dashboards. Each needs a bucket of its own, so it takes a share of 10 to run them all."""
    cases = recordings("dashboards", share / 10)
    for case in cases:
        assert fronts[0].write(case["id"], case["points"]) == store[0].write(case["id"], case["points"])
    return f"{compare_all(store, fronts, [case['query'] for case in cases])} queries"


def promql(store, fronts, share):
    """The corpus of PromQL queries, on generated samples."""
    lines = (SHARED / "corpus" / "promql.jsonl").read_text().splitlines()
    queries = sample([json.loads(line)["query"] for line in lines], share)
    with tempfile.TemporaryDirectory() as folder:
        generated.write_samples(queries, Path(folder, "samples.om"))
        for server in (store[0], fronts[0]):
            server.command("write", "--bucket", "prometheus", f"{folder}/samples.om")

    def has_series(query):
        start, end, step = corpus.TIMES
        path = f"/api/v1/query_range?query={quote(query)}&start={start}&end={end}&step={step}"
        for server, front in zip(store, fronts, strict=True):
            ours, theirs = (peers.parse(it.call("GET", path)[1]) for it in (front, server))
            assert not (problem := peers.difference(ours, theirs, 1e-9)), f"{query}: {problem}"
        return isinstance(ours, dict) and bool(ours)

    with ThreadPoolExecutor(4) as pool:
        filled = sum(pool.map(has_series, queries))
    for path in ["labels", "label/instance/values", "label/__name__/values", "series?match[]={instance=%22a%22}"]:
        assert fronts[0].call("GET", f"/api/v1/{path}") == store[0].call("GET", f"/api/v1/{path}"), path
    assert filled > len(queries) / 2
    return f"{len(queries)} queries, {filled} with series"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def protobuf_field(number, data):
    return bytes([number << 3 | 2]) + varint(len(data)) + data


def snappy(message):
    """Snappy's format, as one literal."""
    return varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message


def write_request(series):
    """Prometheus's message for labels and samples, which unlike line protocol can hold NaN and staleness markers."""
    field, message = protobuf_field, b""
    for labels, samples in series:
        pairs = [field(1, field(1, name.encode()) + field(2, value.encode())) for name, value in sorted(labels.items())]
        points = [field(2, b"\x09" + value + b"\x10" + varint(nanos // 10**6)) for nanos, value in samples]
        message += field(1, b"".join(pairs + points))
    return snappy(message)


def remote_write(host, samples):
    return write_request([({"__name__": "p", "host": host.decode()}, samples)])


class Model:
    """Random changes to a bucket, and random questions about it. The times span a change of month and of the clocks."""

    START = 1_710_892_800 * SECOND
    HOSTS = ("a", "b", "c", "d", ODD_TEXT)

    def __init__(self, bucket, seed):
        self.bucket, self.rng = bucket, random.Random(seed)

    def time(self):
        return self.START + self.rng.randrange(60) * DAY // 3

    def stamp(self, nanos):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(nanos // SECOND))

    def line(self):
        choice = self.rng.choice
        values = {
            "f": choice(["0", "-0", "1.5", "-2.25", "7"]),
            "i": choice(["1i", "-3i", "5i", "9223372036854775807i", "-9000000000000000001i"]),
            "u": choice(["0u", "4u", "18446744073709551615u"]),
            "b": choice(["t", "f"]),
            "s": json.dumps(choice(["", "x", ODD_TEXT]), ensure_ascii=False),
            "mixed": choice(["1", "2i"]),
        }
        fields = ",".join(f"{name}={values[name]}" for name in self.rng.sample(sorted(values), 3))
        host = choice(self.HOSTS).replace(" ", "\\ ")
        return f"{choice('mn')},host={host}{choice(['', ',rack=1'])} {fields} {self.time()}"

    def change(self, number):
        """The path and body of a request. Every kind has its turn."""
        kind, bucket = ("lines", "samples", "lines", "deletion", "lines")[number % 5], quote(self.bucket)
        if kind == "lines":
            return f"/api/v2/write?bucket={bucket}", "\n".join(self.line() for _ in range(60))
        if kind == "samples":
            values = [STALE, STALE, *(struct.pack("<d", value) for value in (math.nan, math.inf, 1, 2, 2))]
            samples = [(self.time(), self.rng.choice(values)) for _ in range(25)]
            return f"/prom/{bucket}/api/v1/write", remote_write(self.rng.choice([b"a", b"b"]), samples)
        start, stop = sorted([self.time(), self.time()])
        predicate = self.rng.choice(["", 'host="a"', '_measurement="m" AND host!="b"', 'rack="1"', '_field="f"'])
        body = {"start": self.stamp(start), "stop": self.stamp(stop), "predicate": predicate}
        return f"/api/v2/delete?bucket={bucket}", body

    def question(self):
        choice = self.rng.choice
        start, stop = choice([(0, self.START + 30 * DAY), sorted([self.time(), self.time() + SECOND])])
        reducer, every = choice(["count", "sum", "mean", "min", "max", "first", "last"]), choice(["36h", "1w", "1mo"])
        field = choice(["f", "i", "u", "b", "s", "mixed", "p", "p", "f"])
        tags = choice(["true", "true", f"r.host == {json.dumps(ODD_TEXT, ensure_ascii=False)}", "r.host =~ /^[ab]/"])
        window = f"every: {every}, offset: {choice(['0s', '5h', '-1h'])}, createEmpty: false"
        steps = choice(
            [
                "yield()",
                "toFloat()",
                f"{reducer}()",
                f"{reducer}()",
                f"aggregateWindow({window}, fn: {reducer})",
                f"aggregateWindow({window}, fn: {reducer})",
                f"window({window}) |> {reducer}()",
                f'group(columns: ["_measurement"]) |> {reducer}()',
                f"{choice(['limit', 'tail'])}(n: {choice([1, 3])}, offset: {choice([0, 0, 2])})",
            ]
        )
        zone = choice(["", 'import "timezone"\noption location = timezone.location(name: "Europe/Berlin")\n'])
        source = (
            f"from(bucket: {json.dumps(self.bucket)}) |> range(start: {self.stamp(start)}, stop: {self.stamp(stop)})"
        )
        return f'{zone}{source} |> filter(fn: (r) => r._field == "{field}" and {tags}) |> {steps}'


def model(store, fronts, share):
    """Writes of all types that overwrite each other, and deletions, through both front ends in turn."""
    rounds, asked = math.ceil(100 * share), 0
    for seed, options in enumerate([[], ["--append"]]):
        model = Model(f"model {seed} o'x", seed)
        for server in (store[0], fronts[0]):
            server.command("bucket", "create", model.bucket, *options)
        for number in range(rounds * 2):
            path, body = model.change(number)
            ours, theirs = fronts[number % 2].call("POST", path, body), store[0].call("POST", path, body)
            dropped = [re.findall(r"dropped=\d+", text) for _, text in (ours, theirs)]
            assert ours[0] == theirs[0] and dropped[0] == dropped[1], (path, ours, theirs)
            if number % 2:
                asked += compare_all(store, fronts, [model.question() for _ in range(16)])
        exports = [
            it.command("bucket", "export", model.bucket, "--format", "csv").stdout for it in (store[0], fronts[0])
        ]
        assert exports[0] == exports[1] and "_value" in exports[0], changed_lines(*exports)
    return f"{rounds * 4} changes and {asked} queries"


def large(store, fronts, share):
    """More series than one statement lists, over years, and with `share` at 1 more points than the memory limit holds."""
    hosts, steps, limit = 5000, math.ceil(400 * share), ["--memory-limit", "64MB"]
    with tempfile.NamedTemporaryFile("w", suffix=".lp") as file:
        for step in range(steps):
            file.writelines(f"m,host=h{host} v={(host * step) % 97} {step * 60 * SECOND}\n" for host in range(hosts))
        file.writelines(f'log text="{week} {"x" * 20_000}" {week * 7 * DAY}\n' for week in range(-2, steps // 3))
        file.flush()
        for server in (store[0], fronts[0]):
            server.command("write", "--bucket", "large", file.name, *limit)
    source = 'from(bucket: "large") |> range(start: 1960-01-01, stop: 2000-01-01) |> filter(fn: (r) => {})'.format
    scripts = [
        source('r._field == "v"') + " |> difference() |> max()",
        source("r.host =~ /[0-8]$/") + " |> group() |> aggregateWindow(every: 7m, fn: mean, createEmpty: false)",
        source('r._field == "text"'),
    ]
    for script in scripts:
        ours, theirs = (
            it.command("run", "-e", script, "--format", "csv", *limit).stdout for it in (fronts[0], store[0])
        )
        assert ours == theirs and "_value" in ours, script
    return f"{hosts * steps} points"


def management(store, fronts, _share):
    """Retention, scripts that write, tasks, tokens and mappings. What one front end changes, the other sees."""
    first, second = fronts
    everything = 'from(bucket: "{}") |> range(start: 0)'.format
    hours_ago = [time.time_ns() - hours * 3600 * SECOND for hours in (1, 30, 1000)]
    lines = "\n".join(f"m v={value}i {nanos}" for value, nanos in enumerate(hours_ago))
    assert first.write("kept", lines)[0] == 204
    first.command("bucket", "update", "kept", "--retention", "10h")
    assert second.values(everything("kept")) == ["0"]
    status, text = second.write("kept", lines)
    assert status == 422 and "dropped=2" in text, text
    first.command("bucket", "update", "kept", "--retention", "forever")
    assert second.values(everything("kept")) == ["0"]
    assert second.write("kept", lines)[0] == 204
    assert first.values(everything("kept")) == ["2", "1", "0"]

    assert first.query(everything("kept") + ' |> to(bucket: "copy")')[0] == 200
    assert second.values(everything("copy")) == ["2", "1", "0"]
    write = everything("kept") + ' |> map(fn: (r) => ({r with _value: r._value + 5})) |> to(bucket: "copy")'
    chain = f'import "experimental"\nexperimental.chain(first: {write}, second: {everything("copy")})'
    assert first.values(chain) == ["7", "6", "5"]
    failed = first.command("write", "--bucket", "copy", "-", stdin="other v=1 1\nm v=1.5\nm v=1i", check=False)
    assert failed.returncode == 1 and second.values(everything("copy")) == ["7", "6", "5"]
    first.command("bucket", "delete", "copy")
    assert second.query(everything("copy"))[0] == 404
    assert second.write("copy", "m v=true 1")[0] == 204 and first.values(everything("copy")) == ["true"]
    assert re.search(r"kept,plain,forever,1\b", first.command("bucket", "list", "--format", "csv").stdout)

    script = Path(first.folder.name, "total.flux")
    script.write_text(everything("kept") + " |> aggregateWindow(every: 1h, fn: sum)")
    assert "use a task" in first.command("view", "create", "total", script, check=False).stderr
    script.write_text('option task = {name: "t", every: 1s}\n' + everything("kept") + ' |> to(bucket: "by_task")')
    first.command("task", "create", script)
    eventually(lambda: second.query(everything("by_task"))[0] == 200 and len(second.values(everything("by_task"))) == 3)
    first.command("task", "delete", "t")

    token = first.command("token", "create", "reader", "--read", "kept").stdout.strip()
    assert [second.query(everything(bucket), token=token)[0] for bucket in ("kept", "copy")] == [200, 403]
    assert second.write("kept", "m v=9i", token=token)[0] == 403
    first.command("token", "delete", "reader")
    assert second.query(everything("kept"), token=token)[0] == 401

    bucket = json.loads(first.call("GET", "/api/v2/buckets?name=kept")[1])["buckets"][0]
    mapping = {"orgID": bucket["orgID"], "bucketID": bucket["id"], "database": "old", "retention_policy": "rp"}
    assert first.call("POST", "/api/v2/dbrps", mapping)[0] == 201
    assert second.call("POST", "/write?db=old", "m v=9i 1")[0] == 204
    assert first.values(everything("kept"))[0] == "9"

    events = '{"timestamp": "2024-01-01T00:00:00Z", "n": 1}\n' * 2
    assert [front.call("POST", "/v0/events?name=hits", events)[0] for front in fronts] == [202, 202]
    assert first.values(everything("hits") + " |> count()") == ["2"]
    assert "FINAL" in first.command("explain", "-e", everything("kept") + " |> sum()").stdout
    return "passed"


CHECKS = [promql, pipelines, model, dashboards, large, management]

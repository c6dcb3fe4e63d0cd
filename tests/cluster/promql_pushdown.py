"""PromQL's functions as ClickHouse computes them, beside the embedded store. Checks are called as in `answers`."""

import json
import math
import random
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import promql_peers as peers
from answers import STALE, write_request

# The samples span the start of a week, where ClickHouse begins another partition.
START, LENGTH = 2829 * 604_800 - 1500, 3600
CHANGES = ["rate", "increase", "delta"]
FOLDS = [f"{name}_over_time" for name in ("count", "present", "sum", "avg", "min", "max", "first", "last")]
TIMES = ["ts_of_first_over_time", "ts_of_last_over_time"]
AGGREGATIONS = ["sum", "avg", "count", "min", "max", "group"]


def remote_write(series):
    """Prometheus's message for pairs of labels and samples. A sample is milliseconds and a float, or None if stale."""

    def encoded(samples):
        return [(time * 10**6, STALE if value is None else struct.pack("<d", value)) for time, value in samples]

    return write_request([(labels, encoded(samples)) for labels, samples in series])


def awkward_times(rng):
    """Milliseconds with gaps. Some series are scraped on whole multiples of ten seconds, and so on windows' edges."""
    time, jitter = START + rng.choice([0, 0, 0, 900]), rng.choice([0, 0, 1, 4000])
    while time < START + LENGTH:
        yield time * 1000 + rng.randint(-jitter, jitter)
        time += rng.choices([10, 20, 70, 400], [94, 3, 2, 1])[0]


def awkward_samples(rng, metric):
    total = rng.choice([0, 0.5, 1000])
    for time in awkward_times(rng):
        total = rng.choices([total + rng.random() * 9, total, rng.random()], [85, 10, 5])[0]
        value = rng.uniform(-50, 50) if metric == "gauge" else total
        if metric == "wild" and rng.random() < 0.04:
            value = rng.choice([math.nan, math.nan, math.inf, -math.inf])
        yield time, None if rng.random() < 0.03 else value


def fill(servers, bucket, rng):
    """Writes the same to each server, twice over, so that samples are overwritten or, in an append bucket, repeated."""
    for _ in range(2):
        series, lines = [], []
        for host in range(6):
            labels = {"host": f"h{host}"} | ({"region": f"r{host % 2}"} if host else {})
            series += [(labels | {"__name__": it}, list(awkward_samples(rng, it))) for it in ("total", "gauge", "wild")]
            halves = {"old": range(0, 1200, 10), "new": range(2400, LENGTH, 10)}
            series += [(labels | {"__name__": it}, [((START + t) * 1000, t) for t in halves[it]]) for it in halves]
            tags = ",".join(f"{name}={value}" for name, value in labels.items())
            for number, time in enumerate(awkward_times(rng)):
                mixed = f"{number}{'i' if host % 2 else ''}"
                fields = f'signed={number % 50 - 9}i,unsigned={2**63 + number % 70 * 2**56}u,mixed={mixed},text="x"'
                lines.append(f"m{host % 2},{tags} {fields} {time * 10**6 + rng.choice([0, 0, 1])}")
        huge = [((START + time) * 1000, 1.5e308) for time in range(0, 600, 10)]
        series += [({"__name__": "huge", "host": host}, huge) for host in "ab"]
        # A running total of its falls would lose the small ones.
        spike = [((START + time) * 1000, time % 330 + 0.5 if time else 1e18) for time in range(0, 900, 10)]
        series += [({"__name__": "spike"}, spike)]
        swings = [((START + 10 * at) * 1000, [1e15, 0.01, -1e15, 0.3, 0.7][at % 5]) for at in range(90)]
        series += [({"__name__": "swings"}, swings)]
        for server in servers:
            assert server.call("POST", f"/prom/{bucket}/api/v1/write", remote_write(series))[0] == 204
            assert server.write(bucket, "\n".join(lines))[0] == 204


def random_query(rng):
    """An expression, and the parameters of a range query."""
    choice = rng.choice
    names = ["total", "total", "gauge", "wild", "wild", "signed", "unsigned", "mixed", "old|new", "text|gauge"]
    name = choice([*names, "total|gauge"])
    selector = "{" + f'__name__=~"{name}"' + choice(["", "", ',host!="h1"', ',region=""']) + "}"
    modifier = choice(["", "", "", " offset 7m", " offset -25s", f" @ {START + 1500}"])
    function = choice([choice(CHANGES), choice(CHANGES), choice(FOLDS), choice(FOLDS), choice(TIMES), "", "timestamp"])
    length = "" if function in ("", "timestamp") else f"[{choice(['10s', '25s', '1m', '100s', '5m', '61001ms', '1h'])}]"
    query = f"{function}({selector}{length}{modifier})"
    if rng.random() < 0.6:
        grouping = choice(["", "by (region)", "by (__name__, region)", "without (host)", "without (region)"])
        query = f"{choice([*AGGREGATIONS, *AGGREGATIONS, 'stddev'])} {grouping} ({query})"
    start = START + choice([-300, 0, 600, 1234.567, 3000])
    return query, start, start + choice([0, 1000, 3000, 3000]), choice([7, 30, 60, 60, 300, 1000])


def agrees(store, front, bucket, query, start, end, step):
    """Fails unless both answer alike. Returns the answer, or the text of an error."""
    parameters = urlencode({"query": query, "start": start, "end": end, "step": step})
    path = f"/prom/{bucket}/api/v1/query_range?{parameters}"
    ours, theirs = (peers.parse(server.call("GET", path)[1]) for server in (front, store))
    problem = peers.difference(ours, theirs, 1e-9)
    if isinstance(ours, str) and "the same labelset" not in ours:
        problem = ours
    assert not problem, f"{bucket}: {query} from {start} to {end} by {step}: {problem}"
    return ours


def promql_answers(store, fronts, share):
    """Random queries over resets, gaps, jitter, markers, NaN, infinities, overwrites and integers."""
    rng, answers = random.Random(1), []
    for bucket, options in [("steps", []), ("appended", ["--append"])]:
        for server in (store[0], fronts[0]):
            server.command("bucket", "create", bucket, *options)
        fill((store[0], fronts[0]), bucket, rng)
        cases = [(bucket, *random_query(rng)) for _ in range(math.ceil(1000 * share))]
        fixed = ["avg(huge)", "avg_over_time(huge[5m])", 'sum(rate({__name__=~"total|gauge"}[5m]))', "sum(text)"]
        fixed += ["sum_over_time(swings[100s])", "avg_over_time(swings[50s])"]
        fixed += ["increase(spike[5m])", "sum_over_time(spike[5m])", "group(rate(total[1m]))", "count(delta(wild[5m]))"]
        cases += [(bucket, query, START, START + 900, 60) for query in fixed]
        with ThreadPoolExecutor(4) as pool:
            answers += pool.map(lambda case: agrees(store[0], fronts[0], *case), cases)
    filled, refused = (
        sum(isinstance(it, dict) and bool(it) for it in answers),
        sum(isinstance(it, str) for it in answers),
    )
    assert filled > len(answers) / 2 and refused
    return f"{len(answers)} queries, {filled} with series and {refused} refused"


def fetched_rows(front, query, start, end, step):
    """How many rows the query's scan got from ClickHouse."""
    file = Path(front.folder.name, "query.promql")
    file.write_text(query)
    times = ["--start", str(start), "--end", str(end), "--step", f"{step}s"]
    plan = front.command("explain", "--analyze", "--bucket", "regular", file, *times).stdout
    return int(re.search(r"Scan .* tables, (\d+) rows", plan)[1])


def promql_pushed(store, fronts, share):
    """Only results reach Millrace, also from more series than one statement takes, unless samples would be fewer."""
    hosts, regions, many = 40, 4, 2500
    lines = [
        f"m,host=h{host},region=r{host % regions} v={time * host % 977} {(START + time) * 10**9}"
        for host in range(hosts)
        for time in range(0, LENGTH, 10)
    ]
    lines += [
        f"m,host=h{host},region=r{host % regions} wide={time * host} {(START + 1200 - time) * 10**9}"
        for host in range(many)
        for time in range(0, 50, 10)
    ]
    for server in (store[0], fronts[0]):
        assert server.write("regular", "\n".join(lines))[0] == 204
    functions = [f"{name}(v[{length}])" for name in CHANGES + FOLDS for length in ("1m", "150s")] + ["v"]
    cases = [(query, 11 * hosts) for query in functions]
    cases += [(f"{name} by (region) (rate(v[5m]))", 11 * regions) for name in AGGREGATIONS]
    cases = random.Random(1).sample(cases, math.ceil(len(cases) * share))
    cases += [("sum without (host) (rate(v[5m] offset 1m))", 11 * regions), ("avg_over_time(v[10m])", 11 * hosts)]
    cases = [((query, START + 1200, START + 1800, 60), rows) for query, rows in cases]
    cases += [
        (("avg by (region) (sum_over_time(wide[5m]))", START + 1200, START + 1200, 60), 2 * regions),
        (('avg by (region) (delta(wide{host!="h7"}[5m]))', START + 1200, START + 1260, 60), 2 * 2 * regions),
        (("sum(rate(v[1m]))", START + 1200, START + 1800, 5), 66 * hosts),
    ]
    for case, rows in cases:
        assert agrees(store[0], fronts[0], "regular", *case)
        assert (fetched := fetched_rows(fronts[0], *case)) == rows, f"{json.dumps(case)}: {fetched} rows, not {rows}"
    return f"{len(cases)} queries"


CHECKS = [promql_answers, promql_pushed]

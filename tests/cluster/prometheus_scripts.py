"""The queries of Prometheus's own test scripts, on their own samples. `cargo test` checks the answers that they expect."""

import json
import math
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from answers import SHARED, STALE, sample, write_request

# The others test native histograms and experimental syntax.
SCRIPTS = (
    "aggregators at_modifier collision duration_expression functions histograms limit literals operators "
    "range_queries selectors staleness subquery trig_functions"
)
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
SERIES = re.compile(r'([a-zA-Z_:][\w:]*)?(\{(?:[^"}]|"[^"]*")*\})?(.*)')
LABEL = re.compile(r'(?:"?([\w.]+)"?\s*=\s*)?"([^"]*)"')


def seconds(text):
    parts = re.findall(r"(\d+)(ms|[smhdwy])", text)
    return sum(int(count) * UNITS[unit] for count, unit in parts) if parts else float(text)


def expand(word):
    """The values that notation such as `1+2x3`, `_` or `stale` stands for. None is a gap."""
    head, _, count = word.partition("x")
    if head == "_":
        return [None] * int(count or 1)
    if head == "stale":
        return [STALE]
    rising = re.fullmatch(r"(.*[^eE])([-+].+)", head)
    value, rise = map(float, rising.groups() if rising else (head, 0))
    values = []
    for _ in range(int(count or 0) + 1):
        values.append(struct.pack("<d", value))
        value += rise
    return values


def load(line, step):
    """The labels and samples of one line of a `load` command."""
    name, braced, words = SERIES.fullmatch(line).groups()
    labels = {label or "__name__": value for label, value in LABEL.findall(braced or "")}
    labels |= {"__name__": name} if name else {}
    values = enumerate(value for word in words.split() for value in expand(word))
    return labels, [(round(at * step * 1000) * 10**6, value) for at, value in values if value]


def request(command):
    """The path and query string of an `eval` command."""
    if command.split()[1] == "instant":
        _, _, _, at, query = command.split(" ", 4)
        return "query?" + urlencode({"query": query, "time": seconds(at)})
    _, _, _, start, _, end, _, step, query = command.split(" ", 8)
    times = {"start": seconds(start), "end": seconds(end), "step": seconds(step)}
    return "query_range?" + urlencode({"query": query, **times})


def sections(text):
    """The float series that are loaded at some point of a script, and the `eval` commands that then run."""
    series, commands, step = [], [], None
    for line in [*map(str.strip, text.splitlines()), "clear"]:
        if line.startswith(("load", "clear")) and commands:
            yield list(series), commands
            commands = []
        if line.startswith("load"):
            step = seconds(line.split()[1])
        elif line.startswith("eval"):
            commands.append(line)
            step = None
        elif line == "clear":
            series = []
        elif step and line and not line.startswith("#") and "{{" not in line:
            series.append(load(line, step))


def agree(ours, theirs):
    """Whether two parts of JSON replies are the same, but for the rounding of numbers."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    try:
        return ours == theirs or math.isclose(float(ours), float(theirs), rel_tol=1e-9, abs_tol=1e-12)
    except (TypeError, ValueError):
        return False


def prometheus_scripts(store, fronts, share):
    """Each section gets a bucket."""
    texts = [(SHARED / "conformance" / "promql" / f"{name}.test").read_text() for name in SCRIPTS.split()]
    chosen = sample([section for text in texts for section in sections(text)], share)

    def run(number, section):
        series, commands = section
        prefix, differences, filled = f"/prom/script{number}/api/v1", [], 0
        message = write_request([entry for entry in series if "__name__" in entry[0]] or [load("unused 1", 1)])
        assert [it.call("POST", f"{prefix}/write", message)[0] for it in (store[0], fronts[0])] == [204, 204], series
        for command in commands:
            for server, front in zip(store, fronts, strict=True):
                ours, theirs = (json.loads(it.call("GET", f"{prefix}/{request(command)}")[1]) for it in (front, server))
                if ours["status"] != theirs["status"] or not agree(ours.get("data"), theirs.get("data")):
                    differences.append(f"{command}\n{front.options[6:]}\n  {ours}\n  {theirs}"[:2000])
            filled += bool(theirs.get("data", {}).get("result"))
        return differences, filled

    # The first write creates the tables.
    assert fronts[0].write("first", "m v=1")[0] == 204
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(run, range(len(chosen)), chosen))
    differences = [difference for some, _ in outcomes for difference in some]
    assert not differences, f"{len(differences)} answers differ:\n" + "\n".join(differences[:8])
    count, filled = sum(len(commands) for _, commands in chosen), sum(filled for _, filled in outcomes)
    assert filled > count / 4
    return f"{count} queries, {filled} with results"


CHECKS = [prometheus_scripts]

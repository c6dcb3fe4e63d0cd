"""Translates real dashboards, and compares each query's Flux with its PromQL, with variables filled in as Grafana does.

The rules for filling them in follow Grafana's documentation: "Variable syntax", and the template variables of each of
the two data sources.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path

import promql_peers as peers
from flux_replies import flux_rows, series_of, with_times
from generated import MATCHER, START, write_samples
from type_checker import are_standard

FROM, TO, INTERVAL, SCRAPE = START + 607, START + 2107, 20, 15
REFERENCE = re.compile(r"\$(\w+)|\$\{(\w+)(?::(\w+))?\}")
LEGEND_LABEL = re.compile(r"\{\{\s*(.+?)\s*\}\}")
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def options_of(variable):
    """Text that would end a string or a pattern if it were not escaped."""
    name = variable["name"]
    if variable["type"] == "interval":
        return variable["query"].split(",")[:2]
    if variable.get("multi"):
        return [f'{name}.1/"é"', f"{name} (2|3)+\\", f"{name} ${{x}}"]
    return [f'{name}.1/"é"', f"{name} 2"]


def selections(board):
    """The first option of each variable, and then all of them, or the last where only one can be chosen."""
    variables = [variable for variable in board["templating"]["list"] if variable["type"] != "datasource"]
    first = {it["name"]: options_of(it)[:1] if it.get("multi") else options_of(it)[0] for it in variables}
    return [first, {it["name"]: options_of(it) if it.get("multi") else options_of(it)[-1] for it in variables}]


def filled(text, values, spell):
    def replacement(found):
        name = found[1] or found[2]
        return spell(values[name], found[3]) if name in values else found[0]

    return REFERENCE.sub(replacement, text)


def as_pattern(value):
    escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", it) for it in ([value] if isinstance(value, str) else value)]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


def for_prometheus(value, _):
    text = value if isinstance(value, str) else as_pattern(value).replace("\\/", "/")
    return json.dumps(text, ensure_ascii=False)[1:-1]


def for_influxdb(value, format_name):
    assert format_name == "regex", "only this format keeps any value from ending its literal"
    return as_pattern(value)


def targets(panel):
    for inner in panel.get("panels", []):
        yield from targets(inner)
    yield from panel.get("targets", [])


def selectors_with_data(board, queries):
    """Each query with each option as a fixed value, so that some series are chosen and others are not."""
    options = {it["name"]: options_of(it) for it in board["templating"]["list"] if it["type"] != "datasource"}
    for query in queries:
        for turn in range(3):
            values = {name: all_of_them[min(turn, len(all_of_them) - 1)] for name, all_of_them in options.items()}

            def fixed(found, values=values):
                text = filled(found[3].replace("(.*)", "0"), values, for_prometheus)
                return found[0] if "$" not in found[3] else f"{found[1]}={text}"

            yield MATCHER.sub(fixed, query)


def original_answer(base, target, values):
    least = filled(target.get("interval") or "", values, for_prometheus)
    least = int(least[:-1]) * UNITS[least[-1]] if least else None
    step, scrape = max(INTERVAL, least or 0), least or SCRAPE
    own = {
        "__interval": f"{step}s",
        "__rate_interval": f"{max(step + scrape, 4 * scrape)}s",
        "__range": f"{TO - FROM}s",
    }
    times = (TO, TO) if target.get("instant") else (FROM // step * step, TO // step * step)
    return peers.parse(peers.query_range(base, filled(target["expr"], values | own, for_prometheus), *times, step))


def with_legend(answer, legend):
    """The legend takes the place of the metric's name."""
    if not legend or legend == "__auto":
        return answer

    def relabelled(labels):
        named = labels | {"__name__": LEGEND_LABEL.sub(lambda found: labels.get(found[1], ""), legend)}
        return tuple(sorted((name, value) for name, value in named.items() if value))

    return {relabelled(dict(labels)): points for labels, points in answer.items()}


def panel_problem(base, original, translated, values):
    expected = original_answer(base, original, values)
    rows = flux_rows(base, filled(translated["query"], values, for_influxdb), FROM, TO, INTERVAL)
    for answer in (expected, rows):
        if isinstance(answer, str) or not answer:
            return answer or "it gives no rows"
    legend = filled(original.get("legendFormat", ""), values, lambda value, _: value)
    return peers.difference(series_of(rows), with_legend(expected, legend), 1e-9)


def label_values(variable):
    """The selector and the label of a variable's query."""
    return re.fullmatch(r"label_values\((.*),\s*(\w+)\)", variable["query"]["query"]).groups()


def variable_problem(base, original, translated, values):
    selector, label = label_values(original)
    form = urllib.parse.urlencode({"match[]": filled(selector, values, for_prometheus), "start": FROM, "end": TO})
    expected = json.loads(peers.request(f"{base}/api/v1/label/{label}/values?{form}"))["data"]
    rows = flux_rows(base, filled(translated["query"], values, for_influxdb), FROM, TO, INTERVAL)
    found = rows if isinstance(rows, str) else [row["_value"] for row in rows]
    return None if expected and found == expected else f"it offers {found}, not {expected}"


def query_variables(board):
    return [variable for variable in board["templating"]["list"] if variable["type"] == "query"]


def check(path, folder):
    board = json.loads(path.read_text())
    queries = [target["expr"] for target in targets(board)]
    queries += ["sum by ({1}) ({0})".format(*label_values(variable)) for variable in query_variables(board)]
    write_samples(selectors_with_data(board, queries), folder / "samples.om")
    problems, count = [], 0
    with peers.millrace_server(folder, "--bucket", f"prometheus={folder / 'samples.om'}") as base:
        for form in (["--short"], []):
            command = [os.environ["MILLRACE"], "translate", path, "--bucket", "prometheus", *form]
            translated = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            for parts, problem_of in [(targets, panel_problem), (query_variables, variable_problem)]:
                for before, after in zip(parts(board), parts(translated), strict=True):
                    for values in selections(board):
                        count += 1
                        if problem := problem_of(base, before, after, values):
                            problems.append(f"{before.get('expr') or before['query']}\n    {problem}")
    scripts = [part["query"] for part in [*targets(translated), *query_variables(translated)]]
    sent = [with_times(filled(it, selections(board)[1], for_influxdb), FROM, TO, INTERVAL) for it in scripts]
    verdicts = zip(scripts, are_standard(sent), strict=True)
    problems += [f"{script.splitlines()[0]}\n    the type checker refuses it" for script, ok in verdicts if not ok]
    print(f"{path.name}: {len(scripts)} queries, {count} comparisons, {len(problems)} problems")
    for problem in dict.fromkeys(problems):
        print(f"  {problem}")
    return not problems


def main():
    passed = []
    for path in sorted(Path(sys.argv[1]).glob("*.json")):
        with tempfile.TemporaryDirectory() as folder:
            passed.append(check(path, Path(folder)))
    sys.exit(0 if passed and all(passed) else 1)


if __name__ == "__main__":
    main()

"""Runs every query of the corpus on generated data: with kernels, as plain Flux, in both forms, and on Prometheus."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import promql_peers as peers
from flux_replies import flux_series
from generated import START, write_samples
from type_checker import are_standard

TIMES = (START + 607, START + 2707, 140)


def answers(server, queries):
    with server as base, ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda query: peers.parse(peers.query_range(base, query, *TIMES)), queries))


def report(title, queries, ours, theirs):
    problems = [(query, peers.difference(a, b, 1e-6)) for query, a, b in zip(queries, ours, theirs, strict=True)]
    problems = [(query, problem) for query, problem in problems if problem]
    print(f"{title}: {len(queries) - len(problems)} of {len(queries)} agree")
    for query, problem in problems:
        print(f"  {' '.join(query.split())}\n    {problem}")
    return not problems


def translations(queries, *options):
    def translate(query):
        command = [os.environ["MILLRACE"], "translate", "--bucket", "prometheus", *options, "--", query]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(translate, queries))


def check_standard_form(queries, scripts):
    standard = are_standard(scripts)
    print(f"Standard Flux that passes InfluxData's type checker: {sum(standard)} of {len(queries)}")
    for query in (query for query, ok in zip(queries, standard, strict=True) if not ok):
        print(f"  {' '.join(query.split())}")
    return sum(standard) >= math.ceil(0.95 * len(queries))


def check_lengths(standard, short):
    medians = [statistics.median(len(script.splitlines()) for script in scripts) for scripts in (standard, short)]
    print(f"The median translation has {medians[0]} lines, and {medians[1]} in the short form")
    return medians[1] <= 15


def main():
    queries = [json.loads(line)["query"] for line in Path(sys.argv[1]).read_text().splitlines()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_samples(queries, folder / "samples.om")
        mount = ["--bucket", f"prometheus={folder / 'samples.om'}"]
        peers.load_prometheus(folder, folder / "samples.om")
        ours = answers(peers.millrace_server(folder, *mount), queries)
        failing = [answer for answer in ours if isinstance(answer, str)]
        print(f"{sum(map(bool, ours)) - len(failing)} queries give series, and {len(failing)} an error")
        passed = [report("Prometheus", queries, ours, answers(peers.prometheus_server(folder), queries))]
        as_written = peers.millrace_server(folder, *mount, "--no-rule", "helper-kernels", "--no-rule", "insert-sorts")
        passed.append(report("Without kernels or added sorts", queries, ours, answers(as_written, queries)))
        forms = [translations(queries, "--dashboard", *form) for form in ([], ["--short"])]
        with peers.millrace_server(folder, *mount) as base, ThreadPoolExecutor(os.cpu_count()) as pool:
            for title, scripts in zip(["The standard form", "The short form"], forms, strict=True):
                results = list(pool.map(lambda script: flux_series(base, script, *TIMES), scripts))
                passed.append(report(title, queries, results, ours))
    passed += [check_standard_form(queries, forms[0]), check_lengths(*forms)]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()

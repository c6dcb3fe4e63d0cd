"""Runs the tasks of real rule files over generated history, beside `promtool test rules`, and posts to Alertmanager.

promtool is told to expect nothing, so that it prints what it got. It evaluates every group at one interval, from 1970.
"""

import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from pathlib import Path

import promql_peers as peers
import yaml
from generated import STRING, series_for

# The one group that names an interval has this one.
EVERY = 180
END = 90 * EVERY
CHECKED = range(10 * EVERY, END + 1, 10 * EVERY)
# Samples keep clear of the edges of ranges, where Prometheus 2 differs from 3.
SAMPLE_MS = 41_003
VARIANTS = list("abcdefgh")
LABELS = rf"\{{((?:\w+={STRING}(?:, )?)*)\}}"
NUMBER = re.compile(r"\d+\.\d+(?:e[-+]\d+)?")


def input_series(rules):
    """Label sets for the metrics that no rule records. All series of one metric have the same label names."""
    recorded, found = {rule.get("record") for rule in rules} | {"ALERTS"}, defaultdict(list)
    for rule in rules:
        for name, labels in series_for(re.sub(r"(?m)^\s*#.*", "", rule["expr"]), VARIANTS):
            if name not in recorded:
                found[name].append(dict(labels))
    series = {}
    for name, all_labels in found.items():
        names = {label for labels in all_labels for label in labels} | {"job", "cluster", "namespace"}
        jobs = [labels["job"] for labels in all_labels if labels.get("job", "a") not in VARIANTS]
        for labels in random.Random(name).sample(all_labels, len(all_labels)):
            whole = dict.fromkeys(names, labels["instance"]) | labels
            whole["job"] = jobs[0] if jobs and whole["job"] in VARIANTS else whole["job"]
            whole = tuple(sorted(whole.items()))
            # An object has one owner, and joins count on that.
            series[name, labels["instance"] if name.endswith("_owner") else whole] = (name, whole)
    return sorted(series.values())


def values_of(name, labels):
    """A counter, a flag or a gauge. Some end early, so that alerts end too."""
    rng, count = random.Random(f"{name}{labels}"), END * 1000 // SAMPLE_MS
    count = rng.choice([count] * 4 + [rng.randrange(count // 2, count)])
    if name.endswith(("_total", "_bucket", "_count", "_sum")):
        speed = {"+Inf": 400, "1": 30}.get(dict(labels).get("le")) or rng.choice([0, 1, 7, 60, 300])
        return [10**6 + speed * at + (speed and rng.randrange(speed)) for at in range(count)]
    shapes = [lambda _: 0, lambda _: 1, lambda at: int(at > count // 3), lambda at: 4 * count - 3 * at + at % 2]
    shape = rng.choice([*shapes, lambda at: 50_000 + at * 17 + at % 3])
    return [shape(at) for at in range(count)]


def in_dependency_order(groups):
    """A whole group is backfilled at a time, so each must follow those whose series it reads."""
    owners = {rule["record"]: group["name"] for group in groups for rule in group["rules"] if "record" in rule}

    def needs(group):
        words = {word for rule in group["rules"] for word in re.findall(r"[\w:]+", rule["expr"])}
        return sorted({owners[word] for word in words & owners.keys()} - {group["name"]})

    return list(TopologicalSorter({group["name"]: needs(group) for group in groups}).static_order())


def labels_in(text):
    return tuple(sorted((name, json.loads(value)) for name, value in re.findall(rf"(\w+)=({STRING})", text)))


def spelt(name, labels):
    return name + "{" + ",".join(f"{label}={json.dumps(value)}" for label, value in labels) + "}"


def promtool_answers(folder, groups, series, selector):
    """The recorded series and `ALERTS` at the checked times, and the alerts that fire at the end."""
    alert_names = sorted({rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule})
    test = {
        "interval": f"{SAMPLE_MS}ms",
        "input_series": [
            {"series": spelt(*key), "values": " ".join(["_", *map(str, it)])} for key, it in series.items()
        ],
        "promql_expr_test": [{"expr": selector, "eval_time": f"{at}s"} for at in CHECKED],
        "alert_rule_test": [{"alertname": name, "eval_time": f"{END}s"} for name in alert_names],
    }
    settings = {"rule_files": ["plain.yml"], "evaluation_interval": f"{EVERY}s", "tests": [test]}
    (folder / "plain.yml").write_text(json.dumps({"groups": groups}))
    (folder / "test.yml").write_text(json.dumps(settings | {"group_eval_order": in_dependency_order(groups)}))
    run = subprocess.run(
        ["promtool", "test", "rules", folder / "test.yml"], capture_output=True, text=True, check=False
    )
    report, samples = run.stdout + run.stderr, defaultdict(dict)
    lines = re.findall(r"^\s*got: (\{.*)$", report, re.MULTILINE)
    assert len(lines) == len(CHECKED), report[:2000]
    for at, line in zip(CHECKED, lines, strict=True):
        for labels, value in re.findall(rf"{LABELS} ([^,]+)", line):
            samples[labels_in(labels)][at] = float(value)
    alerts = re.findall(rf"Labels:{LABELS}\s*Annotations:{LABELS}", report)
    return dict(samples), {labels_in(labels): dict(labels_in(annotations)) for labels, annotations in alerts}


def rounded(alerts):
    """A number in a text may differ in its last digits."""

    def shorter(text):
        return NUMBER.sub(lambda found: f"{float(found[0]):.8g}", text)

    return {labels: {name: shorter(text) for name, text in texts.items()} for labels, texts in alerts.items()}


def by_labels(alerts):
    return rounded({tuple(sorted(alert["labels"].items())): alert["annotations"] for alert in alerts})


def same_annotations(ours, theirs):
    """A part of a template that calls `query` stays as text, so only what stands around it is compared."""

    def agree(name):
        around = re.split(r"\{\{(?:(?!\}\}).)*\bquery\b.*?\}\}", ours[name])
        return re.fullmatch(".*".join(map(re.escape, around)), theirs[name])

    return ours is not None and theirs is not None and ours.keys() == theirs.keys() and all(map(agree, ours))


def alerts_problem(ours, theirs):
    differing = [it for it in ours.keys() | theirs.keys() if not same_annotations(ours.get(it), theirs.get(it))]
    return f"{differing[0]}: {ours.get(differing[0])}, not {theirs.get(differing[0])}" if differing else None


def time_text(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def alertmanager(folder):
    (folder / "alertmanager.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    command = [
        "prometheus-alertmanager",
        f"--config.file={folder / 'alertmanager.yml'}",
        f"--storage.path={folder / 'alertmanager'}",
        "--cluster.listen-address=",
        "--web.listen-address={}",
    ]
    return peers.serving(command, "/-/ready", folder / "alertmanager.log")


def check(path, folder):
    def millrace(*arguments):
        command = [os.environ["MILLRACE"], "--data", folder / "millrace", *arguments]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert run.returncode == 0 and "warning" not in run.stderr.lower().split(":"), run.stderr

    def evaluate_and_post(url, seconds):
        for script in sorted((folder / "tasks").iterdir()):
            millrace("run", script, "--now", time_text(seconds))
        return by_labels(json.loads(peers.request(f"{url}/api/v2/alerts")))

    document = yaml.safe_load(path.read_text())
    groups, file = document["spec"]["groups"], document["metadata"]["name"]
    rules = [rule for group in groups for rule in group["rules"]]
    series = {key: values_of(*key) for key in input_series(rules)}
    selector = f'{{__name__=~"{"|".join(sorted({rule.get("record", "ALERTS") for rule in rules}))}"}}'
    samples, alerts = promtool_answers(folder, groups, series, selector)

    with (folder / "samples.om").open("w") as out:
        for key, values in series.items():
            out.writelines(f"{spelt(*key)} {it} {at * SAMPLE_MS / 1000}\n" for at, it in enumerate(values, 1))
        out.write("# EOF\n")
    peers.load_millrace(folder, folder / "samples.om")
    options = [path, "--bucket", "prometheus", "--evaluation-interval", f"{EVERY}s"]
    millrace("task", "create", *options)
    for group in in_dependency_order(groups):
        millrace("task", "backfill", f"{file}/{group}", "--start", time_text(-EVERY), "--end", time_text(END))
    query = [os.environ["MILLRACE"], "--data", folder / "millrace", "promql", selector, "--bucket", "prometheus"]
    query += ["--start", time_text(CHECKED.start), "--end", time_text(END), "--step", f"{CHECKED.step}s"]
    recorded = peers.parse(subprocess.run([*query, "--format", "json"], check=True, stdout=subprocess.PIPE).stdout)
    problems = {"series": peers.difference(recorded, samples, 1e-9)}

    with alertmanager(folder) as url:
        millrace("translate", *options, "--alertmanager", url, "-o", folder / "tasks")
        problems["alerts that fire"] = alerts_problem(evaluate_and_post(url, END), rounded(alerts))
        # A month later the samples are long gone, and with them all alerts but those about absent series.
        left = evaluate_and_post(url, END + 31 * 86_400)
        problems["alerts that end"] = [labels for labels in left if "Down" not in dict(labels)["alertname"]]

    names = [{dict(labels).get(label) for labels in samples} - {None, "ALERTS"} for label in ("__name__", "alertname")]
    wanted = [{rule[kind] for rule in rules if kind in rule} for kind in ("record", "alert")]
    print(
        f"{path.name}: {len(samples)} series, from {len(names[0])} of {len(wanted[0])} recorded metrics and "
        f"{len(names[1])} of {len(wanted[1])} alerts; {len(alerts)} alerts posted"
    )
    problems["coverage"] = [a for a, b in zip(wanted, names, strict=True) if len(b) < math.ceil(len(a) / 2)]
    for title, problem in problems.items():
        if problem:
            print(f"  {title}: {problem}")
    return not any(problems.values())


def main():
    passed = []
    for path in sorted(Path(sys.argv[1]).glob("*.yaml")):
        with tempfile.TemporaryDirectory() as folder:
            passed.append(check(path, Path(folder)))
    sys.exit(0 if passed and all(passed) else 1)


if __name__ == "__main__":
    main()

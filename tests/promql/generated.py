"""Samples that make queries return rows.

Prometheus 2 differs from 3 at a range's left edge, and in how far it extends a counter that starts near zero. The
samples keep clear of both: none lies on an edge, and no counter restarts next to a gap.
"""

import json
import random
import re

START, INTERVAL, SAMPLES = 1_700_006_400, 15, 160
STRING = r'"(?:[^"\\]|\\.)*"'
CLAUSE = re.compile(r"\b(?:by|without|on|ignoring|group_left|group_right)\s*\(([^)]*)\)", re.IGNORECASE)
SELECTOR = re.compile(rf"{STRING}|\[[^\]]*\]|(\b[a-zA-Z_][\w:]*\b)\s*(?:\{{((?:{STRING}|[^}}])*)\}}|(\())?")
MATCHER = re.compile(rf"(\w+)\s*(=~|=|!=|!~)\s*({STRING})")
# A metric that is compared with 1, and so is 1 in about half of its samples.
FLAG = re.compile(rf"(\w+)\{{(?:{STRING}|[^}}\"])*\}}\s*==\s*1")
KEYWORDS = {"and", "or", "unless", "bool", "offset", "inf", "nan", "group_left", "group_right"}


def example(pattern):
    """Text that the pattern probably matches."""
    pattern = re.sub(r"\((?:\?:)?([^()|]*)[^()]*\)", r"\1", pattern).split("|")[0]
    pattern = re.sub(r"\[(\w).*?\]", r"\1", pattern)
    return re.sub(r"[\\^$?*+]", "", re.sub(r"\[.*?\]|\\d|(?<!\\)\.", "0", pattern))


def series_for(query, variants="ab"):
    """Label sets that the query's selectors find, and that its clauses tell apart."""
    query = re.sub(rf"{STRING}|'(\w*)'", lambda found: found[0].replace("'", '"') if found[1] else found[0], query)
    named = {label.strip() for labels in CLAUSE.findall(query) for label in labels.split(",")} - {"", "le", "__name__"}
    for name, matchers, call in SELECTOR.findall(CLAUSE.sub(" ", query)):
        if not name or call or name.lower() in KEYWORDS:
            continue
        fixed = {}
        for label, test, text in MATCHER.findall(matchers):
            value = json.loads(text)
            fixed[label] = {"=": value, "=~": example(value)}.get(test, fixed.get(label, "other"))
        for variant in variants:
            labels = {"instance": variant, **dict.fromkeys(named, variant), **fixed}
            for bound in ["0.1", "1", "+Inf"] if name.endswith("_bucket") else [""]:
                yield name, tuple(sorted((label, value) for label, value in {"le": bound, **labels}.items() if value))


def samples(name, labels):
    """A counter or a gauge. Some have a gap, restart, begin late or end early."""
    rng = random.Random(f"{name}{labels}")
    first, last = rng.choice([(0, SAMPLES)] * 3 + [(rng.randrange(45, 60), SAMPLES), (0, rng.randrange(110, 150))])
    gap = rng.choice([range(0), range(65, 68), range(62, 86)])
    restart, value = rng.choice([None, 112]), 100_000.0
    scale = {"0.1": 1, "1": 3, "+Inf": 4}.get(dict(labels).get("le"), 1)
    offset = rng.randrange(INTERVAL) + 0.25
    for at in range(first, last):
        value = (0 if at == restart else value) + scale * rng.uniform(5, 9)
        if at not in gap:
            yield value, START + at * INTERVAL + offset


def write_samples(queries, path):
    queries = list(queries)
    flags = {name for query in queries for name in FLAG.findall(query)}
    with path.open("w") as out:
        for name, labels in sorted({series for query in queries for series in series_for(query)}):
            head = (
                name
                + "{"
                + ",".join(f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in labels)
                + "}"
            )
            for value, stamp in samples(name, labels):
                out.write(f"{head} {1 if name in flags and int(value) % 2 else value:.4f} {stamp}\n")
        out.write("# EOF\n")

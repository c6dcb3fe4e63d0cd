"""This build beside an older one, on the work behind each mean in `docs/performance.md`.

Usage: `compare.py OLD_BINARY [WORD...]`. The words pick some of the groups. The two take turns, so that a slow spell
of the machine falls on both, and a ratio above 1 means that this build is quicker.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import files
import promql_peers
from flux_queries import PRELUDE, QUERIES
from harness import DATA, MILLRACE, best_seconds, geometric_mean, run_process

import cli
import flux
import promql
import store

OLD = sys.argv[1]
# Times one piece of work with the binary that it is given.
Work = Callable[[str], float]
Group = Iterator[tuple[str, Work]]


def process(*arguments: str) -> Work:
    return lambda binary: run_process([binary, *arguments]).seconds


def parquet(title: str) -> Group:
    path = flux.SHAPES[title].path()
    for query in QUERIES[:1] if title == "150 million rows" else QUERIES:
        yield query.name, process("run", "-e", PRELUDE + query.flux, "--bucket", f"b={path}", "--format", "csv")


def text() -> Group:
    for kind in files.ROW_BYTES:
        bucket = f"b={files.generate(kind, 1000)}"
        for work in files.WORKS:
            script = f'{files.SOURCE} |> {work.flux} |> keep(columns: ["host", "_value"])'
            yield f"{kind}: {work.name}", process("run", "-e", script, "--bucket", bucket, "--format", "csv")


def writing() -> Group:
    target = DATA / "output"

    def write(name: str, binary: str) -> float:
        target.unlink(missing_ok=True)
        bucket = f"b={cli.generate()}"
        return process("run", "-e", cli.READ_ALL, "--bucket", bucket, "--format", name, "-o", str(target))(binary)

    for name in ["csv", "ndjson", "parquet", "arrow"]:
        yield name, partial(write, name)


def range_queries() -> Group:
    folder = promql.prepare(200, 1440, with_peers=False)
    with ExitStack() as servers:
        # The older build may not read this one's store, so it gets a copy of the points.
        copy = Path(servers.enter_context(tempfile.TemporaryDirectory(dir=DATA)))
        points = str(copy / "points.parquet")
        run_process([MILLRACE, "--data", str(folder / "millrace"), "bucket", "export", "prometheus", "-o", points])
        run_process([OLD, "--data", str(copy / "millrace"), "write", "--bucket", "prometheus", points])
        folders = {OLD: copy, MILLRACE: folder}
        bases = {it: servers.enter_context(promql_peers.millrace_server(folders[it], binary=it)) for it in folders}

        def ask(query: str, binary: str) -> float:
            return best_seconds(partial(promql.ask, bases[binary], query, 1440))

        for query in promql.QUERIES:
            yield query, partial(ask, query)


def ingest() -> Group:
    def post(batches: list[bytes], binary: str) -> float:
        with store.serve(peer=False, binary=binary) as server:
            return store.ingest(server, batches)

    table = store.samples(1500, 1440)
    for name, (by_time, wide) in store.LAYOUTS.items():
        yield name, partial(post, store.bodies(table, by_time, wide, 5000))


def ratio(work: Work) -> float:
    turns = [(work(OLD), work(MILLRACE)) for _ in range(3)]
    return min(old for old, _ in turns) / min(new for _, new in turns)


def main() -> None:
    groups: dict[str, Callable[[], Group]] = {f"Parquet, {title}": partial(parquet, title) for title in flux.SHAPES}
    groups |= {"Text": text, "Writing": writing, "PromQL": range_queries, "Ingest": ingest}
    print("| Work | Geometric mean | Lowest | In |\n|---|--:|--:|---|")
    for title, group in groups.items():
        if not sys.argv[2:] or any(word in title for word in sys.argv[2:]):
            ratios = sorted((ratio(work), name) for name, work in group())
            mean = geometric_mean([value for value, _ in ratios])
            print(f"| {title} | {mean:.2f} | {ratios[0][0]:.2f} | {ratios[0][1]} |", flush=True)


if __name__ == "__main__":
    main()

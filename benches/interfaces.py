"""The same queries on the store through each interface, and edits to a query that must cost nothing."""

import subprocess
import time
from functools import partial

from flux_queries import JOIN, PRELUDE
from harness import MILLRACE, ROOT, best_seconds, millrace
from series_data import Shape

from store import Server, post, serve

QUERIES = {
    "One series": 'used |> filter(fn: (r) => r.host == "host-000007" and r.device == "sda") |> last()',
    JOIN.name: JOIN.flux,
    "5-minute means, 252,000 rows out": "used |> aggregateWindow(every: 5m, fn: mean, createEmpty: false)",
}

USED, DEVICES = 'filter(fn: (r) => r._field == "used")', 'filter(fn: (r) => r.device == "sda" or r.device == "sdb")'
HOURLY = "aggregateWindow(every: 1h, fn: max, createEmpty: false%s)"
GROUP = 'group(columns: ["region"])'
EDITS = {
    "`contains()` for `or`": [USED, 'filter(fn: (r) => contains(value: r.device, set: ["sda", "sdb"]))', HOURLY % ""],
    "Filters last": [HOURLY % "", DEVICES, USED],
    "A computed string": [USED, DEVICES.replace('"sda"', '"sd" + strings.toLower(v: "A")'), HOURLY % ""],
    "A time zone": [USED, DEVICES, HOURLY % ', location: timezone.location(name: "Asia/Tokyo")'],
    "`group` before `aggregateWindow`": [USED, DEVICES, GROUP, HOURLY % ""],
}


def in_repl(folder: str, query: str) -> float:
    """From the end of one entry's output to the end of the next one's."""
    command = [MILLRACE, "--data", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as repl:
        assert repl.stdin and repl.stdout
        times = []
        for entry in [PRELUDE, query, query, query]:
            started = time.perf_counter()
            print(f'{entry}\n\n"finished"\n', file=repl.stdin, flush=True)
            assert any("finished" in line for line in repl.stdout)
            times.append(time.perf_counter() - started)
    return min(times[1:])


def over_http(server: Server, query: str, repeats: int = 3) -> float:
    body = (PRELUDE + query).encode()
    return best_seconds(partial(post, server.connect(), "/api/v2/query", body, "application/vnd.flux"), repeats)


def interfaces(server: Server) -> None:
    folder, scripts = str(server.directory), [PRELUDE + query for query in QUERIES.values()]
    library = subprocess.check_output(["cargo", "bench", "-q", "--bench", "library", "--", folder, *scripts], cwd=ROOT)
    print("\n### Each interface, on a store of 15 million points, in ms\n")
    print("| Work | Command line, cold | REPL | Library | HTTP |\n|---|--:|--:|--:|--:|")
    for (name, query), embedded in zip(QUERIES.items(), library.split(), strict=True):
        process = millrace("run", "--data", folder, "--format", "csv", "-e", PRELUDE + query).seconds
        times = [process, in_repl(folder, query), float(embedded), over_http(server, query)]
        print(f"| {name} | {' | '.join(f'{seconds * 1000:.1f}' for seconds in times)} |", flush=True)


def edits(server: Server) -> None:
    def seconds(steps: list[str]) -> float:
        return over_http(server, " |> ".join(["data", *steps, "max()"]), repeats=20)

    print("\n### Edits to a filter and hourly maximum, over HTTP\n\n| Edit | Time against the plain query |\n|---|--:|")
    for name, steps in EDITS.items():
        print(f"| {name} | {seconds(steps) / seconds([USED, DEVICES, HOURLY % '']):.2f} |")


def main() -> None:
    with serve(peer=False) as server:
        millrace("write", "--data", str(server.directory), "--bucket", "b", str(Shape().path()), repeats=1)
        interfaces(server)
        edits(server)


if __name__ == "__main__":
    main()

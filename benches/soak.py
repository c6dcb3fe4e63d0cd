"""A long life in minutes: short-lived series pass through a bucket with retention, beside writes, queries and a view.

It prints memory, disk and latency for each tenth of the series, and fails if any grows over the second half.
"""

import argparse
import json
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import millrace

from store import Server, flux, post, serve

PARTS = 10
LINES = 5000
HOSTS = 200
# How much the last quarter may exceed the third before it counts as growth.
TOLERANCE = 1.25
VIEW = """
from(bucket: "b")
    |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> filter(fn: (r) => r._measurement == "host")
    |> aggregateWindow(every: 1s, fn: mean, createEmpty: false)
"""
RECENT = 'from(bucket: "{}") |> range(start: -10s) |> filter(fn: (r) => {}) |> count() |> group() |> sum()'


@dataclass
class Soak:
    server: Server
    # How many short-lived series have been written.
    written: int = 0
    is_done: bool = False
    # For each measure: how many series had been written at each sample, and its value.
    samples: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def note(self, measure: str, value: float) -> None:
        self.samples.setdefault(measure, []).append((self.written, value))

    def timed(self, measure: str, work: Callable[[], object]) -> None:
        started = time.perf_counter()
        work()
        self.note(measure, (time.perf_counter() - started) * 1000)

    def repeat(self, pause: float, work: Callable[[], object]) -> threading.Thread:
        def loop() -> None:
            while not self.is_done:
                try:
                    work()
                except (AssertionError, OSError, ValueError) as error:
                    self.failures.append(repr(error))
                time.sleep(pause)

        thread = threading.Thread(target=loop)
        thread.start()
        return thread

    def between(self, measure: str, start: float, end: float) -> list[float]:
        return [value for written, value in self.samples[measure] if start < written <= end]


def start_neighbours(soak: Soak) -> list[threading.Thread]:
    """The steady writer, the readers and the gauges."""
    writer, reader = soak.server.connect(), soak.server.connect()
    hosts = "".join(f"host,name=h{host} load={host}\n" for host in range(HOSTS)).encode()

    def write() -> None:
        soak.timed("Steady write, ms", lambda: post(writer, "/api/v2/write?bucket=b", hosts))

    def expect(measure: str, bucket: str, test: str, least: int, most: int) -> None:
        def ask() -> None:
            found = flux(reader, RECENT.format(bucket, test))
            assert least <= found <= most, f"{test} gave {found}"

        soak.timed(measure, ask)

    def read() -> None:
        expect("Steady query, ms", "b", 'r._measurement == "host"', HOSTS, 101 * HOSTS)
        expect("View query, ms", "means", 'r.name == "h7"', 1, 11)
        expect("New series query, ms", "b", f'r.pod == "p{soak.written - 1}"', 1, 1)

    def measure() -> None:
        status = Path(f"/proc/{soak.server.process.pid}/status").read_text()
        soak.note("Memory, MB", int(status.split("VmRSS:")[1].split()[0]) / 1024)
        soak.note("Disk, MB", soak.server.megabytes())

    write()
    # The view has no row in the past until a window has ended.
    time.sleep(1.1)
    return [soak.repeat(0.1, write), soak.repeat(0.25, read), soak.repeat(0.25, measure)]


def churn(soak: Soak, until: int, rate: float) -> None:
    """Writes each series once. The steady rate keeps the number of live series steady too."""
    connection, started, before = soak.server.connect(), time.perf_counter(), soak.written
    while soak.written < until:
        pods = range(soak.written, soak.written + LINES)
        body = "".join([f"pod,node=n{pod % 100},pod=p{pod} cpu=1.5\n" for pod in pods]).encode()
        soak.timed("New series write, ms", partial(post, connection, "/api/v2/write?bucket=b", body))
        soak.written += LINES
        time.sleep(max(0, started + (soak.written - before) / rate - time.perf_counter()))


def set_up(server: Server, retention: int) -> None:
    bucket = {"name": "b", "orgID": "0" * 15 + "1", "retentionRules": [{"type": "expire", "everySeconds": retention}]}
    post(server.connect(), "/api/v2/buckets", json.dumps(bucket).encode(), "application/json")
    with tempfile.NamedTemporaryFile("w", suffix=".flux") as script:
        script.write(VIEW)
        script.flush()
        data = ["--data", str(server.directory)]
        millrace(*data, "view", "create", "means", script.name, repeats=1)
        millrace(*data, "bucket", "update", "means", "--retention", f"{retention}s", repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=50_000_000)
    parser.add_argument("--rate", type=float, default=150_000, help="new series a second")
    parser.add_argument("--retention", type=int, default=20, help="in seconds")
    parser.add_argument("--memory-limit", default="300MB")
    options = parser.parse_args()
    with serve(False, options=["--memory-limit", options.memory_limit]) as server:
        set_up(server, options.retention)
        soak, started = Soak(server), time.perf_counter()
        churn(soak, LINES, options.rate)
        threads = start_neighbours(soak)
        try:
            for part in range(PARTS):
                start, end = (options.series * share // PARTS for share in (part, part + 1))
                churn(soak, end, options.rate)
                measures = sorted(soak.samples)
                if part == 0:
                    print(f"\n### {options.series:,} short-lived series: median (highest)\n")
                    print(f"| Series | Seconds | {' | '.join(measures)} |\n|{'--:|' * (len(measures) + 2)}")
                values = [soak.between(measure, start, end) for measure in measures]
                cells = " | ".join(f"{statistics.median(some):.1f} ({max(some):.0f})" for some in values)
                print(f"| {end:,} | {time.perf_counter() - started:.0f} | {cells} |", flush=True)
        finally:
            soak.is_done = True
            for thread in threads:
                thread.join()
        print(f"\nPeak memory {server.peak_mb():.0f} MB, CPU {server.cpu_seconds():.0f} s.")
    print("\n| Median | Third quarter | Last quarter | Ratio |\n|---|--:|--:|--:|")
    for measure in measures:
        quarters = [soak.between(measure, options.series * it / 4, options.series * (it + 1) / 4) for it in (2, 3)]
        third, last = map(statistics.median, quarters)
        print(f"| {measure} | {third:.1f} | {last:.1f} | {last / third:.2f} |")
        if last > TOLERANCE * third:
            soak.failures.append(f"{measure} grew")
    sys.exit("\n".join(soak.failures[:20]) or None)


if __name__ == "__main__":
    main()

"""The store beside VictoriaMetrics: ingest over HTTP, size on disk, and one series among a million."""

import argparse
import http.client
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import polars as pl
from harness import MILLRACE, Report, best_seconds, millrace

START = 1_767_225_600
STEP = 15
FIELDS = ["read_bytes", "busy_seconds", "total", "used"]
CLIENTS = 4
IDLE_SECONDS = 10
TOKEN = "benchmark"
# Whether lines are in time order, and whether each has all the fields.
LAYOUTS = {"series order": (False, False), "time order": (True, False), "time order, 4 fields a line": (True, True)}


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]
    directory: Path

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def cpu_seconds(self) -> float:
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def megabytes(self) -> float:
        return sum(path.stat().st_size for path in self.directory.rglob("*") if path.is_file()) / 1e6

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()


def post(connection: http.client.HTTPConnection, path: str, body: bytes, content_type: str = "text/plain") -> bytes:
    connection.request("POST", path, body, {"Authorization": f"Token {TOKEN}", "Content-Type": content_type})
    reply = connection.getresponse()
    answer = reply.read()
    assert reply.status < 300, answer
    return answer


@contextmanager
def serve(peer: bool, binary: str = MILLRACE, options: Sequence[str] = ()) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        command = [binary, "serve", "--data", directory, "--listen", f"127.0.0.1:{port}", *options]
        if peer:
            command = ["victoria-metrics", f"-storageDataPath={directory}", f"-httpListenAddr=127.0.0.1:{port}"]
            command += ["-retentionPeriod=100y", "-search.disableCache"]
        process = subprocess.Popen(command, env={**os.environ, "MILLRACE_TOKEN": TOKEN}, stderr=subprocess.DEVNULL)
        server = Server(port, process, Path(directory))
        try:
            while True:
                assert process.poll() is None, f"{command[0]} did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            yield server
        finally:
            server.stop()


def samples(disks: int, steps: int) -> pl.DataFrame:
    """For each disk and step: a whole counter, a fractional one, a slow gauge and a noisy one."""
    random = np.random.default_rng(1)
    disk, step = np.indices((disks, steps))
    size = random.integers(8, 64, (disks, 1)) * 1024
    columns = {
        "disk": disk,
        "time": (START + step * STEP) * 10**9,
        "read_bytes": random.poisson(random.integers(1, 5000, (disks, 1)), disk.shape).cumsum(axis=1),
        "busy_seconds": random.poisson(random.integers(1, 900, (disks, 1)), disk.shape).cumsum(axis=1) / 100,
        "total": size + step // 200,
        "used": np.round(40 + random.normal(0, 0.3, disk.shape).cumsum(axis=1), 1),
    }
    host = pl.col("disk") // 8
    key = pl.format("disk,device=sd{},host=host-{},region=region-{}", pl.col("disk") % 8, host, host % 12)
    return pl.DataFrame({name: values.ravel() for name, values in columns.items()}).with_columns(key=key)


def bodies(table: pl.DataFrame, by_time: bool, wide: bool, lines: int) -> list[bytes]:
    groups = [FIELDS] if wide else [[field] for field in FIELDS]
    fields = [pl.concat_str([pl.format(name + "={}", name) for name in group], separator=",") for group in groups]
    parts = [table.select("disk", "time", line=pl.format("{} {} {}", "key", text, "time")) for text in fields]
    ordered = pl.concat(parts).sort(["time", "disk"] if by_time else ["disk"], maintain_order=True)
    return [part["line"].str.join("\n").item().encode() for part in ordered.iter_slices(lines)]


def ingest(server: Server, batches: list[bytes], bucket: str = "b") -> float:
    def client(first: int) -> None:
        connection = server.connect()
        for body in batches[first::CLIENTS]:
            post(connection, f"/write?db={bucket}", body)

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return time.perf_counter() - started


def ingest_afresh(peer: bool, batches: list[bytes]) -> float:
    with serve(peer) as server:
        return ingest(server, batches)


def flux(connection: http.client.HTTPConnection, script: str) -> float:
    """The last cell of the result."""
    return float(post(connection, "/api/v2/query", script.encode(), "application/vnd.flux").split(b",")[-1])


def promql(connection: http.client.HTTPConnection, query: str, at: int) -> float:
    form = urlencode({"query": query, "time": at}).encode()
    return float(post(connection, "/api/v1/query", form, "application/x-www-form-urlencoded").split(b'"')[-2])


def count_points(server: Server, peer: bool, steps: int) -> float:
    if peer:
        query = f'sum(count_over_time({{__name__=~"disk_.*"}}[{(steps + 1) * STEP}s]) keep_metric_names)'
        return promql(server.connect(), query, START + steps * STEP)
    return flux(server.connect(), 'from(bucket: "b") |> range(start: 0) |> count() |> group() |> sum()')


def compare_ingest(disks: int, steps: int, lines: int) -> None:
    table, notes = samples(disks, steps), []
    points = table.height * len(FIELDS)
    report = Report(f"Line protocol over HTTP: {points:,} points, {lines:,} lines a request", ["VictoriaMetrics"])
    for name, (by_time, wide) in LAYOUTS.items():
        batches, figures = bodies(table, by_time, wide, lines), []
        # The two take turns, so that a slow spell of the machine falls on both.
        earlier = [{peer: ingest_afresh(peer, batches) for peer in (False, True)} for _ in range(2)]
        for peer in (False, True):
            with serve(peer) as server:
                seconds = min(ingest(server, batches), *(times[peer] for times in earlier))
                time.sleep(IDLE_SECONDS)
                idle, cpu, peak = server.megabytes(), server.cpu_seconds(), server.peak_mb()
                assert count_points(server, peer, steps) == points
                server.stop()
                figures.append((seconds, peak, [cpu, idle, server.megabytes()]))
        (seconds, peak, ours), (their_seconds, _, theirs) = figures
        report.add(name, seconds, [their_seconds], peak)
        notes.append([name, *(f"{own:.1f} / {other:.1f} = {own / other:.2f}" for own, other in zip(ours, theirs))])
    report.finish()
    print("\n| Millrace / VictoriaMetrics | CPU seconds, with compaction | MB when idle | MB when stopped |")
    print("|---|--:|--:|--:|", *(f"| {' | '.join(row)} |" for row in notes), sep="\n")


def compare_many_series(series: int, lines: int) -> None:
    table = samples(series // len(FIELDS), 3)
    batches, row = bodies(table, True, False, lines), table.row(table.height // 6 * 3 + 2, named=True)
    device, host = (tag.split("=")[1] for tag in row["key"].split(",")[1:3])
    test = f'r._measurement == "disk" and r._field == "used" and r.host == "{host}" and r.device == "{device}"'
    script = f'from(bucket: "b") |> range(start: 0) |> filter(fn: (r) => {test}) |> last() |> keep(columns: ["_value"])'
    query, figures = f'disk_used{{host="{host}",device="{device}"}}', []
    for peer in (False, True):
        with serve(peer) as server:
            seconds = ingest(server, batches)
            time.sleep(IDLE_SECONDS)
            connection = server.connect()

            def ask(peer: bool = peer, connection: http.client.HTTPConnection = connection) -> None:
                answer = promql(connection, query, START + 2 * STEP) if peer else flux(connection, script)
                assert abs(answer - row["used"]) < 1e-9

            figures.append([seconds, best_seconds(ask, 1), best_seconds(ask, 20), server.megabytes() / 1000])
            if not peer:
                process = millrace("run", "--data", str(server.directory), "-e", script).seconds
    print(f"\n### {series:,} series of 3 points\n\n| Work | Millrace | VictoriaMetrics |\n|---|--:|--:|")
    for name, own, other in zip(["Ingest, ms", "One series, first, ms", "One series, again, ms", "MB"], *figures):
        print(f"| {name} | {own * 1000:.1f} | {other * 1000:.1f} |")
    print(f"| One series, whole process, ms | {process * 1000:.1f} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of series")
    parser.add_argument("--steps", type=int, default=1440, help="points in each series")
    parser.add_argument("--lines", type=int, default=5000, help="lines in each request")
    parser.add_argument("--only", choices=["ingest", "series"])
    options = parser.parse_args()
    if options.only != "series":
        compare_ingest(int(3000 * options.scale), options.steps, options.lines)
    if options.only != "ingest":
        compare_many_series(int(1_000_000 * options.scale), options.lines)


if __name__ == "__main__":
    main()

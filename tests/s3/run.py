"""The binary against SeaweedFS, and against stand-ins for servers that misbehave. Everything is on loopback."""

import contextlib
import gzip
import http.client
import http.server
import io
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import seaweed

MILLRACE = os.environ["MILLRACE"]
ALL = 'from(bucket: "b") |> range(start: 0, stop: 2100-01-01)'
COUNT = f"{ALL} |> group() |> count()"
TOKEN = "session-token-5be2"


def table(rows, seed=0):
    times = pa.array(1_700_000_000_000 + np.arange(rows) * 1000, pa.timestamp("ms", "UTC"))
    values = np.random.default_rng(seed).random((2, rows))
    hosts = pa.array(["h0", "h1", "h2", "h3"]).take(np.arange(rows) % 4)
    return pa.table({"time": times, "host": hosts, "x": values[0], "y": values[1]})


def encoded(write, data, **options):
    sink = io.BytesIO()
    write(data, sink, **options)
    return sink.getvalue()


def parquet(data):
    return encoded(pq.write_table, data, row_group_size=max(len(data) // 8, 1))


def setUpModule():
    global server, local
    server = unittest.enterModuleContext(seaweed.start("data"))
    local = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    os.environ["MILLRACE_DATA"] = str(local / "store")
    text = encoded(pyarrow.csv.write_csv, table(8000))
    files = {
        "times.parquet": parquet(table(40_000)),
        "hosts.parquet": parquet(table(40_000).sort_by("host")),
        "a.arrow": encoded(pyarrow.feather.write_feather, table(20_000)),
        "text/a b+c%é#.csv": text,
        "text/more/a.csv.gz": gzip.compress(text.replace(b'"h', b'"g')),
        "text/a.lp": b"m,host=h1 x=1 1700000001000000000\n",
        "text/a.json": b'[{"time": "2023-11-14T22:13:21Z", "host": "j", "x": 2.5}]',
        "text/_SUCCESS": b"",
    }
    files |= {f"parts/site=s%3A{site}/part.parquet": parquet(table(2000, site)) for site in range(5)}
    for name, content in files.items():
        (local / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (local / "files" / name).write_bytes(content)
    server.put_folder(local / "files", "data")


def millrace(*arguments, stdin=None, **variables):
    command = [MILLRACE, *arguments]
    return subprocess.run(command, input=stdin, env=os.environ | variables, capture_output=True, text=True, check=False)


def query(path, script, *options, **variables):
    return millrace("run", "-e", script, "--bucket", f"b={path}", "--format", "csv", *options, **variables)


@contextlib.contextmanager
def stand_in(answer):
    """The address of a server that gives each request to `answer`, for a status, headers and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            status, headers, body = answer(self)
            with contextlib.suppress(OSError):
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = reply

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def forward(request):
    """What SeaweedFS answers."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request(request.command, request.path, headers=dict(request.headers))
        reply = connection.getresponse()
        kept = ["Content-Length", "Content-Range", "ETag", "Last-Modified"]
        return reply.status, {name: reply.headers[name] for name in kept if name in reply.headers}, reply.read()


class Answers(unittest.TestCase):
    def test_objects_give_the_answers_of_files(self):
        narrow = 'from(bucket: "b") |> range(start: 1700000001, stop: 1700000900) |> filter(fn: (r) => r.host == "h1")'
        for path in ["times.parquet", "hosts.parquet", "a.arrow", "text", "text/*.csv", "parts/", "parts/*/*.parquet"]:
            for script in [f"{ALL} |> max()", narrow]:
                with self.subTest(path=path, script=script):
                    expected, found = query(f"{local}/files/{path}", script), query(f"s3://data/{path}", script)
                    self.assertIn("h1", expected.stdout)
                    self.assertEqual((found.stderr, found.stdout), (expected.stderr, expected.stdout))

    def test_skipped_folders_are_not_requested(self):
        paths, script = set(), f'{ALL} |> filter(fn: (r) => r.site == "s:3") |> max()'
        with stand_in(lambda request: paths.add(request.path) or forward(request)) as address:
            found = query("s3://data/parts", script, AWS_ENDPOINT_URL=address)
        self.assertEqual(found.stdout, query(local / "files/parts", script).stdout)
        self.assertEqual({path.split("/")[3][-1] for path in paths if path.endswith(".parquet")}, {"0", "3"})

    def test_requests_run_side_by_side(self):
        for number in range(12):
            server.put(f"data/many/{number}.parquet", parquet(table(10)))
        waiting, counts = set(), []

        def answer(request):
            waiting.add(request)
            time.sleep(0.2)
            counts.append(len(waiting))
            waiting.remove(request)
            return forward(request)

        with stand_in(answer) as address:
            self.assertIn(",240", query("s3://data/many", COUNT, "--threads", "1", AWS_ENDPOINT_URL=address).stdout)
        self.assertGreater(max(counts), 4)

    def test_an_object_larger_than_the_memory_limit(self):
        data = table(2_000_000).sort_by("host")
        server.put("data/large.parquet", encoded(pq.write_table, data, compression="none", use_dictionary=["host"]))
        found = query("s3://data/large.parquet", f"{ALL} |> last() |> group() |> count()", "--memory-limit", "32MB")
        self.assertEqual(found.stdout, "_value\n8\n", found.stderr)

    def test_write_describe_and_the_repl(self):
        self.assertIn("wrote 20000 points", millrace("write", "s3://data/parts", "--bucket", "copy").stderr)
        self.assertIn("s3://data/times.parquet", millrace("describe", "s3://data/times.parquet").stdout)
        self.assertIn("20000", millrace(stdin=f":mount b=s3://data/parts\n{COUNT}\n").stdout)

    def test_a_server_sees_new_objects_and_only_those_mounted(self):
        server.put("data/growing/1.parquet", parquet(table(100)))
        [port] = seaweed.free_ports(1)
        command = [MILLRACE, "serve", "--listen", f"127.0.0.1:{port}", "--bucket", "b=s3://data/growing"]

        def post(script):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                headers = {"Authorization": "Token operator", "Content-Type": "application/json"}
                connection.request("POST", "/api/v2/query", json.dumps({"query": script}), headers)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()

        with (local / "log").open("w") as log:
            process = subprocess.Popen(command, env=os.environ | {"MILLRACE_TOKEN": "operator"}, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        seaweed.await_port(port, process, local / "log")
        self.assertIn(",200", post(COUNT)[1])
        server.put("data/growing/k=v/2.parquet", parquet(table(50)))
        self.assertIn(",300", post(COUNT)[1])
        server.put("data/growing/1.parquet", parquet(table(10)))
        self.assertIn(",120", post(COUNT)[1])
        self.assertEqual(post('import "millrace/file"\nfile.from(path: "s3://data/times.parquet")')[0], 403)
        self.assertNotIn(seaweed.SECRET, (local / "log").read_text())


class Faults(unittest.TestCase):
    def refused(self, path, message, *options, **variables):
        found = query(path, COUNT, *options, **variables)
        self.assertEqual((found.returncode, found.stdout), (1, ""))
        self.assertIn(message, found.stderr)
        for secret in [seaweed.SECRET, seaweed.KEY_ID, TOKEN]:
            self.assertNotIn(secret, found.stderr)

    def test_what_is_missing_is_named(self):
        self.refused("s3://absent/a.csv", "s3://absent/a.csv: the object store has no such bucket")
        self.refused("s3://data/absent.csv", "s3://data/absent.csv: there is no such object or folder")
        self.refused("s3://data/text/*.prom", "found no data files")
        self.refused("s3://", "s3://BUCKET/PATH")

    def test_credentials_are_checked(self):
        self.refused("s3://data/parts", "access is denied (403 Forbidden, Signature", AWS_SECRET_ACCESS_KEY="wrong")
        self.refused("s3://data/times.parquet", "access is denied", AWS_SKIP_SIGNATURE="true")
        self.refused("s3://data/parts", "AWS_SESSION_TOKEN holds a line break", AWS_SESSION_TOKEN=f"{TOKEN}\n")

    def test_one_object_takes_no_right_to_list(self):
        reader = {"AWS_ACCESS_KEY_ID": seaweed.READER_KEY_ID, "AWS_SECRET_ACCESS_KEY": seaweed.READER_SECRET}
        self.assertIn(",80000", query("s3://data/times.parquet", COUNT, **reader).stdout)
        self.refused("s3://data/parts", "access is denied", **reader)

    def test_missing_credentials(self):
        with stand_in(lambda _: (404, {}, b"")) as address:
            without = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_METADATA_ENDPOINT": address}
            self.refused("s3://data/parts", "found no credentials", **without)

    def test_a_reply_that_repeats_the_request_is_not_shown(self):
        for status, body in [(403, "<Error><Code>Odd</Code><Request>{}</Request></Error>"), (400, "{}")]:
            seen = []

            def answer(request, status=status, body=body, seen=seen):
                seen.append(request.headers["x-amz-security-token"])
                return status, {}, body.format(request.headers).encode()

            with stand_in(answer) as address:
                self.refused("s3://data/parts", f"({status} ", AWS_ENDPOINT_URL=address, AWS_SESSION_TOKEN=TOKEN)
            self.assertEqual(seen, [TOKEN])

    def test_an_endpoint_that_refuses_or_stalls(self):
        with socket.socket() as own:
            own.bind(("127.0.0.1", 0))
            address = f"http://127.0.0.1:{own.getsockname()[1]}"
            self.refused("s3://data/parts", "cannot reach the object store (Connection ref", AWS_ENDPOINT_URL=address)
            own.listen()
            self.refused("s3://data/parts", "took longer", "--timeout", "200ms", AWS_ENDPOINT_URL=address)

    def test_a_busy_server_is_asked_again(self):
        seen = set()

        def answer(request):
            key = (request.path, request.headers["Range"])
            return forward(request) if key in seen else seen.add(key) or (503, {}, b"")

        with stand_in(answer) as address:
            self.assertIn(",80000", query("s3://data/times.parquet", COUNT, AWS_ENDPOINT_URL=address).stdout)

    def test_an_object_that_changes_between_requests(self):
        server.put("data/changing.parquet", parquet(table(20_000)))

        def answer(request):
            reply = forward(request)
            if request.command == "GET" and reply[0] == 206:
                server.put("data/changing.parquet", parquet(table(20_000, seed=1)))
            return reply

        with stand_in(answer) as address:
            self.refused("s3://data/changing.parquet", "changed while it was being read", AWS_ENDPOINT_URL=address)


if __name__ == "__main__":
    unittest.main()

"""Writes to both sides of joined views, and replaces one, through a server that keeps being killed.

Every read must equal the query.
"""

import csv
import json
import os
import random
import subprocess
import tempfile
import threading
import time
import unittest
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MILLRACE = os.environ["MILLRACE"]
KILLS = int(os.environ.get("KILLS", "30"))
TOKEN = "crashes"
PAIRS = """import "join"
side = (bucket) => from(bucket: bucket)
    |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
    |> group(columns: ["k"])
pairs = join.time(left: side(bucket: "a"), right: side(bucket: "b"), method: "METHOD", as: (l, r) => ({
    _time: l._time, k: l.k, _field: "pair", _value: l._value * 1000 + (if exists r._value then r._value else -1),
}))
"""
VIEWS = {method: PAIRS.replace("METHOD", method) for method in ("inner", "left")}
AS_OF = PAIRS.replace('"join"', '"millrace/asof"').replace("join.time(", 'asof.join(direction: "WAY", tolerance: 30m, ')
VIEWS["backward"] = AS_OF.replace("WAY", "backward").replace("METHOD", "inner")
VIEWS["nearest"] = AS_OF.replace("WAY", "nearest").replace("METHOD", "left")


class Server:
    def __init__(self, data):
        command = [MILLRACE, "serve", "--data", data, "--listen", "127.0.0.1:0"]
        environment = {**os.environ, "MILLRACE_TOKEN": TOKEN}
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        self.url = self.process.stderr.readline().split()[-1]

    def post(self, path, body, method="POST"):
        headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/vnd.flux"}
        with urlopen(Request(self.url + path, body.encode(), headers, method=method), timeout=60) as reply:
            return reply.read().decode()

    def write(self, bucket, points):
        lines = (f"m,k={key} v={value}i {second}" for (key, second), value in points.items())
        self.post(f"/api/v2/write?bucket={bucket}&precision=s", "\n".join(lines))

    def read(self, **streams):
        """The points of each stream, from one query and so from one state of the store."""
        prelude = streams.pop("prelude", "")
        shape = "map(fn: (r) => ({k: r.k, t: int(v: r._time) / 1000000000, v: r._value}))"
        script = "\n".join(f'{stream} |> {shape} |> yield(name: "{name}")' for name, stream in streams.items())
        rows = csv.reader(self.post("/api/v2/query", prelude + script).splitlines())
        found, header = {name: [] for name in streams}, []
        for row in filter(None, rows):
            if row[1] == "result":
                header = row
            else:
                cells = dict(zip(header, row))
                found[cells["result"]].append(((cells["k"], int(cells["t"])), int(cells["v"])))
        return {name: sorted(points) for name, points in found.items()}

    def kill(self):
        """Returns what it logged after starting."""
        self.process.kill()
        return self.process.communicate()[1].splitlines()[1:]


def everything(bucket):
    return f'from(bucket: "{bucket}") |> range(start: 0)'


class Crashes(unittest.TestCase):
    def keep_writing(self, server, bucket, seed):
        """Late points and overwrites. Only the batch that the kill interrupts is in doubt."""
        chance = random.Random(seed)
        while True:
            places = ((chance.choice("xyz"), chance.randrange(200) * 600) for _ in range(chance.randint(1, 8)))
            batch = self.in_doubt[bucket] = {place: chance.randrange(1000) for place in places}
            try:
                server.write(bucket, batch)
            except HTTPError as refusal:
                self.refusals.append(refusal.read())
                return
            except (OSError, HTTPException):
                return
            self.stored[bucket].update(batch)
            time.sleep(chance.random() * 0.03)

    def keep_replacing(self, server, seed):
        """The scripts differ only in a comment, so any difference in the rows is a fault."""
        chance = random.Random(seed)
        while True:
            time.sleep(chance.random() * 0.2)
            try:
                server.post("/v0/views/left", json.dumps({"flux": f"{VIEWS['left']}pairs // {chance.random()}"}), "PUT")
            except HTTPError as refusal:
                self.refusals.append(refusal.read())
                return
            except (OSError, HTTPException):
                return

    def check_views(self, server):
        for name, script in VIEWS.items():
            dashboard = "option v = {timeRangeStart: 1970-01-01, timeRangeStop: 1971-01-01}\n"
            prelude = script.replace("side =", dashboard + "side =")
            found = server.read(prelude=prelude, view=everything(name), direct="pairs")
            self.assertTrue(found["direct"])
            self.assertEqual(found["view"], found["direct"], name)

    def check_buckets(self, server):
        for bucket, points in server.read(a=everything("a"), b=everything("b")).items():
            self.assertIn(dict(points), [self.stored[bucket], self.stored[bucket] | self.in_doubt[bucket]])
            self.stored[bucket] = dict(points)

    def start(self, data):
        server = Server(data)
        self.addCleanup(server.process.kill)
        return server

    def test_views_equal_their_queries(self):
        folder, chance = Path(self.enterContext(tempfile.TemporaryDirectory())), random.Random(1)
        self.stored, self.in_doubt, self.refusals = {"a": {("x", 0): 1}, "b": {("x", 0): 2}}, {}, []
        server = self.start(folder / "data")
        for bucket, points in self.stored.items():
            server.write(bucket, points)
        for name, script in VIEWS.items():
            (folder / "view.flux").write_text(script + "pairs")
            subprocess.run([MILLRACE, "view", "create", name, "view.flux", "--data", "data"], cwd=folder, check=True)
        for _ in range(KILLS):
            writers = [
                threading.Thread(target=self.keep_writing, args=(server, bucket, chance.random()), daemon=True)
                for bucket in self.stored
            ]
            writers.append(threading.Thread(target=self.keep_replacing, args=(server, chance.random()), daemon=True))
            for writer in writers:
                writer.start()
            self.check_views(server)
            time.sleep(chance.random() * 0.6)
            self.assertEqual(server.kill(), [])
            for writer in writers:
                writer.join()
            self.assertEqual(self.refusals, [])
            server = self.start(folder / "data")
            self.check_buckets(server)
            self.check_views(server)
        self.assertEqual(server.kill(), [])


if __name__ == "__main__":
    unittest.main()

"""Reads a running server's query results and pipes with pandas, Polars and PyArrow."""

import io
import json
import os
import subprocess
import unittest
from urllib.request import Request, urlopen

import pandas as pd
import polars as pl
import pyarrow as pa

URL, TOKEN = os.environ["URL"], os.environ["TOKEN"]
# Enough for a reply of several chunks, and for several batches of Arrow.
POINTS = 70_000
NANOSECONDS = [1_700_000_000_000_000_001 + n for n in range(POINTS)]
QUERY = 'from(bucket: "frames") |> range(start: 0) |> keep(columns: ["_time", "_value", "car"])'


def post(path, body, **headers):
    headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/vnd.flux", **headers}
    return urlopen(Request(URL + path, body.encode(), headers), timeout=60)


def query(media_type, script=QUERY):
    with post("/api/v2/query", script, Accept=f"application/{media_type}") as reply:
        return io.BytesIO(reply.read())


def millrace(*arguments, script=None):
    command = [os.environ["MILLRACE"], "--data", os.environ["DATA"], *arguments]
    return subprocess.run(command, input=script, text=True, check=True, capture_output=True).stdout.strip()


def car(n):
    return "a" if n < POINTS - 2 else "é"


class DataFrames(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        lines = (f"m,car={car(n)} speed={n}.5 {time}" for n, time in enumerate(NANOSECONDS))
        post("/api/v2/write?bucket=frames", "\n".join(lines)).close()

    def check(self, frame, first=0):
        """`frame` must have the points from the `first` on, with their times to the nanosecond."""
        if isinstance(frame, pd.DataFrame):
            times = pd.to_datetime(frame["_time"], format="ISO8601").astype("int64")
        elif frame["_time"].dtype == pl.String:
            times = frame["_time"].str.to_datetime(time_unit="ns", time_zone="UTC").cast(pl.Int64)
        else:
            self.assertEqual(frame["_time"].dtype, pl.Datetime("ns", "UTC"))
            times = frame["_time"].cast(pl.Int64)
        expected = [(NANOSECONDS[n], n + 0.5, car(n)) for n in range(first, POINTS)]
        self.assertTrue(list(zip(times, frame["_value"], frame["car"])) == expected, frame)

    def test_a_query_in_each_format(self):
        readers = {
            "vnd.apache.parquet": [pd.read_parquet, pl.read_parquet],
            "vnd.apache.arrow.file": [pd.read_feather, pl.read_ipc],
            "vnd.apache.arrow.stream": [lambda body: pa.ipc.open_stream(body).read_pandas(), pl.read_ipc_stream],
            "x-ndjson": [lambda body: pd.read_json(body, lines=True, dtype=False), pl.read_ndjson],
        }
        for media_type, both in readers.items():
            for read in both:
                with self.subTest(media_type, read=read):
                    self.check(read(query(media_type)))
                    self.assertEqual(len(read(query(media_type, QUERY + " |> limit(n: 1)"))), 2)
                    if media_type != "x-ndjson":
                        self.assertEqual(len(read(query(media_type, QUERY + " |> filter(fn: (r) => false)"))), 0)

    def test_a_pipe_by_its_url(self):
        millrace("pipe", "create", "fast", "-", script=QUERY + " |> filter(fn: (r) => r._value > params.least)")
        token, first = millrace("token", "create", "notebook", "--pipe", "fast"), POINTS - 5
        url = f"{URL}/v0/pipes/fast.%s?least={first}"
        self.check(pd.read_csv(url % "csv", storage_options={"Authorization": f"Bearer {token}"}), first)
        url += f"&token={token}"
        self.check(pd.read_parquet(url % "parquet"), first)
        self.check(pd.read_feather(url % "arrow"), first)
        self.check(pd.read_json(url % "ndjson", lines=True, dtype=False), first)
        for extension, read in ("parquet", pl.read_parquet), ("csv", pl.read_csv), ("ndjson", pl.read_ndjson):
            with urlopen(url % extension) as reply:
                self.check(read(reply.read()), first)
        with urlopen(url % "json") as reply:
            self.check(pl.DataFrame(json.load(reply)["data"]), first)


if __name__ == "__main__":
    unittest.main()

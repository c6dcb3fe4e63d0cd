"""Sends a dashboard's Flux as Grafana's InfluxDB data source does, and reads the reply."""

import csv
import io
import json
import urllib.error
import urllib.request
from datetime import UTC, datetime

import promql_peers as peers


def with_times(script, start, stop, step):
    """Grafana replaces these names as text."""
    for name, seconds in {"v.timeRangeStart": start, "v.timeRangeStop": stop}.items():
        script = script.replace(name, datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    return script.replace("v.windowPeriod", f"{step}s")


def flux_rows(base, script, *times):
    """The rows of all tables without their empty cells, or the error."""
    headers = {"Authorization": f"Token {peers.TOKEN}", "Content-Type": "application/vnd.flux"}
    request = urllib.request.Request(f"{base}/api/v2/query", with_times(script, *times).encode(), headers)
    try:
        with peers.OPENER.open(request) as reply:
            tables = reply.read().decode().split("\r\n\r\n")
    except urllib.error.HTTPError as error:
        return json.load(error)["message"]
    rows = []
    for names, *lines in (list(csv.reader(io.StringIO(table))) for table in tables if table.strip()):
        if names[1:2] != ["result"]:
            return lines[0][names.index("error")]
        # A label may be called `result` or `table` too, so the reply's own three columns go by position.
        rows += [{name: cell for name, cell in zip(names[3:], line[3:]) if cell} for line in lines if line]
    return rows


def series_of(rows):
    """Rows in the shape of `promql_peers.parse`."""
    series = {}
    for row in rows:
        labels = {"__name__" if name == "_field" else name: value for name, value in row.items()}
        stamp, value = datetime.fromisoformat(labels.pop("_time")).timestamp(), float(labels.pop("_value"))
        points = series.setdefault(tuple(sorted(labels.items())), {})
        assert stamp not in points, row
        points[stamp] = value
    return series


def flux_series(base, script, *times):
    rows = flux_rows(base, script, *times)
    return rows if isinstance(rows, str) else series_of(rows)

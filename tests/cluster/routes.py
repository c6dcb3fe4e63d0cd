"""Sends the same requests, good and bad, to every route of the store and of two front ends in turn."""

import json
import re
import struct
import tempfile
from urllib.parse import urlencode

from answers import protobuf_field, snappy, write_request
from harness import eventually

ORG = {"orgID": "0" * 15 + "1"}
# What differs between two servers: the times of today, random IDs and secrets.
VARYING = re.compile(r'20(?!24-)\d\d-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{16}\b|"(?:token|up)":"[^"]*"')
TASK = 'option task = {name: "t", every: 1h}\nfrom(bucket: "a") |> range(start: 0) |> to(bucket: "by_task")'


def flux(script):
    return "POST", "/api/v2/query", {"query": script}


def read(bucket):
    return flux(f'from(bucket: "{bucket}") |> range(start: 0, stop: 2024-12-31)')


def influxql(statement):
    return "POST", "/query?" + urlencode({"q": statement})


def deletion(bucket, predicate):
    body = {"start": "1970-01-01T00:00:00Z", "stop": "2024-12-31T00:00:00Z", "predicate": predicate}
    return "POST", f"/api/v2/delete?bucket={bucket}", body


def open_routes():
    for path in [
        "ping",
        "health",
        "ready",
        "-/ready",
        "api/v2/setup",
        "api/v2/orgs",
        "api/v2/me",
        "api/v2/users",
        "api/v2/resources",
    ]:
        yield "GET", f"/{path}"


def buckets_and_points():
    bucket = yield "POST", "/api/v2/buckets", ORG | {"name": "a", "description": "first"}
    for name in ["a", "", "x" * 300, "a\nb"]:
        yield "POST", "/api/v2/buckets", ORG | {"name": name}
    for lines in ["m,h=x v=1 1\nm,h=y v=2 2", "m v=1i 3\nm w=1i 3", "m v= 1", "m v=3 4\nbad", "", "m,_field=a v=1"]:
        yield "POST", "/api/v2/write?bucket=a", lines
    yield "POST", f"/api/v2/write?bucket={bucket['id']}", "m v=4 5"
    yield "POST", "/api/v2/write?bucket=a", "m v=5 9223372036854775807"
    yield "POST", "/api/v2/write?bucket=a", "m v=5 9223372036854775806\nm v=6 -9223372036854775806"
    yield "POST", "/api/v2/write?bucket=never", "bad"
    yield "POST", "/api/v2/write?bucket=empty", ""
    yield "POST", "/api/v2/write?bucket=a%0Ab", "m v=1"
    yield read("a")
    yield read("b")
    yield flux("buckets()")
    yield flux('import "influxdata/influxdb/schema"\nschema.tagValues(bucket: "a", tag: "h", start: 0)')
    yield flux('from(bucket: "a") |> range(start: 0, stop: 10) |> toString() |> to(bucket: "a")')
    yield flux('from(bucket: "a") |> range(start: 0, stop: 10) |> to(bucket: "copy")')
    yield read("copy")
    for name, predicate in [("a", 'h="x"'), ("a", 'no="x"'), ("a", 'no!="x"'), ("a", "h=="), ("b", "")]:
        yield deletion(name, predicate)
    yield read("a")
    yield deletion("copy", '_field="v"')
    yield "POST", "/api/v2/write?bucket=copy", 'm v="a deletion frees the type" 1'
    yield read("copy")

    short = yield "POST", "/api/v2/buckets", ORG | {"name": "short", "retentionRules": [{"everySeconds": 7200}]}
    path = f"/api/v2/buckets/{short['id']}"
    yield "POST", "/api/v2/write?bucket=short", "m v=1 1"
    yield "PATCH", path, {"description": "longer", "retentionRules": [{"everySeconds": 0}]}
    yield "PATCH", path, {"name": "renamed"}
    yield "POST", "/api/v2/write?bucket=short", "m v=1 1"
    yield "GET", path
    yield "GET", "/api/v2/buckets"
    yield "DELETE", path
    yield "DELETE", path
    yield read("short")


def version_1():
    bucket = yield "POST", "/api/v2/buckets", ORG | {"name": "mapped"}
    for statement in ["CREATE DATABASE d", "CREATE DATABASE e WITH DURATION 1d NAME p", "SHOW DATABASES"]:
        yield influxql(statement)
    yield influxql("CREATE DATABASE e WITH DURATION 2d NAME p")
    yield "POST", "/write?db=d", "m v=1 1"
    mapping = ORG | {"bucketID": bucket["id"], "database": "old", "retention_policy": "rp"}
    created = yield "POST", "/api/v2/dbrps", mapping
    yield "POST", "/api/v2/dbrps", mapping
    yield "POST", "/write?db=old&rp=rp", "m v=2 2"
    path = f"/api/v2/dbrps/{created['id']}?orgID={ORG['orgID']}"
    yield "PATCH", path, {"retention_policy": "other"}
    yield "GET", f"/api/v2/dbrps?orgID={ORG['orgID']}"
    yield "DELETE", path
    yield "GET", path
    yield read("d")
    yield read("mapped")


def prometheus():
    yield "POST", "/api/v1/write", write_request([({"__name__": "up", "job": "j"}, [(10**9, struct.pack("<d", 1))])])
    description = b"\x08\x02" + protobuf_field(2, b"up") + protobuf_field(4, b"Whether it is up")
    yield "POST", "/api/v1/write", snappy(protobuf_field(3, description))
    yield "POST", "/api/v1/write", b"damaged"
    for path in ["query?query=up&time=2", "query_range?query=up&start=1&end=3&step=1", "query?query=up(", "metadata"]:
        yield "GET", f"/api/v1/{path}"
    for path in ["labels", "label/job/values", "series?match[]=up", "status/buildinfo", "rules", "query_exemplars"]:
        yield "GET", f"/api/v1/{path}"
    yield "GET", "/prom/missing/api/v1/query?query=up"


def events():
    for name, body in [("hits", '"n": 1'), ("hits", '"n": 2'), ("hits", '"n": true'), ("hits", "n"), ("a", '"n": 1')]:
        yield "POST", f"/v0/events?name={name}", f'{{"timestamp": "2024-01-01T00:00:00Z", {body}}}\n' * 2
    yield read("hits")


def tokens():
    permissions = [{"action": "read", "resource": {"type": "buckets"}}]
    token = yield "POST", "/api/v2/authorizations", ORG | {"description": "reader", "permissions": permissions}
    path = f"/api/v2/authorizations/{token['id']}"
    for status in ["inactive", "active"]:
        yield *read("a"), token["token"]
        yield "PATCH", path, {"status": status}
    yield "POST", "/api/v2/write?bucket=a", "m v=1", token["token"]
    yield "GET", "/api/v2/authorizations"
    yield *read("a"), token["token"]
    yield "DELETE", path
    yield *read("a"), token["token"]
    yield "GET", path


def converse(conversation, servers):
    """The replies to a conversation's requests, which go to `servers` in turn."""
    transcript, requests, answer = [], conversation(), None
    while True:
        try:
            request = requests.send(answer)
        except StopIteration:
            return transcript
        status, text = servers[len(transcript) % len(servers)].call(*request)
        transcript.append((VARYING.sub("", str(request[:3])), status, VARYING.sub("", text)))
        answer = json.loads(text) if text.startswith("{") else None


def run_task(server):
    """Tasks belong to one front end."""
    task = json.loads(server.call("POST", "/api/v2/tasks", ORG | {"flux": TASK})[1])
    path = f"/api/v2/tasks/{task['id']}"
    assert server.call("POST", f"{path}/runs", {})[0] == 201
    eventually(lambda: '"success"' in server.call("GET", f"{path}/runs")[1])
    statuses = [server.call(*request)[0] for request in [("GET", f"{path}/logs"), ("PATCH", path, {"every": "2h"})]]
    return statuses, server.call("DELETE", path), server.call(*read("by_task"))


def every_route(store, fronts, _share):
    count, differences = 0, []
    for conversation in [open_routes, buckets_and_points, version_1, prometheus, events, tokens]:
        ours, theirs = converse(conversation, fronts), converse(conversation, store)
        differences += [f"{mine}\n{other}" for mine, other in zip(ours, theirs, strict=True) if mine != other]
        count += len(ours)
    assert not differences, "ClickHouse, and then the store:\n" + "\n\n".join(differences)
    assert run_task(fronts[0]) == run_task(store[0])
    assert fronts[0].call("GET", "/metrics")[0] == 200
    return f"{count} requests"


def repeated_appends(_store, fronts, _share):
    """A write to an append bucket that is sent again is stored once, however it is cut. Without times it is a new one."""
    fronts[0].command("bucket", "create", "again", "--append")
    with tempfile.NamedTemporaryFile("w", suffix=".lp") as file:
        file.writelines(f'm,host=h{line % 7} v={line % 3}i,s="{line % 2}" {line % 1000}\n' for line in range(40_000))
        file.flush()
        for limits in (["--threads", "2", "--memory-limit", "24MB"], ["--threads", "1"]):
            fronts[0].command("write", "--bucket", "again", file.name, *limits)
            total = 'from(bucket: "again") |> range(start: 0) |> group(columns: ["_field"]) |> count()'
            assert fronts[1].values(total) == ["40000", "40000"]
    for _ in range(5):
        assert fronts[0].call("POST", "/api/v2/write?bucket=again&precision=s", "click n=1i")[0] == 204
    assert fronts[1].values('from(bucket: "again") |> range(start: -1h) |> sum()') == ["5"]
    return "passed"


CHECKS = [every_route, repeated_appends]

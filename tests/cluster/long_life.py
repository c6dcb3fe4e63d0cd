"""What a database looks like after deletions, expiry and many writes. Each check takes a backend and a share."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from harness import FrontEnd, count, eventually

WEEK = 7 * 86_400 * 10**9


def freed_space(backend, _share):
    def stored(expression, table="points"):
        """ClickHouse counts rows that are hidden too, since the statement has no FINAL."""
        return int(backend.sql(f"SELECT {expression} FROM space.{table}"))

    def weeks():
        return stored(f"uniqExact(intDiv(time, {WEEK}))"), stored("uniqExact(week)", "series")

    with FrontEnd(*backend.options("space")) as front:
        lines = [f'm,host=h{host} v="secret of {host}" {at}' for host in range(8) for at in (1, time.time_ns())]
        assert front.write("space", "\n".join(lines))[0] == 204
        body = {"start": "1970-01-01T00:00:00Z", "stop": "2200-01-01T00:00:00Z", "predicate": 'host="h3"'}
        assert front.call("POST", "/api/v2/delete?bucket=space", body)[0] == 204
        assert front.write("space", 'm,host=h3 v="again" 1')[0] == 204
        eventually(lambda: stored("countIf(string_value = 'secret of 3')") == 0)
        assert front.values(count("space")) == ["15"] and weeks() == (2, 2)

        front.command("bucket", "update", "space", "--retention", "1d")
        eventually(lambda: weeks() == (1, 1))
        assert front.values(count("space")) == ["7"]
        front.command("bucket", "delete", "space")
        eventually(lambda: weeks() == (0, 0))

        # One record was removed in 1970 and another just now.
        front.command("token", "create", "brief", "--all")
        backend.sql("INSERT INTO space.records VALUES (0, 'old', 5, 1, '')")
        eventually(lambda: stored("countIf(key = 'old')", "records") == 1)
        front.command("token", "delete", "brief")
        front.command("bucket", "create", "other")
        front.command("bucket", "delete", "other")
        eventually(lambda: stored("countIf(key = 'old')", "records") == 0)
        assert stored("countIf(removed = 1)", "records") > 0
    return "passed"


def many_weeks(backend, share):
    """One write that spans more weeks than ClickHouse takes in one block by default."""
    weeks = max(110, math.ceil(300 * share))
    with FrontEnd(*backend.options("weeks")) as front:
        status, text = front.write("weeks", "\n".join(f"m v={week} {week * WEEK}" for week in range(weeks)))
        assert status == 204, text
        assert front.values(count("weeks")) == [str(weeks)]
    return f"{weeks} weeks"


def small_writes(backend, share):
    """Steady writes of one point, through two front ends. ClickHouse 18 slows inserts from 150 parts in a week."""
    writes = math.ceil(1000 * share)
    with FrontEnd(*backend.options("small")) as first, FrontEnd(*backend.options("small", (2, 1))) as second:
        assert first.write("small", "m v=0 0")[0] == 204

        def write(number):
            return [first, second][number % 2].write("small", f"m v={number} {number}")

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(write, range(1, writes))) == {(204, "")}
        assert second.values(count("small")) == [str(writes)]
    parts = int(backend.sql("SELECT count() FROM system.parts WHERE database = 'small' AND active"))
    assert parts < 100, parts
    return f"{writes} writes, {parts} parts"


CHECKS = [freed_space, many_weeks, small_writes]

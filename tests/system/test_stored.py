"""What a release has stored opens whole in every later one.

stored/format-N.tar.gz is a data directory that was made once by `make` below, with the first
Tailrace to write that format, and a cursor into it. Never make one again, and never change `event`.
"""

import json
import struct
import tarfile

import pytest

from harness import ROOT
from query_data import as_json
from wire import T0, store

EVENTS = 17000  # Two sealed blocks, and a summary.
FRAME_EVENTS = 1000
FOREVER = "36500d"


def event(n):
    """Between them, they use every way of storing a column."""
    wide = n * 0x9E3779B97F4A7C15 % 2**64
    made = {"time": T0 + 1000 * n + n % 7 * 300, "kind": "span", "name": f"job {n % 40}",
            "dur": 1000 + wide % 50 * 1000 + n % 3, "host": f"web{n // FRAME_EVENTS % 3}",
            "pid": 7, "tid": n % 4, "labels": {"zone": "a"},
            "attrs": {"status": [200, 200, 404, 70000][n % 4], "cached": n % 3 == 0}}
    if n % 100 == 0:
        made.update(trace=f"{wide + 1:032x}", id=f"{wide + 1:016x}")
        made["attrs"].update(status="late", ratio=n / 7, request=f"{n:04000}")
    if n % 500 == 1:
        made.update(kind="sample", name="cpu", value=n, unit="nanoseconds", spans=["job 1"],
                    stack=["leaf", "main"], frames=[{"function": "leaf", "line": n},
                                                    {"function": "main", "file": "main.c"}])
    if n == 5002:
        made.update(kind="loss", name="pool_full", value=12)
    return made


def make(server, path):
    """The server is new. Once it has stopped, it has a closed segment to seal."""
    events = [event(n) for n in range(EVENTS)]
    store(server, events[:FRAME_EVENTS])
    (server.data / "cursor").write_text(server.subscribe().message()["cursor"])
    store(server, *(events[n:n + FRAME_EVENTS] for n in range(FRAME_EVENTS, EVENTS, FRAME_EVENTS)))
    server.stop()
    if "sealed" in server.start().segments()[0]:
        server.await_sealing()
    server.stop()
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(server.data.rglob("*")):
            archive.add(file, file.relative_to(server.data), recursive=False)


def check_answers(server, cursor):
    expected = [as_json(event(n)) for n in range(EVENTS)]
    _, body = server.request("/api/v1/export", format="ndjson")
    assert [json.loads(line) for line in body.splitlines()] == expected
    assert server.subscribe(cursor=cursor).take(1)[0] == expected[FRAME_EVENTS]
    assert server.get("/api/v1/traces/" + expected[9900]["trace"])["events"] == [expected[9900]]
    durations = sorted(each["dur"] for each in expected)
    answer = server.get("/api/v1/stats")
    [group] = answer["groups"]
    assert (group["count"], group["sum"], answer["lost"]) == (EVENTS, sum(durations), 12)
    assert group["p90"] == pytest.approx(durations[EVENTS * 9 // 10 - 1], rel=0.008)


@pytest.mark.parametrize("version", [1, 2])
def test_a_directory_of_each_format_opens_whole_and_keeps_its_cursors(world, version):
    data = world.path / "data"
    with tarfile.open(ROOT / f"tests/system/stored/format-{version}.tar.gz") as archive:
        archive.extractall(data)
    [segment] = (data / "segments").iterdir()
    assert struct.unpack_from("<H", segment.read_bytes(), 16) == (version,)
    cursor = (data / "cursor").read_text()
    world.tailrace("verify", data)
    server = world.server(keep_for=FOREVER)
    check_answers(server, cursor)
    server.await_sealing()
    check_answers(server, cursor)
    world.tailrace("verify", data)

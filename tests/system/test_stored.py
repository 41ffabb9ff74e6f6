"""What a release has stored opens whole in every later one.

stored/format-N.tar.gz is a data directory that was made once by `make` below, with the first
Tailrace to write that format, and a cursor into it. Never make one again, and never change `event`.

stored/0.1.0/data.tar.gz has all else that a server keeps. It was left by a kill.
"""

import collections
import json
import struct
import tarfile

import pytest

from harness import ROOT, wait_for
from query_data import as_json
from scrape import samples
from stored import story
from stored.kept import FOREVER, like, unpack
from wire import T0, store

EVENTS = 17000  # Two sealed blocks, and a summary.
FRAME_EVENTS = 1000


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


@pytest.fixture
def notes(world):
    return unpack("data", world.path)


def test_a_killed_servers_events_imports_and_hosts_are_all_there(world, notes):
    server = world.server(keep_for=FOREVER)
    expected = story.BEFORE_CURSOR + story.AFTER_CURSOR
    assert server.events("service=jobs", frames="true") == expected
    assert server.events("not service=jobs") == notes["others"]

    durations = collections.defaultdict(list)
    for each in expected + notes["others"]:
        durations[each["name"]].append(each.get("dur", 0))
    answer = server.get("/api/v1/stats", by="name")
    assert {group["key"]["name"]: (group["count"], group.get("sum") or 0)
            for group in answer["groups"]} == {
        name: (len(each), sum(each)) for name, each in durations.items()}
    assert answer["lost"] == 24

    members = ["host", "labels", "version", "events", "lost"]
    assert [[host[member] for member in members] for host in server.get("/api/v1/hosts")["hosts"]
            ] == [[host[member] for member in members] for host in notes["hosts"]["hosts"]]
    world.tailrace("verify", server.data)
    assert "warning" not in server.log()


def test_cursors_and_a_page_token_go_on_where_they_were(world, notes):
    server = world.server(keep_for=FOREVER)
    following = server.subscribe(q="service=jobs", cursor=notes["cursor"]).take(1)
    assert following[0] == story.AFTER_CURSOR[0]
    from_a_time = server.subscribe(q="service=jobs", cursor=notes["cursor_from"]).take(1)
    assert from_a_time[0] == story.LEFT_OPEN[0]

    spans = [each for each in story.BEFORE_CURSOR + story.AFTER_CURSOR if "dur" in each]
    ranked = sorted(spans, key=lambda each: each["dur"])[::-1]
    page = server.get("/api/v1/events", q="service=jobs", sort="-dur", page=notes["page"], limit=20)
    assert page["events"] == ranked[story.PAGE_EVENTS:][:20]


def test_recordings_triggers_rules_and_snapshots_are_as_they_were(world, notes):
    server = world.server(keep_for=FOREVER)
    for route in ["rules", "snapshots", "triggers"]:
        assert like(notes[route], server.get(f"/api/v1/{route}")) == notes[route]
    assert server.get("/api/v1/rules")["rules"] == story.RULES
    recordings = server.get("/api/v1/recordings")
    assert recordings["recordings"] == story.RECORDINGS
    assert recordings["created"].items() < notes["recordings"]["created"].items()


def test_rules_count_on_from_their_saved_counts(world, notes):
    # As retention would. So the counts cannot come from the log.
    min((world.path / "data/segments").iterdir()).unlink()
    server = world.server(keep_for=FOREVER)

    def scrape():
        page = samples(server.request("/metrics")[1].decode())
        return page['tailrace_rule_lag_events{rule="jobs"}'] == 0 and page

    page = wait_for(scrape, "the rules to catch up")
    jobs = [each for each in story.AFTER_CURSOR if each.get("category") == "job"]
    for status in [200, 404]:
        seconds = [each["dur"] / 1e9 for each in jobs if each["attrs"]["status"] == status]
        series = f'tailrace_rule_duration_seconds_%s{{rule="jobs",status="{status}"%s}}'
        assert page[series % ("sum", "")] == pytest.approx(sum(seconds))
        for text, bound in [("0.002", 0.002), ("0.005", 0.005), ("+Inf", 1)]:
            assert page[series % ("bucket", f',le="{text}"')] == sum(s <= bound for s in seconds)

    first = jobs[0]["name"]
    for labels, is_first in [(f'name="{first}"', True), ('overflow="true"', False)]:
        attrs = [each["attrs"] for each in jobs if (each["name"] == first) == is_first]
        costs = [each["cost"] for each in attrs if "cost" in each]
        series = f'tailrace_rule_%s{{rule="costs",{labels}}}'
        assert page[series % "value_count"] == len(costs)
        assert page[series % "value_sum"] == sum(costs)
        assert page[series % "unmeasured_events_total"] == len(attrs) - len(costs)
    assert page['tailrace_rule_missed_events_total{rule="jobs"}'] == 0

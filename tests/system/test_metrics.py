"""The server's /metrics keeps the same books as its API, and /readyz follows the disk."""

import json
import os
import re
import resource
import time

import pytest

from disks import take_room
from harness import ROOT, cpu_seconds, descriptors, wait_for
from scrape import Page
from wire import T0, Link, numbered, store


def test_every_metric_is_documented_and_promtool_accepts_the_page(server):
    store(server, numbered(0, 10))
    page = Page(server).check()
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    declared = set(re.findall(r"^# TYPE (\w+)", page.text, re.M))
    assert [name for name in declared if not re.search(f"`{name}[`{{]", manual)] == []
    assert page.total("tailrace_ready") == page.total("tailrace_build_info") == 1


def test_the_process_is_described_as_the_kernel_has_it(world):
    before = time.time()
    server = world.server()
    page = Page(server)
    assert before - 2 <= page.total("process_start_time_seconds") <= time.time()
    assert page.total("process_start_time_seconds") == Page(server).total(
        "process_start_time_seconds")
    assert 0 < page.total("process_cpu_seconds_total") <= cpu_seconds(server.pid)
    assert abs(page.total("process_open_fds") - descriptors(server.pid)) <= 2
    assert 2**20 < page.total("process_resident_memory_bytes") < page.total(
        "process_virtual_memory_bytes")


def test_stored_lost_duplicate_and_refused_are_counted_exactly(server):
    with Link(server) as link:
        first = link.source.frame(numbered(0, 100))
        link.up(frame=first)
        link.up(frame=first)
        link.store([{"kind": "loss", "value": 7, "time": T0}])
        link.up(frame=link.source.frame(numbered(0, 1), body=b"nonsense"))
        link.await_close()
    with Link(server) as link:
        link.source.sequence = 5
        link.up(frame=link.source.frame(numbered(0, 1)))
        link.await_close()
    loss = {"kind": "loss", "name": "elsewhere", "value": 5}
    server.import_events([loss])
    server.import_events([{"name": "many"}] * 70000 + [loss])
    with pytest.raises(OSError, match="400"):
        server.import_events([{"dur": "long"}])

    page = Page(server)
    stats = server.get("/api/v1/stats")
    assert page.total("tailrace_stored_events_total") == stats["groups"][0]["count"] == 70103
    assert page.total("tailrace_store_events") == 70103
    assert page.total("tailrace_lost_events_total") == stats["lost"] == 17
    assert page.total("tailrace_stored_frames_total") == 3
    assert page.total("tailrace_stored_bytes_total") > len(first)
    assert page.total("tailrace_duplicate_frames_total") == 1
    assert page.total("tailrace_refused_frames_total", reason="invalid") == 2
    assert page.total("tailrace_ingest_duration_seconds_count") == 2
    assert page.total("tailrace_ingest_waiting_bytes") == 0
    assert [page.total("tailrace_imports_total", result=result)
            for result in ("ok", "refused", "failed")] == [2, 1, 0]


def test_readers_are_counted(world):
    server = world.server(query_memory="1KiB")
    store(server, numbered(0, 5000))
    stream = server.subscribe()
    stream.message()
    assert server.request("/api/v1/stats", q="(")[0] == 400
    assert server.request("/api/v1/stats", by="value")[0] == 400
    assert server.request("/api/v1/events", q="value<0", limit=1)[0] == 200
    page = Page(server)
    results = {labels["result"]: value for labels, value in page.series("tailrace_queries_total")}
    assert results == {"ok": 1, "invalid": 1, "limit": 1, "busy": 0, "cancelled": 0, "failed": 0}
    assert page.total("tailrace_query_duration_seconds_count") == 2
    assert page.total("tailrace_subscribers") == 1
    stream.close()
    wait_for(lambda: Page(server).total("tailrace_subscribers") == 0)


def test_each_host_has_its_own_series_whatever_its_name(server):
    names = ['a"} 1\nfake{b="', "back\\slash", "\x1b[2J", "\x1b[2K", "é" * 100 + "1",
             "é" * 100 + "2", "", "web1"]
    for count, name in enumerate(names, 1):
        with Link(server, host=name) as link:
            link.store(numbered(0, count))
    with Link(server) as link:
        link.store([{"kind": "loss", "value": 4, "time": T0}])
        wait_for(lambda: Page(server).total("tailrace_hosts_connected") == 1)
        page = Page(server).check()
    events = {value: labels.get("host", "")
              for labels, value in page.series("tailrace_host_events_total")}
    assert len(events) == page.total("tailrace_hosts_known") == len(names)
    assert [events[1], events[2], events[7], events[9]] == [*names[:2], "", "web1"]
    assert page.total("tailrace_host_connected") == 1
    assert page.total("tailrace_host_connected", host="web1") == 1
    assert page.total("tailrace_host_lost_events_total", host="web1") == 4
    seen = page.total("tailrace_host_last_seen_timestamp_seconds", host="web1")
    assert abs(seen - time.time()) < 60


def test_the_store_is_described_with_its_damage(world):
    server = world.server(roll_size="1KiB", keep_size="1MiB", keep_for="1h")
    assert not Page(server).series("tailrace_store_oldest_timestamp_seconds")
    store(server, *(numbered(first, 10, padding=100) for first in range(0, 50, 10)))
    server.await_sealing()
    page = Page(server)
    assert page.total("tailrace_store_segments") == len(server.segments()) == 5
    assert page.total("tailrace_store_unsealed_segments") == 0
    assert page.total("tailrace_store_oldest_timestamp_seconds") == pytest.approx(T0 / 1e9, abs=1)
    assert page.total("tailrace_store_keep_seconds") == 3600
    assert (sum(segment["bytes"] for segment in server.segments())
            < page.total("tailrace_store_bytes") < page.total("tailrace_store_keep_bytes") == 2**20)
    server.stop()
    sorted((server.data / "segments").glob("*.seg"))[2].unlink()
    page = Page(server.start())
    assert [page.total("tailrace_store_" + name)
            for name in ("damaged_segments", "damaged_events", "events")] == [1, 10, 40]


def test_the_oldest_time_leaves_out_a_segment_that_has_lost_all_its_events(world):
    server = world.server(roll_size="1KiB")
    store(server, numbered(0, 10, padding=100, time=T0 - 3600 * 10**9),
          numbered(10, 10, padding=100))
    server.await_sealing()
    min((server.data / "segments").glob("*.seg")).unlink()
    assert len(server.events("kind=counter")) == 10
    page = Page(server)
    assert page.total("tailrace_store_damaged_events") == 10
    assert page.total("tailrace_store_oldest_timestamp_seconds") == pytest.approx(T0 / 1e9, abs=1)


def readiness(server):
    status, body = server.request("/readyz")
    return status, json.loads(body)


@pytest.mark.root
def test_a_full_disk_makes_it_unready_until_there_is_room_with_no_traffic(world):
    disk = world.tmpfs("disk", "2m")
    server = world.server(data=disk / "data")
    assert readiness(server) == (200, {"status": "ok"})
    ballast = take_room(disk)
    wait_for(lambda: readiness(server)[0] == 503, "an idle server to notice")
    assert readiness(server)[1] == {"error": {
        "code": "busy", "message": "the server cannot store events: No space left on device"}}

    with Link(server) as link:
        link.up(frame=link.source.frame(numbered(0, 100, padding=1000)))
        link.await_close()
    # That is room for a trial, but not for the frame.
    os.truncate(ballast, ballast.stat().st_size - 16384)
    wait_for(lambda: Page(server).total("tailrace_store_free_bytes") > 0)
    page = Page(server)
    assert page.total("tailrace_ready") == 0 and server.request("/healthz")[0] == 200
    assert page.total("tailrace_store_write_failures_total") == 1
    assert page.total("tailrace_refused_frames_total", reason="disk") == 1

    ballast.unlink()
    wait_for(lambda: readiness(server)[0] == 200, "it to notice the room")
    assert list((server.data / "segments").iterdir()) == []
    store(server, numbered(0, 100, padding=1000))


def test_a_segment_that_cannot_be_written_is_left_behind_before_it_is_ready_again(server):
    store(server, numbered(0, 100, padding=1000))
    segment, = (server.data / "segments").glob("*.seg")
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE,
                     (segment.stat().st_size, resource.RLIM_INFINITY))
    with Link(server) as link:
        link.up(frame=link.source.frame(numbered(100, 1)))
        link.await_close()
    wait_for(lambda: readiness(server)[0] == 200, "it to recover")
    store(server, numbered(100, 1))
    assert len(server.events()) == 101

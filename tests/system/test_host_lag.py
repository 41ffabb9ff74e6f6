"""`lag` in /api/v1/hosts. Each is bounded by the clock before and after its frame."""

import time

import pytest

from harness import wait_for
from wire import Link

SECOND = 10**9
HOUR = 3600 * SECOND


def lag(server):
    return server.get("/api/v1/hosts")["hosts"][0].get("lag")


def check_lag(server, link, events, since_ns):
    before = time.time_ns()
    link.store(events)
    assert before - since_ns <= lag(server) <= time.time_ns() - since_ns


def test_a_backlog_shows_as_a_lag_that_shrinks(server):
    now = time.time_ns()
    with Link(server) as link:
        for made in (now - 2 * HOUR, now - HOUR, now):
            check_lag(server, link, [{"time": made}, {"time": made - SECOND}], made)


def test_it_is_absent_until_a_streamed_frame_has_come_on_the_newest_link(server):
    with Link(server) as link:
        assert lag(server) is None
        link.store([{"time": time.time_ns(), "flight": True}])
        assert lag(server) is None
        link.store([{"time": time.time_ns()}])
        assert lag(server) >= 0
        with Link(server):
            assert lag(server) is None
    wait_for(lambda: not server.get("/api/v1/hosts")["hosts"][0]["connected"])
    assert lag(server) is None


def test_long_spans_snapshots_and_old_times_do_not_raise_it(server):
    now = time.time_ns()
    with Link(server) as link:
        check_lag(server, link, [{"kind": "span", "time": now - HOUR, "dur": HOUR}], now)
        before = lag(server)
        link.store([{"time": now - HOUR, "flight": True}])
        assert lag(server) == before
        check_lag(server, link, [{"time": now - HOUR}], now)


def test_a_time_in_the_future_is_no_lag_and_hides_none_later(server):
    old = time.time_ns() - HOUR
    with Link(server) as link:
        link.store([{"kind": "span", "time": 2**62, "dur": 2**62}])
        assert lag(server) == 0
        check_lag(server, link, [{"time": old}], old)


@pytest.mark.parametrize("offset", [HOUR, -HOUR])
@pytest.mark.parametrize("frame_comes_first", [False, True])
def test_it_is_corrected_by_the_clock_offset(server, offset, frame_comes_first):
    began = time.time_ns()
    events = [{"time": began + offset - 600 * SECOND}]
    with Link(server, hello=False) as link:
        link.up(hello={"host": "web1"})
        probe = link.down().clock_probe
        if frame_comes_first:
            link.store(events)
        link.up(clock={"probe": probe, "wall_ns": time.time_ns() + offset})
        if not frame_comes_first:
            link.store(events)
        wait_for(lambda: "clock_offset" in server.get("/api/v1/hosts")["hosts"][0])
        assert abs(lag(server) - 600 * SECOND) <= 2 * (time.time_ns() - began)


def test_an_old_time_on_a_link_that_was_seen_idle_counts_from_then(server):
    with Link(server, hello=False) as link:
        link.up(hello={"host": "web1"})
        for _ in range(2):
            probe = wait_for(lambda: link.down().clock_probe, "a probe")
            idle = time.time_ns()
            link.up(clock={"probe": probe, "wall_ns": idle})
        link.store([{"time": idle - HOUR}])
        error = server.get("/api/v1/hosts")["hosts"][0]["clock_error"]
        assert lag(server) <= time.time_ns() - idle + 2 * error + SECOND


def test_a_collector_that_sends_its_spool_after_an_outage_shows_its_age(server, collector):
    server.stop()
    began = time.time_ns()
    collector.emit([{"name": "spooled"}])
    spooled = time.time_ns()
    time.sleep(0.5)  # The outage.
    restarted = time.time_ns()
    server.start()
    wait_for(lambda: server.events("name=spooled"))
    error = wait_for(lambda: server.get("/api/v1/hosts")["hosts"][0].get("clock_error"))
    assert lag(server) <= time.time_ns() - began + error
    assert lag(server) >= restarted - spooled - error

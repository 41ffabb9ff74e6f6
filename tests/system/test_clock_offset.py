"""Each host's clock is compared with the server's. The result is shown, and changes no event."""

import time

import pytest

import scenarios
from harness import ASAN_BESIDE_FAKETIME, faketime_library, wait_for
from wire import T0, Link, numbered

SECOND = 10**9


def measured_host(server):
    return wait_for(lambda: [host for host in server.get("/api/v1/hosts")["hosts"]
                             if "clock_offset" in host], "a measurement")[0]


def test_a_collector_on_the_same_clock_is_within_the_error(server, collector):
    host = measured_host(server)
    assert abs(host["clock_offset"]) <= host["clock_error"] + 1000
    wait_for(lambda: "clock_offset" in collector.status())
    assert "Clock" in collector.ask("status").stdout and "clock" not in collector.log()


@pytest.mark.parametrize("seconds, words", [(90, "1m30s ahead of"), (-90, "1m30s behind")])
def test_a_host_with_a_wrong_clock_is_shown_and_its_times_are_kept(world, server, seconds, words):
    library = faketime_library()
    usual = dict(world.env)
    # A little more, so that the figure reads the same whatever the error.
    world.env.update(LD_PRELOAD=library, FAKETIME=f"{seconds * 1.003:+}",
                     FAKETIME_DONT_FAKE_MONOTONIC="1", ASAN_OPTIONS=ASAN_BESIDE_FAKETIME)
    collector = world.collector(server)
    world.env = usual
    host = measured_host(server)
    assert abs(host["clock_offset"] - seconds * 1.003 * SECOND) <= host["clock_error"] + 10**6
    wait_for(lambda: words in collector.log(), "a warning")
    assert words in collector.ask("status").stdout
    assert collector.status()["clock_offset"] * seconds > 89 * 90 * SECOND
    sample = 'tailrace_host_clock_offset_seconds{host="web1"} '
    metrics = server.request("/metrics")[1].decode()
    assert float(metrics.split(sample)[1].split()[0]) == pytest.approx(seconds, abs=1)

    before = time.time()
    scenarios.run(world, "numbered", 1, 1)
    after = time.time()
    collector.flush()
    assert len(server.events("name=numbered", from_=f"{before + seconds - 1:.0f}",
                             to=f"{after + seconds + 1:.0f}")) == 1


def test_a_collector_that_answers_no_probe_has_no_offset_and_a_false_reading_is_ignored(server):
    with Link(server) as link:
        link.up(clock={"probe": 99, "wall_ns": T0})
        link.store(numbered(0, 1))
        assert "clock_offset" not in server.get("/api/v1/hosts")["hosts"][0]
        assert b"tailrace_host_clock_offset_seconds{" not in server.request("/metrics")[1]

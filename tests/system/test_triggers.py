"""Triggers on real collectors, from the event to the snapshot."""

import time

import pytest

import flying
import scenarios
from fake_fleet import ns
from harness import wait_for


@pytest.fixture
def fleet(world, server):
    """Three hosts, each with a thousand flight events. None would drain by itself."""
    collectors = [flying.host(world, server, f"web{i}", flush_every="1h") for i in range(3)]
    for collector in collectors:
        flying.program(collector, "on_demand", 1000)
        collector.flush()
    assert flying.count(server, "not category=tailrace") == 0
    return collectors


def check_all_hosts_came_in_time(server, snapshot):
    assert {host: part["state"] for host, part in flying.parts(snapshot).items()} == {
        "web0": "complete", "web1": "complete", "web2": "complete"}
    assert flying.seconds_since(snapshot["to"]) < 5
    for i in range(3):
        assert flying.count(server, f"host=web{i} name=numbered flight=true") == 1000


def test_one_slow_span_brings_the_window_from_all_hosts(server, fleet):
    flying.add_trigger(server, fleet, when="name=slow dur>20ms", before="5m", after="500ms")
    flying.program(fleet[1], "slow", 30).step()
    snapshot = flying.await_only(server)
    check_all_hosts_came_in_time(server, snapshot)
    [span] = server.events("name=slow kind=span")
    assert (snapshot["trigger"], snapshot["event"]["time"]) == ("slow", span["time"])
    assert ns(snapshot["from"]) == scenarios.nanoseconds(span) - 300 * 10**9


def test_a_span_that_never_ends_does_too_and_fires_once(server, fleet):
    flying.add_trigger(server, fleet, when="name=query dur>300ms", before="5m", after="0s",
                       cooldown="1s")
    program = flying.program(fleet[2], "stuck")
    snapshot = flying.await_only(server)
    check_all_hosts_came_in_time(server, snapshot)
    assert snapshot["event"]["attrs"] == {"table": "carts"} and snapshot["event"]["dur"] > 3e8
    assert flying.count(server, "name=span.open host=web2") == 3

    time.sleep(2.2)
    program.step()
    fleet[2].flush()
    assert flying.take(server)["events"] == 3
    assert [each["cause"] for each in flying.listed(server)] == ["trigger", "request"]


def test_a_trigger_sees_streamed_events_everywhere_and_takes_only_from_where(world, server, fleet):
    streaming = flying.host(world, server, "db1", mode="stream")
    flying.add_trigger(server, [streaming], when="name=deadlock", where="host=web1", before="5m",
                       after="0s")
    streaming.emit([{"name": "deadlock"}])
    assert flying.parts(flying.await_only(server)).keys() == {"web1"}
    assert flying.count(server, "flight=true") == flying.count(server, "flight=true host=web1") > 0


def test_a_flood_of_matches_on_all_hosts_fires_once_per_cooldown(server, fleet):
    flying.add_trigger(server, fleet, when="name=numbered", before="1ms", after="0s", cooldown="1s")
    # A thousand events every millisecond or two, on each.
    floods = [flying.program(collector, "numbered", 1, 10**10, 1000, 1) for collector in fleet]
    for flood in floods:
        flood.release()
    marks = wait_for(lambda: (found := server.events("name=trigger"))[3:] and found)
    for flood in floods:
        flood.kill()
    times = [scenarios.nanoseconds(mark) for mark in marks]
    assert all(later - earlier >= 10**9 for earlier, later in zip(times, times[1:]))


def test_with_the_server_away_a_host_saves_its_own_window_through_restarts(world, server):
    collector = flying.host(world, server)
    flying.add_trigger(server, [collector], when="name=slow dur>20ms", before="5m", after="0s")
    server.stop()
    collector.stop()
    collector.start()
    flying.program(collector, "on_demand", 1000)
    flying.program(collector, "slow", 30).step()
    wait_for(lambda: collector.status()["events"] > 1000, "the window to be spooled")
    # The part is saved by the step that spools its mark, which ends before the next request.
    wait_for(lambda: collector.status()["events"] == 2 + 1001 + 1)
    collector.kill()
    collector.start()
    server.start()
    snapshot = flying.await_only(server)
    assert (snapshot["trigger"], snapshot["events"]) == ("slow", 1001)
    assert flying.count(server, "flight=true") == 1001
    assert flying.count(server, "name=snapshot") == 1


def test_a_stop_saves_what_it_has_of_a_window_that_has_yet_to_end(world, server):
    collector = flying.host(world, server)
    flying.add_trigger(server, [collector], when="name=go", after="1h")
    flying.program(collector, "on_demand", 100)
    collector.emit([{"name": "go"}])
    wait_for(lambda: flying.listed(server))
    collector.stop()
    assert flying.count(server, "flight=true") == 101
    assert flying.listed(server)[0]["state"] == "pending"


def test_with_the_server_away_a_host_ships_at_once_and_keeps_its_cooldown(world, server):
    collector = flying.host(world, server)
    flying.add_trigger(server, [collector], when="name=go", after="1h", cooldown="1h")
    server.stop()
    collector.emit([{"name": "go"}])
    wait_for(lambda: collector.status()["events"] == 1, "the event to be spooled")
    collector.kill()
    collector.start()
    collector.emit([{"name": "go"}])
    wait_for(lambda: collector.status()["events"] == 1, "the same snapshot to go on")
    server.start()
    assert len(wait_for(lambda: flying.listed(server))) == 1

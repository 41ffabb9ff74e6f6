"""The flight ring and its snapshots, from real programs to a real server."""

import signal
import time

import pytest

import flying
import scenarios
from fake_fleet import ns, post
from flying import MIB
from harness import SANITIZED, memory_kib, wait_for
from scrape import collector_url, fetch, samples

# What the collector may have beside its ring.
CONSTANT_KIB = 24 << 10


def stored_numbers(server, q=""):
    return sorted(event["attrs"]["n"] for event in server.events(f"name=numbered {q}"))


def metric(collector, name):
    return samples(fetch(collector_url(collector) + "/metrics")[1])["tailrace_collector_" + name]


def test_flight_events_stay_on_the_host_until_a_snapshot_brings_each_once(world, server):
    began_ns = time.time_ns()
    collector = flying.host(world, server, metrics_listen="127.0.0.1:0", flight_size="200KiB")
    program = flying.program(collector, "on_demand", 1000)
    collector.flush()
    assert [event["name"] for event in server.events()] == ["process.start"]

    ring = collector.status()["flight"]
    assert (ring["blocks"], ring["bytes"], ring["events"]) == (3, 3 << 16, 1000)
    assert began_ns < ns(ring["since"]) < scenarios.nanoseconds(server.events()[0])
    wait_for(lambda: server.get("/api/v1/hosts")["hosts"][0]["flight"]["events"] == 1000)
    assert (metric(collector, "flight_events"), metric(collector, "flight_used_bytes")) == (
        1000, ring["used_bytes"])
    assert not (collector.state / "notices").exists()

    first = flying.take(server)
    program.step()
    second = flying.take(server)
    assert (first["events"], second["events"]) == (1000, 1000)
    assert flying.parts(first)["web1"]["complete_from"] == ring["since"]
    assert stored_numbers(server, "flight=true") == list(range(2000))
    assert [mark["attrs"] for mark in server.events("name=snapshot flight=false")] == [
        {"snapshot": snapshot["id"], "events": 1000, "complete_from": ns(ring["since"])}
        for snapshot in (first, second)]
    assert scenarios.losses(server) == {}


def test_a_snapshot_takes_only_what_overlaps_its_window_and_is_where_it_says(world, server):
    collector = flying.host(world, server)
    now = time.time()
    collector.emit([{"name": name, "service": service, "time": now - age, "dur": dur}
                    for name, service, age, dur in [("old", "shop", 900, "1s"),
                                                    ("long", "shop", 900, "899s"),
                                                    ("new", "shop", 1, "0s"),
                                                    ("other", "bank", 1, "0s"),
                                                    ("future", "shop", -900, "0s")]])
    flying.take(server, where="service=shop", before="5m")
    assert [event["name"] for event in server.events("flight=true")] == ["long", "new"]
    assert flying.take(server, before="1h")["events"] == 2
    assert {event["name"] for event in server.events("flight=true")} == {
        "old", "long", "new", "other"}


@pytest.mark.parametrize("size, cause", [("63KiB", "at least 64KiB"), ("900TiB", "cannot give")])
def test_a_ring_that_cannot_be_is_refused(world, size, cause):
    result = world.tailrace("collector", "--flight-size", size, check=False)
    assert result.returncode == 2 and "--flight-size" in result.stderr and cause in result.stderr


def test_spans_that_are_still_open_come_as_marks(world, server):
    collector = flying.host(world, server)
    program = flying.program(collector, "stuck")
    flying.program(collector, "stuck", service="bank")
    snapshot = flying.take(server, where="service=shop")
    marks = {mark["attrs"]["span"]: mark for mark in server.events("name=span.open")}
    assert marks.keys() == {"job", "request", "query"} and snapshot["events"] == 3

    program.step()
    flying.take(server, where="service=shop")
    spans = {span["name"]: span for span in server.events("kind=span")}
    assert flying.count(server, "name=span.open") == 3
    for name, mark in marks.items():
        span = spans[name]
        since = scenarios.nanoseconds(span)
        assert scenarios.nanoseconds(mark) == ns(snapshot["to"]) - 1
        assert (mark["kind"], mark["category"], mark["flight"]) == ("mark", "tailrace", True)
        assert "dur" not in mark
        for field in ["service", "pid", "tid", "trace", "id", "parent"]:
            assert mark.get(field) == span.get(field)
        assert mark["attrs"] == {
            **span.get("attrs", {}), "span": name, "span_category": span["category"],
            "since": since, "open_ns": scenarios.nanoseconds(mark) - since,
            "snapshot": snapshot["id"]}
    assert marks["query"]["attrs"]["table"] == "carts" and "trace" in marks["query"]


def test_each_of_a_thousand_idle_threads_has_its_mark_with_a_small_spool_too(world, server):
    collector = flying.host(world, server, spool_size="64KiB")
    flying.program(collector, "idle_in_spans", 1000)
    written = flying.fill(collector, MIB)
    assert flying.take(server)["events"] == 1000 + written
    assert len({mark["tid"] for mark in server.events("name=span.open")}) == 1000
    assert stored_numbers(server) == list(range(written))


@pytest.mark.long
# The large ring is there to show its memory, which a sanitizer's run does not measure.
@pytest.mark.parametrize("mib", [1, 33 if SANITIZED else 257])
def test_a_ring_filled_twice_over_takes_its_size_and_exports_as_one_trace(world, server, mib):
    collector = flying.host(world, server, flight_size=f"{mib}MiB")
    assert SANITIZED or memory_kib(collector.pid) < CONSTANT_KIB
    written = flying.fill(collector, 2 * mib * MIB)
    ring = collector.status()["flight"]
    assert ring["blocks"] == 16 * mib and 0.85 * mib * MIB < ring["used_bytes"] <= mib * MIB

    snapshot = flying.take(server, before="1h")
    assert SANITIZED or memory_kib(collector.pid) < (mib << 10) + CONSTANT_KIB
    assert flying.check_export(server, snapshot, written) == ring["events"]
    assert flying.parts(snapshot)["web1"]["complete_from"] == ring["since"]
    assert scenarios.losses(server) == {}


def test_a_hundred_snapshots_leave_memory_where_it_was(world, server):
    collector = flying.host(world, server, flight_size="1MiB")
    flying.fill(collector, 2 * MIB)
    flying.program(collector, "stuck")
    programs = [flying.program(collector, "on_demand", 2000, service=name) for name in "ab"]

    def take_many(count):
        for i in range(count):
            for program in programs:
                program.step()
            assert flying.take(server, where="service!=b" if i % 2 else "all")["events"] > 2000
        return memory_kib(collector.pid)

    before = take_many(10)
    assert take_many(100) < before + 1024 or SANITIZED


def test_overlapping_snapshots_of_three_hosts_store_nothing_twice(world, server):
    collectors = [flying.host(world, server, f"web{i}") for i in range(3)]
    programs = [flying.program(collector, "on_demand", 5000) for collector in collectors]
    pending = []
    for where in ["host=web0", "service=shop", "host!=web2", "all"]:
        for program in programs:
            program.step()
        pending.append(post(server, "snapshots", where=where))
    assert sum(flying.await_state(server, each)["events"] for each in pending) == 75000
    for i in range(3):
        assert stored_numbers(server, f"host=web{i}") == list(range(25000))


def begin_against_a_frozen_server(server, collector):
    """Has a large snapshot get as far as it can while nothing is acknowledged."""
    flying.add_trigger(server, [collector], when="name=go", before="1h", after="0s")
    server.process.send_signal(signal.SIGSTOP)
    collector.emit([{"name": "go"}])
    wait_for(lambda: collector.status()["spool"]["bytes"] > MIB, "the snapshot to begin")


@pytest.mark.alone
def test_a_large_snapshot_holds_up_neither_live_events_nor_a_small_one(world, server):
    collector = flying.host(world, server, metrics_listen="127.0.0.1:0")
    written = flying.fill(collector, 16 * MIB)
    flying.add_trigger(server, [collector], "small", when="service=live name=numbered",
                       where="service=live", after="0s")
    begin_against_a_frozen_server(server, collector)
    flying.program(collector, "on_demand", 1, service="live")
    wait_for(lambda: metric(collector, "pending_snapshots") == 2, "the small snapshot")
    # Between two requests it looks into one batch at least, and the ring has fewer than these.
    for _ in range(60):
        assert collector.status()["spool"]["bytes"] < 4 * MIB
    server.process.send_signal(signal.SIGCONT)

    stream = server.subscribe(q=f"n={written // 2} or service=live name!=trigger", from_=0)
    assert [(event["service"], event["name"]) for event in stream.take(3)] == [
        ("live", "process.start"), ("live", "numbered"), ("shop", "numbered")]


def test_a_collector_killed_during_a_snapshot_stores_nothing_twice(world, server):
    collector = flying.host(world, server)
    flying.program(collector, "stuck")
    written = flying.fill(collector, 16 * MIB)
    begin_against_a_frozen_server(server, collector)
    collector.kill()
    server.process.send_signal(signal.SIGCONT)
    collector.start()
    wait_for(lambda: [each for each in flying.listed(server)
                      if flying.parts(each)["web1"]["state"] == "lost"], "the host's answer")
    flying.take(server, before="1h")
    numbers = stored_numbers(server)
    assert 0 < len(numbers) < written and numbers == list(range(len(numbers)))
    assert flying.count(server, "name=span.open") == 3


def test_with_the_server_away_a_snapshot_takes_half_of_the_spool_and_then_goes_on(world, server):
    collector = flying.host(world, server, spool_size="8MiB", metrics_listen="127.0.0.1:0")
    written = flying.fill(collector, 12 * MIB)
    flying.add_trigger(server, [collector], when="name=go", before="1h", after="0s")
    server.stop()
    collector.emit([{"name": "go"}])
    wait_for(lambda: collector.status()["spool"]["bytes"] > 3 * MIB, "the spool to fill")
    assert metric(collector, "pending_snapshots") == 1
    assert collector.status()["spool"]["bytes"] <= 4 * MIB
    server.start()
    assert flying.await_only(server)["events"] == written + 1
    assert stored_numbers(server) == list(range(written))


def test_a_ring_that_overtakes_a_snapshot_says_from_when_it_is_complete(world, server):
    collector = flying.host(world, server, flight_size="8MiB", flush_every="10ms")
    written = flying.fill(collector, 7 * MIB)
    begin_against_a_frozen_server(server, collector)
    later = flying.program(collector, "noisy", 5000, service="later")
    later.step()
    wait_for(lambda: [p for p in collector.status()["processes"] if p["events"] == 5000])
    since = collector.status()["flight"]["since"]
    server.process.send_signal(signal.SIGCONT)
    assert flying.parts(flying.await_only(server))["web1"]["complete_from"] == since
    assert len(stored_numbers(server)) < written
    rest = [event["attrs"]["n"] for event in server.events("name=numbered", from_=since)]
    assert rest and rest == list(range(written - len(rest), written))


def test_the_start_of_a_window_is_saved_before_its_end_can_overwrite_it(world, server):
    collector = flying.host(world, server, flight_size="1MiB")
    flying.add_trigger(server, [collector], when="name=go", where="service=early", after="1h")
    flying.program(collector, "on_demand", 100, service="early")
    collector.emit([{"name": "go"}])
    wait_for(lambda: flying.count(server, "flight=true") == 100, "the start of the window")
    flying.fill(collector, 2 * MIB)
    assert stored_numbers(server) == list(range(100))
    assert flying.listed(server)[0]["state"] == "pending"


def test_a_full_spool_does_not_stop_the_ring(world, server):
    collector = flying.host(world, server, spool_size="64KiB", flush_every="20ms")
    post(server, "recordings", name="live", where="service=live")
    wait_for(lambda: len(collector.status()["recordings"]) == 2, "the recording")
    server.stop()
    streaming = flying.program(collector, "noisy", 500, service="live")
    streaming.step()
    wait_for(lambda: collector.status()["spool"]["full"], "the spool to fill")
    program = flying.program(collector, "on_demand", 1000)
    program.step()
    wait_for(lambda: collector.status()["flight"]["events"] == 2000, "the ring to fill")
    server.start()
    collector.flush()
    assert flying.take(server, where="service=shop", before="1h")["events"] == 2000
    assert stored_numbers(server, "service=shop") == list(range(2000))
    assert stored_numbers(server, "service=live") == list(range(500))
    assert flying.count(server, "name=process.start") == 2 and scenarios.losses(server) == {}


def test_a_host_that_was_offline_delivers_its_part_when_it_returns(world, server):
    collectors = [flying.host(world, server, f"web{i}") for i in range(3)]
    for collector in collectors:
        flying.program(collector, "on_demand", 100)
        collector.flush()
    collectors[2].process.send_signal(signal.SIGSTOP)
    server.stop()
    server.start()
    for collector in collectors[:2]:
        wait_for(lambda: collector.flush() or collector.status()["link"]["connected"])
    snapshot = flying.await_state(server, post(server, "snapshots"), "partial")
    assert snapshot["missing"] == ["web2"]
    collectors[2].process.send_signal(signal.SIGCONT)
    assert flying.await_state(server, snapshot)["events"] == 300
    assert stored_numbers(server, "host=web2") == list(range(100))


def test_a_crash_saves_the_seconds_before_it_on_its_host_once_a_minute(world, server):
    collector, other = flying.host(world, server), flying.host(world, server, "web2")
    flying.program(other, "on_demand", 10)
    flying.program(collector, "on_demand", 10, service="bank").finish()
    collector.flush()
    assert flying.listed(server) == []

    flying.program(collector, "stuck").kill()
    snapshot = flying.await_only(server)
    assert (snapshot["cause"], snapshot["event"]["service"]) == ("crash", "shop")
    assert ns(snapshot["to"]) - ns(snapshot["from"]) == 30 * 10**9
    assert flying.parts(snapshot).keys() == {"web1"}
    assert flying.count(server, "unfinished=true flight=true") == 3
    assert stored_numbers(server) == list(range(10))

    flying.program(collector, "stuck").kill()
    collector.flush()
    flying.program(collector, "stuck", service="bank").kill()
    wait_for(lambda: len(flying.listed(server)) > 1)
    assert [each["event"]["service"] for each in flying.listed(server)] == ["shop", "bank"]


@pytest.mark.parametrize("options", [{"crash_snapshot": 0}, {"mode": "stream"}])
def test_a_crash_saves_nothing_if_that_is_off_or_the_ring_is_empty(world, server, options):
    collector = flying.host(world, server, **options)
    flying.program(collector, "stuck").kill()
    collector.flush()
    collector.stop()
    assert flying.count(server, "name=process.exit clean=false") == 1
    assert flying.listed(server) == [] and flying.count(server, "name=snapshot") == 0


def test_a_crash_from_before_the_start_brings_what_its_pool_held(world, server):
    collector = flying.host(world, server)
    collector.stop()
    flying.program(collector, "on_demand", 100).kill()
    collector.start()
    snapshot = flying.await_only(server)
    [part] = snapshot["hosts"]
    assert ns(part["complete_from"]) == ns(snapshot["to"]) - 1
    assert stored_numbers(server) == list(range(100))


def test_a_stop_finishes_the_snapshot_of_a_crash_that_it_finds(world, server):
    collector = flying.host(world, server, flush_every="1h")
    flying.program(collector, "on_demand", 100).kill()
    collector.stop()
    assert flying.await_only(server)["events"] == 100

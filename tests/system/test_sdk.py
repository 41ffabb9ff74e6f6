"""What a program records through the SDK is what comes back."""

import re
import time

import pytest

import scenarios
from harness import wait_for
from scenarios import SCENARIO, SCENARIO_STATIC, Paused, by_name, losses, nanoseconds

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.alone
def test_a_lone_event_reaches_a_subscriber_within_the_flush_interval(world, server, collector):
    # The middle of three, so that one hiccup of a shared disk does not decide. The benchmark
    # prints the worst of more.
    assert 0 < sorted(scenarios.lone_event_delays_s(world, server, 3))[1] < 1.1


@pytest.mark.parametrize("program", [SCENARIO, SCENARIO_STATIC], ids=["shared", "static"])
def test_every_kind_of_event_comes_back_exactly(world, server, program):
    collector = world.collector(server, labels="zone=a, version=host")
    before = time.time_ns()
    scenarios.run(world, "kinds", program=program, TAILRACE_SERVICE="shop",
                  TAILRACE_LABELS="version=1.4")
    after = time.time_ns()
    events = by_name(server, collector)

    outer = events["outer"]
    assert outer == {
        "time": outer["time"], "dur": outer["dur"], "pid": outer["pid"], "tid": outer["pid"],
        "kind": "span", "name": "outer", "category": "db", "host": "web1", "service": "shop",
        "thread": "the main thread", "labels": {"zone": "a", "version": "1.4"},
        "attrs": {"least": -2**63, "greatest": 2**63 - 1, "ratio": 0.1, "cached": True,
                  "table": 'café "\ufffd"'},
    }
    inner = events["inner"]
    assert inner["dur"] >= 20_000_000 and "attrs" not in inner
    assert before < nanoseconds(outer) <= nanoseconds(inner)
    assert nanoseconds(inner) + inner["dur"] <= nanoseconds(outer) + outer["dur"] < after
    assert events["made at run time"]["attrs"] == {"null": ""}
    assert (events["miss"]["kind"], events["mark"]["category"]) == ("mark", "run")
    assert events["hit"]["attrs"] == {"key": "abc", "hot": False}
    counters = {name: e["value"] for name, e in events.items() if e["kind"] == "counter"}
    assert repr(counters) == repr({"depth": 2**63 - 1, "load": 2.5, "int": 7, "double": -0.25})

    own = by_name(server, collector, "category=tailrace")
    assert set(own) == {"process.start", "process.exit"}
    assert own["process.exit"]["attrs"] == {"clean": True}
    assert own["process.start"]["time"] <= outer["time"] < own["process.exit"]["time"]


def test_a_trace_flows_in_through_children_and_threads_and_out(world, server, collector):
    outgoing = scenarios.run(world, "trace").strip()
    events = by_name(server, collector, "category=test name!=root")
    request, child, job = events["request"], events["child"], events["job"]
    assert (request["trace"], request["parent"]) == (TRACE, "00f067aa0ba902b7")
    assert (child["trace"], child["parent"]) == (TRACE, request["id"])
    assert outgoing == f"00-{TRACE}-{child['id']}-01"
    assert (events["inside"]["trace"], events["inside"]["parent"]) == (TRACE, child["id"])
    assert (job["parent"], job["attrs"]) == (child["id"], {"status": 200, "async": True})
    assert job["thread"] == "worker-2" and job["tid"] != child["tid"]
    assert (events["worker"]["trace"], events["worker"]["parent"]) == (TRACE, job["id"])
    assert "trace" not in events["outside"]
    roots = server.events("name=root")
    assert len({root["trace"] for root in roots} - {TRACE}) == 7
    assert not any("parent" in root for root in roots)


def test_only_the_flags_that_w3c_defines_are_passed_on(world):
    for version, flags, passed in [("00", "ff", "03"), ("00", "fc", "00"), ("01", "09-more", "01")]:
        header = f"{version}-{TRACE}-00f067aa0ba902b7-{flags}\n"
        outgoing = world.run([scenarios.SCENARIO, "serve"], input=header).stdout
        assert re.fullmatch(f"00-{TRACE}-[0-9a-f]{{16}}-{passed}\n", outgoing)


def test_category_switches_reach_starting_and_running_programs(world, server):
    collector = world.collector(server, categories="http")
    program = Paused(world, "categories")
    for categories in ["all", "all,-http", "none"]:
        collector.stop()
        collector.start(categories=categories)
        collector.flush()
        program.step()
    program.finish()
    collector.flush()

    events = server.events("not category=tailrace")
    assert sorted((event["attrs"]["round"], event["name"]) for event in events) == [
        (0, "request"),
        (1, "fetch"), (1, "mark"), (1, "query"), (1, "request"),
        (2, "fetch"), (2, "mark"), (2, "query"),
    ]
    # The attributes of a span that is off must not land on the one around it.
    assert server.events("name=request of_db=true") == []
    assert losses(server) == {}


def test_misuse_and_excess_are_harmless_and_visible(world, server, collector):
    scenarios.run(world, "misuse", 1000)
    events = by_name(server, collector, "not category=tailrace name!=deep")
    assert events["x" * 1024]["attrs"] == {"tailrace.truncated": True}
    fitting = {"x" * (i + 1): i for i in range(77)}
    assert events["many"]["attrs"] == {**fitting, "tailrace.truncated": True}
    assert events["full"]["attrs"] == {**fitting, "y": 77}
    assert events["over"]["attrs"] == {**fitting, "tailrace.truncated": True}
    assert events["mixed"]["attrs"] == {"a": 1, "x" * 255: 2, "b": "3", "c": 4,
                                        "tailrace.truncated": True}
    assert events["long"]["attrs"]["tailrace.truncated"] and events["long"]["trace"] == TRACE
    assert events["long"]["attrs"]["status"] == 500
    assert re.fullmatch("x{3800,4000}", events["long"]["attrs"]["text"])
    assert events["again"]["attrs"] == {"even": 9998, "odd": 9999}
    unfinished = {name for name, event in events.items() if event.get("unfinished")}
    assert unfinished == {"jumped", "left open"}
    deep = len(server.events("name=deep not unfinished=true"))
    assert deep > 100 and losses(server) == {"too_deep": 1000 - deep}


def test_init_overrides_the_environment_and_refuses_what_it_cannot_do(world, server, collector):
    Paused(world, "init", TAILRACE_SERVICE="ignored")
    collector.flush()
    [event] = server.events("name=numbered")
    assert (event["service"], event["labels"]) == ("shop", {"version": "1.4"})
    assert event["attrs"] == {"n": 1}
    assert [process["blocks"] for process in collector.status()["processes"]] == [16]


@pytest.mark.parametrize("size, blocks", [
    ("1.5 mib", 24), ("1MB", 15), ("2Mi", 32), ("4096", 256), ("1B", 256), ("1MiB x", 256)])
def test_a_pool_size_is_read_as_typed_or_reported(world, server, collector, size, blocks):
    Paused(world, "on_demand", 1, TAILRACE_POOL_SIZE=size)
    start = by_name(server, collector, "name=process.start")["process.start"]
    assert [process["blocks"] for process in collector.status()["processes"]] == [blocks]
    assert ("TAILRACE_POOL_SIZE" in str(start.get("attrs"))) == (blocks == 256)


def test_times_and_durations_beyond_32_bits_of_microseconds(world, server, collector):
    day_s = 86400
    before_ns = time.time_ns()
    scenarios.run(world, "old_span", day_s)
    after_ns = time.time_ns()
    exact = {"time": "2100-01-02T03:04:05.123456789Z", "name": "exact", "dur": 2**62 + 1,
             "attrs": {"big": 2**63 - 1, "small": -2**63, "odd": 2**53 + 1}}
    collector.emit([exact])
    events = by_name(server, collector)
    assert {key: events["exact"][key] for key in exact} == exact
    assert events["old"]["dur"] == pytest.approx(day_s * 1e9, rel=1e-3)
    ended_ns = nanoseconds(events["old"]) + events["old"]["dur"]
    assert before_ns + 200_000_000 < ended_ns < after_ns


def test_a_filling_pool_is_drained_before_the_interval(world, server):
    collector = world.collector(server, flush_every="1h")
    collector.flush()
    Paused(world, "on_demand", 10000, TAILRACE_POOL_SIZE="1MiB")
    assert wait_for(lambda: server.get("/api/v1/events", q="name=numbered", limit=1)["events"])

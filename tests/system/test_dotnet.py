"""What a .NET process does arrives as events, with the real runtime."""

import re
import statistics
import time

import pytest

from dotnet import Attachment, Program, await_events, in_method, named_share, of_name, weight
from harness import PATIENCE_S, TAILRACE
from importing import load, profile
from scenarios import nanoseconds

MS = 1_000_000


def follow_until(stream, name, method):
    events = []
    deadline = time.monotonic() + PATIENCE_S
    while not in_method(events, name, method):
        assert time.monotonic() < deadline, f"no {name} in {method}"
        events += stream.message()["events"]
    return events


def under(events, method):
    return [event for event in events if method in event.get("stack", [])]


def test_a_subscriber_sees_each_profile_while_the_program_runs(world, server, collector, dotnet):
    program = Program(world, dotnet)
    stream = server.subscribe(q="kind=sample")
    attachment = Attachment(world, program.pid)
    waited_ns = program.do("waits 50")
    allocated = program.do("allocate 100")
    spun_ns = program.do("hot 1000")
    program.do("throws 100")
    program.do("library 500")
    program.do("collect 20")
    events = follow_until(stream, "wall", "System.Threading.Thread.Sleep")
    while not under(events, "Scenario.Work.Collect"):
        events += follow_until(stream, "wall", "System.Threading.Thread.Sleep")

    waits = in_method(events, "contention", "Scenario.Work.WaitForLock")
    assert len(waits) == pytest.approx(50, rel=0.1)
    assert weight(waits) == pytest.approx(waited_ns, rel=0.1)
    assert all(wait["dur"] == wait["value"] and wait["tid"] == program.pid for wait in waits)
    assert [(e["attrs"]["type"], e["attrs"]["message"])
            for e in in_method(events, "exception", "Scenario.Work.Reserve")] == [
        ("Scenario.OutOfStockException", f"café {item} is sold out") for item in range(100)]
    allocations = in_method(events, "alloc", "Scenario.Work.Allocate")
    assert weight(allocations) == pytest.approx(allocated, rel=0.1)
    assert {event["attrs"]["type"] for event in allocations} == {"System.Byte[]"}
    for name in ["cpu", "wall"]:
        assert weight(in_method(events, name, "Scenario.Work.Hot")) == pytest.approx(
            spun_ns, rel=0.1)
    waiting = under(events, "Scenario.Work.WaitForLock")
    assert weight(of_name(waiting, "wall")) == pytest.approx(waited_ns, rel=0.15)
    assert weight(of_name(waiting, "cpu")) < waited_ns / 10
    assert named_share(events) >= 0.99
    assert {(e["service"], e["labels"]["assembly"]) for e in events} == {("dotnet", "Scenario")}
    assert re.search(r" 100 exception\b.*; [12] rundowns?\n", attachment.detach())
    program.finish()


def test_a_frame_that_no_rundown_lists_has_its_assembly(world, server, collector, dotnet):
    program = Program(world, dotnet)
    program.ask("listen")
    Attachment(world, program.pid, "--profile", "wall")
    samples = await_events(server, "name=wall", 500)
    waits = under(samples, "System.Net.Sockets.SocketAsyncEngine.EventLoop")
    leaves = {wait["stack"][0] for wait in waits}
    assert leaves and leaves <= {"[System.Net.Sockets.dll]", "Interop+Sys.WaitForSocketEvents"}


def test_an_await_that_passes_an_exception_on_is_the_leaf(world, server, collector, dotnet):
    program = Program(world, dotnet)
    Attachment(world, program.pid, "--profile", "exception")
    program.do("awaits")
    *_, last = await_events(server, 'name=exception stack=~"Awaits>d_"')
    assert re.fullmatch(r"Scenario.Work\+<Awaits>d__\d+.MoveNext", last["stack"][0])


def test_activities_collections_and_counters_need_no_sampler(world, server, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid, "--profile", "none")
    before_ns = time.time_ns()
    trace, request_id, query_id = program.ask("activities").split()
    after_ns = time.time_ns()
    last = program.do("collect 2")
    await_events(server, "kind=counter name=working-set category=System.Runtime value>0")
    assert "rundown" not in attachment.detach()
    collector.flush()

    request, query = server.events(f"trace={trace}")
    assert (request["name"], request["id"], request.get("parent")) == ("checkout", request_id, None)
    assert (query["name"], query["id"], query["parent"]) == ("query", query_id, request_id)
    assert request["category"] == query["category"] == "Scenario.Cart"
    assert request["attrs"] == {
        "otel.kind": "server", "http.route": "/cart, [1]", "items": 3, "async": True}
    assert query["attrs"] == {"otel.kind": "internal", "otel.status": "error",
                              "otel.status_message": "no rows", "async": True}
    assert 30 * MS <= query["dur"] <= request["dur"]
    assert before_ns - MS < nanoseconds(request) < after_ns - request["dur"] + MS

    first, second = server.events(f"category=gc name=GC number>={last - 1}")
    assert first["attrs"] == {
        "number": last - 1, "generation": 2, "reason": "Induced", "type": "blocking"}
    assert second["attrs"]["number"] == last
    assert any(0 <= nanoseconds(first) - nanoseconds(pause) <= pause["dur"] - first["dur"]
               for pause in server.events('category=gc name="GC pause"'))
    assert server.events("kind=sample") == []
    program.finish()


def test_an_event_source_gives_marks_by_its_keywords_and_level(world, server, collector, dotnet):
    program = Program(world, dotnet)
    program.do("events 0")
    for providers, expected in [("scenario-shop", []),
                                ("Scenario-Shop:0x1:5", ["Ordered", "Shipped"]),
                                ("Scenario-Shop:3:Informational", ["Ordered", "Shipped"]),
                                ("Scenario-Shop:0x2, Scenario-Nested",
                                 ["Weighed", "Packed", "Labelled"])]:
        earlier = len(server.events("kind=mark category=~Scenario"))
        attachment = Attachment(world, program.pid, "--profile", "none", "--providers", providers)
        program.do("events 1")
        if "Weighed" in expected:
            stock = await_events(server, "kind=counter name=stock")[0]
        assert ("wrote no event" in attachment.detach()) == (expected == [])
        collector.flush()
        marks = server.events("kind=mark category=~Scenario")
        assert [mark["name"] for mark in marks[earlier:]] == expected
    fields = {mark["name"]: mark["attrs"] for mark in marks}
    assert fields["Ordered"] == {
        "item": "thé 🍵", "number": 0, "price": 2.5, "gift": True, "big": -2**63,
        "key": "00112233-4455-6677-8899-aabbccddeeff"}
    assert fields["Packed"] == {"sizes": "[1,2,3]", "fragile": True, "note": "top"}
    assert fields["Labelled"] == {"Box": '{"Width":4,"Open":false}', "Count": 2}
    assert (stock["category"], stock["value"], stock["unit"]) == ("Scenario-Shop", 12.5, "t")
    assert server.events("name=unused") == []


def test_a_longer_interval_gives_fewer_samples_of_the_same_weight(world, server, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid, "--profile", "cpu", "--sample-every", "20ms")
    spun_ns = program.do("hot 1000")
    program.do("throws 5")
    attachment.detach()
    collector.flush()
    events = server.events("kind=sample")
    assert {event["name"] for event in events} == {"cpu", "wall"}
    assert server.events("name=profilers cpu=on wall=on")
    hot = in_method(events, "cpu", "Scenario.Work.Hot")
    assert len(hot) < spun_ns / (18 * MS)
    assert weight(hot) == pytest.approx(spun_ns, rel=0.1)


@pytest.mark.parametrize("form", ["dotnet", "own host", "script"])
def test_run_samples_from_before_main(world, server, collector, dotnet, form):
    command = {"dotnet": dotnet.command, "own host": [dotnet.own_host],
               "script": ["sh", "-c", '"$@"; exit $?', "sh", *dotnet.command]}[form]
    program = Program(world, dotnet, [TAILRACE, "run", "--profile", "all", "--service", "shop",
                                      "--"], command)
    program.do("hot 300")
    program.finish()
    q = f"service=shop pid={program.pid}"
    assert await_events(server, f"{q} name=process.exit")[0]["attrs"] == {"clean": True}
    samples = server.events(f"{q} name=wall tid={program.pid}")
    assert not any(frame.startswith("Scenario.") for frame in samples[0]["stack"])
    assert under(samples, "Scenario.Program.Main")
    assert named_share(samples) >= 0.99
    assert len(server.events(f"{q} name=exception type=Scenario.OutOfStockException")) == 1
    # Each weighs the time since the one before, so none is missing.
    times = [nanoseconds(sample) for sample in under(samples, "Scenario.Work.Hot")]
    assert statistics.median(b - a for a, b in zip(times, times[1:])) == pytest.approx(
        statistics.median(s["value"] for s in under(samples, "Scenario.Work.Hot")), rel=0.1)


def test_run_follows_children_and_writes_a_file_with_no_server(world, server, dotnet):
    path = world.path / "throws.ndjson"
    program = Program(world, dotnet, [TAILRACE, "run", "--profile", "exception", "-o", path, "--"])
    child = program.do("child")
    program.process.communicate("throws 2\nexit 0\n", PATIENCE_S)
    assert program.process.returncode == 0
    load(server, path.read_bytes())
    for pid, count in [(program.pid, 2), (child, 3)]:
        throws = profile(server, "exception", f"pid={pid} type=Scenario.OutOfStockException")
        hottest = max(throws["functions"], key=lambda function: function["self"])
        assert (hottest["name"], hottest["self"]) == ("Scenario.Work.Reserve", count)


def test_attach_refuses_what_it_cannot_give(world, server, collector, dotnet):
    program = Program(world, dotnet)
    silent = Program(world, dotnet, DOTNET_EnableDiagnostics="0")
    for arguments, words in [
            ([program.pid, "--profile", "heap"], "'heap' has no events in .NET"),
            ([program.pid, "--providers", "Shop:zz"], "keywords of 'Shop:zz' are not a hex"),
            ([server.pid, "--providers", "Shop"], "--providers is for .NET"),
            ([server.pid, "--profile", "wall"], "'wall' is for .NET"),
            ([silent.pid, "--profile", "alloc"], "DOTNET_EnableDiagnostics is 0")]:
        result = world.tailrace("attach", *arguments, check=False)
        assert result.returncode != 0 and words in result.stderr, result.stderr
    Attachment(world, program.pid, "--profile", "none")
    assert "already traced" in world.tailrace("attach", program.pid, check=False).stderr

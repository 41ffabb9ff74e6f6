"""What 0.1.0 left on a host is delivered whole: a collector's state, and programs' pools."""

import collections
import struct

import pytest

import flying
from fake_fleet import ns
from harness import wait_for
from stored import story
from stored.kept import check_program, unpack
from stored.story import MS

# Of struct pool_profile's reports, in the order of enum pool_profiler.
SAMPLE_COUNTS_AT = 12288 + 256 + 16
PROFILERS = ["cpu", "contention", "blocked", "alloc", "heap", "exception"]


def test_a_spool_a_plan_a_firing_and_a_half_drained_pool(world, server):
    notes = unpack("host", world.path)
    server.stop()
    collector = world.collector(server, run_dir=world.path / "run")
    status = collector.status()
    assert status["triggers"] == ["slow"]
    [_, cart] = status["recordings"]
    assert cart.items() >= {
        **story.RECORDINGS[0], "categories": "db,http", "sample_every": MS}.items()

    server.start()
    collector.flush()
    assert server.events("service=jobs", frames="true") == story.SPOOLED
    # This pool has the CPU's ticks, which another machine takes at its own rate. So no times.
    check_program(server, notes["pid"])
    snapshot = flying.await_only(server)
    assert (snapshot["trigger"], snapshot["where"]) == ("slow", "service=till")
    assert snapshot["event"].items() >= story.CHECKOUT.items()
    assert ns(snapshot["event"]["time"]) - ns(snapshot["from"]) == 20_000 * MS
    assert list(collector.run_dir.glob("*.pool")) == []
    assert "corrupt" not in collector.log() and "damaged" not in collector.log()


def drain(world, server):
    collector = world.collector(server, run_dir=world.path / "run")
    wait_for(lambda: not list(world.path.glob("run/*.pool")), "the pool to be drained")
    collector.flush()


def test_the_pool_of_a_killed_program_with_the_agent(world, server):
    notes = unpack("profiled", world.path / "run")
    [path] = world.path.glob("run/*.pool")
    with open(path, "rb") as pool:
        header = pool.read(1 << 16)
    counts = {name: struct.unpack_from("<Q", header, SAMPLE_COUNTS_AT + 256 * i)[0]
              for i, name in enumerate(PROFILERS)}
    drain(world, server)
    check_program(server, notes["pid"])

    [query], [timed] = server.events("name=query"), server.events("name=timed")
    before, after = timed["attrs"]["before"], timed["attrs"]["after"]
    assert before - MS < ns(query["time"]) < ns(query["time"]) + query["dur"] < after + MS
    assert query["dur"] > 19 * MS

    samples = collections.defaultdict(list)
    for sample in server.events("kind=sample", frames="true"):
        samples[sample["name"]].append(sample)
    assert {name: len(each) for name, each in samples.items()} == counts
    assert {(tuple(each["spans"]), each["unit"]) for each in samples["cpu"]} == {
        (("feeding",), "nanoseconds")}
    assert [each["value"] for each in samples["alloc"] + samples["heap"]] == [
        8 << 20, 8 << 20, -8 << 20]
    [wait] = samples["contention"]
    assert (wait["attrs"]["holder"], wait["spans"]) == (notes["pid"], ["locking"])
    assert [wait["dur"], wait["value"]] == pytest.approx([200 * MS] * 2, rel=0.1)
    [throw] = samples["exception"]
    assert throw["attrs"] == {"type": "shop::sold_out", "tailrace.partial_stack": True}
    assert len(throw["frames"]) == 400
    for frame in throw["frames"]:
        assert (frame["module"], frame["build_id"]) == ("/srv/shop", notes["build_id"])
        assert int(frame["address"], 16) in range(*notes["throw_from"])
    report = server.events("name=profilers")[-1]["attrs"]
    assert {name: report[f"{name}.samples"] for name in PROFILERS} == counts


def test_the_pool_of_a_traced_dotnet_process(world, server):
    notes = unpack("dotnet", world.path / "run")
    drain(world, server)
    throws = server.events("kind=sample")
    assert [throw["attrs"]["message"] for throw in throws] == [
        f"café {item} is sold out" for item in [0, 1, 2, 0]]
    for throw in throws:
        assert (throw["name"], throw["pid"]) == ("exception", notes["pid"])
        assert throw["attrs"]["type"] == "Scenario.OutOfStockException"
        assert throw["stack"][:2] == ["Scenario.Work.Reserve", "Scenario.Work.Throws"]
    assert server.events("kind=loss") == []

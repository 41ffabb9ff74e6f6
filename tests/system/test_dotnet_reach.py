"""Recordings and `collector --attach` reach .NET processes that know nothing of Tailrace."""

import os
import shutil

import pytest

from attaching import PLAIN, start_collector
from attaching import shelf_fixture  # noqa: F401
from dotnet import Attachment, Program, await_events, in_method, named_share
from harness import TAILRACE, wait_for

THROWS = "name=exception type=Scenario.OutOfStockException"
# Its own /tmp, and with it a socket that no path of ours leads to.
OWN_TMP = ["sh", "-c", 'mount -t tmpfs tmpfs "$TMPDIR" && exec "$@"', "sh"]


def recording(world, server, *words, **keywords):
    return world.tailrace("recording", *words, "--url", server.url, **keywords)


def test_a_recording_traces_only_whom_and_what_it_names(world, server, collector, dotnet):
    wanted, other = Program(world, dotnet), Program(world, dotnet)
    where = f"pid={wanted.pid} assembly=Scenario"
    recording(world, server, "start", "throws", "--where", where, "--profile", "exception",
              "--providers", "Scenario-Shop:0x2")

    def act():
        for program in [wanted, other]:
            program.do("throws 1")
            program.do("events 1")

    assert await_events(server, THROWS, act=act)[0]["stack"][0] == "Scenario.Work.Reserve"
    await_events(server, "name=Weighed grams=7", act=act)
    assert server.events("name=wall or name=cpu or name=Ordered") == []
    assert other.session_count() == 0

    recording(world, server, "start", "time", "--where", where, "--profile", "wall")
    await_events(server, "name=wall")
    recording(world, server, "stop", "time")
    wait_for(lambda: "wall" not in next(process["profilers"] for process in
                                        collector.status()["processes"] if process["alive"]))
    recording(world, server, "stop", "throws")
    wanted.await_untraced()
    assert {event["pid"] for event in server.events()} == {wanted.pid}
    wanted.finish()


def test_a_recording_adds_to_run_and_keeps_its_events_on_the_host(world, server, collector, dotnet):
    program = Program(world, dotnet, [TAILRACE, "run", "--profile", "contention", "--"])
    recording(world, server, "start", "throws", "--where", f"pid={program.pid}", "--profile",
              "exception", "--mode", "flight")
    wait_for(lambda: program.do("throws 1") and any(
        process["profilers"].get("exception", {}).get("samples")
        for process in collector.status()["processes"]))
    await_events(server, "name=contention", act=lambda: program.do("waits 1"))
    assert server.events(THROWS) == []
    world.tailrace("snapshot", "--url", server.url)
    assert await_events(server, THROWS)[0]["stack"][0] == "Scenario.Work.Reserve"


def test_a_recording_leaves_no_gap_in_what_is_traced_already(world, server, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid, "--profile", "exception")
    numbers = []

    def act():
        program.do("throws 1")
        program.do("events 1")
        program.do("allocate 1")
        numbers.append(program.do("collect 1"))

    recording(world, server, "start", "more", "--profile", "alloc,contention", "--providers",
              "Scenario-Shop:0x2")
    for q in ["name=alloc", "name=Weighed"]:
        await_events(server, q, act=act)
    attachment.detach()
    collector.flush()
    assert len(server.events(THROWS)) == len(numbers)
    assert [e["attrs"]["number"] for e in server.events("name=GC reason=Induced")] == numbers


def test_a_recording_with_a_wrong_provider_is_refused(world, server):
    result = recording(world, server, "start", "bad", "--providers", "Shop:1:loud", check=False)
    assert result.returncode != 0 and "the level of 'Shop:1:loud'" in result.stderr


@pytest.mark.root
@pytest.mark.parametrize("spaces", [["--mount"], ["--pid", "--mount-proc", "--kill-child"]],
                         ids=["mount", "mount and pid"])
def test_the_collector_attaches_in_other_namespaces(world, server, shelf, dotnet, spaces):
    start_collector(world, server, shelf, f"service={world.path.name}")
    program = Program(world, dotnet, ["unshare", *spaces, *OWN_TMP],
                      TAILRACE_SERVICE=world.path.name)
    assert os.listdir(world.env["TMPDIR"]) == []
    samples = await_events(server, "name=cpu", 100, lambda: program.do("hot 100"))
    assert len(in_method(samples, "cpu", "Scenario.Work.Hot")) > len(samples) / 2
    assert named_share(samples) >= 0.99
    assert server.events("name=alloc") == []
    program.finish()


@pytest.mark.root
def test_another_users_process_takes_root(world, server, collector, shelf, dotnet):
    os.chmod(world.env["TMPDIR"], 0o1777)
    built = shutil.copytree(dotnet.own_host.parent, shelf.path / "built")
    theirs = Program(world, dotnet, PLAIN, [dotnet.dotnet, built / "Scenario.dll"])
    attachment = Attachment(world, theirs.pid, "--profile", "exception")
    theirs.do("throws 2")
    assert " 2 exception" in attachment.detach()
    ours = Program(world, dotnet)
    result = world.run([*PLAIN, shelf.tailrace, "attach", ours.pid], check=False)
    assert result.returncode != 0 and "root" in result.stderr, result.stderr

"""Whatever happens to Tailrace, a .NET program goes on; and whatever happens to it is stored."""

import os
import pathlib
import shutil
import signal
import subprocess

import pytest

from attaching import start_collector
from attaching import shelf_fixture  # noqa: F401
from dotnet import Attachment, Program, await_events, in_method, weight
from harness import AGENT, PATIENCE_S, TAILRACE, wait_for

RUN = [TAILRACE, "run", "--profile", "all", "--"]
THROWS = "name=exception type=Scenario.OutOfStockException"
DELETES = "until [ -S dotnet-diagnostic-* ]; do sleep 0.1; done; sleep 0.5; rm dotnet-diagnostic-*"


def tracer_of(program):
    """The process that `run` has left beside it, or None."""
    wanted = f"tailrace\0attach\0--starting\0{program.pid}\0".encode()
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if path.read_bytes() == wanted:
                return int(path.parent.name)
        except OSError:
            continue
    return None


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["detached", "killed"])
def test_nothing_stays_on_after_attach(world, server, collector, dotnet, how):
    program = Program(world, dotnet)
    for count in [1, 2]:
        attachment = Attachment(world, program.pid, "--providers", "Scenario-Shop")
        program.do("throws 1")
        await_events(server, THROWS, count)
        program.begin("hot 300")
        attachment.process.send_signal(how)
        attachment.process.wait(PATIENCE_S)
        assert program.read_line().startswith("hot")
        program.await_untraced()
    assert program.ask("activities") == ""
    program.finish()


def test_attach_ends_with_the_program_and_sees_no_trouble_in_that(world, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid)
    program.finish()
    summary = attachment.wait()
    assert "has ended" in summary and " 1 exception" in summary and "warning" not in summary


def test_a_killed_collector_costs_attach_no_event(world, server, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid)
    program.do("throws 10")
    collector.kill()
    program.do("throws 20")
    collector.start()
    program.do("throws 30")
    attachment.detach()
    collector.flush()
    assert len(in_method(server.events(THROWS), "exception", "Scenario.Work.Reserve")) == 60
    assert server.events("kind=loss") == []
    program.finish()


def test_a_collector_that_is_killed_while_it_traces(world, server, shelf, dotnet):
    program = Program(world, dotnet)
    options = {"attach": f"pid={program.pid}", "profile": "all"}
    collector = start_collector(world, server, shelf, **options)
    await_events(server, THROWS, act=lambda: program.do("throws 1"))
    collector.kill()
    program.await_untraced()
    earlier = len(server.events(THROWS))
    start_collector(world, server, shelf, **options)
    await_events(server, THROWS, earlier + 20, lambda: program.do("throws 1"))
    program.finish()


def test_run_without_a_collector_starts_nothing(world, dotnet):
    result = world.run([*RUN, *dotnet.command], dotnet.env, check=False, stdin=subprocess.DEVNULL)
    assert result.returncode != 0 and result.stdout == ""
    assert "no collector" in result.stderr


def test_a_program_starts_though_its_collector_has_gone(world, server, collector, dotnet):
    """As a script under `run` may start it much later."""
    script = ["sh", "-c", f'kill -KILL {collector.pid} && exec "$@"', "sh", *dotnet.command]
    program = Program(world, dotnet, RUN, script)
    program.finish()
    collector.kill()
    collector.start()
    await_events(server, THROWS)


@pytest.mark.parametrize("tracer", ["exit 1", "exec sleep 5 2>&-", DELETES, None],
                         ids=["fails", "hangs", "deletes the socket", "is missing"])
def test_it_is_never_left_suspended_if_the_tracer(world, dotnet, tracer):
    path = world.path / "tracer"
    if tracer is not None:
        path.write_text(f"#!/bin/sh\ncd {world.env['TMPDIR']}\n{tracer}\n")
        path.chmod(0o755)
    Program(world, dotnet, LD_PRELOAD=str(AGENT), ASAN_OPTIONS="verify_asan_link_order=0",
            TAILRACE_DOTNET_TRACER=str(path), DOTNET_DefaultDiagnosticPortSuspend="0000").finish()


@pytest.mark.parametrize("env", [{"DOTNET_EnableDiagnostics": "0"}, {"TMPDIR": "/nowhere"},
                                 {"TMPDIR": "/tmp" + "/." * 60}], ids=["off", "missing", "long"])
def test_it_is_never_left_suspended_without_a_socket(world, collector, dotnet, env):
    Program(world, dotnet, RUN, **env).finish()


def test_a_child_without_the_agent_is_not_suspended(world, collector, dotnet):
    Program(world, dotnet, [*RUN, "env", "-u", "LD_PRELOAD"]).finish()
    parent = Program(world, dotnet, RUN)
    assert parent.do("bare-child") != parent.pid
    parent.finish()


def test_it_outlives_its_tracer_and_the_tracer_ends_with_it(world, collector, dotnet):
    first, second = Program(world, dotnet, RUN), Program(world, dotnet, RUN)
    os.kill(tracer_of(first), signal.SIGKILL)
    first.await_untraced()
    first.finish()
    assert tracer_of(second) is not None
    second.finish()
    wait_for(lambda: tracer_of(second) is None, "the tracer to end")


def test_what_a_killed_program_had_sent_is_stored(world, server, collector, dotnet):
    program = Program(world, dotnet, RUN)
    tracer = tracer_of(program)
    spun_ns = program.do("hot 300")
    # All that follows is still in the socket when it dies.
    os.kill(tracer, signal.SIGSTOP)
    program.do("throws 50")
    program.do("collect 25")
    program.process.kill()
    program.process.wait()
    os.kill(tracer, signal.SIGCONT)
    assert await_events(server, "name=process.exit")[0]["attrs"] == {"clean": False}
    events = server.events("kind=sample")
    assert len(in_method(events, "exception", "Scenario.Work.Reserve")) == 50
    assert weight(in_method(events, "cpu", "Scenario.Work.Hot")) == pytest.approx(spun_ns, rel=0.15)


def test_what_the_runtime_drops_is_counted(world, server, collector, dotnet):
    program = Program(world, dotnet)
    program.do("events 0")
    attachment = Attachment(world, program.pid, "--profile", "none", "--providers",
                            "Scenario-Shop:1:4:EventCounterIntervalSec=0")
    attachment.process.send_signal(signal.SIGSTOP)
    program.do("events 400000")
    attachment.process.send_signal(signal.SIGCONT)
    assert "; lost " in attachment.detach()
    collector.flush()
    losses = server.events("kind=loss")
    assert "eventpipe_full" in {loss["name"] for loss in losses}
    stored = server.get("/api/v1/stats", q="category=Scenario-Shop")["groups"][0]["count"]
    # The runtime's counters may have been dropped too.
    assert 400_001 <= stored + weight(losses) < 401_000
    program.finish()


def test_what_a_stopped_program_cannot_hand_over_is_a_loss(world, server, collector, dotnet):
    program = Program(world, dotnet)
    attachment = Attachment(world, program.pid, "--profile", "exception")
    await_events(server, THROWS, act=lambda: program.do("throws 1"))
    program.process.send_signal(signal.SIGSTOP)
    assert "did not hand over all its events" in attachment.detach()
    [loss] = await_events(server, "kind=loss")
    assert (loss["name"], loss["attrs"]["at_least"]) == ("eventpipe_cut", True)
    program.process.send_signal(signal.SIGCONT)
    program.await_untraced()
    program.finish()


def test_a_deleted_run_directory_is_made_again(world, server, collector, dotnet):
    program = Program(world, dotnet, RUN)
    shutil.rmtree(world.run_dir)
    throws = await_events(server, THROWS, 200, lambda: program.do("throws 1"))
    assert throws[-1]["stack"][0] == "Scenario.Work.Reserve"
    program.finish()

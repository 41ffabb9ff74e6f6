"""How a program ended, which the collector learns from outside."""

import os
import pathlib
import re
import resource
import signal

import pytest

from harness import AGENT, open_files, wait_for
from scenarios import Paused

KERNEL = tuple(int(part) for part in re.findall(r"\d+", os.uname().release)[:2])
keeps_statuses = pytest.mark.skipif(KERNEL < (7, 3), reason="the kernel keeps no exit status")


@pytest.fixture
def collector(world, server):
    return world.collector(server, flush_every="1h")


def ends(server, collector):
    collector.flush()
    return [event["attrs"]["clean"] for event in server.events("name=process.exit")]


def await_zombie(program):
    os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)


def await_cat(pid):
    wait_for(lambda: pathlib.Path(f"/proc/{pid}/comm").read_text() == "cat\n")


def pidfds(collector):
    return sum("pidfd" in target for target in open_files(collector.pid).values())


def end_unseen(collector, program, wait):
    """The collector has met the program, and does not run again until `wait` has returned."""
    collector.flush()
    collector.process.send_signal(signal.SIGSTOP)
    program.release()
    wait(program)
    collector.process.send_signal(signal.SIGCONT)


def reap(program):
    program.process.wait()


def test_an_exec_is_clean_also_if_no_collector_ran(world, server):
    program = Paused(world, "become", 1)
    program.release()
    await_cat(program.pid)
    assert ends(server, world.collector(server)) == [True]


def test_an_exec_stays_clean_if_the_new_program_is_killed_before_a_drain(world, server, collector):
    program = Paused(world, "become", 1)
    collector.flush()
    program.release()
    await_cat(program.pid)
    wait_for(lambda: pidfds(collector) == 0, "the verdict")
    collector.status()
    program.kill()
    assert ends(server, collector) == [True]


@pytest.mark.root
def test_an_exec_is_clean_in_another_pid_namespace(world, server, collector):
    program = Paused(world, "become", 1, prefix=["unshare", "--pid", "--kill-child"])
    program.release()
    assert wait_for(lambda: ends(server, collector)) == [True]


@pytest.mark.parametrize("wait", [await_zombie, pytest.param(reap, marks=keeps_statuses)])
def test_an_exit_status_is_clean_and_a_signal_is_not(world, server, collector, wait):
    cases = [(["become"], True), (["end", 0], True), (["end", 3], True), (["end", 0, 1], True),
             (["end", -signal.SIGKILL], False), (["end", -signal.SIGSEGV], False),
             (["end", -signal.SIGKILL, 1], False), (["die_in_exit"], False)]
    for words, _ in cases:
        end_unseen(collector, Paused(world, *words, prefix=["prlimit", "--core=0"]), wait)
    assert ends(server, collector) == [is_clean for _, is_clean in cases]
    assert pidfds(collector) == 0


def test_with_the_agent_a_signal_counts_unless_it_came_after_an_exec(world, server, collector):
    def kill_cat(program):
        await_cat(program.pid)
        program.process.kill()
        await_zombie(program)

    for words, wait in [(["die_in_exit"], await_zombie), (["become", 1], kill_cat)]:
        end_unseen(collector, Paused(world, *words, prefix=["prlimit", "--core=0", "env",
                                                            f"LD_PRELOAD={AGENT}"]), wait)
    collector.flush()
    assert [event["attrs"]["clean"] for event in
            server.events("name=process.exit service=scenario")] == [False, True]


@keeps_statuses
def test_a_program_is_followed_without_waiting_for_a_drain(world, server, collector):
    collector.flush()
    program = Paused(world, "become")
    wait_for(lambda: pidfds(collector) == 1)
    program.finish()
    assert ends(server, collector) == [True]


def test_a_dying_program_is_never_clean_however_soon_it_is_drained(world, server):
    collector = world.collector(server, flush_every="10ms")
    core_bytes = min(1 << 20, resource.getrlimit(resource.RLIMIT_CORE)[1] % (1 << 64))
    prefix = ["env", "-C", world.path, "prlimit", f"--core={core_bytes}"]
    for number in [signal.SIGABRT, signal.SIGKILL] * 10:
        Paused(world, "end", -number, prefix=prefix).release()
    wait_for(lambda: len(ends(server, collector)) == 20)
    assert set(ends(server, collector)) == {False}


def test_an_end_that_nobody_saw_is_not_clean(world, server):
    Paused(world, "end", 0).finish()
    assert ends(server, world.collector(server)) == [False]

"""The agent follows recordings while the program runs.

Most tests write the wish themselves. They start a collector only at the end, and one that keeps
every sample, so that what is absent was never taken."""

import datetime
import itertools
import json
import os
import pathlib
import select
import struct
import subprocess
import time

import pytest
from pytest import approx

from harness import AGENT, PATIENCE_S, cpu_seconds, wait_for
from profiling import MIB, MS, SUBJECT, Profiler, preloading
from wishing import OWN_AT, PROFILERS, pools_of, read_at, read_report, wish_word, write_wish

pytestmark = pytest.mark.alone


def write_start_file(world, *entries):
    """Each is a wish, its end and a service."""
    path = world.run_dir / "profilers"
    path.write_bytes(b"\x89TRWISH\n" + struct.pack("II", 1, len(entries))
                     + b"".join(struct.pack("Qq256s", *entry) for entry in entries))
    return path


class Obedient:
    """The scenario `obey`. `sandbox` is a kind of the scenario `filtered`."""

    def __init__(self, world, workers, forks=False, own="none", sandbox=None, **env):
        command = [SUBJECT, "obey", workers, int(forks)]
        env = preloading(own, **env)
        if sandbox is not None:
            words = " ".join(map(str, command))
            env["COMMAND"] = f"LD_PRELOAD={env.pop('LD_PRELOAD')} exec {words}"
            command = [SUBJECT, "filtered", sandbox]
        self.world = world
        self.process = world.spawn(command, env=env, text=True, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE)
        self.pid = self.answer()

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)

    def answer(self):
        return int(self.process.stdout.readline().split()[1])

    def do(self, command):
        """Returns the CPU time that it took."""
        self.tell(command)
        return self.answer()

    def pool(self):
        [path] = pools_of(self.world, self.pid)
        return path

    def wish(self, *arguments, **keywords):
        write_wish(self.pool(), *arguments, **keywords)

    def report(self, name):
        return read_report(self.pool(), name)

    def running(self):
        return " ".join(name for name in PROFILERS if self.report(name)[0] != "off")

    def perf_events(self):
        return pathlib.Path(f"/proc/{self.pid}/maps").read_text().count("[perf_event]")

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0


def collect(world, server):
    collector = world.collector(server, profile="all")
    collector.flush()
    return Profiler(world, server, collector)


def flip_while(is_busy, wish, wishes):
    for arguments in itertools.cycle(wishes):
        if not is_busy():
            return
        wish(*arguments)
        time.sleep(0.002)


def flip_during(subject, command, wishes):
    subject.tell(command)
    flip_while(lambda: not select.select([subject.process.stdout], [], [], 0)[0], subject.wish,
               wishes)
    return subject.answer()


@pytest.mark.parametrize("workers", [0, 3])
def test_each_profiler_goes_on_and_off_in_threads_that_slept(world, server, workers):
    subject = Obedient(world, workers)
    threads = max(workers, 1)
    rounds = [f"{name}{turn}" for turn in [1, 2] for name in PROFILERS]
    cpu_ns = {}
    for name in rounds:
        subject.wish(name[:-1])
        # A stop drops the time that awaits a sample: up to 17 ms, which must fit in the margin.
        cpu_ns[name] = subject.do(f"{name} each {200 if name[:-1] == 'cpu' else 3}")
        assert subject.running() == name[:-1]
        subject.wish("")
        subject.do("off each 3")
        assert subject.running() == ""
    subject.finish()
    profiler = collect(world, server)
    taken = {(sample["name"], sample["thread"]) for sample in server.events("kind=sample")
             if sample["thread"] not in ["idle", "subject"]}
    assert taken == {(name[:-1], name) for name in rounds if name[:-1] != "process"}
    for turn in [1, 2]:
        def weight(name, q=""):
            return profiler.weight(name, f"thread={name}{turn} {q}")

        assert weight("cpu") == approx(cpu_ns[f"cpu{turn}"], rel=0.1)
        assert weight("contention") >= threads * 9 * MS
        assert weight("blocked") >= threads * 9 * MS
        assert weight("alloc", "stack=hold") == threads * 2 * MIB
        assert weight("heap", "stack=hold") == threads * MIB
        assert weight("exception") == threads * 3


@pytest.mark.parametrize("workers", [0, 2])
def test_the_interval_is_the_finest_wanted_and_the_total_holds(world, server, workers):
    subject = Obedient(world, workers, own="cpu", TAILRACE_SAMPLE_EVERY="10ms")
    assert read_at(subject.pool(), OWN_AT, "I") == (1,)
    steps = [("", MS, 10 * MS), ("cpu", MS, MS), ("cpu", 50 * MS, 10 * MS),
             ("cpu", 2 * MS, 2 * MS), ("alloc", MS, 10 * MS)]
    cpu_ns = []
    for number, (names, wished_ns, interval_ns) in enumerate(steps):
        subject.wish(names, wished_ns)
        cpu_ns.append(subject.do(f"step{number} burn 205"))
        assert subject.report("cpu") == ("on", interval_ns, "")
    subject.finish()
    profiler = collect(world, server)
    for number, (_, _, interval_ns) in enumerate(steps):
        count = profiler.count("cpu", f"thread=step{number}")
        assert count == approx(cpu_ns[number] / interval_ns, rel=0.3)
    assert profiler.weight("cpu") == approx(sum(cpu_ns), rel=0.02)


@pytest.mark.parametrize("sandbox", [None, 0])
def test_no_time_is_lost_or_paid_twice_however_often_the_interval_changes(world, server, sandbox):
    subject = Obedient(world, 2, sandbox=sandbox)
    subject.wish("cpu")
    cpu_ns = flip_during(subject, "flipped burn 400", [("cpu", 10 * MS), ("cpu", MS)])
    subject.finish()
    assert collect(world, server).weight("cpu") == approx(cpu_ns, rel=0.04)


@pytest.mark.parametrize("own, interval", [("none", "1ms"), ("cpu", "1s")])
def test_a_thread_that_calls_nothing_follows_too(world, server, own, interval):
    subject = Obedient(world, 2, own=own, TAILRACE_SAMPLE_EVERY=interval)
    subject.tell("busy burn 600")
    wait_for(lambda: cpu_seconds(subject.pid) >= 0.1, "some work")
    subject.wish("cpu")
    before_ns = cpu_seconds(subject.pid) * 1000 * MS
    after_ns = subject.answer() - before_ns
    subject.finish()
    assert collect(world, server).count("cpu") == approx(after_ns / MS, abs=100)


def test_the_last_stop_ends_the_perf_events_of_sleeping_threads_too(world):
    subject = Obedient(world, 3)
    for _ in range(2):
        assert subject.perf_events() == 0
        subject.wish("cpu")
        subject.do("on burn 0")
        assert subject.perf_events() == 4
        subject.wish("")
        subject.do("reader alone 0")
    assert subject.perf_events() == 0
    subject.finish()


def test_a_wish_runs_out_by_itself_and_may_be_prolonged(world, server):
    subject = Obedient(world, 2)
    everything = " ".join(PROFILERS)
    until_ns = time.time_ns() + 1000 * MS
    subject.wish(everything, until_ns=until_ns)
    subject.do("during each 10")
    wait_for(lambda: time.time_ns() > until_ns + 20 * MS, "the end")
    subject.do("after each 30")
    assert (subject.running(), subject.perf_events()) == ("", 0)
    subject.wish(everything, until_ns=time.time_ns() + 10**6 * MS)
    subject.do("prolonged each 10")
    subject.finish()
    collect(world, server)
    for thread, names in [("during", PROFILERS[:-1]), ("after", []), ("prolonged", PROFILERS[:-1])]:
        assert {s["name"] for s in server.events(f"kind=sample thread={thread}")} == set(names)


def test_an_interval_out_of_range_is_clamped(world):
    subject = Obedient(world, 0)
    for wished_ns, interval_ns in [(0, MS // 10), (2**32 - 1, 1000 * MS), (1, MS // 10)]:
        subject.wish("cpu", wished_ns)
        subject.do("clamped burn 2")
        assert subject.report("cpu") == ("on", interval_ns, "")
    subject.finish()


def test_no_wait_comes_from_a_time_when_it_was_off(world, server):
    subject = Obedient(world, 2)
    subject.wish("blocked contention")
    subject.do("first contend 5")
    subject.wish("")
    subject.do("off contend 300")
    off_ns = time.time_ns() - 150 * MS
    subject.wish("blocked contention")
    subject.do("second contend 5")
    subject.finish()
    profiler = collect(world, server)
    assert profiler.count("contention") == 4
    waits = profiler.samples("blocked")
    assert {wait["thread"] for wait in waits} >= {"first", "second"}
    for wait in waits:
        start_ns = datetime.datetime.fromisoformat(wait["time"]).timestamp() * 1000 * MS
        assert not start_ns < off_ns < start_ns + wait["dur"]


def test_heap_reports_a_free_only_if_it_saw_the_block_and_is_on(world, server):
    subject = Obedient(world, 0)
    subject.do("unseen hold 1")
    subject.wish("heap")
    subject.do("seen hold 7")
    subject.wish("")
    subject.do("off release 4")
    subject.do("unseen hold 4")
    subject.wish("heap")
    subject.do("on release 8")
    subject.finish()
    samples = collect(world, server).samples("heap", "stack=hold")
    values = [(sample["thread"], sample["value"]) for sample in samples]
    assert values == [("seen", MIB)] * 7 + [("seen", -MIB)] * 3


@pytest.mark.parametrize("workers, first", [(0, "burn 50"), (0, "contend 600"), (2, "burn 0")])
def test_a_forked_child_that_works_lasts_or_starts_a_thread_can_be_reached(world, server, workers,
                                                                           first):
    subject = Obedient(world, workers, forks=True)
    subject.do(f"first {first}")
    subject.do("first burn 0")
    subject.wish("cpu")
    cpu_ns = subject.do("child burn 100")
    subject.finish()
    assert collect(world, server).weight("cpu", f"pid={subject.pid}") == approx(cpu_ns, rel=0.1)


def test_a_child_follows_its_parents_wish_until_it_has_its_own(world, server):
    subject = Obedient(world, 0, forks=True)
    write_wish(pools_of(world, subject.process.pid)[0], "exception")
    subject.do("inherited each 0")
    subject.wish("")
    subject.do("own each 0")
    subject.finish()
    assert [s["thread"] for s in collect(world, server).samples("exception")] == ["inherited"] * 3


def test_an_agent_that_does_not_name_its_own_profilers_keeps_them(world, server):
    subject = Obedient(world, 0, own="cpu,process")
    with open(subject.pool(), "r+b") as file:
        os.pwrite(file.fileno(), struct.pack("I", 0), OWN_AT)
    collector = world.collector(server)
    wait_for(lambda: server.events(f"kind=counter pid={subject.pid}"), "its counters")
    [process] = collector.status()["processes"]
    assert set(process["profilers"]) == {"cpu", "process"}


def test_short_children_get_no_pool(world):
    subject = Obedient(world, 0)
    subject.do("parent fork 200")
    subject.finish()
    assert len(list(world.run_dir.glob("*.pool"))) < 5


@pytest.mark.parametrize("sandbox, cause", [(0, "seccomp"), (1, "seccomp"), (4, "no child")])
def test_without_perf_events_it_is_degraded_while_it_is_on(world, server, sandbox, cause):
    subject = Obedient(world, 2, sandbox=sandbox)
    assert subject.running() == ""
    subject.wish("cpu")
    cpu_ns = subject.do("on burn 150")
    state, interval_ns, reason = subject.report("cpu")
    assert state == "degraded" and interval_ns >= MS and cause in reason
    subject.wish("")
    subject.do("off burn 30")
    assert subject.running() == ""
    subject.finish()
    assert collect(world, server).weight("cpu") == approx(cpu_ns, rel=0.1)


@pytest.mark.root
@pytest.mark.parametrize("command, cause", [
    ("become 54321", "dumpable"), ("unshare 0", "no child")])
def test_where_no_child_may_open_the_event_the_timer_serves(world, server, command, cause):
    subject = Obedient(world, 1)
    subject.do(f"first {command}")
    subject.wish("cpu")
    cpu_ns = subject.do("on burn 150")
    state, _, reason = subject.report("cpu")
    assert state == "degraded" and cause in reason
    # The new namespace is still there for the program's own child.
    subject.do("last fork 1")
    subject.finish()
    assert collect(world, server).weight("cpu", "thread=on") == approx(cpu_ns, rel=0.1)


def test_a_filter_that_kills_for_clone_spares_a_later_program_that_names_no_profiler(world):
    env = {"LD_PRELOAD": str(AGENT), "COMMAND": "exec echo survived"}
    assert world.run([SUBJECT, "filtered", 3], env=env).stdout == "survived\n"


def test_the_agent_can_be_kept_off(world):
    write_start_file(world, (wish_word("cpu"), 0, b""))
    world.run([SUBJECT, "split", 0], env=preloading("cpu", TAILRACE_AGENT=" Off "))
    assert list(world.run_dir.glob("*.pool")) == []


def test_a_switch_takes_none_of_the_programs_descriptors(world):
    subject = Obedient(world, 4)
    flip_during(subject, "flipped dup 1500", [("cpu", MS), ("",), ("cpu", 2 * MS)])
    subject.finish()


def test_an_exec_in_a_switch_leaves_the_new_program_no_child(world):
    world.run([SUBJECT, "exec_in_a_switch", 50],
              env=preloading("cpu", TAILRACE_SAMPLE_EVERY="100us"))


@pytest.mark.parametrize("scenario", [
    "no_retries 1000", "load_and_throw 1000", "fork_and_exec 200", "urgent_signals 1000",
    "own_signals", "every_handler", "handler_stacks", "small_stacks 3072", "lowest_descriptor",
    "footprint 200", "enter_sandbox 0", "enter_sandbox 1"])
def test_the_hard_cases_pass_on_standby_and_under_rapid_switching(world, scenario):
    command = [SUBJECT, *scenario.split()]
    assert world.run(command, env=preloading("none")).stderr == ""
    process = world.spawn(command, env=preloading("none"), stdout=subprocess.DEVNULL)
    [path] = wait_for(lambda: pools_of(world, process.pid), "its pool")
    everything = " ".join(PROFILERS[:-1])
    flip_while(lambda: process.poll() is None, lambda *wish: write_wish(path, *wish),
               [(everything, MS), ("",), ("cpu heap", 10 * MS), ("cpu blocked", MS // 4), ("",)])
    assert process.returncode == 0


def test_at_its_start_a_program_takes_the_wishes_that_may_be_for_it(world):
    now_ns = time.time_ns()
    write_start_file(
        world, (wish_word("cpu", 5 * MS), 0, b""), (wish_word("alloc", MS // 2), 0, b"subject"),
        (wish_word("cpu", 2 * MS), now_ns + 10**6 * MS, b"subject"),
        (wish_word("cpu heap"), now_ns - 100 * MS, b""), (wish_word("cpu blocked"), 0, b"other"))
    subject = Obedient(world, 0, own="exception")
    assert subject.running() == "cpu alloc exception"
    assert subject.report("cpu") == ("on", 2 * MS, "")
    subject.wish("")
    subject.do("after burn 0")
    assert subject.running() == "exception"
    subject.finish()


@pytest.mark.parametrize("spoil", [
    lambda path: path.write_bytes(path.read_bytes()[:-1]),
    lambda path: path.write_bytes(b"x" + path.read_bytes()[1:]),
    pytest.param(lambda path: os.chown(path, 54321, 54321), marks=pytest.mark.root),
], ids=["cut", "magic", "stranger"])
def test_a_start_file_that_is_damaged_or_a_strangers_is_passed_by(world, spoil):
    spoil(write_start_file(world, (wish_word("cpu"), 0, b"")))
    subject = Obedient(world, 0)
    assert subject.running() == ""
    subject.finish()


def test_a_program_that_starts_under_a_recording_is_sampled_from_its_start(world, server):
    profiler = Profiler(world, server, world.collector(server, profile="cpu", sample_every="1ms"))
    cpu_ns = profiler.run_command([SUBJECT, "split", 200], {"LD_PRELOAD": str(AGENT)})["cpu_ns"]
    assert 95 <= profiler.count("cpu", "stack=first_100_ms") <= 105
    assert profiler.weight("cpu") == approx(cpu_ns, rel=0.05)


def test_overlapping_recordings_reach_a_running_program_and_its_child(world, server, profiler):
    def record(name, interval):
        body = json.dumps({"name": name, "profile": ["cpu"], "sample_every": interval}).encode()
        server.open(server.address("/api/v1/recordings"), body,
                    {"Content-Type": "application/json"}).close()

    def stop(name):
        world.tailrace("recording", "stop", name, "--url", server.url)

    def await_interval(interval_ns):
        def has_followed():
            subject.do("waiting burn 0")
            state, reported_ns, _ = subject.report("cpu")
            return (reported_ns if state == "on" else None) == interval_ns

        wait_for(has_followed, f"an interval of {interval_ns}")

    subject = Obedient(world, 2, forks=True)
    steps = [(lambda: record("coarse", "10ms"), 10 * MS), (lambda: record("fine", "1ms"), MS),
             (lambda: stop("fine"), 10 * MS)]
    for number, (change, interval_ns) in enumerate(steps):
        change()
        await_interval(interval_ns)
        cpu_ns = subject.do(f"step{number} burn 200")
        profiler.collector.flush()
        count, weight = profiler.sums("cpu", f"thread=step{number}")
        assert count == approx(cpu_ns / interval_ns, rel=0.3)
        assert weight == approx(cpu_ns, rel=0.15)
    stop("coarse")
    await_interval(None)
    assert subject.perf_events() == 0
    subject.finish()

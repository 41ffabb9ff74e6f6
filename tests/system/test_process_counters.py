"""The profiler `process`, and each process's report of its profilers: mark, status and /hosts."""

import datetime
import os
import pathlib
import struct
import subprocess

import pytest

from harness import BUILD, TAILRACE, cpu_seconds, wait_for
from scrape import collector_url, fetch, samples
from wire import Link, numbered

PYTHON = "/usr/bin/python3"
SECOND = 10**9
REPORTS_AT = 12288 + 256  # pool_profile.h
UNITS = {"memory.resident": "bytes", "cpu.user": "nanoseconds", "cpu.system": "nanoseconds",
         "cpu.run_queue": "nanoseconds", "cpu.throttled": "nanoseconds"}
# Holds 64 MiB. Each line of input is how many threads are to share one CPU for 0.3 s each.
WORKER = """
import hashlib, os, sys, threading, time
def work():
    while time.thread_time() < 0.3:
        hashlib.sha256(memory).digest()
    done.release()
    threading.Event().wait()
memory, done = b"x" * (64 << 20), threading.Semaphore(0)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        threading.Thread(target=work, daemon=True).start()
    for _ in range(int(line)):
        done.acquire()
    print(flush=True)
"""


class Profiled:
    def __init__(self, world, *flags, prefix=()):
        self.process = world.spawn([*prefix, TAILRACE, "run", *flags, PYTHON, "-c", WORKER],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "\n"

    def work(self, threads):
        print(threads, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "\n"

    def end(self):
        self.process.communicate()
        assert self.process.returncode == 0


def values(server, name):
    return [event["value"] for event in server.events(f"category=process name={name}")]


def await_readings(server, count):
    target = len(values(server, "memory.resident")) + count
    wait_for(lambda: len(values(server, "memory.resident")) >= target, "readings")


def listed(server):
    return [each for host in server.get("/api/v1/hosts")["hosts"] for each in host["processes"]]


def seconds(event):
    return datetime.datetime.fromisoformat(event["time"][:26]).timestamp()


def test_counters_come_each_second_and_sum_to_what_was_used(world, server):
    world.collector(server, flush_every="1h")
    program = Profiled(world, "--profile=process")
    await_readings(server, 2)
    before_s = cpu_seconds(program.pid)
    before = sum(values(server, "cpu.user") + values(server, "cpu.system"))
    program.work(2)
    await_readings(server, 2)
    used = sum(values(server, "cpu.user") + values(server, "cpu.system")) - before
    assert used / SECOND == pytest.approx(cpu_seconds(program.pid) - before_s, abs=0.05)
    assert sum(values(server, "cpu.run_queue")) > 0.3 * SECOND
    assert 64 << 20 < values(server, "memory.resident")[-1] < 128 << 20

    events = server.events("category=process")
    assert {(e["kind"], e["pid"]) for e in events} == {("counter", program.pid)}
    assert {e["name"]: e["unit"] for e in events} == UNITS


def test_a_new_process_counts_from_its_start_and_an_exec_counts_nothing_twice(world, server):
    world.collector(server, flush_every="10ms")
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo; read x; exec cat"
    process = world.spawn(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={"LD_PRELOAD": str(BUILD / "lib" / "libtailrace-agent.so"),
                               "TAILRACE_PROFILE": "process"})
    process.stdout.readline()
    for _ in ["sh", "cat"]:
        await_readings(server, 2)
        used = sum(values(server, "cpu.user") + values(server, "cpu.system"))
        assert used / SECOND == pytest.approx(cpu_seconds(process.pid), abs=0.03)
        os.write(process.stdin.fileno(), b"\n")
    times = [seconds(event) for event in server.events("name=cpu.user")]
    assert (times[-1] - times[0]) / (len(times) - 1) > 0.5, "readings come with each drain"


@pytest.fixture
def limited_cgroup(world):
    """Lets its processes have a fifth of a CPU."""
    one, two = pathlib.Path("/sys/fs/cgroup/cpu"), pathlib.Path("/sys/fs/cgroup")
    parent, limit = ((one, "cpu.cfs_quota_us") if (one / "cpu.stat").exists() else (two, "cpu.max"))
    path = parent / f"tailrace-test-{os.getpid()}"
    try:
        path.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        if not (path / limit).exists():
            pytest.skip("new cgroups have no CPU controller")
        (path / limit).write_text("20000")
        yield path
    finally:
        for process in world.processes:
            if str(process.pid) in (path / "cgroup.procs").read_text().split():
                process.kill()
                process.wait()
        path.rmdir()


@pytest.mark.alone
@pytest.mark.root
def test_throttling_is_the_cgroups(world, server, collector, limited_cgroup):
    program = Profiled(world, "--profile=process")
    (limited_cgroup / "cgroup.procs").write_text(str(program.pid))
    await_readings(server, 2)
    program.work(1)
    await_readings(server, 2)
    stat = dict(line.split() for line in (limited_cgroup / "cpu.stat").read_text().splitlines())
    throttled = int(stat.get("throttled_time") or int(stat["throttled_usec"]) * 1000)
    assert throttled > 0
    assert sum(values(server, "cpu.throttled")) == pytest.approx(throttled, rel=0.2)


@pytest.mark.root
def test_a_process_in_an_inner_pid_namespace_is_read(world, server, collector):
    Profiled(world, "--profile=process",
             prefix=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    wait_for(lambda: values(server, "cpu.user"), "a reading")
    [process] = listed(server)
    assert (process["pid"], process["profilers"]["process"]["state"]) == (1, "on")


@pytest.mark.root
def test_a_process_with_many_groups_is_read(world, server, collector):
    groups = ",".join(str(10**9 + group) for group in range(1000))
    program = Profiled(world, "--profile=process", prefix=["setpriv", "--groups", groups])
    await_readings(server, 1)
    assert {event["pid"] for event in server.events("category=process")} == {program.pid}


@pytest.mark.root
def test_a_process_that_the_collector_cannot_see_is_unsupported(world, server):
    world.spawn(["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", TAILRACE,
                 "collector", "--url", server.url])
    wait_for((world.run_dir / "collector.sock").exists, "the collector")
    Profiled(world, "--profile=process")
    [process] = wait_for(lambda: listed(server), "the process")
    report = process["profilers"]["process"]
    assert report["state"] == "unsupported" and "pid namespace" in report["reason"]
    assert server.events("category=process") == []


def test_status_hosts_metrics_and_the_marks_agree(world, server):
    collector = world.collector(server, metrics_listen="127.0.0.1:0")
    program = Profiled(world, "--service=shop")
    [process] = wait_for(lambda: listed(server), "the process")
    [shown] = collector.status()["processes"]
    assert (process["id"], process["pid"], process["service"]) == (shown["id"], program.pid, "shop")
    assert [*process["profilers"]] == [*shown["profilers"]] == ["cpu", "contention", "process"]
    assert shown["profilers"]["cpu"]["interval"] > 0
    rows = [line.split()[:3] for line in collector.ask("status").stdout.splitlines()]
    assert [str(program.pid), "process", "on"] in rows

    program.end()
    collector.flush()
    first, *_, last = server.events("name=profilers category=tailrace")
    start, end = server.events("name=process.start or name=process.exit")
    assert (first["time"], last["time"]) == (start["time"], end["time"])
    taken = len(server.events("kind=sample name=cpu"))
    assert last["attrs"]["cpu.samples"] == taken > 0 and last["attrs"]["process"] == "on"
    assert last["attrs"]["cpu.failed_walks"] == len(
        server.events("name=cpu attrs.tailrace.partial_stack=true"))
    assert not [key for key in last["attrs"] if key.startswith("heap")]
    page = samples(fetch(collector_url(collector) + "/metrics")[1])
    assert page['tailrace_collector_samples_total{profiler="cpu"}'] == taken
    wait_for(lambda: not listed(server), "the process to leave the list")


def test_a_changed_state_is_marked_and_its_reason_stays_text(world, server, collector):
    Profiled(world, "--profile=contention,blocked,process")
    wait_for(lambda: listed(server), "the process")
    [pool] = world.run_dir.glob("*.pool")
    with open(pool, "r+b") as file:
        for profiler, state in [(1, 2), (2, 99), (6, 3)]:
            reason = b'\x1b[2J"\n\xff'.ljust(216, b"\xff")
            os.pwrite(file.fileno(), struct.pack("<I12xQ16x", state, 2**64 - 1) + reason,
                      REPORTS_AT + 256 * profiler)
    wait_for(lambda: listed(server)[0]["profilers"]["blocked"]["state"] != "on", "the change")
    collector.flush()
    for process in listed(server) + collector.status()["processes"]:
        reports = process["profilers"]
        assert {name: report["state"] for name, report in reports.items()} == {
            "contention": "degraded", "blocked": "degraded", "process": "on"}
        assert reports["contention"]["reason"].rstrip("\ufffd") == '\x1b[2J"\n'
        assert reports["contention"]["samples"] == 2**63 - 1
    assert server.events("name=profilers")[-1]["attrs"]["contention"] == "degraded"
    table = collector.ask("status").stdout
    assert "\x1b" not in table and r'\u001b[2J"\n' in table


def test_restarts_bring_the_list_back_and_count_nothing_twice(world, server, collector):
    program = Profiled(world, "--profile=process")
    wait_for(lambda: listed(server), "the process")
    program.work(1)
    server.stop()
    server.start()
    wait_for(lambda: listed(server), "the list after the server's restart")
    collector.stop()
    wait_for(lambda: not listed(server), "the list to end with the link")
    collector.start()
    wait_for(lambda: listed(server), "the list after the collector's restart")
    await_readings(server, 2)
    assert sum(values(server, "cpu.user")) <= cpu_seconds(program.pid) * SECOND
    [start] = server.events("name=process.start")
    assert [mark["time"] for mark in server.events("name=profilers")].count(start["time"]) == 1


def test_a_full_spool_delays_the_times_and_loses_none(world, server):
    collector = world.collector(server, spool_size="64KiB")
    program = Profiled(world, "--profile=process")
    await_readings(server, 1)
    before_s = cpu_seconds(program.pid)
    before = sum(values(server, "cpu.user") + values(server, "cpu.system"))
    server.stop()
    for size in [4000, 400, 40]:
        while collector.ask("emit", input=f'{{"name":"{os.urandom(size).hex()}"}}',
                            check=False).returncode == 0:
            pass
    program.work(2)
    wait_for(lambda: collector.status()["spool"]["full"], "a refused drain")
    server.start()
    collector.flush()
    await_readings(server, 1)
    used = sum(values(server, "cpu.user") + values(server, "cpu.system")) - before
    assert used / SECOND == pytest.approx(cpu_seconds(program.pid) - before_s, abs=0.1)


def roster(pids, unlisted=0, service="shop"):
    profilers = [{"name": "cpu", "state": "on", "samples": 3}, {"reason": "has no name"}]
    return {"processes": [{"pid": pid, "service": service, "profilers": profilers} for pid in pids],
            "unlisted": unlisted}


def test_each_link_of_a_host_has_its_own_list_within_a_limit(server):
    def send(link, **fields):
        link.up(roster=roster(**fields))
        link.store(numbered(0, 1))

    with Link(server) as one, Link(server) as other:
        assert listed(server) == []
        send(one, pids=[1, 2])
        send(other, pids=[3], unlisted=5)
        send(one, pids=[4])
        assert sorted(process["pid"] for process in listed(server)) == [3, 4]
        assert listed(server)[0]["profilers"] == {
            "cpu": {"state": "on", "samples": 3, "failed_walks": 0, "thinned": 0}}
        assert server.get("/api/v1/hosts")["hosts"][0]["unlisted_processes"] == 5
        other.up(roster=roster(range(1001)))
        assert "past the limit of 1000 processes" in other.await_close()[1]
        wait_for(lambda: [process["pid"] for process in listed(server)] == [4], "its list to go")

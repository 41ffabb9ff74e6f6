"""`tailrace attach`, on real processes."""

import os
import pathlib
import re
import shutil
import signal
import subprocess

import pytest

from attaching import MS, PLAIN, Attached, Subject, samples, weight, whole_share
from attaching import shelf_fixture  # noqa: F401
from harness import BUILD, TAILRACE, descriptors, wait_for

pytestmark = pytest.mark.alone

EITHER = pytest.mark.parametrize("prefix", [PLAIN, pytest.param([], marks=pytest.mark.root)],
                                 ids=["unprivileged", "root"])


def report(server, pid):
    return server.events(f"name=profilers pid={pid}")[-1]["attrs"]


def refusal(world, shelf, *arguments, prefix=(), status=1):
    result = world.run([*prefix, shelf.tailrace, "attach", *arguments], check=False)
    assert result.returncode == status, result.stderr
    return result.stderr


@EITHER
def test_a_known_split_comes_out_and_the_processs_end_ends_it(world, server, collector, shelf,
                                                              prefix):
    subject = Subject(world, *prefix, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, "--labels", "zone=eu", prefix=prefix)
    cpu_ns = subject.do("split 300") + subject.do("thread 300")
    subject.end()
    said = attached.wait()
    taken = samples(server, collector)
    assert f"took {len(taken)} samples" in said and f"tailrace top pid={subject.pid}" in said
    assert weight(taken) == pytest.approx(cpu_ns, rel=0.05)
    assert len(taken) == pytest.approx(cpu_ns / MS, rel=0.1)
    assert weight(taken, "heavy") / weight(taken) == pytest.approx(0.7, abs=0.03)
    assert {event["stack"][-1] for event in taken if "heavy" in event.get("stack", [])} in [
        {"_start", name} for name in ["clone3", "__clone3", "clone", "__clone", "thread_start"]]
    assert {(e["service"], e["pid"], e["labels"]["zone"]) for e in taken} == {
        ("subject", subject.pid, "eu")}
    assert report(server, subject.pid)["cpu.samples"] == len(taken)
    assert server.events("kind=loss") == []
    wait_for(lambda: not list(world.run_dir.glob("*.pool")), "the pool to go")


@EITHER
def test_time_in_the_kernel_goes_to_the_thread_that_spent_it(world, server, collector, shelf,
                                                             prefix):
    subject = Subject(world, *prefix, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, prefix=prefix)
    cpu_ns = subject.do("both 700")
    attached.stop()
    taken = samples(server, collector)
    assert weight(taken) == pytest.approx(cpu_ns, rel=0.05)
    assert weight(taken, "heavy") + weight(taken, "light") == pytest.approx(700 * MS, rel=0.07)
    in_kernel = [event for event in taken if event.get("thread") == "caller"]
    assert weight(in_kernel, None if prefix else "call_the_kernel") > 500 * MS


def test_time_that_no_sample_saw_goes_to_no_function(world, server, collector, shelf):
    subject = Subject(world, *PLAIN, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, prefix=PLAIN)
    cpu_ns = sum(subject.do("kernel 14") + subject.do("split 6") for _ in range(40))
    assert "of the time has no stack" in attached.stop()
    taken = samples(server, collector)
    assert weight(taken) == pytest.approx(cpu_ns, rel=0.05)
    assert weight(taken, "spin") / cpu_ns == pytest.approx(0.3, abs=0.07)
    states = report(server, subject.pid)
    assert states["cpu"] == "degraded" and "in the kernel" in states["cpu.reason"]


@EITHER
@pytest.mark.parametrize("work", ["brief 1500", "kernel 600"])
def test_the_last_moments_count_though_no_sample_saw_them(world, server, collector, shelf, prefix,
                                                          work):
    subject = Subject(world, *prefix, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, prefix=prefix)
    cpu_ns = subject.do(work)
    subject.end()
    assert "idle" not in attached.wait()
    assert weight(samples(server, collector)) == pytest.approx(cpu_ns, rel=0.05)


def test_a_process_that_goes_on_under_the_agent_is_not_called_idle(world, collector, shelf):
    subject = Subject(world, "sh", "-c", f"echo 0; read _; exec {TAILRACE} run -- $0",
                      shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, "--sample-every", "1s")
    subject.do("go")
    subject.do("split 100")
    subject.end()
    assert "idle" not in attached.wait()


def test_it_follows_libraries_signals_jits_and_exec(world, server, collector, shelf):
    first = shelf.c("libfirst.so", "-shared", "-fPIC", "-Wl,-Bsymbolic")
    second = shelf.c("libsecond.so", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-O1")
    successor = shelf.named("successor")
    subject = Subject(world, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid)
    for line in [f"load 100 {first}", f"load 100 {second}", "signal 100", "jit 100", "nap 50",
                 f"exec 0 {successor}", "split 100", "retire 0", "split 100"]:
        subject.do(line)
    attached.stop()
    taken = samples(server, collector)
    for library in [first, second]:
        inside = [event for event in taken if any(
            (frame["function"], frame.get("module")) == ("heavy", str(library))
            for frame in event.get("frames", []))]
        assert weight(inside, "main") == pytest.approx(70 * MS, rel=0.25)
    for function in ["do_signal", "do_jit"]:
        inside = [event for event in taken if function in event.get("stack", [])]
        assert weight(inside, "_start") == pytest.approx(70 * MS, rel=0.25), function
    later = [event for event in taken if event["service"] == "successor"]
    assert weight(later, "heavy") == pytest.approx(140 * MS, rel=0.25)


@pytest.mark.parametrize("flags", [["-static"], ["-g", "-fno-asynchronous-unwind-tables"]],
                         ids=["static", "debug_frame"])
def test_a_deleted_program_gives_whole_stacks(world, server, collector, shelf, flags):
    program = shelf.c("deleted", *flags)
    subject = Subject(world, program)
    program.unlink()
    attached = Attached(world, shelf, subject.pid)
    subject.do("split 600")
    attached.stop()
    taken = samples(server, collector)
    assert whole_share(taken) > 0.97 and weight(taken, "main") > 0.95 * weight(taken)


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["plain", "stripped"])
def test_a_go_program_gives_whole_stacks(world, server, collector, shelf, flags):
    subject = Subject(world, shelf.go("gopher", *flags))
    attached = Attached(world, shelf, subject.pid)
    subject.do("work")
    attached.stop()
    taken = samples(server, collector)
    stacks = {tuple(e["stack"]) for e in taken if e.get("stack", [""])[0] == "main.leaf"}
    assert whole_share(taken) > 0.95
    assert {(stack[1], stack.count("main.descend"), stack[-1].split(".abi")[0])
            for stack in stacks} == {("main.caller", depth, "runtime.goexit") for depth in [0, 31]}


PYTHON_WORK = """
import sys; print(0, flush=True); sys.stdin.readline()
import asyncio, decimal, json, re, time, unittest, zlib
while time.process_time() < 0.7:
    zlib.compress(json.dumps([re.sub("1+", "", str(n ** 9)) for n in range(2000)]).encode())
print(0, flush=True)
"""


def test_debians_python_and_xz_reach_their_entries(world, server, collector, shelf):
    python = Subject(world, "/usr/bin/python3", "-c", PYTHON_WORK)
    attached = Attached(world, shelf, python.pid)
    python.do("go")
    attached.wait()
    xz = world.spawn(["xz", "-T2", "--block-size=500000"], stdin=subprocess.PIPE,
                     stdout=subprocess.DEVNULL)
    attached = Attached(world, shelf, xz.pid)
    xz.communicate(pathlib.Path("/usr/bin/python3").read_bytes()[:1500000])
    attached.wait()
    for service in ["python3", "xz"]:
        taken = samples(server, collector, f"service={service}")
        assert len(taken) > 100 and whole_share(taken) >= 0.95, service


def test_a_stack_beyond_the_copy_is_flagged_and_counted(world, server, collector, shelf):
    subject = Subject(world, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid)
    subject.do("huge 100")
    said = attached.stop()
    taken = samples(server, collector)
    partial = [event for event in taken if "tailrace.partial_stack" in event.get("attrs", {})]
    assert weight(partial, "do_huge") == pytest.approx(70 * MS, rel=0.25)
    assert report(server, subject.pid)["cpu.failed_walks"] == len(partial)
    assert f"{len(partial)} with a partial stack" in said


@EITHER
def test_what_the_ring_drops_is_a_counted_loss(world, server, collector, shelf, prefix):
    subject = Subject(world, *prefix, shelf.c("subject"))
    # So many threads are sampled by CPU, where that is permitted.
    if not prefix:
        subject.do("park 1025")
    attached = Attached(world, shelf, subject.pid, prefix=prefix)
    attached.process.send_signal(signal.SIGSTOP)
    os.sched_setaffinity(subject.pid, [min(os.sched_getaffinity(0))])
    cpu_ns = subject.do("split 600")
    subject.end()
    attached.process.send_signal(signal.SIGCONT)
    by_cpu = "lost at most" in attached.wait()
    assert "lost" in attached.said and by_cpu == (not prefix)
    taken = samples(server, collector)
    lost = sum(event["value"] for event in server.events("kind=loss name=ring_full"))
    assert lost > 100 and len(taken) + lost > 0.9 * cpu_ns / MS
    assert by_cpu or len(taken) + lost < 1.1 * cpu_ns / MS


@EITHER
def test_a_thousand_threads_take_few_descriptors(world, server, collector, shelf, prefix):
    subject = Subject(world, *prefix, shelf.c("subject"))
    subject.do("park 1000")
    attached = Attached(world, shelf, subject.pid, prefix=["prlimit", "--nofile=1024", *prefix])
    assert descriptors(attached.process.pid) < 2 * os.cpu_count() + (540 if prefix else 20)
    cpu_ns = subject.do("thread 300")
    attached.stop()
    assert weight(samples(server, collector), "heavy") == pytest.approx(0.7 * cpu_ns, rel=0.1)
    assert report(server, subject.pid)["cpu"] == ("degraded" if prefix else "on")


@pytest.mark.parametrize("count, rest", [(2, ""), (9, " and more")])
def test_it_names_the_children_that_it_leaves_out(world, collector, count, rest):
    script = f"exec 3<&0; for n in $(seq {count}); do cat <&3 & echo $!; done; wait"
    parent = world.spawn(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                         text=True)
    children = [parent.stdout.readline().strip() for _ in range(count)]
    said = world.tailrace("attach", parent.pid, "--for", "1ms").stderr
    assert f"its children are not sampled: {', '.join(children[:8])}{rest};" in said
    parent.communicate()


def test_for_ends_it_and_a_shared_setting_is_reported_as_unsupported(world, server, collector,
                                                                     shelf):
    subject = Subject(world, shelf.c("subject"), env={"TAILRACE_SERVICE": "shop"})
    said = world.tailrace("attach", subject.pid, "--for", "100ms",
                          env={"TAILRACE_PROFILE": "CPU,heap"}).stderr
    assert "attached to shop" in said and "took 0 samples" in said and "idle" in said
    assert "children" not in said
    collector.flush()
    states = report(server, subject.pid)
    assert (states["cpu"], states["heap"]) == ("on", "unsupported")
    assert server.events("name=process.exit") == []
    subject.end()


def test_no_process_is_counted_twice(world, collector, shelf):
    subject = Subject(world, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid)
    assert "already sampled" in refusal(world, shelf, subject.pid)
    attached.process.kill()
    attached.process.wait()
    Attached(world, shelf, subject.pid).stop()

    agent = {"LD_PRELOAD": str(BUILD / "lib" / "libtailrace-agent.so")}
    profiled = Subject(world, shelf.c("subject"), env={**agent, "TAILRACE_PROFILE": "cpu"})
    assert "already samples itself" in refusal(world, shelf, profiled.pid)
    other = Subject(world, shelf.c("subject"), env={**agent, "TAILRACE_PROFILE": "heap"})
    Attached(world, shelf, other.pid).stop()
    kept_off = Subject(world, shelf.c("subject"),
                       env={**agent, "TAILRACE_PROFILE": "cpu", "TAILRACE_AGENT": " Off"})
    Attached(world, shelf, kept_off.pid).stop()


def test_a_forked_child_that_will_sample_itself_is_refused(world, collector, shelf):
    script = "(read -r pid _ </proc/self/stat; echo $pid; read -r _); exit"
    parent = world.spawn(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                         env={"LD_PRELOAD": str(BUILD / "lib" / "libtailrace-agent.so"),
                              "TAILRACE_PROFILE": "cpu", "TAILRACE_SAMPLE_EVERY": "1s"})
    with parent:
        assert "already samples itself" in refusal(world, shelf, int(parent.stdout.readline()))


@pytest.mark.parametrize("arguments, cause", [
    (["nginx"], "'nginx' is not a process id"),
    (["0"], "not a process id"),
    (["12\n13"], "give one number"),
    (["99999999999"], "not a process id"),
    (["4194304", "--profile", "cpu,heap"], "'heap' needs the agent"),
    (["4194304", "--profile", "cpus"], "no profiler 'cpus'"),
    (["4194304", "--profile", "none"], "names nothing"),
    (["4194304", "--sample-every", "1us"], "from 100us to 1s"),
    (["4194304", "--labels", "zone"], "not KEY=VALUE"),
    (["4194304", "--service", "s" * 256], "longer than 255"),
    (["4194304", "--for", "0"], "longer than 0"),
])
def test_wrong_usage_names_its_cause(world, shelf, arguments, cause):
    assert cause in refusal(world, shelf, *arguments, status=2)


def test_what_is_not_a_running_process_is_named(world, server, shelf):
    subject = Subject(world, shelf.c("subject"))
    assert "tailrace up" in refusal(world, shelf, subject.pid)
    world.collector(server)
    assert "there is no process 4194304" in refusal(world, shelf, "4194304")
    subject.do("park 1")
    [tid] = set(os.listdir(f"/proc/{subject.pid}/task")) - {str(subject.pid)}
    assert f"is a thread of process {subject.pid}" in refusal(world, shelf, tid)
    subject.process.kill()
    os.waitid(os.P_PID, subject.pid, os.WEXITED | os.WNOWAIT)
    assert "zombie" in refusal(world, shelf, subject.pid)


def test_a_denial_says_what_would_permit_it(world, collector, shelf):
    subject = Subject(world, *PLAIN, shelf.c("subject"))
    assert re.search("seccomp filter.*PERFMON",
                     refusal(world, shelf, subject.pid, prefix=[shelf.c("subject")]))
    subject.do("hide 0")
    assert re.search("not dumpable.*CAP_SYS_PTRACE",
                     refusal(world, shelf, subject.pid, prefix=PLAIN))
    assert list(world.run_dir.glob("*.pool")) == []


@pytest.mark.root
def test_another_users_process_and_locked_memory_are_named(world, collector, shelf):
    user = ["setpriv", "--reuid=64321", "--regid=64321", "--clear-groups"]
    subject, other = (Subject(world, *user, shelf.c("subject")) for _ in range(2))
    assert "another user (uid 64321)" in refusal(world, shelf, subject.pid, prefix=PLAIN)
    assert "CAP_SYS_PTRACE" in refusal(world, shelf, subject.pid,
                                       prefix=["setpriv", "--bounding-set=-sys_ptrace"])
    tight = ["prlimit", "--memlock=0", *user]
    attached = Attached(world, shelf, subject.pid, prefix=tight)
    assert "ulimit -l" in refusal(world, shelf, other.pid, prefix=tight)
    attached.stop()


@pytest.mark.root
def test_it_goes_on_after_an_exec_of_a_set_uid_program(world, server, collector, shelf):
    shelf.named("raised").chmod(0o4755)
    subject = Subject(world, *PLAIN, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid)
    subject.do(f"exec 0 {shelf.named('raised')}")
    wait_for(lambda: subject.do("split 50") and samples(server, collector,
                                                        "service=raised stack=heavy"))
    attached.stop()


@pytest.mark.root
def test_root_attaches_for_a_users_own_collector(world, server, shelf):
    state = world.run_dir / "state"
    state.mkdir()
    shutil.chown(state, 65534)
    world.spawn([*PLAIN, shelf.tailrace, "collector", "--url", server.url, "--state", state])
    wait_for(lambda: world.tailrace("status", check=False).returncode == 0, "the collector")
    subject = Subject(world, *PLAIN, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid)
    subject.do("split 100")
    attached.stop()
    world.tailrace("flush")
    assert weight(server.events("kind=sample"), "heavy") > 50 * MS

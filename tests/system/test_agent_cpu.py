"""The cpu profiler: its rate, its weights and its stacks."""

import os
import pathlib
import platform
import shutil
import statistics
import tempfile
from collections import Counter

import pytest
from pytest import approx

from harness import AGENT, BUILD
from profiling import MIB, MS, SUBJECT, preloading

pytestmark = pytest.mark.alone


def check_rate(samples, count, rel):
    """That there is one each millisecond. A machine that stalls makes one heavy sample of many."""
    weights = [sample["value"] for sample in samples]
    assert sum(weights) == approx(count * MS, rel=rel)
    assert statistics.median(weights) == approx(MS, rel=rel)


@pytest.fixture
def open_directory():
    """One that another user can run programs from."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield pathlib.Path(directory)


def test_any_user_gets_a_sample_a_millisecond_and_the_right_split(profiler, open_directory):
    subject = shutil.copy(SUBJECT, open_directory)
    env = {**preloading("cpu"), "LD_PRELOAD": shutil.copy(AGENT, open_directory)}
    as_nobody = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    settings = [f"{name}={value}" for name, value in env.items()]
    split = as_nobody * (os.geteuid() == 0) + ["env", *settings, subject, "split"]
    cpu_ns = profiler.run_command([*split, 2000], {})["cpu_ns"]
    assert profiler.report()["cpu"] == "on"
    assert profiler.report()["cpu.interval"] == MS
    assert profiler.sums("cpu") == approx((cpu_ns / MS, cpu_ns), rel=0.05)
    seventy, thirty = (profiler.weight("cpu", f"stack={name}") for name in ["seventy", "thirty"])
    assert seventy / (seventy + thirty) == approx(0.7, abs=0.03)
    sample = profiler.samples("cpu", "stack=seventy")[0]
    assert sample["stack"][:4] == ["subject_spin", "seventy", "run_split", "main"]
    assert sample["stack"][-1] == "_start"
    assert (sample["unit"], sample["thread"]) == ("nanoseconds", "subject")
    assert sample["tid"] == sample["pid"]

    # A busy machine swallows a few signals of about one start in a hundred.
    for _ in range(4):
        profiler.run_command([*split, 0], {})
    starts = Counter(sample["pid"] for sample in profiler.samples("cpu", "stack=first_100_ms"))
    assert len(starts) == 5 and 95 <= statistics.median(starts.values()) <= 105


def test_the_interval_is_a_setting(profiler):
    cpu_ns = profiler.run(" CPU ", "split", 600, TAILRACE_SAMPLE_EVERY="10 ms")["cpu_ns"]
    assert profiler.sums("cpu") == approx((cpu_ns / (10 * MS), cpu_ns), rel=0.05)


@pytest.mark.parametrize("variable, value", [("SAMPLE_EVERY", "10"), ("PROFILE", "cpu,haep")])
def test_a_wrong_setting_is_reported_and_the_rest_works(profiler, variable, value):
    profiler.run("cpu", "split", 100, **{f"TAILRACE_{variable}": value})
    [start] = profiler.server.events("name=process.start")
    assert f"TAILRACE_{variable}" in start["attrs"]["warning"]
    check_rate(profiler.samples("cpu"), 100, rel=0.1)


def test_no_profiler_runs_unless_it_is_asked_for(profiler):
    profiler.run("", "split", 100)
    assert profiler.server.events("kind=sample") == []


@pytest.mark.parametrize("kills", [False, True])
def test_where_perf_events_are_denied_the_weights_hold_and_it_says_so(profiler, kills):
    cpu_ns = profiler.run_filtered("cpu", "split", 500, kind=int(kills))["cpu_ns"]
    count, weight = profiler.sums("cpu")
    assert weight == approx(cpu_ns, rel=0.05)
    report = profiler.report()
    assert report["cpu"] == "degraded" and "seccomp" in report["cpu.reason"]
    assert report["cpu.interval"] == approx(weight / count, rel=0.25)


@pytest.mark.parametrize("scenario, work", [("system_calls", 0), ("system_calls", 200000),
                                            ("long_fills", 4 * MIB)])
def test_time_in_system_calls_is_counted_where_they_are_made(profiler, scenario, work):
    measured = profiler.run("cpu", scenario, 1000, work)
    assert profiler.weight("cpu") == approx(measured["cpu_ns"], rel=0.05)
    in_kernel = profiler.weight("cpu", "stack=read_zeros") / measured["cpu_ns"]
    assert in_kernel == approx(measured["kernel_ns"] / measured["cpu_ns"], abs=0.1)


@pytest.mark.parametrize("bytes_at_once", [1, MIB])
def test_time_in_page_faults_is_counted(profiler, bytes_at_once):
    measured = profiler.run("cpu", "page_faults", 500, bytes_at_once)
    cpu_ns = measured["cpu_ns"]
    assert profiler.weight("cpu", "stack=run_page_faults") == approx(cpu_ns, rel=0.1)
    if platform.machine() == "x86_64":
        in_faults_ns = profiler.weight("cpu", "stack=touch_pages")
        assert in_faults_ns == approx(measured["faults_ns"], abs=cpu_ns / 10)


def test_every_kind_of_thread_is_sampled(profiler):
    profiler.run("cpu", "every_thread")
    threads = set()
    for function in ["in_posix_thread", "in_c11_thread", "in_timer_thread", "with_signals_blocked",
                     "in_forked_child", "in_bare_child"]:
        samples = profiler.samples("cpu", f"stack={function}")
        check_rate(samples, 100, rel=0.1)
        threads |= {sample["tid"] for sample in samples}
    assert len(threads) == 6
    assert profiler.count("cpu", "tailrace.partial_stack=true") <= 2
    assert {end["attrs"]["clean"] for end in profiler.server.events("name=process.exit")} == {True}


def test_the_constructors_of_libraries_are_sampled(profiler):
    profiler.run("cpu", "split", 0, LD_PRELOAD=f"{AGENT} {BUILD}/lib/libsubject_plugin.so",
                 WORK_WHILE_LOADING="1")
    loading_ns = profiler.weight("cpu", "service=subject stack=while_loading")
    assert loading_ns == approx(100 * MS, rel=0.2)


def test_threads_shorter_than_the_interval_are_counted_under_their_function(profiler):
    cpu_ns = profiler.run("cpu", "short_threads", 2000)["cpu_ns"]
    assert profiler.weight("cpu", "stack=briefly") == approx(cpu_ns, rel=0.25)


def test_stacks_pass_through_signal_handlers_realigned_frames_and_the_vdso(profiler):
    profiler.run("cpu", "odd_stacks", 300)
    for function in ["in_handler stack=under_handler", "in_realigned_frame", "in_vdso", "recurse"]:
        check_rate(profiler.samples("cpu", f"stack={function} stack=_start"), 50, rel=0.15)
    assert max(s["stack"].count("recurse") for s in profiler.samples("cpu")) == 301
    check_rate(profiler.samples("cpu", "stack=in_coroutine"), 50, rel=0.15)


def test_a_walk_that_ends_early_keeps_its_leaf_and_is_counted(profiler):
    profiler.run("cpu", "odd_stacks", 1000)
    deep = profiler.samples("cpu", "stack=recurse not stack=main")
    check_rate(deep, 50, rel=0.15)
    assert all(sample["attrs"]["tailrace.partial_stack"] for sample in deep)
    partial = profiler.count("cpu", "tailrace.partial_stack=true")
    assert profiler.report()["cpu.failed_walks"] == partial
    assert "walk" not in profiler.collector.log()


@pytest.mark.parametrize("program, options", [
    ("subject", 0), ("subject", 1), ("subject", 2), ("subject_own_malloc", 0),
    ("subject_linked", 0)])
def test_spans_select_the_samples_inside_them(profiler, program, options):
    env = {"LD_PRELOAD": ""} if program == "subject_linked" else {}
    profiler.run("cpu", "in_spans", options, program=BUILD / "bin" / program, **env)

    def functions(q):
        names = ["before_spans", "in_outer_span", "in_inner_span", "in_forked_child", "after_spans"]
        return {name for name in names if profiler.count("cpu", f"stack={name} {q}") > 0}

    assert functions("spans=outer") == {"in_outer_span", "in_inner_span"}
    assert functions("spans=inner") == {"in_inner_span"}
    assert functions("not spans=outer") == {"before_spans", "after_spans", "in_forked_child"}
    [span] = profiler.server.events("kind=span name=inner")
    for sample in profiler.samples("cpu", "stack=in_inner_span"):
        assert sample["spans"] == ["inner", "outer"]
        assert (sample["trace"], sample["parent"]) == (span["trace"], span["id"])
        assert sample["service"] == span["service"] == ("named" if options else program)
    # An SDK that wants another size of pool cannot share the agent's.
    starts = profiler.server.events(f"name=process.start pid={span['pid']}")
    assert len(starts) == (2 if options == 2 else 1)


def test_samples_that_find_no_room_are_reported_lost(world, server):
    world.collector(server).stop()
    world.run([SUBJECT, "split", 500], env=preloading(
        "cpu", TAILRACE_POOL_SIZE="64KiB", TAILRACE_SAMPLE_EVERY="250us"))
    world.collector(server).flush()
    lost = sum(loss["value"] for loss in server.events("kind=loss name=pool_full"))
    taken = server.events("name=profilers")[-1]["attrs"]["cpu.samples"]
    assert 0 < lost == taken - len(server.events("kind=sample"))

"""The profilers that watch calls: contention, blocked, alloc, heap and exception."""

import collections
import ctypes.util
import json

import pytest
from pytest import approx

from harness import BUILD
from profiling import MIB, MS, preloading

pytestmark = pytest.mark.alone


def test_each_wait_for_a_lock_is_one_sample_on_the_waiting_function(profiler):
    measured = profiler.run("contention", "contend", 50)
    samples = profiler.samples("contention")
    leaves = collections.Counter(sample["stack"][0] for sample in samples)
    assert leaves == {"wait_for_mutex": 50, "give_up_on_mutex": 1, "wait_for_rwlock": 1}
    waits = [sample for sample in samples if sample["stack"][0] == "wait_for_mutex"]
    assert sum(wait["value"] for wait in waits) == approx(measured["waited_ns"], rel=0.1)
    assert sum(wait["dur"] for wait in waits) == approx(measured["waited_ns"], rel=0.1)
    assert min(wait["value"] for wait in waits) >= 20 * MS
    assert {wait["attrs"]["lock"] for wait in waits} == {hex(measured["mutex"])}
    assert {sample["attrs"]["holder"] for sample in samples} == {measured["holder"]}


def test_every_kind_of_mutex_answers_as_it_would(profiler):
    profiler.run("contention", "kinds_of_mutex")
    assert profiler.weight("contention", "stack=run_kinds_of_mutex value>10000000") == 0


def test_a_stall_shows_with_its_stack_even_where_no_call_was_seen(profiler):
    measured = profiler.run("blocked,cpu", "stall")
    [read] = profiler.samples("blocked", "stack=stall_in_read")
    assert read["stack"][:2] == ["read", "stall_in_read"]
    assert (read["value"], read["dur"]) == approx((measured["read_ns"],) * 2, rel=0.1)
    [getc] = profiler.samples("blocked", "stack=stall_in_getc")
    assert 190 * MS <= getc["value"] <= measured["getc_ns"]
    assert getc["attrs"] == {"tailrace.late_stack": True}
    assert profiler.count("blocked", "value<1000000") == 0


def test_a_wait_for_a_lock_is_blocked_time_too(profiler):
    measured = profiler.run("blocked", "contend", 5)
    assert profiler.sums("blocked", "stack=wait_for_mutex stack=pthread_mutex_lock") == approx(
        (5, measured["waited_ns"]), rel=0.1)


def test_a_busy_thread_is_not_blocked_when_others_take_its_turn(profiler):
    rival = profiler.world.spawn(["taskset", "-c", "0", "sh", "-c", "while :; do :; done"])
    profiler.run_command(["taskset", "-c", "0", BUILD / "bin" / "subject", "split", 200],
                         preloading("blocked,cpu"))
    rival.kill()
    assert profiler.count("blocked", "stack=seventy") == 0


def test_allocations_are_estimated_and_a_leak_tops_the_heap(profiler):
    profiler.run("alloc,heap", "allocate", 1024, 100)
    assert profiler.weight("alloc", "stack=churn") == approx(1024 * MIB, rel=0.1)
    assert profiler.weight("heap", "stack=churn") == 0
    assert profiler.weight("heap", "stack=leak") == approx(100 * MIB, rel=0.35)
    top = profiler.world.tailrace("top", "--type", "heap", "--json", "--url", profiler.server.url)
    assert "leak" in json.loads(top.stdout.splitlines()[0]).values()


def test_each_allocator_counts_and_each_free_takes_its_sample_back(profiler):
    profiler.run("alloc,heap", "each_allocator")
    q = "stack=run_each_allocator (value>=1048576 or value<=-1048576)"
    assert sorted(s["value"] // MIB for s in profiler.samples("alloc", q)) == list(range(1, 9))
    assert profiler.sums("heap", q) == (15, 8 * MIB)
    assert len({sample["tid"] for sample in profiler.samples("heap", q)}) == 1


def test_new_is_counted_on_its_caller(profiler):
    profiler.run("alloc", "new_many", 1 << 20)
    weight = sum(s["value"] for s in profiler.samples("alloc") if s["stack"][0] == "new_many")
    assert weight == approx(1024 * MIB, rel=0.1)


def test_another_allocator_is_watched_as_far_as_it_can_be(profiler):
    env = preloading("alloc,heap")
    env["LD_PRELOAD"] += " " + ctypes.util.find_library("jemalloc")
    profiler.run_command([BUILD / "bin" / "subject", "allocate", 1024, 0], env)
    assert profiler.weight("alloc", "stack=churn") == approx(1024 * MIB, rel=0.1)
    assert profiler.report()["heap"] == "degraded" and "new" in profiler.report()["heap.reason"]


def test_a_program_with_its_own_allocator_says_that_it_is_not_watched(profiler):
    profiler.run("all", "load_and_throw", 20, program=BUILD / "bin" / "subject_own_malloc")
    report = profiler.report()
    assert (report["alloc"], report["heap"], report["cpu"]) == ("unsupported", "unsupported", "on")
    assert "its own malloc" in report["alloc.reason"]
    assert profiler.count("exception") > 0


@pytest.mark.parametrize("program", ["subject", "subject_linked"])
def test_each_throw_is_one_sample_with_its_type(profiler, program):
    profiler.run("exception", "throw_each_kind", 100, program=BUILD / "bin" / program)
    samples = profiler.samples("exception")
    assert collections.Counter(tuple(sorted(s["attrs"].items())) for s in samples) == {
        (("message", "no more pears"), ("type", "shop::OutOfStock")): 34,
        (("type", "shop::Talkative"),): 33,
        (("type", "int"),): 33,
    }
    for sample in samples:
        assert (sample["value"], sample["unit"]) == (1, "count")
        assert sample["stack"][0].startswith("shop::sell") and "main" in sample["stack"]


def test_a_storm_of_throws_is_thinned_and_keeps_its_total(profiler):
    profiler.run("exception", "throw_each_kind", 300000)
    count, weight = profiler.sums("exception")
    assert count < 30000 and weight == approx(300000, rel=0.02)
    assert profiler.weight("exception", "type=int") == approx(100000, rel=0.2)
    assert profiler.report()["exception.thinned"] > 0
    assert profiler.server.events("kind=loss") == []


def test_a_storm_of_allocations_is_thinned_and_keeps_its_total(profiler):
    profiler.run("alloc", "allocate", 20 << 10, 0)
    count, weight = profiler.sums("alloc")
    assert count < 20000 and weight == approx(20 << 30, rel=0.15)


def test_a_thread_is_watched_closely_again_after_a_storm(profiler):
    profiler.run("heap", "leak_after_storm", 3000)
    assert profiler.weight("heap", "stack=leak") == approx(200 * MIB, rel=0.25)


def test_a_storm_of_waits_is_thinned(profiler):
    elapsed_ns = profiler.run("contention", "contention_storm", 1000000)["elapsed_ns"]
    count, weight = profiler.sums("contention")
    # How long such a wait takes is up to the machine. Those before the thinning tell.
    shortest_ns = min(sample["value"] for sample in profiler.samples("contention"))
    assert count < 30000 and 0.5 * 1000000 * shortest_ns < weight < elapsed_ns
    assert profiler.server.events("kind=loss") == []


def test_a_storm_of_waits_keeps_its_total(profiler):
    measured = profiler.run("contention", "contention_storm_of_length", 20000, 100)
    count, weight = profiler.sums("contention")
    assert count < 15000 and weight == approx(measured["elapsed_ns"], rel=0.1)

"""Recordings reach the processes that are sampled from outside."""

import shutil

import pytest

from attaching import EITHER, MS, PLAIN, Attached, Subject, samples, start_collector, weight
from attaching import work_until_seen
from attaching import name_fixture, shelf_fixture  # noqa: F401
from harness import AGENT, wait_for
from wishing import pools_of, read_report

pytestmark = pytest.mark.alone


def recording(world, server, *words):
    world.tailrace("recording", *words, "--url", server.url)


def reports(collector, subject):
    """The profilers of each of its pools."""
    return [process["profilers"] for process in collector.status()["processes"]
            if process["pid"] == subject.pid and process["alive"]]


def await_interval(collector, subject, interval_ns):
    wait_for(lambda: subject.do("split 30") and any(
        pool.get("cpu", {}).get("interval") == pytest.approx(interval_ns, rel=0.3)
        for pool in reports(collector, subject)), f"an interval of {interval_ns}")


def sample_a_thread(server, collector, subject):
    """Returns the samples of a new thread, which add up to its time."""
    q = f"pid={subject.pid} tid!={subject.pid}"
    before = {event["tid"] for event in samples(server, collector, q)}
    cpu_ns = subject.do("thread 500")
    taken = []

    def add_up():
        taken[:] = [e for e in samples(server, collector, q) if e["tid"] not in before]
        return weight(taken) > 0.85 * cpu_ns

    wait_for(add_up, "its samples")
    assert weight(taken) < 1.15 * cpu_ns
    return taken


@EITHER
def test_it_samples_at_the_finest_interval_that_is_still_wanted(world, server, shelf, name, prefix):
    collector = start_collector(world, server, shelf, f"service={name}", prefix,
                                sample_every="10ms")
    subject = Subject(world, *prefix, shelf.named(name))
    work_until_seen(subject, server, collector, f"pid={subject.pid}")
    first_weight_ns = weight(samples(server, collector))
    first_cpu_ns = subject.cpu_ns
    for every in ["1ms", "4ms", "100ms"]:
        recording(world, server, "start", every, "--profile", "cpu", "--sample-every", every)
    for every_ms, then_stop in [(1, "1ms"), (4, "4ms"), (10, "100ms")]:
        await_interval(collector, subject, every_ms * MS)
        assert len(sample_a_thread(server, collector, subject)) == pytest.approx(
            500 / every_ms, rel=0.4)
        recording(world, server, "stop", then_stop)
    assert weight(samples(server, collector)) - first_weight_ns == pytest.approx(
        subject.cpu_ns - first_cpu_ns, rel=0.08)


def test_wished_profilers_are_run_or_refused_until_the_recording_stops(world, server, shelf, name):
    collector = start_collector(world, server, shelf, f"service={name}", PLAIN)
    wanted, other = [Subject(world, *PLAIN, shelf.named(name)) for _ in range(2)]
    recording(world, server, "start", "more", "--profile", "process,heap",
              "--where", f"pid={wanted.pid}")
    for subject in [wanted, other]:
        work_until_seen(subject, server, collector, f"pid={subject.pid}")
    wait_for(lambda: server.events(f"kind=counter pid={wanted.pid}"), "its counters")
    [profilers] = reports(collector, wanted)
    assert profilers["process"]["state"] == "on"
    assert profilers["heap"]["state"] == "unsupported"
    assert "tailrace run" in profilers["heap"]["reason"]
    assert [set(pool) for pool in reports(collector, other)] == [{"cpu"}]
    recording(world, server, "stop", "more")
    wait_for(lambda: [set(pool) for pool in reports(collector, wanted)] == [{"cpu"}])


def test_a_recording_starts_and_ends_the_cpu_of_the_command(world, server, collector, shelf):
    subject = Subject(world, shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, "--profile", "process")
    subject.do("split 200")
    recording(world, server, "start", "cpu", "--profile", "cpu", "--sample-every", "5ms")
    wait_for(lambda: "cpu" in reports(collector, subject)[0])
    assert len(sample_a_thread(server, collector, subject)) == pytest.approx(100, rel=0.3)
    recording(world, server, "stop", "cpu")
    wait_for(lambda: "cpu" not in reports(collector, subject)[0])
    # The collector hides the report as soon as the wish ends, before `attach` has read it.
    [pool] = pools_of(world, subject.pid)
    wait_for(lambda: read_report(pool, "cpu")[0] == "off", "the sampler's own stop")
    subject.do("split 200")
    attached.stop()
    assert weight(samples(server, collector)) == pytest.approx(500 * MS, rel=0.1)


@EITHER
def test_an_agent_takes_over_while_a_recording_has_it_sample(world, server, shelf, name, prefix):
    agent = shutil.copy(AGENT, shelf.path)
    collector = start_collector(world, server, shelf, f"service={name}", prefix)
    subject = Subject(world, *prefix, "env", f"LD_PRELOAD={agent}", shelf.named(name))
    work_until_seen(subject, server, collector, f"pid={subject.pid}")

    def await_pools(count):
        wait_for(lambda: subject.do("split 30") and len(reports(collector, subject)) == count)

    await_pools(2)
    recording(world, server, "start", "cpu", "--profile", "cpu", "--sample-every", "1ms")
    await_pools(1)
    sample_a_thread(server, collector, subject)
    recording(world, server, "stop", "cpu")
    await_pools(2)
    sample_a_thread(server, collector, subject)
    assert weight(samples(server, collector)) < 1.05 * subject.cpu_ns

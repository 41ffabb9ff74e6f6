"""Recordings from end to end: the server's routes, the collector, and running programs."""

import subprocess
import time

import pytest

import flying
from fake_fleet import post, send
from harness import wait_for
from profiling import MS, SUBJECT, preloading
from scenarios import nanoseconds
from wire import welcome_as_another_release

ALL = ["cache", "db", "http"]


class Rounds:
    """The subject `rounds`, after its first."""

    def __init__(self, world, work_ms=0, **env):
        self.process = world.spawn([SUBJECT, "rounds", work_ms], env=env, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        self.round = 0
        self.began_ns = 0
        self._await_round()

    def _await_round(self):
        self.cpu_ns = int(self.process.stdout.readline().split()[1])
        assert self.process.stdout.readline() == "ready\n"

    def step(self):
        self.round += 1
        self.began_ns = time.time_ns()
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        self._await_round()
        return self

    def categories(self, server, collector, q=""):
        """Those that the server has of the last round."""
        collector.flush()
        events = server.events(f"name=step pid={self.pid} round={self.round} {q}")
        return sorted(event["category"] for event in events)

    def samples(self, server, collector):
        collector.flush()
        return [event for event in server.events(f"name=cpu pid={self.pid}")
                if nanoseconds(event) >= self.began_ns]


def in_force(collector):
    return {recording.get("name") for recording in collector.status()["recordings"]}


def start(server, collector, **settings):
    post(server, "recordings", **settings)
    wait_for(lambda: settings["name"] in in_force(collector), "the recording to arrive")


def stop(server, collector, name):
    assert send(server, "DELETE", f"recordings/{name}")[0] == 200
    wait_for(lambda: name not in in_force(collector), "the recording to end")


def test_a_recording_switches_categories_on_in_a_running_program_and_off_again(world, server):
    collector = world.collector(server, categories="none", flush_every="1h")
    program = Rounds(world)
    assert program.categories(server, collector) == []
    start(server, collector, name="one", categories=["db", "cache"])
    assert program.step().categories(server, collector) == ["cache", "db"]
    start(server, collector, name="two", categories=["all", "-db", "-cache"])
    assert program.step().categories(server, collector) == ALL
    stop(server, collector, "one")
    assert program.step().categories(server, collector) == ["http"]
    stop(server, collector, "two")
    assert program.step().categories(server, collector) == []


@pytest.mark.parametrize("where", ["service=shop", "service=~^sh", "tier=front zone=eu",
                                   "host=web1 not service=mail"])
def test_where_leaves_nothing_of_other_programs_not_even_of_their_start(world, server, where):
    collector = world.collector(server, categories="none", labels="zone=eu")
    start(server, collector, name="shop", where=where, categories=["db"], profile=["cpu"],
          sample_every="1ms")
    shop = Rounds(world, 50, **preloading("none", TAILRACE_SERVICE="shop",
                                          TAILRACE_LABELS="tier=front"))
    mail = Rounds(world, 50, **preloading("none", TAILRACE_SERVICE="mail"))
    for _ in range(2):
        assert shop.categories(server, collector) == ["db"] and shop.samples(server, collector)
        shop.step()
        mail.step()
    collector.flush()
    assert [event["name"] for event in server.events("service=mail")] == ["process.start"]


def test_a_label_of_a_process_overrides_that_of_its_host(world, server):
    collector = world.collector(server, categories="none", labels="version=1")
    canary, usual = Rounds(world, TAILRACE_LABELS="version=2"), Rounds(world)
    start(server, collector, name="new", where="version=2", categories=["db"], profile=["heap"])
    assert canary.step().categories(server, collector) == ["db"]
    assert usual.step().categories(server, collector) == []


def test_a_recording_for_other_hosts_is_not_in_force_here(world, server, collector):
    post(server, "recordings", name="there", where="host=web2")
    start(server, collector, name="here", where="host=web1")
    assert "there" not in in_force(collector)


def test_a_recording_reaches_a_later_host_and_outlasts_restarts_of_both_ends(world, server):
    settings = {"name": "db", "where": "service=subject", "categories": ["db"], "profile": [],
                "providers": ["My.Source:0x1:4"], "sample_every": "1500us", "mode": "stream",
                "for": "90m"}
    assert post(server, "recordings", **settings) == settings
    server.kill()
    server.start()
    assert server.get("/api/v1/recordings")["recordings"] == [settings]
    collector = world.collector(server, categories="none")
    wait_for(lambda: "db" in in_force(collector), "the recording to arrive")

    server.kill()
    collector.kill()
    collector.start()
    program = Rounds(world)
    server.start()
    assert program.categories(server, collector) == ["db"]


def test_a_recording_that_was_stopped_while_its_host_was_away_ends_there(world, server):
    collector = world.collector(server, categories="none")
    start(server, collector, name="db", categories=["db"])
    collector.kill()
    assert send(server, "DELETE", "recordings/db")[0] == 200
    collector.start()
    wait_for(lambda: "db" not in in_force(collector), "the recording to end")
    assert Rounds(world).categories(server, collector) == []


def test_going_back_to_a_server_that_knows_no_recordings_ends_them(server, collector):
    start(server, collector, name="db", categories=["db"])
    server.kill()
    welcome_as_another_release(server.options["listen"])
    wait_for(lambda: "db" not in in_force(collector), "the recording to end")


def test_a_profiler_of_a_newer_server_is_told_of_and_the_rest_of_its_recording_runs(
        server, collector):
    server.kill()
    recording = {"name": "db", "categories": "db", "profilers": ["gpu"]}
    welcome_as_another_release(server.options["listen"],
                               orders={"plan": {"recordings": [recording]}})
    wait_for(lambda: "db" in in_force(collector), "the recording to arrive")
    assert "without the profiler 'gpu'" in collector.log()


def test_a_recording_ends_on_time_with_the_server_away(world, server):
    collector = world.collector(server, categories="none")
    program = Rounds(world)
    posted = time.time()
    start(server, collector, name="brief", categories=["db"], **{"for": "5s"})
    server.kill()
    program.step()
    collector.kill()
    collector.start()
    wait_for(lambda: "brief" not in in_force(collector), "the recording to end")
    assert time.time() >= posted + 5
    program.step()
    server.start()
    collector.flush()
    assert [event["attrs"]["round"] for event in server.events("name=step")] == [1]
    assert server.get("/api/v1/recordings")["recordings"] == []


def test_a_damaged_plan_is_logged_and_the_server_sends_it_again(world, server, collector):
    start(server, collector, name="db", categories=["db"])
    collector.kill()
    (collector.state / "plan").write_bytes(b"nonsense")
    collector.start()
    wait_for(lambda: "db" in in_force(collector), "the recording to arrive")
    assert "'plan' in the state directory is damaged" in collector.log()


def test_an_event_is_streamed_if_any_recording_streams_it_and_else_kept_never_both(world, server):
    collector = world.collector(server, mode="flight", flush_every="1h")
    program = Rounds(world)
    start(server, collector, name="db", categories=["db"])
    start(server, collector, name="more", categories=["db", "http"], mode="flight")
    program.step()
    collector.emit([{"name": "step", "category": name, "attrs": {"round": 9}} for name in ALL])
    stop(server, collector, "db")
    program.step()
    collector.flush()

    def stored(q):
        return sorted((event["attrs"]["round"], event["category"])
                      for event in server.events(f"name=step {q}"))

    streamed = [(1, "db"), (9, "db")]
    assert stored("") == streamed
    flying.take(server)
    assert stored("") == [(number, name) for number in (0, 1, 2, 9) for name in ALL]
    assert stored("not flight=true") == streamed


def test_the_last_events_of_a_flight_recording_are_not_streamed(world, server):
    collector = world.collector(server, categories="none")
    start(server, collector, name="db", categories=["db"], mode="flight", **{"for": "3s"})
    ends_ns = nanoseconds({"time": server.get("/api/v1/recordings")["ends"]["db"]})
    collector.kill()
    program = Rounds(world)
    wait_for(lambda: time.time_ns() > ends_ns, "the recording's end")
    collector.start()
    assert program.categories(server, collector) == []
    flying.take(server)
    assert program.categories(server, collector, "flight=true") == ["db"]


def median_weight_ms(samples):
    return sorted(sample["value"] for sample in samples)[len(samples) // 2] / MS


@pytest.mark.alone
def test_a_program_that_starts_under_a_recording_is_sampled_from_its_first_milliseconds(
        world, server, collector):
    start(server, collector, name="fine", profile=["cpu"], sample_every="1ms")
    # With the collector away, only what it has published can be at work.
    collector.kill()
    program = Rounds(world, 30, **preloading("none"))
    collector.start()
    samples = program.samples(server, collector)
    assert len(samples) >= 25 and median_weight_ms(samples) == pytest.approx(1, rel=0.1)


def test_the_collectors_flags_are_a_recording_too(world, server):
    collector = world.collector(server, profile="CPU, process", sample_every="5ms")
    program = Rounds(world, 200, **preloading("none"))
    assert median_weight_ms(program.samples(server, collector)) == pytest.approx(5, rel=0.1)
    wait_for(lambda: server.events(f"category=process pid={program.pid}"), "its counters")


def test_the_counters_of_a_sleeping_program_follow_a_recording(world, server, collector):
    program = Rounds(world, **preloading("none"))
    start(server, collector, name="usage", profile=["process"])
    wait_for(lambda: server.events(f"category=process pid={program.pid}"), "its counters")
    stop(server, collector, "usage")
    [process] = collector.status()["processes"]
    assert not process.get("profilers")


def test_a_program_without_the_agent_says_why_it_has_no_samples(world, server, collector):
    Rounds(world)
    start(server, collector, name="cpu", profile=["cpu"])
    [process] = wait_for(lambda: server.get("/api/v1/hosts")["hosts"][0].get("processes"))
    report = process["profilers"]["cpu"]
    assert report["state"] == "unsupported" and "no agent" in report["reason"]


@pytest.mark.alone
@pytest.mark.parametrize("first", [1, 10])
@pytest.mark.parametrize("first_stopped", [1, 10])
def test_overlapping_recordings_sample_at_the_finest_interval_still_wanted(
        world, server, collector, first, first_stopped):
    program = Rounds(world, 400, **preloading("none"))
    assert program.samples(server, collector) == []
    wanted = set()
    for interval_ms in [first, 11 - first, first_stopped, 11 - first_stopped]:
        if interval_ms in wanted:
            stop(server, collector, f"every{interval_ms}")
        else:
            start(server, collector, name=f"every{interval_ms}", profile=["cpu"],
                  sample_every=f"{interval_ms}ms")
        wanted ^= {interval_ms}
        samples = program.step().samples(server, collector)
        if not wanted:
            # It may have owed a sample, or had one on its way, when it heard of the stop.
            assert sum(sample["value"] for sample in samples) <= 20 * MS
            assert program.step().samples(server, collector) == []
            continue
        assert median_weight_ms(samples) == pytest.approx(min(wanted), rel=0.1)
        # A thread on standby hears of a recording within 20 ms of its CPU time.
        total_ns = sum(sample["value"] for sample in samples)
        assert program.cpu_ns - 45 * MS <= total_ns <= program.cpu_ns + 25 * MS
    times = [event["time"] for event in server.events("name=cpu")]
    assert len(times) == len(set(times))


def test_a_programs_own_profilers_follow_the_standing_mode(world, server):
    collector = world.collector(server, mode="flight")
    program = Rounds(world, 50, **preloading("cpu,process"))
    assert program.samples(server, collector) == []
    assert server.events("not category=tailrace") == []
    flying.take(server)
    samples = program.samples(server, collector)
    assert len(samples) >= 10 and all(sample["flight"] for sample in samples)
    assert all("recorded_work" in sample["stack"] for sample in samples[5:-5])


@pytest.mark.parametrize("flag, value, cause", [
    ("mode", "fly", "must be stream or flight"),
    ("profile", "cpu,memory", "'memory'"),
    ("sample-every", "2s", "from 100us to 1s"),
])
def test_a_wrong_standing_recording_is_refused_with_its_cause(world, flag, value, cause):
    settings = {"profile": "cpu", flag: value}
    result = world.tailrace("collector", "--url", "http://127.0.0.1:1",
                            *(f"--{name}={text}" for name, text in settings.items()), check=False)
    assert result.returncode == 2 and f"--{flag}" in result.stderr and cause in result.stderr

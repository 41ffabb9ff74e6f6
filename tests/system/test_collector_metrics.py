"""The collector's own port: /metrics, /healthz and /readyz."""

import os
import pathlib
import socket
import time

import pytest

import scenarios
from harness import wait_for
from scenarios import Paused
from scrape import collector_url, fetch, samples

PREFIX = "tailrace_collector_"
CAUSES = {"pool_full", "spool_full", "run_dir_full", "no_pool", "too_deep", "too_many_spans",
          "too_many_threads", "reentry", "pool_corrupt", "spool_corrupt", "heap_table_full",
          "ring_full", "eventpipe_full", "eventpipe_cut", "other"}


def watched(world, server, **options):
    collector = world.collector(server, metrics_listen="127.0.0.1:0", **options)
    wait_for(lambda: status_of(collector, "/readyz") == 200, "readiness")
    return collector


def status_of(collector, path):
    return fetch(collector_url(collector) + path)[0]


def scrape(collector):
    status, page = fetch(collector_url(collector) + "/metrics")
    assert status == 200
    return {name.removeprefix(PREFIX): value for name, value in samples(page).items()}


def scrape_when(collector, condition):
    return wait_for(lambda: condition(page := scrape(collector)) and page, "the metrics")


def lost(page):
    return {name.split('"')[1]: value for name, value in page.items() if name.startswith("lost_")}


def test_the_figures_are_those_of_status(world, server):
    collector = watched(world, server, flush_every="1h", spool_size="8MiB", host='a"b\\c')
    Paused(world, "on_demand", 5000, TAILRACE_POOL_SIZE="4MiB")
    Paused(world, "on_demand", 1, TAILRACE_POOL_SIZE="1MiB")
    collector.flush()
    status = collector.status()
    page = scrape_when(collector, lambda page: page["events_total"] == 5003)
    assert (page["events_total"], page["frames_total"]) == (status["events"], status["frames"])
    assert (page["processes"], page["pool_limit_bytes"]) == (2, 5 << 20)
    assert (page["spool_bytes"], page["spool_limit_bytes"]) == (0, 8 << 20)
    assert (page["spool_frames"], page["spool_oldest_age_seconds"], page["spool_full"]) == (0, 0, 0)
    assert page["link_up"] == 1
    assert abs(page["last_drain_timestamp_seconds"] - time.time()) < 60
    assert 0 < page["last_drain_duration_seconds"] < page["drain_seconds_total"]
    assert page["process_resident_memory_bytes"] > 0
    [build] = [name for name in page if name.startswith("build_info")]
    assert f'version="{status["version"]}"' in build and r'host="a\"b\\c"' in build
    assert "listening on" not in collector.log()


def test_each_cause_starts_at_zero_and_emit_cannot_add_series(world, server):
    collector = watched(world, server)
    assert lost(scrape(collector)) == dict.fromkeys(CAUSES, 0)
    collector.emit([{"kind": "loss", "name": f"mine-{n}", "value": 2} for n in range(100)])
    collector.stop()
    scenarios.run(world, "numbered", 1, 200000, TAILRACE_POOL_SIZE="1MiB")
    collector.start()
    collector.emit([{"kind": "loss", "name": f"mine-{n}", "value": 2} for n in range(100)])
    collector.flush()
    expected = {"pool_full": scenarios.losses(server)["pool_full"], "other": 200}
    scrape_when(collector, lambda page: lost(page) == {**dict.fromkeys(CAUSES, 0), **expected})


def test_an_outage_shows_in_the_metrics_and_not_in_readiness(world, server):
    collector = watched(world, server, flush_every="20ms", spool_size="64KiB")
    server.stop()
    began = time.time()
    program = Paused(world, "on_demand", 100000, TAILRACE_POOL_SIZE="1MiB")
    while not scrape(collector)["spool_full"]:
        program.step()
    program.step()
    page = scrape_when(collector, lambda page: lost(page)["spool_full"] > 0)
    assert page["link_up"] == 0 and page["spool_frames"] > 0 and page["fullest_pool_ratio"] > 0.9
    assert 0 < page["spool_bytes"] <= 65536 and page["pool_used_bytes"] > 0.9 * (1 << 20)
    assert 0 < page["spool_oldest_age_seconds"] <= time.time() - began
    assert (status_of(collector, "/healthz"), status_of(collector, "/readyz")) == (200, 200)

    server.start()
    collector.flush()
    page = scrape_when(collector, lambda page: not page["spool_full"] and not page["spool_frames"])
    assert sum(lost(page).values()) == sum(scenarios.losses(server).values())


def test_the_age_of_the_spool_outlasts_a_restart(world, server):
    collector = watched(world, server)
    server.stop()
    collector.emit([{"name": "old"}])
    collector.kill()
    [file] = (collector.state / "spool").iterdir()
    os.utime(file, (time.time() - 3600,) * 2)
    collector.start()
    assert 3600 <= scrape(collector)["spool_oldest_age_seconds"] < 3700
    server.start()


@pytest.mark.long
def test_a_stuck_drain_fails_the_health_check_and_holds_up_no_scrape(world, server):
    collector = watched(world, server, flush_every="20ms")
    # Opening a pipe that nobody reads blocks, as a hung disk would, with the spool's lock held.
    draft = collector.state / "spool" / "new"
    os.mkfifo(draft)
    scenarios.run(world, "numbered", 1, 10)
    wait_for(lambda: scrape(collector) and status_of(collector, "/healthz") == 503, "the check")
    assert "stuck" in fetch(collector_url(collector) + "/readyz")[1]
    assert scrape(collector)["events_total"] == 0

    reader = os.open(draft, os.O_RDONLY | os.O_NONBLOCK)
    assert scenarios.numbers(server, collector) == list(range(10))
    os.close(reader)
    assert status_of(collector, "/healthz") == 200


def test_without_the_flag_there_is_no_port_and_no_thread_for_one(collector):
    tasks = pathlib.Path(f"/proc/{collector.pid}/task").iterdir()
    assert "http\n" not in [(task / "comm").read_text() for task in tasks]
    assert "metrics" not in collector.log()


@pytest.mark.parametrize("address", ["9717", "127.0.0.1:99999", "0.0.0.0:0"])
def test_a_wrong_port_is_refused_before_anything_starts(world, server, address):
    state = world.path / "state"
    result = world.tailrace("collector", "--url", server.url, "--state", state,
                            "--metrics-listen", address, check=False)
    assert result.returncode == 2 and "--metrics-listen" in result.stderr
    assert not state.exists() and not list(world.run_dir.iterdir())


def test_a_port_in_use_is_named(world, server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = world.tailrace("collector", "--url", server.url, "--metrics-listen", address,
                                check=False)
    assert result.returncode == 1 and address in result.stderr


def test_a_loss_that_is_reported_under_another_cause_is_counted_once(world, server):
    collector = watched(world, server, flush_every="50ms", spool_size="64KiB")
    server.stop()
    program = Paused(world, "on_demand", 100000, TAILRACE_POOL_SIZE="1MiB")
    while not scrape(collector)["spool_full"]:
        program.step()
    program.step()
    # These use up the room for reports, so that the program's losses go to the arrears.
    for _ in range(25):
        scenarios.run(world, "numbered", 1, 10)
        wait_for(lambda: len(scenarios.pools(world.run_dir)) == 1, "its pool to be given up")
    program.process.kill()
    wait_for(lambda: scenarios.pools(world.run_dir) == [], "the last pool to be given up")
    server.start()
    collector.flush()
    total = sum(scenarios.losses(server).values())
    wait_for(lambda: sum(lost(scrape(collector)).values()) == total, "the books to agree", 10)

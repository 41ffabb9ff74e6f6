"""A collector flushes before it stops, within a bound, and says how far it got."""

import contextlib
import os
import re
import signal
import socket
import threading
import time

import pytest

import scenarios
from harness import PATIENCE_S, wait_for
from scenarios import SCENARIO, Paused, pools
from scrape import collector_url, fetch

ALL_ACKNOWLEDGED = "all its events are acknowledged"


class SlowLink:
    """Passes one connection on to the server, and at most `rate` bytes a second of it."""

    def __init__(self, server, rate):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        target = ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
        threading.Thread(target=self.serve, args=(target, rate), daemon=True).start()

    def serve(self, target, rate):
        with self.listener, self.listener.accept()[0] as near:
            with socket.create_connection(target) as far:
                threading.Thread(target=self.pump, args=(far, near, 1e12), daemon=True).start()
                self.pump(near, far, rate)

    @staticmethod
    def pump(source, sink, rate):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)
                time.sleep(len(data) / rate)


def connected(world, server, **options):
    collector = world.collector(server, **{"flush_every": "1h", **options})
    wait_for(lambda: "connected to" in collector.log(), "the link")
    return collector


def last_words(collector):
    """Stops it, and returns the one line that says what became of its events."""
    collector.stop()
    [line] = re.findall(r"the collector has stopped.*", collector.log())
    return line


def stored(server):
    """How many numbered events there are, once it is known that they are 0, 1, 2 and so on."""
    groups = server.get("/api/v1/stats", q="name=numbered", of="n")["groups"]
    count = groups[0]["count"] if groups else 0
    assert count == 0 or (groups[0]["max"], groups[0]["sum"]) == (count - 1, sum(range(count)))
    assert scenarios.losses(server) == {}
    return count


def spool_files(collector):
    return list((collector.state / "spool").iterdir())


def fill_spool(collector, chance, frames):
    """With frames of about 50 KB, which do not compress."""
    for n in range(frames):
        collector.emit([{"name": "numbered",
                         "attrs": {"n": n, "pad": chance.randbytes(50000).hex()}}])


def test_a_backlog_larger_than_the_spool_is_delivered(world, server):
    collector = connected(world, server, spool_size="64KiB")
    collector.process.send_signal(signal.SIGSTOP)
    scenarios.run(world, "numbered", 1, 100000)
    assert last_words(collector).endswith(ALL_ACKNOWLEDGED)
    assert stored(server) == 100000
    assert spool_files(collector) == [] and pools(world.run_dir) == []


def test_a_slow_link_is_waited_for_and_brings_what_was_written_meanwhile(world, server, chance):
    server.process.send_signal(signal.SIGSTOP)
    collector = world.collector(SlowLink(server, 50000), flush_every="1h")
    fill_spool(collector, chance, 4)
    server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "connected to" in collector.log(), "the link")
    program = Paused(world, "lone")
    collector.process.terminate()
    wait_for(lambda: stored(server) >= 2, "half of the spool")
    program.step()
    assert ALL_ACKNOWLEDGED + "; what running programs" in last_words(collector)
    assert stored(server) == 4 and len(server.events("name=lone")) == 1


def test_a_link_too_slow_for_the_bound_leaves_the_rest_to_the_next_start(world, server, chance):
    collector = connected(world, SlowLink(server, 50000), metrics_listen="127.0.0.1:0")
    fill_spool(collector, chance, 40)
    collector.process.terminate()
    wait_for(lambda: "stopping" in fetch(collector_url(collector) + "/readyz")[1], "readiness")
    assert fetch(collector_url(collector) + "/healthz")[0] == 200
    collector.process.wait(PATIENCE_S)
    left = re.search(r"leaving (\d+) frames \(\S+\) in the spool and nothing in the pools.* 7s",
                     collector.log())
    assert 0 < 40 - int(left.group(1)) <= stored(server) < 40
    collector.start(url=server.url).flush()
    assert stored(server) == 40


def test_a_server_that_is_back_is_tried_without_waiting_out_the_backoff(world, server):
    server.stop()
    collector = world.collector(server, flush_every="1h")
    # Each of these makes it try again, and so doubles its wait, which ends at 2.5 s or more.
    for _ in range(6):
        collector.emit([{"name": "early"}])
        time.sleep(0.3)
    collector.process.send_signal(signal.SIGSTOP)
    scenarios.run(world, "numbered", 1, 1000)
    server.start()
    assert last_words(collector).endswith(ALL_ACKNOWLEDGED)
    assert stored(server) == 1000


def test_a_pool_that_has_long_waited_for_a_full_spool_is_not_given_up(world, server):
    collector = connected(world, server, spool_size="64KiB")
    server.stop()
    program = Paused(world, "on_demand", 200000)
    wait_for(lambda: "waiting in their pools" in collector.log(), "a full spool")
    time.sleep(10.5)  # Past the patience that a running collector has with an ended program.
    collector.process.send_signal(signal.SIGSTOP)
    program.kill()
    server.start()
    collector.process.terminate()
    assert last_words(collector).endswith(ALL_ACKNOWLEDGED)
    assert stored(server) == 200000


@pytest.mark.parametrize("spool_size", ["64KiB", "1GiB"])
def test_with_the_server_away_all_waits_for_the_next_start(world, server, spool_size):
    collector = connected(world, server, spool_size=spool_size)
    server.stop()
    collector.process.send_signal(signal.SIGSTOP)
    writer = Paused(world, "on_demand", 300000, TAILRACE_POOL_SIZE="64MiB")
    collector.process.terminate()
    collector.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "stopping on" in collector.log(), "the stop")
    time.sleep(0.2)
    writer.finish()
    collector.process.wait(PATIENCE_S)
    in_pools = "nothing" if spool_size == "1GiB" else r"[\d.]+MiB"
    assert re.search(rf"leaving \d+ frames? .* and {in_pools} in the pools.*server is away",
                     collector.log())
    server.start()
    collector.start(spool_size="1GiB").flush()
    assert stored(server) == 300000


def test_with_nothing_to_send_an_absent_server_does_not_matter(world, server):
    server.stop()
    assert last_words(world.collector(server)).endswith(ALL_ACKNOWLEDGED)


def test_a_program_that_writes_on_does_not_hold_up_the_stop(world, server):
    collector = connected(world, server, flush_every="10ms")
    program = world.spawn([SCENARIO, "numbered", 1, 10**9, 5000],
                          env={"TAILRACE_POOL_SIZE": "256MiB"})
    wait_for(lambda: stored(server) > 0, "events")
    assert ALL_ACKNOWLEDGED + "; what running programs" in last_words(collector)
    assert spool_files(collector) == []
    before = stored(server)
    time.sleep(0.1)
    program.kill()
    program.wait()
    collector.start().flush()
    assert stored(server) > before


def test_a_drain_that_outlasts_the_bound_is_cut_short_and_loses_nothing(world, server):
    collector = connected(world, server)
    # Opening a pipe that nobody reads blocks, as a slow disk would.
    draft = collector.state / "spool" / "new"
    os.mkfifo(draft)
    scenarios.run(world, "numbered", 1, 500000, TAILRACE_POOL_SIZE="64MiB")
    collector.process.terminate()
    wait_for(lambda: "stopping on" in collector.log(), "the stop")
    time.sleep(7.5)
    os.close(os.open(draft, os.O_RDONLY))
    assert "MiB in the pools" in last_words(collector)
    collector.start().flush()
    assert stored(server) == 500000

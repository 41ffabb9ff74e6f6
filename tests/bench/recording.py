"""Measures Tailrace beside LTTng-UST, in one run. docs/performance.md explains the method."""

import pathlib
import statistics
import tempfile
import time

from harness import BUILD, World, cpu_seconds, memory_kib
from lttng_peer import Lttng
from pki import TOKENS, Authority, write_tokens
from report import machine, row
from scenarios import Paused, lone_event_delays_s, losses

PROGRAM = BUILD / "bin" / "bench_tailrace"
ROUNDS = 3
# Bursts, events in each, and microseconds between them. A burst fits either tracer's buffers.
BURSTS = (40, 100_000, 30_000)
DISABLED_BURSTS = (10, 20_000_000, 0)
STREAMED_EVENTS = 20_000_000
LONE_EVENTS = 10
IDLE_SECONDS = 20


def median_ns(record, workload, bursts=BURSTS, threads=1):
    return statistics.median(float(line) for line in record(workload, *bursts, threads).split())


def measure_recording(world, lttng):
    def record(*arguments):
        return world.run([PROGRAM, *arguments]).stdout

    def ours(*arguments):
        return median_ns(record, *arguments)

    with lttng.session():
        peer = median_ns(lttng.record, "two_integers")
        peer_disabled = median_ns(lttng.record, "disabled", DISABLED_BURSTS)
    print("Cost in the program, an event")
    row("LTTng-UST, two integers", f"{peer:.1f} ns")
    for threads, suffix in [(1, ""), (2, ", on two threads at once")]:
        floor = ours("floor", BURSTS, threads)
        row(f"clock read and ring write{suffix}", f"{floor:.1f} ns")
        for kind, most in [("mark", 1.25), ("span", 2.5)]:
            cost = ours(kind, BURSTS, threads)
            row(f"{kind}{suffix}", f"{cost:.1f} ns",
                f"{cost / floor:.2f} times that; target {most}", cost <= most * floor)
    row("mark with two integers", f"{ours('two_integers'):.1f} ns")
    row("span with an integer", f"{ours('span_with_attr'):.1f} ns")
    row("span named at run time", f"{ours('named_span'):.1f} ns")
    row("LTTng-UST, disabled", f"{peer_disabled:.2f} ns")
    for kind in ["mark", "span"]:
        cost = ours(f"disabled_{kind}", DISABLED_BURSTS)
        row(f"disabled {kind}", f"{cost:.2f} ns", "target under 1 ns", cost < 1)


def best_rate(stream):
    """`stream` returns how long the events took."""
    return STREAMED_EVENTS / min(stream() for _ in range(ROUNDS))


def stream_ours(world, collector, workload):
    start = time.monotonic()
    # We never make a program wait, so the pool must hold whatever backlog builds up.
    world.run([PROGRAM, workload, 1, STREAMED_EVENTS, 0, 1], env={"TAILRACE_POOL_SIZE": "1GiB"})
    collector.flush()
    return time.monotonic() - start


def measure_streaming(world, collector, lttng):
    def stream_lttng():
        with lttng.session():
            start = time.monotonic()
            lttng.record("two_integers", 1, STREAMED_EVENTS, 0, 1)
            # In its favour, the clock stops before its last buffers have been relayed.
            return time.monotonic() - start

    print("From the program to the server's disk, events a second")
    peer = best_rate(stream_lttng)
    row("LTTng with relayd, two integers", f"{peer / 1e6:.1f} M")
    for workload, what in [("two_integers", "marks with two integers"), ("span", "spans")]:
        rate = best_rate(lambda: stream_ours(world, collector, workload))
        row(f"{what}, acknowledged", f"{rate / 1e6:.1f} M",
            f"{rate / peer:.2f} times LTTng's; target 1.25", rate >= 1.25 * peer)
    return peer


def measure_secure(world, peer):
    authority = Authority(world.path)
    server = world.server(data=world.path / "secure", tokens=write_tokens(world.path / "tokens"),
                          **authority.issue())
    server.token, server.context = TOKENS["read"], authority.context()
    collector = world.collector(server, categories="bench,test", ca=authority.path,
                                token=TOKENS["ingest"])
    print("With TLS and a token")
    rate = best_rate(lambda: stream_ours(world, collector, "two_integers"))
    row("marks with two integers, acknowledged", f"{rate / 1e6:.1f} M",
        f"{rate / peer:.2f} times LTTng's; target 1", rate >= peer)
    measure_delay(world, server)
    measure_idling(world, server, collector)
    assert losses(server) == {}, losses(server)


def measure_delay(world, server):
    worst = max(lone_event_delays_s(world, server, LONE_EVENTS))
    print("From the program to a subscriber")
    row(f"a lone event, worst of {LONE_EVENTS}", f"{worst:.3f} s", "target 1.1 s", worst < 1.1)


def measure_idling(world, server, collector):
    Paused(world, "on_demand", 1)
    collector.flush()
    daemons = {"collector": collector.pid, "server": server.pid}
    before = {name: cpu_seconds(pid) for name, pid in daemons.items()}
    time.sleep(IDLE_SECONDS)
    print("Idle after all of that, with one quiet program")
    for name, pid in daemons.items():
        share = (cpu_seconds(pid) - before[name]) / IDLE_SECONDS * 100
        mib = memory_kib(pid, "VmRSS") / 1024
        row(f"{name}, share of a core", f"{share:.3f} %", "target under 0.5 %", share < 0.5)
        row(f"{name}, resident memory", f"{mib:.1f} MiB", "target under 30 MiB", mib < 30)


def main():
    machine()
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir:
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        lttng = None
        try:
            lttng = Lttng(world)
            server = world.server(host_rate=0)
            collector = world.collector(server, categories="bench,test")
            measure_recording(world, lttng)
            peer = measure_streaming(world, collector, lttng)
            measure_delay(world, server)
            measure_idling(world, server, collector)
            # Dropping an event is cheaper than recording it, so a loss would spoil the figures.
            assert losses(server) == {}, losses(server)
            collector.stop()
            server.stop()
            measure_secure(world, peer)
            print("No event was lost.")
        finally:
            if lttng is not None:
                lttng.close()
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

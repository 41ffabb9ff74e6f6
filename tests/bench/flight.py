"""Measures recordings, the flight ring, triggers and snapshots."""

import argparse
import contextlib
import pathlib
import statistics
import tempfile
import threading
import time

import flying
from fake_fleet import post, send
from flying import MIB
from harness import BUILD, World, cpu_seconds, memory_kib, wait_for
from profiling import SUBJECT, preloading
from report import machine, row
from scenarios import SCENARIO, losses, nanoseconds

PROGRAM = BUILD / "bin" / "bench_tailrace"
BURST = 100_000
ROUNDS = 3
CONSTANT_MIB = 24
IDLE_THREADS = 4000
# None of them ever matches, so all stay armed.
WHENS = ["dur>1h", "name=never", "rows<0", 'name=~"^GET .*x$" dur>1s', "category=db or status>=500"]


@contextlib.contextmanager
def running_server():
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir:
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        try:
            server = world.server()
            yield server
            assert losses(server) == {}, losses(server)
        finally:
            world.close(shows_logs=False)


def cpu_ns_an_event(collector, events):
    def once():
        before = cpu_seconds(collector.pid)
        collector.world.run([PROGRAM, "span_with_attr", events // BURST, BURST, 10_000, 1],
                            env={"TAILRACE_RUN_DIR": str(collector.run_dir),
                                 "TAILRACE_POOL_SIZE": "1GiB"})
        collector.flush()
        return (cpu_seconds(collector.pid) - before) / events * 1e9

    return statistics.median(once() for _ in range(ROUNDS))


def measure_costs(server, events, idle_seconds):
    print("The collector's cost for a span with an integer")
    streaming = flying.host(server.world, server, "streaming", mode="stream")
    row("streamed", f"{cpu_ns_an_event(streaming, events):.1f} ns")
    sent = sum(segment["bytes"] for segment in server.segments())
    row("streamed, as the server holds it", f"{sent / (ROUNDS * events):.2f} bytes")
    streaming.stop()

    collector = flying.host(server.world, server)
    row("kept in the ring", f"{cpu_ns_an_event(collector, events):.1f} ns")
    ring = collector.status()["flight"]
    row("kept in the ring", f"{ring['used_bytes'] / ring['events']:.2f} bytes")
    for count in range(1, 11):
        flying.add_trigger(server, [collector], f"t{count}", when=WHENS[(count - 1) % len(WHENS)])
        if count in (1, 10):
            row(f"kept, armed triggers: {count}", f"{cpu_ns_an_event(collector, events):.1f} ns")

    flying.program(collector, "idle_in_spans", IDLE_THREADS)
    collector.flush()
    before = cpu_seconds(collector.pid)
    time.sleep(idle_seconds)
    share = (cpu_seconds(collector.pid) - before) / idle_seconds * 100
    row(f"those, watching {IDLE_THREADS} open spans", f"{share:.2f} % of a core")


def measure_switching(server):
    collector = server.world.collector(server, categories="none")
    server.world.spawn([SCENARIO, "numbered", 1, 10**9, 10_000])
    server.world.spawn([SUBJECT, "split", 10**6], env=preloading("none"))
    wait_for(lambda: len(collector.status()["processes"]) == 2)
    print(f"From the request to a running program, worst of {ROUNDS}")
    for what, q, settings in [("a category", "name=numbered", {"categories": ["test"]}),
                              ("cpu", "name=cpu", {"profile": ["cpu"], "sample_every": "1ms"})]:
        starts, stops = [], []
        for _ in range(ROUNDS):
            started = time.time()
            post(server, "recordings", name="brief", **settings)
            time.sleep(2.5)
            stopped = time.time()
            send(server, "DELETE", "recordings/brief")
            time.sleep(2.5)
            collector.flush()
            first, last = (server.get("/api/v1/events", q=q, from_=started, sort=sort,
                                      limit=1)["events"][0] for sort in ("time", "-time"))
            starts.append(nanoseconds(first) / 1e9 - started)
            stops.append(max(nanoseconds(last) / 1e9 - stopped, 0))
        row(f"{what}: its first event; its last", f"{max(starts):.3f}; {max(stops):.3f} s",
            "target 2 s", max(starts + stops) < 2)


def measure_answers(server):
    collectors = [flying.host(server.world, server, f"web{i}") for i in range(3)]
    programs = [flying.program(collector, "on_demand", 100_000) for collector in collectors]
    slow = flying.program(collectors[0], "slow", 30)
    flying.add_trigger(server, collectors, when="dur>20ms", after="2s", cooldown="1s")
    delays = []
    for taken in range(ROUNDS):
        for program in [*programs, slow]:
            program.step()
        wait_for(lambda: len(flying.listed(server)) > taken)
        snapshot = flying.await_state(server, flying.listed(server)[-1])
        delays.append(flying.seconds_since(snapshot["to"]))
    print("A trigger, and three hosts with 100,000 events each")
    row(f"window's end to complete, worst of {ROUNDS}", f"{max(delays):.3f} s", "target 5 s",
        max(delays) < 5)


@contextlib.contextmanager
def live_delays(server, collector):
    """Gives a list of how long each streamed event took, from the program to a subscriber."""
    stream = server.subscribe(q="name=lone")
    stream.message()
    program = flying.program(collector, "lone", service="live")
    delays = []
    is_over = threading.Event()

    def measure():
        while not (is_over.is_set() and delays):
            program.step()
            [event] = stream.take(1)
            delays.append(time.time() - nanoseconds(event) / 1e9)

    thread = threading.Thread(target=measure)
    thread.start()
    try:
        yield delays
    finally:
        is_over.set()
        thread.join()
    program.finish()
    stream.close()


def measure_ring(server, mib):
    print(f"A ring of {mib} MiB, filled twice over; --flush-every 10ms")
    collector = flying.host(server.world, server, flight_size=f"{mib}MiB", flush_every="10ms")
    post(server, "recordings", name="live", where="service=live")
    written = flying.fill(collector, 2 * mib * MIB)
    ring = collector.status()["flight"]
    with live_delays(server, collector) as calm:
        time.sleep(1)
    with live_delays(server, collector) as delays:
        began = time.monotonic()
        pending = post(server, "snapshots", before="1d")
        snapshot = flying.await_state(server, pending, timeout=3600)
        seconds = time.monotonic() - began
    beyond = memory_kib(collector.pid) / 1024 - mib
    row("the collector's memory beyond the ring", f"{beyond:.1f} MiB",
        f"target under {CONSTANT_MIB} MiB", beyond < CONSTANT_MIB)
    row("its snapshot, until complete", f"{seconds:.2f} s",
        f"{ring['used_bytes'] / MIB / seconds:.0f} MiB a second")
    row("a live event before it, worst", f"{max(calm) * 1e3:.0f} ms")
    row(f"a live event during it, worst of {len(delays)}", f"{max(delays) * 1e3:.0f} ms")
    events = flying.check_export(server, snapshot, written)
    row("events in its Chrome trace, which is valid", f"{events}", f"of {ring['events']}",
        events == ring["events"])


def main():
    parser = argparse.ArgumentParser(prog="tests/bench/run flight", description=__doc__)
    parser.add_argument("--rings", type=int, nargs="*", default=[1, 257, 3072], metavar="MIB")
    parser.add_argument("--events", type=int, default=10_000_000,
                        help=f"for each cost; a multiple of {BURST}")
    parser.add_argument("--idle-seconds", type=int, default=20)
    options = parser.parse_args()
    machine()
    with running_server() as server:
        measure_costs(server, options.events, options.idle_seconds)
    with running_server() as server:
        measure_switching(server)
    with running_server() as server:
        measure_answers(server)
    for mib in options.rings:
        with running_server() as server:
            measure_ring(server, mib)


if __name__ == "__main__":
    main()

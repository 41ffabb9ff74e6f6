"""Measures profiles of the samples that tests/bench/samples.c describes."""

import argparse
import pathlib
import statistics
import subprocess
import tempfile
import time

from fleet import (LONG_PATIENCE_S, SECOND_NS, START_NS, Client, MemoryWatch, Uplink, frames_of,
                   stored_bytes, unix_seconds)
from harness import BUILD, World, cpu_seconds
from report import machine, row

HOSTS = 20
TARGET_SAMPLES = 10_000_000
TARGET_S = 0.1
QUESTIONS = [
    ("flame graph", {}),
    ("flame graph of one host", {"q": "host=host-007"}),
    ("flame graph of 1 s", {"to": unix_seconds(START_NS + SECOND_NS)}),
    ("flame graph, with stack=~", {"q": "stack=~Part01"}),
    ("difference of two halves", {"q": "version=2", "base_q": "version=1"}),
    ("top 20 functions", {"nodes": 1, "limit": 20}),
    ("folded", {"format": "folded"}),
    ("pprof", {"format": "pprof"}),
]


def fill(world, data, samples):
    server = world.server(data=data)
    source = world.spawn([BUILD / "bin" / "bench_samples", samples, HOSTS], stdout=subprocess.PIPE)
    links = [Uplink(server, f"host-{host:03}") for host in range(HOSTS)]
    for _, host, frame in frames_of(source.stdout):
        links[host].await_acks()
        links[host].send_frame(frame)
    for link in links:
        link.await_acks()
        link.close()
    assert source.wait() == 0
    server.stop()
    server.start().await_sealing(LONG_PATIENCE_S)
    server.stop()


def ask(client, parameters):
    """Returns the seconds until the last byte, the server's CPU seconds, and the bytes."""
    cpu_start = cpu_seconds(client.server.pid)
    start = time.perf_counter()
    client.connection.request("GET", client.target("profile", parameters))
    size = len(client.response().read())
    return time.perf_counter() - start, cpu_seconds(client.server.pid) - cpu_start, size


def measure(server, samples, runs):
    print(f"Profiles of {samples:,} samples from {HOSTS} hosts: best (median)")
    row("bytes a sample", f"{stored_bytes(server) / samples:.2f}")
    with Client(server) as client:
        row("flame graph, first after a start", f"{ask(client, {})[0] * 1e3:.0f} ms")
        [stats] = server.get("/api/v1/stats", q="kind=sample", of="value")["groups"]
        profile = server.get("/api/v1/profile")
        assert (profile["samples"], profile["total"]) == (samples, stats["sum"])
        for title, parameters in QUESTIONS:
            times, cpu_times, sizes = zip(*(ask(client, parameters) for _ in range(runs)))
            has_target = not parameters and samples == TARGET_SAMPLES
            row(title, f"{min(times) * 1e3:.1f} ({statistics.median(times) * 1e3:.1f}) ms",
                f"{min(cpu_times) * 1e3:.0f} ms of CPU, {sizes[0] / 2**20:.2f} MiB" +
                ("; target 100 ms" if has_target else ""),
                min(times) <= TARGET_S if has_target else None)
        with MemoryWatch(server) as memory:
            ask(client, {})
        row("the server's memory, during a flame graph", f"{memory.peak_mib:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=TARGET_SAMPLES)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--keep", type=pathlib.Path, help="keep the store here, and use it again")
    options = parser.parse_args()
    machine()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        world = World(pathlib.Path(path), pathlib.Path(path) / "run")
        data = (options.keep or world.path).resolve() / f"{options.samples}-samples"
        try:
            if not data.exists():
                fill(world, data, options.samples)
            measure(world.server(data=data), options.samples, options.runs)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

"""Measures what docs/operations.md sizes a deployment from."""

import pathlib
import subprocess
import tempfile
import time

import fleet
from harness import World, cpu_seconds, memory_kib, wait_for
from pki import Authority
from report import machine, row
from scenarios import SCENARIO, Paused, losses
from wire import Link

EVENTS = 5_000_000
PROGRAMS = 200
LINKS = 1000


def measure_frames(world):
    for hosts in [20, 1000]:
        source = world.spawn(fleet.generator("frames", EVENTS // 5, hosts), stdout=subprocess.PIPE)
        size = sum(len(frame) for _, _, frame in fleet.frames_of(source.stdout))
        row(f"Frames of {fleet.EVENTS_A_SECOND // hosts} spans", f"{5 * size / EVENTS:.1f} B each")


def measure_links(world):
    authority = Authority(world.path)
    for kind, options in [("plain", {}), ("TLS", authority.issue())]:
        server = world.server(data=world.path / kind, **options)
        server.context = authority.context() if options else None
        idle_kib = memory_kib(server.pid)
        links = [Link(server, f"idle-{n}") for n in range(LINKS)]
        row(f"Server's memory for a {kind} link",
            f"{(memory_kib(server.pid) - idle_kib) / LINKS:.0f} KiB")
        for link in links:
            link.close()
        server.stop()


def measure_server(world):
    for hosts in [20, LINKS]:
        server = world.server(data=world.path / f"data-{hosts}", roll_every="1s")
        links = [fleet.Uplink(server, f"idle-{n}") for n in range(hosts)]
        wait_for(lambda: len(server.get("/api/v1/hosts")["hosts"]) == hosts, "the links")
        before = cpu_seconds(server.pid)
        links += fleet.send_fleet(world, server, EVENTS, hosts)
        wait_for(lambda: all(segment["sealed"] for segment in server.segments()), "sealing")
        row(f"Server's CPU from {hosts} hosts, with sealing",
            f"{(cpu_seconds(server.pid) - before) * 1e9 / EVENTS:.0f} ns an event")
        for link in links:
            link.close()
        server.stop()


def measure_collector(world):
    server = world.server()
    collector = world.collector(server)
    before = cpu_seconds(collector.pid)
    with fleet.MemoryWatch(collector) as memory:
        world.run([SCENARIO, "numbered", 1, EVENTS, 1000], env={"TAILRACE_POOL_SIZE": "256MiB"})
        collector.flush()
    row("Collector's CPU, marks with an integer",
        f"{(cpu_seconds(collector.pid) - before) * 1e9 / EVENTS:.0f} ns an event")
    row("Its own memory meanwhile, at most", f"{memory.peak_mib:.1f} MiB")
    assert losses(server) == {}

    programs = [Paused(world, "on_demand", 1) for _ in range(PROGRAMS)]
    collector.flush()
    before = cpu_seconds(collector.pid)
    time.sleep(10)
    row(f"Its CPU with {PROGRAMS} quiet programs",
        f"{(cpu_seconds(collector.pid) - before) * 10:.2f}% of a core")
    for program in programs:
        program.finish()


def main():
    machine()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir:
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        try:
            measure_frames(world)
            measure_links(world)
            measure_server(world)
            measure_collector(world)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

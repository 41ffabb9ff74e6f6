"""Measures the profilers beside `perf record`. docs/performance.md explains the method."""

import pathlib
import re
import statistics
import subprocess
import tempfile
import time

from harness import TAILRACE, World, cpu_seconds
from profiling import SUBJECT, Profiler, measurements, preloading
from report import machine, row

ROUNDS = 11
STARTS = 200
DEPTH = 30
PYTHON_WORK = """
import json, re, time
end = time.thread_time() + 15
while time.thread_time() < end:
    text = json.dumps([{"n": n, "s": str(n)} for n in range(999)], indent=1)
    json.loads(re.sub("[0-4]", "7", text))
"""


def under_agent(profile, interval="1ms"):
    env = preloading(profile, TAILRACE_SAMPLE_EVERY=interval)
    return ["env", *(f"{name}={value}" for name, value in env.items())]


def under_perf(world, interval_ms):
    return ["perf", "record", "--quiet", "--no-buildid", "--no-buildid-cache", "--event",
            "task-clock", "--count", interval_ms * 10**6, "--call-graph", "dwarf", "--output",
            world.path / "perf.data", "--"]


def time_pairs(world, prefix, *arguments):
    """Nanoseconds without and with the prefix, taken in turns so that both see the same machine."""
    def time_ns(words):
        return measurements(world.run([*words, SUBJECT, *arguments]).stdout)["ps"] / 1000

    return [(time_ns([]), time_ns(prefix)) for _ in range(ROUNDS)]


def slowdown_percent(world, prefix):
    pairs = time_pairs(world, prefix, "time_work", DEPTH)
    return 100 * statistics.median(watched / bare - 1 for bare, watched in pairs)


def added_ns(world, profile, *arguments):
    """With the sampler at its slowest, so that only the call's own cost shows."""
    pairs = time_pairs(world, under_agent(profile, "1s"), *arguments)
    return statistics.median(watched - bare for bare, watched in pairs)


def measure_sampling(world):
    print(f"Slowdown of a busy thread, {DEPTH} frames deep")
    # The shell that `attach` is given becomes the subject.
    attach = f'"{TAILRACE}" attach $$ --sample-every "$0" 2>/dev/null >&2 & sleep 0.1; exec "$@"'
    for interval_ms, target in [(1, 3), (10, 0.5)]:
        interval = f"{interval_ms}ms"
        peer = slowdown_percent(world, under_perf(world, interval_ms))
        row(f"perf record --call-graph dwarf, {interval}", f"{peer:.2f}%")
        for what, prefix in [("agent", under_agent("cpu,contention,process", interval)),
                             ("attach", ["sh", "-c", attach, interval])]:
            ours = slowdown_percent(world, prefix)
            row(f"{what}, {interval}", f"{ours:.2f}%", f"target {target}%", ours <= target)


def measure_calls(world):
    print("Added to a call, under all the profilers")
    for what, arguments in [("lock and unlock, one thread", ["time_lock", 0]),
                            ("lock and unlock, threaded", ["time_lock", 1]),
                            ("malloc and free", ["time_malloc"])]:
        cost = added_ns(world, "all", *arguments)
        row(what, f"{cost:.1f} ns", "target under 5 ns", cost < 5)
    row("a call that might have blocked", f"{added_ns(world, 'all', 'time_call'):.0f} ns")
    row("a thread's start and end", f"{added_ns(world, 'all', 'time_thread') / 1000:.0f} us")


def measure_switches(world):
    def round_trip_us(prefix):
        command = [*prefix, "taskset", "-c", 0, "perf", "bench", "sched", "pipe", "-l", 50000]
        return min(float(re.search(r"(\S+) usecs/op", world.run(command).stdout)[1])
                   for _ in range(3))

    print("Added to a context switch, between two processes that pass a byte back and forth")
    bare = round_trip_us([])
    for what, prefix in [("perf record, 1ms", under_perf(world, 1)),
                         ("agent, 1ms", under_agent("cpu")),
                         ("agent, 10ms", under_agent("cpu", "10ms"))]:
        row(what, f"{(round_trip_us(prefix) - bare) / 2:.1f} us")


def start_ms(world, command, env=None):
    times = []
    for _ in range(STARTS):
        start = time.perf_counter()
        subprocess.run(command, env={**world.env, **(env or {})}, check=True)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def measure_start(world):
    print("Added to a program's start and end")
    bare = start_ms(world, ["/bin/true"])
    agent = start_ms(world, ["/bin/true"], preloading("all")) - bare
    row("the agent", f"{agent:.2f} ms", "target under 3 ms", agent < 3)
    command = start_ms(world, [TAILRACE, "run", "--", "/bin/true"]) - bare
    row("tailrace run, with the agent", f"{command:.2f} ms", "target under 3 ms", command < 3)


def measure_standby(world):
    print("Added on standby, with no profiler on")
    row("a busy thread", f"{slowdown_percent(world, under_agent('none')):.2f}%")
    for what, arguments in [("lock and unlock, threaded", ["time_lock", 1]),
                            ("malloc and free", ["time_malloc"]),
                            ("a call that might have blocked", ["time_call"])]:
        row(what, f"{added_ns(world, 'none', *arguments):.1f} ns")
    row("a thread's start and end", f"{added_ns(world, 'none', 'time_thread') / 1000:.1f} us")
    added_ms = start_ms(world, ["/bin/true"], preloading("none")) - start_ms(world, ["/bin/true"])
    row("a program's start and end", f"{added_ms:.2f} ms")


def measure_collector(profiler):
    profiler.collector.flush()
    start_s = cpu_seconds(profiler.collector.pid)
    profiler.run_command(["/usr/bin/python3", "-c", PYTHON_WORK], preloading("cpu,process"))
    used_s = cpu_seconds(profiler.collector.pid) - start_s
    percent = 100 * used_s * 1000 / profiler.count("cpu", "service=python3")
    print("The collector, naming Python's stacks from a cold start")
    row("of a core, per 1,000 samples a second", f"{percent:.2f}%", "target under 2%", percent < 2)


def main():
    machine()
    with tempfile.TemporaryDirectory() as path, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir:
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        try:
            server = world.server()
            measure_collector(Profiler(world, server, world.collector(server)))
            measure_sampling(world)
            measure_calls(world)
            measure_switches(world)
            measure_start(world)
            measure_standby(world)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

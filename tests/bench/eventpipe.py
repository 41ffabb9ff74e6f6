"""Measures what tracing costs a .NET program. docs/dotnet.md explains the method."""

import contextlib
import pathlib
import signal
import statistics
import tempfile
import time

from dotnet import Attachment, Program, Scenario, await_events, named_share
from harness import TAILRACE, World, cpu_seconds
from importing import load
from nettrace import RUNTIME, SAMPLER
from report import machine, row
from scenarios import nanoseconds

ROUNDS = 9
ACTIVITIES = 'Microsoft-Diagnostics-DiagnosticSource:2:4:FilterAndPayloadSpecs="[AS]*"'
# What, the flags of `attach`, the same for the runtime's own file, the work, and its unit if any.
COSTS = [
    ("none: JSON", ["--profile", "none"], f"{RUNTIME}:1:4", "time-library 500000", None),
    ("cpu: arithmetic", ["--profile", "cpu"], f"{SAMPLER}:0:5", "time-compute 300", None),
    ("cpu: JSON", ["--profile", "cpu"], f"{SAMPLER}:0:5", "time-library 500000", None),
    ("alloc: JSON", ["--profile", "alloc"], f"{RUNTIME}:1:5", "time-library 500000", None),
    ("alloc", ["--profile", "alloc"], f"{RUNTIME}:1:5", "time-allocate 3000", "MB"),
    ("contention", ["--profile", "contention"], f"{RUNTIME}:4000:4", "time-handoffs 4000", "lock"),
    ("exception", ["--profile", "exception"], f"{RUNTIME}:8000:2", "time-throws 20000", "throw"),
    ("Activities", ["--profile", "none"], ACTIVITIES, "time-activities 20000", "span"),
    ("--providers", ["--profile", "none", "--providers", "Scenario-Shop:1"], "Scenario-Shop:1:5",
     "time-events 50000", "event"),
]


def writing_to(path, providers):
    return {"DOTNET_EnableEventPipe": "1", "DOTNET_EventPipeOutputPath": str(path),
            "DOTNET_EventPipeOutputStreaming": "1", "DOTNET_EventPipeConfig": providers}


@contextlib.contextmanager
def awake(program):
    """A traced program is busy even when idle, so the others are stopped meanwhile."""
    program.process.send_signal(signal.SIGCONT)
    yield
    time.sleep(0.3)
    program.process.send_signal(signal.SIGSTOP)


def time_in_turns(programs, work):
    """For each round, each program's nanoseconds. The first rounds let it be compiled."""
    rounds = []
    for _ in range(3 + ROUNDS):
        rounds.append([])
        for program in programs:
            with awake(program):
                rounds[-1].append(program.do(work))
    return rounds[3:]


def describe(rounds, index, work, unit):
    if unit is None:
        return f"{100 * statistics.median(each[index] / each[0] - 1 for each in rounds):.1f}%"
    added_ns = statistics.median(each[index] - each[0] for each in rounds)
    return f"{added_ns / int(work.split()[1]) / 1000:.2f} us/{unit}"


def measure_costs(world, scenario):
    print("Added to the program")
    for what, flags, providers, work, unit in COSTS:
        path = world.path / "own.nettrace"
        programs = [Program(world, scenario), Program(world, scenario),
                    Program(world, scenario, **writing_to(path, providers))]
        attachment = Attachment(world, programs[1].pid, *flags)
        rounds = time_in_turns(programs, work)
        busy_s = statistics.mean(each[1] for each in rounds) * (3 + ROUNDS) / 1e9
        share = 100 * cpu_seconds(attachment.process.pid) / busy_s
        row(what, describe(rounds, 1, work, unit),
            f"own file {describe(rounds, 2, work, unit)}; tracer {share:.1f}% of a core")
        for program in programs:
            program.process.send_signal(signal.SIGCONT)
            program.finish()
        assert "lost" not in attachment.wait()


def measure_delay(world, server, scenario):
    print("Under attach, with all the profilers")
    program = Program(world, scenario)
    stream = server.subscribe(q=f"pid={program.pid} name=exception")
    attachment = Attachment(world, program.pid)
    delays_s = []
    for turn in range(20):
        time.sleep(turn % 10 / 10)
        program.do("throws 1")
        thrown_ns = nanoseconds(stream.take(1)[0])
        delays_s.append((time.time_ns() - thrown_ns) / 1e9)
    row("from a throw to a subscriber, at worst", f"{max(delays_s):.2f} s", "target 3 s",
        max(delays_s) < 3)
    program.do("library 3000")
    before_s = cpu_seconds(program.pid), cpu_seconds(attachment.process.pid)
    time.sleep(5)
    row("an idle program", f"{(cpu_seconds(program.pid) - before_s[0]) * 20:.1f}% of a core",
        f"tracer {(cpu_seconds(attachment.process.pid) - before_s[1]) * 20:.1f}% of a core")
    program.finish()
    rundowns = attachment.wait().split("; ")[2].split("\n")[0]
    share = 100 * named_share(await_events(server, f"pid={program.pid} name=wall"))
    row(f"frames with a name, after {rundowns}", f"{share:.2f}%", "target 99%", share >= 99)


def measure_run(world, server, scenario):
    print("Under run")
    run = [TAILRACE, "run", "--profile", "all", "--"]
    for what, prefix in [("alone", []), ("traced", run)]:
        starts_s, ends_s = [], []
        for _ in range(ROUNDS):
            before_s = time.monotonic()
            program = Program(world, scenario, prefix)
            starts_s.append(time.monotonic() - before_s)
            program.do("hot 500")
            before_s = time.monotonic()
            program.finish()
            ends_s.append(time.monotonic() - before_s)
        row(f"to Main, {what}", f"{1000 * statistics.median(starts_s):.0f} ms",
            f"to exit {1000 * statistics.median(ends_s):.0f} ms")
    await_events(server, f"pid={program.pid} name=process.exit")
    times = [nanoseconds(e) for e in server.events(f"name=wall tid={program.pid}")]
    interval_ms = statistics.median(b - a for a, b in zip(times, times[1:])) / 1e6
    row("median interval", f"{interval_ms:.2f} ms", "target under 1.5 ms", interval_ms < 1.5)


def measure_import(world, server, scenario):
    print("Import")
    path = world.path / "large.nettrace"
    program = Program(world, scenario, **writing_to(path, f"{RUNTIME}:8010:5,Scenario-Shop:1:5"))
    program.do("throws 500000")
    program.do("events 500000")
    program.finish()
    file = path.read_bytes()
    before_s = time.monotonic()
    events = load(server, file)["events"]
    spent_s = time.monotonic() - before_s
    row(f"{events:,} events", f"{len(file) / spent_s / 1e6:.0f} MB/s",
        f"{events / spent_s / 1e6:.2f} M events/s")


def main():
    machine()
    with tempfile.TemporaryDirectory() as path, \
            tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir:
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        try:
            scenario = Scenario(world.path)
            server = world.server()
            world.collector(server)
            measure_delay(world, server, scenario)
            measure_run(world, server, scenario)
            measure_costs(world, scenario)
            measure_import(world, server, scenario)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

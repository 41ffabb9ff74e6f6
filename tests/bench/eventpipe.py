"""Measures what tracing costs a .NET program. docs/dotnet.md explains the method."""

import contextlib
import pathlib
import socket
import statistics
import struct
import tempfile
import time

from dotnet import Attachment, Program, Scenario, await_events, named_share
from harness import TAILRACE, World, cpu_seconds
from importing import load
from nettrace import RUNTIME, SAMPLER
from report import machine, row
from scenarios import nanoseconds

ROUNDS = 15
SETTLE_S = 0.25
ACTIVITIES = ("Microsoft-Diagnostics-DiagnosticSource", 2, 4, 'FilterAndPayloadSpecs="[AS]*"')
# What, its `--profile` and more flags, a bare session's provider, the work, and its unit if any.
COSTS = [
    ("none: JSON", "none", (RUNTIME, 1, 4, ""), "time-library 300000", None),
    ("cpu: arithmetic", "cpu", (SAMPLER, 0, 5, ""), "time-compute 200", None),
    ("cpu: JSON", "cpu", (SAMPLER, 0, 5, ""), "time-library 300000", None),
    ("alloc: JSON", "alloc", (RUNTIME, 1, 5, ""), "time-library 300000", None),
    ("alloc", "alloc", (RUNTIME, 1, 5, ""), "time-allocate 3000", "MB"),
    ("contention", "contention", (RUNTIME, 0x4000, 4, ""), "time-handoffs 4000", "lock"),
    ("exception", "exception", (RUNTIME, 0x8000, 2, ""), "time-throws 20000", "throw"),
    ("Activities", "none", ACTIVITIES, "time-activities 20000", "span"),
    ("--providers", "none --providers Scenario-Shop:1", ("Scenario-Shop", 1, 5, ""),
     "time-events 50000", "event"),
]


def writing_to(path, providers):
    return {"DOTNET_EnableEventPipe": "1", "DOTNET_EventPipeOutputPath": str(path),
            "DOTNET_EventPipeOutputStreaming": "1", "DOTNET_EventPipeConfig": providers}


def send_command(pid, number, payload):
    """Returns the connection, and the session's id from the reply."""
    connection = socket.socket(socket.AF_UNIX)
    [path] = pathlib.Path(tempfile.gettempdir()).glob(f"dotnet-diagnostic-{pid}-*-socket")
    connection.connect(str(path))
    connection.sendall(struct.pack("<14sHBBH", b"DOTNET_IPC_V1", 20 + len(payload), 2, number, 0))
    connection.sendall(payload)
    return connection, connection.recv(28, socket.MSG_WAITALL)[20:]


@contextlib.contextmanager
def bare_session(world, pid, provider):
    """The least that any tool costs: the runtime's bytes are copied to a file, unread."""
    name, keywords, level, arguments = provider
    payload = struct.pack("<II?IQI", 32, 1, False, 1, keywords, level)
    for text in [name, arguments]:
        payload += struct.pack("<I", len(text) + 1) + (text + "\0").encode("utf-16-le")
    connection, session = send_command(pid, 3, payload)
    with connection, open(world.path / "bare.nettrace", "wb") as file:
        copier = world.spawn(["cat"], stdin=connection, stdout=file)
        yield
        send_command(pid, 1, session)[0].close()
        copier.wait()


def time_round(world, program, flags, provider, work):
    """Nanoseconds in one process: untraced, attached, and with a bare session; and the tracer's."""
    def measure():
        time.sleep(SETTLE_S)
        return program.do(work)

    untraced_ns = measure()
    attachment = Attachment(world, program.pid, "--profile", *flags.split())
    time.sleep(SETTLE_S)
    before_s = cpu_seconds(attachment.process.pid)
    attached_ns = measure()
    time.sleep(2 * SETTLE_S)
    tracer_ns = 1e9 * (cpu_seconds(attachment.process.pid) - before_s)
    assert "lost" not in attachment.detach()
    with bare_session(world, program.pid, provider):
        bare_ns = measure()
    return untraced_ns, attached_ns - untraced_ns, bare_ns - untraced_ns, tracer_ns


def measure_costs(world, scenario):
    print("Added to the program")
    for what, flags, provider, work, unit in COSTS:
        program = Program(world, scenario)
        # The first rounds let it be compiled.
        rounds = [time_round(world, program, flags, provider, work) for _ in range(2 + ROUNDS)][2:]
        program.finish()
        untraced_ns, *costs_ns = map(statistics.median, zip(*rounds))
        ours, bare, tracer = [
            f"{100 * each_ns / untraced_ns:.1f}%" if unit is None
            else f"{each_ns / int(work.split()[1]) / 1000:.2f} us/{unit}" for each_ns in costs_ns]
        row(what, ours, f"bare session {bare}; tracer {tracer}")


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
            scenario = Scenario()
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

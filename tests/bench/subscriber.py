"""Measures one subscriber without a filter, on the fleet workload."""

import argparse
import base64
import contextlib
import http.client
import os
import pathlib
import select
import socket
import statistics
import subprocess
import tempfile
import time

from fleet import LONG_PATIENCE_S, Uplink, frames_of, generator
from harness import BUILD, PATIENCE_S, World, cpu_seconds
from report import machine, row

HOSTS = 20
COUNTER = BUILD / "bin" / "bench_subscriber"
FORMS = {"ws-json": "JSON, WebSocket", "sse-json": "JSON, SSE",
         "ws-proto": "protobuf, WebSocket", "sse-proto": "protobuf, SSE"}
JSON_TARGET = 1_000_000
# A subscriber cannot end before the ingest that it follows.
LIVE_SHARE_TARGET = 0.95


class Workload:
    def __init__(self, events, folder):
        self.events = events
        path = folder / f"{events}-frames"
        if not path.exists():
            with open(path, "wb") as file:
                subprocess.run(map(str, generator("frames", events, HOSTS)), stdout=file,
                               check=True)
        with open(path, "rb") as file:
            self.tally = subprocess.check_output([COUNTER, "frames", "0"], stdin=file)
            file.seek(0)
            self.frames = list(frames_of(file))
        assert int(self.tally.split()[0]) == events

    def send(self, server):
        """As fast as the server takes it. Returns the steady clock at start and last ack."""
        links = [Uplink(server, f"host-{host:03}") for host in range(HOSTS)]
        start_ns = time.monotonic_ns()
        for _, host, frame in self.frames:
            links[host].send_frame(frame)
        for link in links:
            link.await_acks()
        end_ns = time.monotonic_ns()
        for link in links:
            link.close()
        return start_ns, end_ns


class Subscriber:
    """Opens the subscription, and hands its socket to tests/bench/subscriber.c."""

    def __init__(self, server, form, workload, query=""):
        transport, encoding = form.split("-")
        address, port = server.options["listen"].rsplit(":", 1)
        upgrade = ("Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                   f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n")
        with socket.create_connection((address, int(port))) as link:
            link.sendall(f"GET /api/v1/subscribe?format={encoding}{query} HTTP/1.1\r\n"
                         f"Host: {address}:{port}\r\n{upgrade * (transport == 'ws')}\r\n".encode())
            with link.makefile("rb", buffering=0) as head:
                assert head.readline().split()[1] in (b"101", b"200")
                http.client.parse_headers(head)
            self.process = server.world.spawn([COUNTER, form, workload.events], stdin=link,
                                              stdout=subprocess.PIPE)

    def await_all(self):
        """Returns the steady clock and the count at each message."""
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "events are missing"
        numbers = [int(word) for word in self.process.stdout.readline().split()]
        return list(zip(numbers[::2], numbers[1::2]))


@contextlib.contextmanager
def fresh_server(workload):
    """Also yields a list for its subscribers, which must each have had every event once by the
    time that it has stopped."""
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        world = World(pathlib.Path(path), pathlib.Path(path) / "run")
        try:
            server = world.server()
            subscribers = []
            yield server, subscribers
            server.stop()
            for subscriber in subscribers:
                tally = subscriber.process.stdout.read()
                assert tally == workload.tally, f"count and sum: {tally}, not {workload.tally}"
        finally:
            world.close(shows_logs=False)


def rate_of(events, start_ns, end_ns):
    return events / (end_ns - start_ns) * 1e9


def millions(rate):
    return f"{rate / 1e6:.2f} M/s"


def medians(runs):
    return [statistics.median(figures) for figures in zip(*runs)]


def ingest_alone(workload):
    with fresh_server(workload) as (server, _):
        return rate_of(workload.events, *workload.send(server))


def follow_live(workload, form):
    """Returns the subscriber's rate while ingest lasts, that to its own end, and ingest's."""
    with fresh_server(workload) as (server, subscribers):
        subscribers.append(Subscriber(server, form, workload))
        start_ns, end_ns = workload.send(server)
        progress = subscribers[0].await_all()
    meanwhile = max((count for at_ns, count in progress if at_ns <= end_ns), default=0)
    return (rate_of(meanwhile, start_ns, end_ns),
            rate_of(workload.events, start_ns, progress[-1][0]),
            rate_of(workload.events, start_ns, end_ns))


def measure_live(workload, options, unwatched):
    print("Live, while ingest runs flat out")
    for form in options.forms:
        meanwhile, whole, ingest = medians(follow_live(workload, form) for _ in range(options.runs))
        if form.endswith("json"):
            row(FORMS[form], millions(meanwhile), f"ingest {millions(ingest)}; target 1 M/s",
                meanwhile >= JSON_TARGET)
        else:
            row(FORMS[form], millions(whole), f"{whole / ingest:.2f} of ingest's "
                f"{millions(ingest)}; target {LIVE_SHARE_TARGET}",
                whole / ingest >= LIVE_SHARE_TARGET)
            row("  beside ingest with no subscriber", f"{whole / unwatched:.2f}")


def read_history(server, subscribers, workload, form):
    """Returns the rate, and the CPU nanoseconds an event of the server and of the client."""
    cpu_start = cpu_seconds(server.pid)
    start_ns = time.monotonic_ns()
    subscribers.append(Subscriber(server, form, workload, "&from=0"))
    end_ns, _ = subscribers[-1].await_all()[-1]
    return (rate_of(workload.events, start_ns, end_ns),
            (cpu_seconds(server.pid) - cpu_start) * 1e9 / workload.events,
            cpu_seconds(subscribers[-1].process.pid) * 1e9 / workload.events)


def await_idleness(server):
    """The sealer follows the active segment, and tells nobody when it has caught up."""
    before = -1
    while (now := cpu_seconds(server.pid)) - before > 0.005:
        before = now
        time.sleep(0.2)


def measure_history(workload, options, ingest):
    with fresh_server(workload) as (server, subscribers):
        workload.send(server)
        await_idleness(server)
        for is_sealed in (False, True):
            if is_sealed:
                server.stop()
                server.start().await_sealing(LONG_PATIENCE_S)
            count = sum(segment["events"] for segment in server.segments() if segment["sealed"])
            print(f"History, {count / workload.events:.0%} sealed; CPU an event: server, client")
            for form in options.forms:
                rate, server_ns, client_ns = medians(
                    read_history(server, subscribers, workload, form) for _ in range(options.runs))
                target = JSON_TARGET if form.endswith("json") else ingest
                row(FORMS[form], millions(rate),
                    f"{server_ns:.0f} ns, {client_ns:.0f} ns; target {millions(target)}",
                    rate >= target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--only", choices=["live", "history"])
    parser.add_argument("--keep", type=pathlib.Path, help="keep the frames here for later runs")
    options = parser.parse_args()
    machine()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        folder = options.keep or pathlib.Path(path)
        folder.mkdir(exist_ok=True)
        workload = Workload(options.events, folder)
    print(f"One subscriber, {options.events:,} spans from {HOSTS} hosts: median of {options.runs}")
    ingest = statistics.median(ingest_alone(workload) for _ in range(options.runs))
    row("ingest, with no subscriber", millions(ingest))
    if options.only != "history":
        measure_live(workload, options, ingest)
    if options.only != "live":
        measure_history(workload, options, ingest)


if __name__ == "__main__":
    main()

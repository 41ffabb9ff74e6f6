"""Measures storage and queries beside DuckDB. docs/performance.md explains the method."""

import argparse
import contextlib
import functools
import pathlib
import shutil
import statistics
import sys
import tempfile
import threading
import time

import duckdb_peer
import wire
from fleet import (EVENTS_A_SECOND, LONG_PATIENCE_S, SECOND_NS, START_NS, Client, MemoryWatch,
                   Uplink, generator, restart, send_fleet, stored_bytes, unix_seconds)
from harness import World, memory_kib, raise_file_limit
from questions import check, questions
from report import machine, row

HOSTS = 20
MANY_HOSTS = 1000
PROBES = 300
HEAVY_CLIENTS = 8
HEAVY_QUERY = {"by": "host,name", "q": "bytes=~7 or tid=~3"}
# Queries for any range: one that summaries may answer, and two that they cannot.
RANGE_QUERIES = [
    ("count by name", "stats", {"by": "name"}),
    ("ten slowest", "events", {"sort": "-dur", "limit": 10}),
    ("by region, where bytes>1000", "stats", {"by": "region", "q": "bytes>1000"}),
]


def best_and_median(times_s):
    return f"{min(times_s) * 1e3:.2f} ({statistics.median(times_s) * 1e3:.2f}) ms"


class Bench:
    """What the parts share. Each thing is made or measured when it is first needed."""

    def __init__(self, world, options):
        self.world = world
        self.events = options.events
        self.runs = options.runs
        self.span_ns = self.events * SECOND_NS // EVENTS_A_SECOND
        self.directory = (options.keep or world.path).resolve() / f"{self.events}-events"
        self.directory.mkdir(parents=True, exist_ok=True)
        self.duckdb_path = self.directory / "spans.duckdb"
        self.may_reuse = not options.reload

    def store(self, name, fill):
        """A freshly started server whose segments are all sealed."""
        data, stamp = self.directory / name, self.directory / f"{name}.complete"
        if not (self.may_reuse and stamp.exists()):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(data, ignore_errors=True)
            server = self.world.server(data=data)
            fill(server)
            server.stop()
            server.start().await_sealing(LONG_PATIENCE_S)
            server.stop()
            stamp.touch()
        return self.world.server(data=data)

    def send(self, server, events, hosts, then=lambda: None):
        start = time.perf_counter()
        links = send_fleet(self.world, server, events, hosts)
        rate = events / (time.perf_counter() - start)
        then()
        row(f"generated and sent, {hosts} collectors", f"{rate / 1e6:.2f} M/s")
        for link in links:
            link.close()

    @functools.cached_property
    def server(self):
        return self.store("fleet", lambda server: self.send(server, self.events, HOSTS))

    @functools.cached_property
    def size(self):
        return stored_bytes(self.server) / self.events

    @functools.cached_property
    def duckdb(self):
        program = duckdb_peer.find_program()
        if not self.duckdb_path.exists():
            duckdb_peer.create(self.world, program, self.duckdb_path,
                               generator("csv", self.events, HOSTS))
        return duckdb_peer.DuckDb(self.world, program, self.duckdb_path)

    @functools.cached_property
    def questions(self):
        return questions(self.duckdb, self.span_ns)

    def time_duckdb(self, alternatives):
        return min((self.duckdb.times_s(sql, self.runs) for sql in alternatives), key=min)

    def time_servers(self, servers, route, parameters):
        """Returns each one's times and answer. They take turns, so that they meet equal noise."""
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Client(server)) for server in servers]
            answers = [client.timed(route, parameters)[1] for client in clients]
            rounds = [[client.timed(route, parameters)[0] for client in clients]
                      for _ in range(self.runs)]
        return list(zip(*rounds)), answers

    def ask(self, servers, question):
        times, answers = self.time_servers(servers, question.route, question.parameters)
        rows = self.duckdb.rows(question.truth)
        for answer in answers:
            check(question, answer, rows, HOSTS)
        return times


def measure_fleet(bench):
    [about] = bench.duckdb.rows("SELECT version() AS v, current_setting('threads') AS threads")
    print(f"From {HOSTS} collectors, beside DuckDB {about['v']} on {about['threads']} threads")
    row("DuckDB, bytes an event", f"{bench.duckdb_path.stat().st_size / bench.events:.2f}")
    row("bytes an event", f"{bench.size:.2f}", "target 8.3", bench.size <= 8.3)
    for question in bench.questions:
        theirs = bench.time_duckdb(question.rivals)
        [ours] = bench.ask([bench.server], question)
        speedup = min(theirs) / min(ours)
        row(question.title, best_and_median(ours),
            f"{speedup:.2f} times DuckDB's speed; target {question.speedup}",
            speedup >= question.speedup)
        row("  DuckDB", best_and_median(theirs))


def measure_unsealed(bench, server):
    recent = {"from": unix_seconds(START_NS + bench.span_ns - 10 * SECOND_NS)}
    for number, (title, route, parameters) in enumerate(RANGE_QUERIES):
        with Client(server) as client:
            times = [client.timed(route, {**parameters, **recent})[0] for _ in range(bench.runs)]
        if number == 0:
            row("last 10 s, right after the last ack", f"{times[0] * 1e3:.2f} ms", "target 100 ms",
                times[0] <= 0.1)
        row(f"last 10 s, {title}", best_and_median(times),
            f"the worst {max(times) * 1e3:.1f} ms; target 100 ms", max(times) <= 0.1)
    assert not server.segments()[-1]["sealed"]


def measure_thousand(bench):
    def fill(server):
        bench.send(server, bench.events, MANY_HOSTS, lambda: measure_unsealed(bench, server))

    print(f"The same events from {MANY_HOSTS:,} collectors")
    server = bench.store("thousand", fill)
    size = stored_bytes(server) / bench.events
    row("bytes an event", f"{size:.2f}", f"{size / bench.size - 1:.1%} more; target 15%",
        size <= 1.15 * bench.size)
    for question in bench.questions:
        few, many = bench.ask([bench.server, server], question)
        ratio = min(many) / min(few)
        row(question.title, best_and_median(many),
            f"{ratio:.2f} times {min(few) * 1e3:.2f} ms; target 2", ratio <= 2)
    server.stop()


def report_memory(what, watch):
    row(f"own memory, {what}", f"{watch.peak_mib:.0f} MiB", "target under 512 MiB",
        watch.peak_mib < 512)


def report_start(what, server):
    seconds = restart(server)
    row(f"start, {what}", f"{seconds:.2f} s", "target under 2 s", seconds < 2)


def fill_tenfold(bench, server):
    with MemoryWatch(server) as watch:
        bench.send(server, 10 * bench.events, HOSTS)
    report_memory("ingest and sealing", watch)
    server.kill()
    report_start("after a kill at the last ack", server)
    with MemoryWatch(server) as watch:
        server.await_sealing(LONG_PATIENCE_S)
    report_memory("sealing the rest", watch)


def measure_minute(bench, server):
    """At full scale, the minute from 20 s to 80 s, which holds the same events in both stores."""
    minute = {"from": unix_seconds(START_NS + bench.span_ns // 5),
              "to": unix_seconds(START_NS + bench.span_ns * 4 // 5)}
    for title, route, parameters in RANGE_QUERIES:
        (small, large), answers = bench.time_servers([bench.server, server], route,
                                                     {**parameters, **minute})
        listing = "groups" if route == "stats" else "events"
        assert answers[0][listing] == answers[1][listing], title
        ratio = min(large) / min(small)
        row(f"a minute, {title}", best_and_median(large),
            f"{ratio:.2f} times {min(small) * 1e3:.2f} ms; target 1, within 20%", ratio <= 1.2)


def measure_export(server, form, events):
    """Restarts the server, so that its memory is the export's alone."""
    server.stop()
    with MemoryWatch(server.start()) as watch, Client(server) as client:
        seconds, size, lines = client.export(form)
    assert form == "chrome" or lines == events + (form == "csv"), f"{lines} lines of {form}"
    row(f"export {events:,} events as {form}", f"{events / seconds / 1e6:.2f} M/s",
        f"{size / seconds / 1e6:.0f} MB/s, in {watch.peak_mib:.0f} MiB")
    return watch


def measure_tenfold(bench):
    print("Ten times the data")
    server = bench.store("tenfold", lambda server: fill_tenfold(bench, server))
    row("bytes an event", f"{stored_bytes(server) / bench.events / 10:.2f}")
    server.stop()
    report_start("after a clean stop", server)
    measure_minute(bench, server)
    with MemoryWatch(server) as watch:
        for title, route, parameters in RANGE_QUERIES:
            [times], _ = bench.time_servers([server], route, parameters)
            row(f"all of it, {title}", best_and_median(times))
    report_memory("queries", watch)
    row("  most resident, mapped files included",
        f"{memory_kib(server.pid, 'VmHWM') / 1024:.0f} MiB")
    small = measure_export(bench.server, "ndjson", bench.events)
    large = measure_export(server, "ndjson", 10 * bench.events)
    report_memory("export", large)
    growth_mib = large.peak_mib - small.peak_mib
    row("  more than for a tenth of it", f"{growth_mib:.1f} MiB", "target 0, within 16 MiB",
        growth_mib <= 16)
    server.stop()


def measure_files(bench):
    def fill(server):
        path = bench.world.path / "fleet.ndjson"
        with open(path, "wb") as file:
            bench.world.run(generator("ndjson", bench.events, HOSTS), capture_output=False,
                            stdout=file)
        start = time.perf_counter()
        with MemoryWatch(server) as watch, Client(server) as client:
            assert client.import_file(path)["events"] == bench.events
        row("import as ndjson", f"{bench.events / (time.perf_counter() - start) / 1e6:.2f} M/s",
            f"in {watch.peak_mib:.0f} MiB")
        path.unlink()

    print("Files")
    server = bench.store("imported", fill)
    size = stored_bytes(server) / bench.events
    row("bytes an event, imported in time order", f"{size:.2f}", "target 8.3", size <= 8.3)
    for question in bench.questions:
        [times] = bench.ask([server], question)
        row(question.title, best_and_median(times))
    server.stop()
    for form in ["ndjson", "csv", "chrome"]:
        measure_export(bench.server, form, bench.events)


def probe_delays_s(server):
    """Returns the delays of the acks, and of the subscriber's messages, for lone events."""
    source, link, stream = wire.Source(), Uplink(server, "probe"), server.subscribe()
    stream.message()
    acks, deliveries = [], []
    for number in range(PROBES):
        frame = source.frame(wire.numbered(number, 1))
        time.sleep(0.01)
        start = time.perf_counter()
        link.send_frame(frame)
        link.await_acks()
        acks.append(time.perf_counter() - start)
        assert wire.numbers(stream.take(1)) == [number]
        deliveries.append(time.perf_counter() - start)
    link.close()
    stream.close()
    return acks, deliveries


@contextlib.contextmanager
def heavy_queries(server):
    def ask():
        with Client(server) as client:
            while not is_done.is_set():
                client.timed("stats", {**HEAVY_QUERY, "limit": 1})

    is_done = threading.Event()
    threads = [threading.Thread(target=ask) for _ in range(HEAVY_CLIENTS)]
    for thread in threads:
        thread.start()
    try:
        yield
        assert all(thread.is_alive() for thread in threads), "a heavy query failed"
    finally:
        is_done.set()
        for thread in threads:
            thread.join()


def measure_delay(bench):
    print(f"Delay of {PROBES} lone events; median and p99")
    server = bench.world.server(data=shutil.copytree(bench.server.data, bench.world.path / "copy"))
    quiet = probe_delays_s(server)
    with heavy_queries(server):
        busy = probe_delays_s(server)
    server.stop()
    for what, *delays in zip(["ack", "subscriber"], quiet, busy):
        (quiet_p50, quiet_p99), (p50, p99) = [
            statistics.quantiles([1e3 * s for s in each], n=100)[49::49] for each in delays]
        row(f"{what}, no query", f"{quiet_p50:.2f}, {quiet_p99:.2f} ms")
        row(f"{what}, beside {HEAVY_CLIENTS} heavy queries", f"{p50:.2f}, {p99:.2f} ms",
            "target the same, within 1 and 10 ms", p50 <= quiet_p50 + 1 and p99 <= quiet_p99 + 10)


PARTS = {"fleet": measure_fleet, "thousand": measure_thousand, "tenfold": measure_tenfold,
         "files": measure_files, "delay": measure_delay}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/run queries", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--events", type=int, default=10_000_000,
                        help="the workload's size; the targets are for the default, %(default)s")
    parser.add_argument("--runs", type=int, default=15, help="of each query (%(default)s)")
    parser.add_argument("--keep", type=pathlib.Path, metavar="DIR",
                        help="keep the data here, and reuse it; figures that are taken while "
                        "loading are then left out")
    parser.add_argument("--reload", action="store_true",
                        help="with --keep: load Tailrace's data anew, but not DuckDB's")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    if options.events < EVENTS_A_SECOND or options.runs < 1:
        parser.error(f"--events must be at least {EVENTS_A_SECOND}, and --runs at least 1")
    return options


def main():
    options = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    # A socket for each collector may be more than the soft limit allows.
    raise_file_limit()
    machine()
    print(f"{options.events:,} spans; times are the best (and the median) of {options.runs} runs")
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        world = World(pathlib.Path(path), pathlib.Path(path) / "run")
        try:
            bench = Bench(world, options)
            for part in dict.fromkeys(options.parts or PARTS):
                PARTS[part](bench)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

"""Measures three servers on NATS and S3 beside a single one. docs/performance.md has the method."""

import argparse
import collections
import contextlib
import io
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import fleet
from clusters import Cluster
from crowd import latencies_ms
from crowd_clients import MS_NS, Collector, Loop, Template
from fleet import EVENTS_A_SECOND, LONG_PATIENCE_S, SECOND_NS, START_NS, Client
from harness import Server, World, cpu_seconds, memory_kib, raise_file_limit, wait_for
from jetstream import Nats
from queries import RANGE_QUERIES, best_and_median
from questions import COMMONEST, questions_given
from report import machine, row
from seaweed import Seaweed

HOSTS = 120
PARTITIONS = 12
COLD_RUNS = 3
SMALL_FRAME_EVENTS = 10
IDLE_S = 5
# The first seconds of many hosts go to connecting, and to listing them.
SETTLE_S = 10


def thread_seconds(pid):
    """By the threads' names. What ended threads used is under "other"."""
    used = collections.Counter()
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            name = (task / "comm").read_text().strip()
            used[name] += int((task / "schedstat").read_text().split()[0]) / SECOND_NS
    used["other"] = cpu_seconds(pid) - used.total()
    return used


class Meter:
    """`used` has the CPU seconds of each process in a block, by thread."""

    def __init__(self, processes):
        self.processes = processes

    def __enter__(self):
        self.before = {each: thread_seconds(each.pid) for each in self.processes}
        self.began_s = time.perf_counter()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self.began_s
        self.used = {each: thread_seconds(each.pid) - self.before[each] for each in self.processes}

    def total(self, *processes):
        return sum(self.used[each].total() for each in processes)

    def threads(self, process, scale=1):
        return ", ".join(f"{name} {seconds * scale:.2f}" for name, seconds
                         in self.used[process].most_common() if seconds >= 0.005)


class Bench:
    def __init__(self, world, nats, s3, options):
        self.world = world
        self.nats = nats
        self.s3 = s3
        self.options = options
        self.span_ns = options.events * SECOND_NS // EVENTS_A_SECOND

    @contextlib.contextmanager
    def single(self, **options):
        server = self.world.server(**options)
        yield [server]
        server.stop()
        shutil.rmtree(server.data)

    @contextlib.contextmanager
    def cluster(self, **options):
        cluster = Cluster(self.world, self.nats, self.s3, is_relayed=False, partitions=PARTITIONS,
                          **options)
        for _ in range(3):
            cluster.add()
        cluster.await_even_leases()
        yield cluster
        for server in cluster:
            server.stop()
        cluster.remove()

    def meter(self, servers):
        return Meter([*servers, *self.nats.nodes, self.s3])

    def send(self, servers):
        """Returns the events a second."""
        start = time.perf_counter()
        links = fleet.send_fleet(self.world, servers[0], self.options.events, HOSTS, servers[1:])
        rate = self.options.events / (time.perf_counter() - start)
        for link in links:
            link.close()
        return rate


def await_all_sealed(servers):
    def is_sealed():
        time.sleep(0.25)
        return all(segment["sealed"] for segment in servers[0].segments())

    wait_for(is_sealed, "sealing", LONG_PATIENCE_S)


def seal_all(servers):
    for server in servers:
        server.stop()
    for server in servers:
        server.start(roll_every="1s")
    await_all_sealed(servers)


def sealing_seconds(servers):
    return sum(thread_seconds(server.pid)["seal"] for server in servers)


def count_all(server):
    return server.get("/api/v1/stats")["groups"][0]["count"]


def measure_ingest(bench):
    events = bench.options.events
    print(f"Ingest and sealing, from {HOSTS} collectors; CPU seconds until all is sealed")
    rolling = {"roll_size": "32MiB", "roll_every": "10s"}
    with bench.single(**rolling) as [single]:
        with bench.meter([single]) as alone:
            single_rate = bench.send([single])
            await_all_sealed([single])
        assert count_all(single) == events
    row("one server", f"{single_rate / 1e6:.2f} M events/s")
    row("  its CPU", f"{alone.total(single):.2f} s", alone.threads(single))

    with bench.cluster(**rolling) as cluster:
        with bench.meter(cluster) as meter:
            rate = bench.send(cluster)
            await_all_sealed(cluster)
        assert [count_all(server) for server in cluster] == [events] * 3
        stored = sum(cluster.objects().values())
    total = meter.total(*cluster)
    row("three servers", f"{rate / 1e6:.2f} M events/s", f"{rate / single_rate:.2f} times one's")
    row("  their CPU", f"{total:.2f} s", f"{total / alone.total(single):.2f} times one's")
    for number, server in enumerate(cluster):
        share = meter.total(server) / total
        row(f"  server {number}", f"{meter.total(server):.2f} s",
            f"{share:.0%} of it; target a third, within 5 points", abs(share - 1 / 3) <= 0.05)
        row("", "", meter.threads(server))
    row("  NATS's three nodes", f"{meter.total(*bench.nats.nodes):.2f} s",
        ", ".join(f"{meter.total(node):.2f}" for node in bench.nats.nodes))
    row("  SeaweedFS", f"{meter.total(bench.s3):.2f} s")
    row("  bytes an event in the bucket", f"{stored / events:.2f}")


def ask(servers, route, parameters, runs, is_cold=False):
    """Returns each one's times. They take turns, and must give the same answer."""
    times = [[] for _ in servers]
    answers = []
    for _ in range(runs):
        for server, its_times in zip(servers, times):
            if is_cold:
                server.stop()
                server.start().segments()
            with Client(server) as client:
                seconds, answer = client.timed(route, parameters)
            its_times.append(seconds)
            answers.append(answer["groups" if route == "stats" else "events"])
    assert answers[0] and all(answer == answers[0] for answer in answers), parameters
    return times


def report_times(title, single, shared):
    row(title, best_and_median(shared),
        f"{min(shared) / min(single):.2f} times one server's {best_and_median(single)}")


def measure_queries(bench):
    runs = bench.options.runs
    with bench.single() as [single], bench.cluster() as cluster:
        pair = [single, cluster[0]]
        single_rate, rate = bench.send([single]), bench.send(cluster)
        print(f"Queries, on one of three servers; the best (and the median) of {runs} runs")
        row("sent, with the default flags", f"{rate / 1e6:.2f} M events/s",
            f"{rate / single_rate:.2f} times one server's {single_rate / 1e6:.2f}")
        [group] = single.get("/api/v1/stats", q=f"name={COMMONEST}")["groups"]
        questions = questions_given(round(group["p99"]), bench.span_ns)

        segments = cluster[0].segments()
        print(f"The tail: {sum(each['sealed'] for each in segments)} of {len(segments)} segments "
              "are sealed")
        recent = {"from": fleet.unix_seconds(START_NS + bench.span_ns - 10 * SECOND_NS)}
        for title, route, parameters in RANGE_QUERIES:
            report_times(f"last 10 s, {title}", *ask(pair, route, {**parameters, **recent}, runs))
        for question in questions:
            report_times(question.title, *ask(pair, question.route, question.parameters, runs))

        seal_all([single])
        seal_all(cluster)
        for title, times, is_cold in [(f"the first after a start, of {COLD_RUNS}", COLD_RUNS, True),
                                      ("from the cache", runs + 1, False)]:
            print(f"Sealed, {title}")
            for question in questions:
                report_times(question.title,
                             *ask(pair, question.route, question.parameters, times, is_cold))


def small_frames(world):
    """Each has about SMALL_FRAME_EVENTS spans of the workload's first second."""
    events = 100 * SMALL_FRAME_EVENTS
    source = world.run([*fleet.generator("frames", events, 100), SECOND_NS // events], text=False,
                       capture_output=False, stdout=subprocess.PIPE)
    return [frame for second, _, frame in fleet.frames_of(io.BytesIO(source.stdout))
            if second == START_NS // SECOND_NS]


class Hosts:
    """So many send a small frame each second to the first of the servers, at even steps.
    `streams` is what look_at_streams() said when `early_frames` were in."""

    def __init__(self, bench, servers, count, look_at_streams=list):
        frames = small_frames(bench.world)
        templates = [Template(frame) for frame in frames]
        self.frame_bytes = statistics.mean(len(frame) for frame in frames)
        self.frame_events = statistics.mean(template.events for template in templates)
        with bench.meter(servers) as self.idle:
            time.sleep(IDLE_S)
        before_kib = [memory_kib(server.pid) for server in servers]

        loop = Loop(servers[0].options["listen"])
        notes = []
        hosts = []
        for number in range(count):
            hosts.append(Collector(loop, 0, templates[number % len(templates)], 0, notes,
                                   f"host-{number:06}"))
            if number % 100 == 99 or number == count - 1:
                loop.run(lambda: all(host.is_open for host in hosts[-100:]))

        def send_for(seconds):
            """Returns when it began, once all is acknowledged."""
            began_ns = time.time_ns()
            last = hosts[0].flushed + seconds
            for number, host in enumerate(hosts):
                host.start_ns = (began_ns - (host.flushed + 1) * SECOND_NS
                                 + number * 1000 // count * MS_NS)
                host.flush_until(last)
            loop.run(lambda: len(notes) // 3 == count * last)
            return began_ns

        send_for(SETTLE_S)
        self.early_frames = count * SETTLE_S
        self.streams = look_at_streams()
        with bench.meter(servers) as self.busy:
            from_ns = send_for(bench.options.seconds)
        self.measured = count * bench.options.seconds
        self.frames = self.early_frames + self.measured
        self.delays_ms = latencies_ms(notes, from_ns, time.time_ns())
        self.host_kib = [(memory_kib(server.pid) - before) / count
                         for server, before in zip(servers, before_kib)]
        self.events = sum(host.template.events * host.flushed for host in hosts)
        assert count_all(servers[-1]) == self.events
        for host in hosts:
            host.socket.close()

    def report_cpu(self, what, *processes):
        idle_s = self.idle.total(*processes) * self.busy.seconds / self.idle.seconds
        sealing_s = sum(self.busy.used[each]["seal"] for each in processes)
        used_us = (self.busy.total(*processes) - idle_s - sealing_s) * 1e6 / self.measured
        row(what, f"{used_us:.1f} us", f"and {idle_s / self.busy.seconds:.1%} of a core when idle")
        if isinstance(processes[0], Server):
            row("", "", self.busy.threads(processes[0], 1e6 / self.measured))

    def report_delays(self):
        median, p99, _ = self.delays_ms
        row("  from flush to acknowledgement", f"{median:.0f} ms", f"p99 {p99:.0f} ms")


def time_hosts(server, count):
    with Client(server) as client:
        seconds, answer = client.timed("hosts", {})
    assert len(answer["hosts"]) == count
    return seconds


def measure_crowd(bench, count):
    with bench.single() as [single]:
        hosts = Hosts(bench, [single], count)
    print(f"{count:,} hosts, each with a frame a second of {hosts.frame_events:.0f} spans in "
          f"{hosts.frame_bytes:.0f} bytes")
    hosts.report_cpu("one server's CPU for a frame", single)
    hosts.report_delays()
    row("  its memory for a host with its link", f"{hosts.host_kib[0]:.1f} KiB")

    with bench.cluster() as cluster:
        hosts = Hosts(bench, cluster, count, lambda: list(map(cluster.stream, range(PARTITIONS))))
        hosts.report_cpu("of three, the CPU of the one that takes it", cluster[0])
        hosts.report_cpu("  of one that follows", cluster[1])
        hosts.report_cpu("  of NATS's three nodes", *bench.nats.nodes)
        hosts.report_delays()
        row("  memory for a host with its link", f"{hosts.host_kib[0]:.1f} KiB")
        row("  for a host that is only followed", f"{hosts.host_kib[1]:.1f} KiB")
        row("  a node of NATS, resident", f"{memory_kib(bench.nats.nodes[0].pid) / 1024:.0f} MiB")
        stream_bytes, held, messages = [sum(stream[field] for stream in hosts.streams)
                                        for field in ["bytes", "messages", "last_seq"]]
        row("  a frame in the stream",
            f"{stream_bytes / max(held, 1) * messages / hosts.early_frames:.0f} bytes",
            f"{hosts.early_frames / messages:.2f} frames a message")
        board = bench.nats.stream(f"KV_{cluster.name}")["state"]
        row("  a host in the key-value store", f"{board['bytes'] / count:.0f} bytes")

        row("  the list of hosts", f"{time_hosts(cluster[1], count) * 1e3:.0f} ms")
        sealing_s = sealing_seconds(cluster)
        seal_all(cluster)
        sealing_s += sealing_seconds(cluster)
        row("  CPU to seal a frame", f"{sealing_s * 1e6 / hosts.frames:.1f} us")


def measure_hosts(bench):
    for count in bench.options.hosts:
        measure_crowd(bench, count)


PARTS = {"ingest": measure_ingest, "queries": measure_queries, "hosts": measure_hosts}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/bench/run cluster", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--events", type=int, default=10_000_000,
                        help="for ingest and queries (%(default)s)")
    parser.add_argument("--runs", type=int, default=9, help="of each query (%(default)s)")
    parser.add_argument("--hosts", type=lambda text: [int(n) for n in text.split(",")],
                        default="1000,5000,10000", help="the sizes of fleet to try (%(default)s)")
    parser.add_argument("--seconds", type=int, default=20, help="for each of them (%(default)s)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    if options.events < EVENTS_A_SECOND or min(options.runs, options.seconds, *options.hosts) < 1:
        parser.error(f"--events must be at least {EVENTS_A_SECOND}, and the others at least 1")
    return options


def main():
    options = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    raise_file_limit()
    machine()
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        path = pathlib.Path(directory)
        with Seaweed(path / "s3") as s3, Nats(path) as nats:
            world = World(path, path / "run")
            try:
                for part in dict.fromkeys(options.parts or PARTS):
                    PARTS[part](Bench(world, nats, s3, options))
            finally:
                world.close(shows_logs=False)


if __name__ == "__main__":
    main()

"""1,000 collectors and 100 filtered subscribers: steady, through a restart, and beside floods."""

import argparse
import array
import concurrent.futures
import multiprocessing
import pathlib
import subprocess
import tempfile
import time

import fleet
import wire
from crowd_clients import MS_NS, Collector, Loop, Subscriber, Template
from fleet import SECOND_NS, START_NS
from harness import World, cpu_seconds, memory_kib, open_files, raise_file_limit
from report import machine, row

HOSTS = 1000
EVENTS_A_SECOND = 1_000_000
TARGET_MS = 250
OUTAGE_S = 5
RECOVERY_S = 45
FLOOD_S = 15
CALM_S = 10
# Each kind matches about 1,000 events a second.
FILTERS = [q for n in range(25) for q in [
    f"host=host-{40 * n:03}",
    f"name=operation.{140 + n}",
    f"dur>{2000 + 20 * n}us region=eu-west",
    f'name=~"\\\\.1[0-9]{n % 10}$" bytes>{5000 + 20 * n}']]


def one_second(world):
    """Each host's frame of the workload's first second."""
    source = world.run([*fleet.generator("frames", EVENTS_A_SECOND, HOSTS),
                        SECOND_NS / EVENTS_A_SECOND], text=False, capture_output=False,
                       stdout=subprocess.PIPE)
    with tempfile.SpooledTemporaryFile() as file:
        file.write(source.stdout)
        file.seek(0)
        return [frame for second, _, frame in fleet.frames_of(file)
                if second == START_NS // SECOND_NS]


def floods():
    """Frames that no filter matches: ordinary ones, and the most events in the fewest bytes."""
    def frame(events):
        batch = wire.batch_pb2.Batch.FromString(wire.batch(events))
        batch.time.origin = START_NS
        moved = [{**event, "time": START_NS + event["time"]} for event in events]
        return wire.frame(bytes(16), 1, 0, moved, batch.SerializeToString())

    return {"ordinary frames": frame([{"name": "flood", "time": n * n % 99991, "dur": n}
                                      for n in range(20000)]),
            "tiny, dense frames": frame([{"name": "flood", "time": 0}] * 65536)}


def send(address, frames, start_ns, seconds):
    loop = Loop(address)
    notes = array.array("q")
    hosts = [Collector(loop, n, Template(frame), start_ns, notes) for n, frame in enumerate(frames)]
    for host in hosts:
        host.flush_until(seconds)
    deadline_ns = start_ns + (seconds + 60) * SECOND_NS
    loop.run(lambda: time.time_ns() > deadline_ns or
             all(host.acknowledged == seconds for host in reversed(hosts)))
    return notes


class Flooder(Collector):
    def shift_ns(self):
        return time.time_ns() - START_NS


def flood(address, frame):
    """Returns the events a second that the server took."""
    loop = Loop(address)
    host = Flooder(loop, 0, Template(frame), 0, [], "flood")
    end_ns = time.time_ns() + FLOOD_S * SECOND_NS

    def keep_full():
        host.flushed = host.acknowledged + 2000
        if host.is_open:
            host.write()
        return time.time_ns() > end_ns

    loop.run(keep_full)
    host.socket.close()
    return host.acknowledged * host.template.events / FLOOD_S


def subscribe(address, end_ns):
    loop = Loop(address)
    notes = array.array("q")
    subscribers = [Subscriber(loop, q, notes) for q in FILTERS]
    loop.run(lambda: time.time_ns() > end_ns)
    return notes, [subscriber.events for subscriber in subscribers]


def latencies_ms(notes, from_ns, to_ns):
    """The median, p99 and greatest, over the events that were flushed in that time."""
    found = sorted((delay, count) for at, delay, count in zip(*[iter(notes)] * 3)
                   if from_ns <= at - delay < to_ns)
    total = sum(count for _, count in found)
    shares, seen, result = [0.5, 0.99, 1], 0, []
    for delay, count in found:
        seen += count
        while len(result) < len(shares) and seen >= shares[len(result)] * total:
            result.append(delay / MS_NS)
    return result or [float("inf")] * 3


def report_latency(what, notes, from_ns, to_ns):
    median, p99, most = latencies_ms(notes, from_ns, to_ns)
    row(what, f"{p99:.0f} ms", f"p99 < {TARGET_MS} ms; median {median:.0f}, most {most:.0f}",
        p99 < TARGET_MS)


def sleep_until(time_ns):
    time.sleep(max(0, time_ns - time.time_ns()) / SECOND_NS)


def watch(server, start_ns, seconds):
    """Prints the server's use of memory, descriptors and CPU over each tenth of the time."""
    for tenth in range(1, 11):
        cpu_before = cpu_seconds(server.pid)
        mebibytes, descriptors = [], []
        for step in range(-19, 1):
            sleep_until(start_ns + (20 * tenth + step) * seconds * SECOND_NS // 200)
            mebibytes.append(memory_kib(server.pid, "VmRSS") / 1024)
            descriptors.append(len(open_files(server.pid)))
        cores = (cpu_seconds(server.pid) - cpu_before) * 10 / seconds
        row(f"Up to {tenth * seconds / 10:.0f} s", f"{min(mebibytes):.0f}-{max(mebibytes):.0f} MiB",
            f"{min(descriptors)}-{max(descriptors)} descriptors, {cores:.2f} cores")


def report_peak(what, server):
    peak_mib = memory_kib(server.pid, "VmHWM") / 1024
    row(what, f"{peak_mib:.0f} MiB", "< 512 MiB", peak_mib < 512)


def measure(world, pool, steady_s, host_rate):
    frames = one_second(world)
    flood_frames = floods()
    server = world.server(keep_size="2GiB", host_rate=host_rate)
    address = server.options["listen"]
    seconds = steady_s + OUTAGE_S + RECOVERY_S + len(flood_frames) * (FLOOD_S + CALM_S)
    start_ns = (time.time_ns() // SECOND_NS + 3) * SECOND_NS
    end_ns = start_ns + (seconds + 1) * SECOND_NS
    subscribing = pool.submit(subscribe, address, end_ns + 5 * SECOND_NS)
    sending = pool.submit(send, address, frames, start_ns, seconds)

    watch(server, start_ns, steady_s)
    report_peak("Server's peak memory", server)
    killed_ns = time.time_ns()
    server.kill()
    time.sleep(OUTAGE_S)
    restarted_ns = time.time_ns()
    server.start()
    flooded_ns = restarted_ns + RECOVERY_S * SECOND_NS
    sleep_until(flooded_ns)
    report_peak("Its peak after the restart", server)
    flood_times = {}
    for kind, frame in flood_frames.items():
        from_ns = time.time_ns()
        flood_times[kind] = from_ns, pool.submit(flood, address, frame).result()
        time.sleep(CALM_S)

    acks = sending.result()
    notes, counts = subscribing.result()
    report_peak("Its peak after the floods", server)
    report_latency("From flush to acknowledgement", acks, start_ns, killed_ns - SECOND_NS)
    report_latency("From flush to subscriber", notes, start_ns, killed_ns - SECOND_NS)
    late_ns = max((at for at, delay, _ in zip(*[iter(notes)] * 3)
                   if at < flooded_ns and delay > SECOND_NS), default=restarted_ns)
    caught_up_s = (late_ns - restarted_ns) / SECOND_NS
    row(f"Killed for {OUTAGE_S} s: nothing is 1 s late after", f"{caught_up_s:.1f} s", "< 30 s",
        caught_up_s < 30)
    report_latency("From 30 s after the restart", notes, restarted_ns + 30 * SECOND_NS, flooded_ns)
    for kind, (from_ns, rate) in flood_times.items():
        row(f"One host floods with {kind}", f"{rate / 1e6:.2f} M events/s")
        for what, noted in [("acknowledgement", acks), ("subscriber", notes)]:
            report_latency(f"  the others' flush to {what}", noted, from_ns,
                           from_ns + FLOOD_S * SECOND_NS)
    acknowledged = len(acks) // 3
    row("Frames acknowledged", f"{acknowledged:,}", f"{HOSTS * seconds:,}",
        acknowledged == HOSTS * seconds)
    # Any one second holds each host's frame exactly once.
    second = {"from_": fleet.unix_seconds(end_ns - 3 * SECOND_NS),
              "to": fleet.unix_seconds(end_ns - 2 * SECOND_NS)}
    expected = [seconds * server.get("/api/v1/stats", q=q, **second)["groups"][0]["count"]
                for q in FILTERS]
    row("Events that subscribers got", f"{sum(counts):,}", f"{sum(expected):,}, each its own",
        counts == expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=1200, help="of steady load")
    parser.add_argument("--host-rate", type=int, default=200_000, help="the server's")
    arguments = parser.parse_args()
    raise_file_limit()
    machine()
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory, \
            concurrent.futures.ProcessPoolExecutor(3, multiprocessing.get_context("fork")) as pool:
        world = World(pathlib.Path(directory), pathlib.Path(directory) / "run")
        try:
            measure(world, pool, arguments.seconds, arguments.host_rate)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

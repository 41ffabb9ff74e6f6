"""Measures what rules cost on the fleet workload, and how long a scrape takes at the caps."""

import contextlib
import json
import pathlib
import re
import tempfile
import time

from fleet import Uplink, send_fleet
from harness import World, wait_for
from report import machine

EVENTS = 5_000_000
HOSTS = 100
KINDS = [{"by": ["name"], "max_series": 200}, {"q": "dur>100us", "by": ["region"]},
         {"q": "name=operation.000", "by": ["host"]}, {"q": "region=eu-west", "of": "bytes"}]


@contextlib.contextmanager
def server_with(rules):
    # Not /tmp, which may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        world = World(pathlib.Path(path), pathlib.Path(path) / "run")
        try:
            server = world.server()
            for number, settings in enumerate(rules):
                body = json.dumps({"name": f"r{number}", **settings}).encode()
                server.open(server.address("/api/v1/rules"), body).close()
            yield server
        finally:
            world.close(shows_logs=False)


def load(server, events):
    for link in send_fleet(server.world, server, events, HOSTS):
        link.close()


def rules_cpu_seconds(server):
    """Once they have caught up."""
    wait_for(lambda: not re.search(rb"lag_events\S+ [1-9]", server.request("/metrics")[1]))
    task, = (task for task in pathlib.Path(f"/proc/{server.pid}/task").iterdir()
             if (task / "comm").read_text() == "rules\n")
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def measure_counting(count):
    with server_with((KINDS * count)[:count]) as server:
        load(server, EVENTS)
        live = rules_cpu_seconds(server)
        server.stop()
        server.start().await_sealing()
        server.stop()
        (server.data / "rules.counts").unlink()
        sealed = rules_cpu_seconds(server.start())
    print(f"{count} rules: {EVENTS / live / 1e6:.1f} million events a CPU second as they arrive, "
          f"{EVENTS / sealed / 1e6:.1f} million from sealed segments")


def measure_scrape(title, rules, hosts):
    with server_with(rules) as server:
        load(server, 500_000)
        for host in range(HOSTS, hosts):
            link = Uplink(server, f"host-{host:03}")
            link.input.read(2)
            link.close()
        rules_cpu_seconds(server)
        seconds = []
        for _ in range(5):
            load(server, 1000)
            start = time.perf_counter()
            page = server.request("/metrics")[1]
            seconds.append(time.perf_counter() - start)
    print(f"A scrape of {title}: {len(page) / 2**20:.2f} MiB, at best {min(seconds) * 1e3:.1f} ms")


def main():
    machine()
    for count in (1, 20):
        measure_counting(count)
    measure_scrape("no rules", [], HOSTS)
    measure_scrape("one rule of 200 series", KINDS[:1], HOSTS)
    measure_scrape("100 rules that fill the page", [{"by": ["name", "host"]}] * 100, HOSTS)
    measure_scrape("16,384 hosts", [], 16384)


if __name__ == "__main__":
    main()

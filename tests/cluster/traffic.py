"""Real programs and collectors that write numbered events all the time, and two readers that go
from server to server and check all that they get."""

import collections
import contextlib
import http.client
import itertools
import json
import threading
import time
import types
import urllib.parse

import scenarios
from harness import wait_for
from relay import Relay

EVENTS_A_STEP = 20
STEP_S = 0.2
# A reader goes on to the next server after so long.
STAY_S = 1
COUNTING = {"q": "name=numbered", "by": "host", "of": "n"}


def whole_counts(answer):
    """Each host's count in an answer to COUNTING, which must be of the numbers from 0 up."""
    counts = {}
    for group in answer["groups"]:
        count = counts[group["key"]["host"]] = group["count"]
        assert (group["min"], group["max"], group["sum"]) == (
            0, count - 1, count * (count - 1) // 2), group
    assert answer["lost"] == 0
    return counts


class Repeating:
    """A thread that calls turn() until it is stopped or fails."""

    def begin(self):
        self.failure = None
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.repeat)
        self.thread.start()

    def repeat(self):
        try:
            while not self.stopping.wait(STEP_S):
                self.turn()
        except BaseException as failure:
            self.failure = failure

    def check(self):
        if self.failure is not None:
            raise self.failure

    def stop(self):
        self.stopping.set()
        self.thread.join()


class Writers(Repeating):
    def __init__(self, cluster, hosts):
        world = cluster.world
        balancer = Relay([server.port for server in cluster])
        world.afterwards.callback(balancer.close)
        front = types.SimpleNamespace(url=f"http://127.0.0.1:{balancer.port}")
        self.collectors = [
            world.collector(front, host=host, state=world.path / host,
                            run_dir=world.run_dir / host, flush_every="200ms") for host in hosts]
        self.programs = [
            scenarios.Paused(world, "on_demand", EVENTS_A_STEP, TAILRACE_RUN_DIR=collector.run_dir)
            for collector in self.collectors]
        self.written = EVENTS_A_STEP
        self.begin()

    def turn(self):
        for program in self.programs:
            program.step()
        self.written += EVENTS_A_STEP


class Reader(Repeating):
    """A server may be away, or say 503. `served` counts each one's other answers."""

    def __init__(self, cluster):
        self.servers = itertools.cycle(list(cluster))
        self.served = collections.Counter()
        self.begin()

    def turn(self):
        server = next(self.servers)
        connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=self.PATIENCE_S)
        with contextlib.closing(connection), \
                contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", f"{self.PATH}?{urllib.parse.urlencode(self.parameters)}")
            with connection.getresponse() as response:
                if response.status == 503:
                    assert json.loads(response.read())["error"]["message"]
                    return
                assert response.status == 200, response.read()
                self.served[server] += 1
                self.read(response)


class Subscriber(Reader):
    PATH = "/api/v1/subscribe"
    PATIENCE_S = 2 * STAY_S

    def __init__(self, cluster):
        self.parameters = {"q": "name=numbered or kind=loss", "from": 0}
        self.counts = collections.Counter()
        super().__init__(cluster)

    def read(self, response):
        deadline = time.monotonic() + STAY_S
        for line in response:
            # A kill may cut the last line short.
            if line.startswith(b"data:") and line.endswith(b"\n"):
                self.take(json.loads(line[5:]))
                if time.monotonic() > deadline:
                    return

    def take(self, message):
        assert "gap" not in message
        for event in message.get("events", []):
            assert event["name"] == "numbered", event
            assert event["attrs"]["n"] == self.counts[event["host"]], event
            self.counts[event["host"]] += 1
        self.parameters["cursor"] = message["cursor"]


class Asker(Reader):
    """No answer may have less than an earlier one had, from whichever server."""

    PATH = "/api/v1/stats"
    PATIENCE_S = 3

    def __init__(self, cluster):
        self.parameters = COUNTING
        self.counts = collections.Counter()
        super().__init__(cluster)

    def read(self, response):
        counts = collections.Counter(whole_counts(json.loads(response.read())))
        assert counts >= self.counts
        self.counts = counts


class Traffic:
    def __init__(self, cluster, hosts):
        self.cluster = cluster
        self.hosts = [f"host-{number}" for number in range(hosts)]
        self.writers = Writers(cluster, self.hosts)
        self.subscriber = Subscriber(cluster)
        self.asker = Asker(cluster)
        self.threads = [self.writers, self.subscriber, self.asker]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        for thread in self.threads:
            thread.stopping.set()
        for thread in self.threads:
            thread.stop()

    def wait_for(self, condition, what, **keywords):
        def is_met():
            for thread in self.threads:
                thread.check()
            return condition()

        return wait_for(is_met, what, **keywords)

    def await_delivery(self, *readers):
        """Until these, or both, have all that has been written by now."""
        written = self.writers.written
        for reader in readers or [self.subscriber, self.asker]:
            self.wait_for(lambda: all(reader.counts[host] >= written for host in self.hosts),
                          f"the {type(reader).__name__} to have {written} of each host")

    def finish(self):
        """Stops writing. Every server and the subscriber must then have each event once."""
        self.writers.stop()
        self.await_delivery()
        self.expected = dict.fromkeys(self.hosts, self.writers.written)
        assert self.subscriber.counts == self.expected
        assert len(self.subscriber.served) > 1
        for server in self.cluster:
            server.await_ready()
            self.check(server)
        self.subscriber.check()

    def check(self, server):
        assert whole_counts(server.get(Asker.PATH, **COUNTING)) == self.expected
        groups = server.get(Asker.PATH, q="name=numbered", by="n", limit=250000)["groups"]
        assert {group["key"]["n"]: group["count"] for group in groups} == dict.fromkeys(
            range(self.writers.written), len(self.hosts))

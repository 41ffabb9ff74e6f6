"""Stores events of many hosts through all of a cluster's servers, and knows where they went."""

import collections
import itertools

from harness import wait_for
from wire import T0, Link, numbered


def ends(server):
    """Of each partition that has a segment."""
    return {s["partition"]: s["position"] + s["events"] for s in server.segments()}


class Hopper:
    """Stands for a server, and is the next of the cluster's at each use."""

    def __init__(self, cluster):
        self.servers = itertools.cycle(cluster.servers)

    def __getattr__(self, name):
        return getattr(next(self.servers), name)


class Spread:
    """`hosts` has a name for each partition. Finding those stores a few marks."""

    def __init__(self, cluster):
        self.servers = itertools.cycle(list(cluster.servers))
        self.partitions = collections.defaultdict(list)
        self.count = 0
        found = {}
        for number in itertools.count():
            host = f"web{number}"
            mark = {"kind": "mark", "name": "hello", "host": host, "time": T0}
            found[self.note([mark], lambda: self.send(host, [mark]))] = host
            if len(found) == cluster.options["partitions"]:
                break
        self.hosts = [found[partition] for partition in sorted(found)]

    def send(self, host, *batches, server=None):
        with Link(server or next(self.servers), host) as link:
            link.store(*([{"host": "", **event} for event in events] for events in batches))

    def note(self, events, store):
        """Returns the one partition that `store` makes grow."""
        before = ends(next(self.servers))
        store()
        after = ends(next(self.servers))
        [partition] = [p for p in after if after[p] != before.get(p, 0)]
        assert after[partition] - before.get(partition, 0) == len(events)
        self.partitions[partition] += events
        return partition

    def store(self, partition, *batches, server=None):
        self.send(self.hosts[partition], *batches, server=server)
        self.partitions[partition] += [event for events in batches for event in events]

    def store_numbered(self, partition, count, frames=1, padding=0, server=None):
        """Goes on with the numbers, and returns them."""
        first, self.count = self.count, self.count + count * frames
        self.store(partition, *(numbered(start, count, padding, host=self.hosts[partition])
                                for start in range(first, self.count, count)), server=server)
        return list(range(first, self.count))

    def events(self):
        """By position."""
        return [event for _, events in sorted(self.partitions.items()) for event in events]


def await_bucket(cluster):
    """Returns once all closed segments are read from the bucket, and there is one."""
    def is_sealed(server):
        closed = [s["sealed"] for s in server.segments() if s["state"] == "closed"]
        return closed and all(closed)

    for server in cluster.servers:
        wait_for(lambda: is_sealed(server), "sealing")

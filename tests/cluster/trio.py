"""Three servers behind a load balancer, which a system test can take for one."""

import concurrent.futures
import pathlib

from clusters import Cluster
from harness import Server
from ports import free_port
from relay import Relay


def side_by_side(action, things):
    with concurrent.futures.ThreadPoolExecutor(len(things)) as pool:
        return list(pool.map(action, things))


class Trio(Server):
    """Each new connection goes to the next server, or if `is_pinned` always to the first. `pid` is
    the first's."""

    def __init__(self, cluster, data, is_pinned):
        self.world = cluster.world
        self.cluster = cluster
        self.data = data
        self.is_pinned = is_pinned
        self.port = free_port()
        self.balancer = None
        self.options = {"data": data, "listen": f"127.0.0.1:{self.port}"}
        self.members = [cluster.new_member() for _ in range(3)]
        for number, member in enumerate(self.members):
            member.options.update(data=data / str(number))
        self.world.afterwards.callback(self.close_port)

    @property
    def pid(self):
        return self.members[0].pid

    def log(self):
        return "".join(member.log() for member in self.members)

    def start(self, **options):
        self.options.update(options)
        # Servers that found a cluster together wait seconds for each other.
        self.members[0].start(**options)
        side_by_side(lambda member: member.start(**options), self.members[1:])
        ports = [member.port for member in self.members]
        self.balancer = Relay(ports[:1] if self.is_pinned else ports, self.port)
        self.url = f"{self.members[0].url.split('://')[0]}://{self.options['listen']}"
        self.ws_url = self.url.replace("http", "ws", 1)
        return self

    def close_port(self):
        if self.balancer is not None:
            self.balancer.close()

    def kill(self):
        for member in self.members:
            member.kill()
        self.close_port()

    def stop(self):
        side_by_side(Server.stop, self.members)
        self.close_port()


class Trios:
    """Stands in for World.server(). Each data directory is a cluster."""

    def __init__(self, world, nats, s3, is_pinned):
        self.world = world
        self.nats = nats
        self.s3 = s3
        self.is_pinned = is_pinned
        self.clusters = {}

    def __call__(self, data=None, **options):
        data = pathlib.Path(data or self.world.path / "data")
        if data not in self.clusters:
            self.clusters[data] = Cluster(self.world, self.nats, self.s3, is_relayed=False)
            self.world.afterwards.callback(self.clusters[data].remove)
        return Trio(self.clusters[data], data, self.is_pinned).start(**options)

"""Servers that share a name in NATS and a prefix in S3."""

import collections
import secrets
import shutil
import signal

from harness import Server, wait_for
from ports import free_port
from relay import Relay, Way
from wire import compile_schemas

[cluster_pb2] = compile_schemas("cluster")
RECORD_HEADER_BYTES = 32


class Member(Server):
    """`to_nats` and `to_s3` are its own ways there: refuse(), silence() and mend() them."""

    @property
    def port(self):
        return int(self.url.rsplit(":", 1)[1])

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def destroy(self):
        """Kills it and deletes its disk. start() then makes a new server on the same port."""
        self.kill()
        shutil.rmtree(self.data)

    def await_ready(self):
        wait_for(lambda: self.request("/readyz")[0] == 200, "the server to be ready")


class Cluster:
    """`options` are for all its servers. Unless `is_relayed`, they cannot be cut off."""

    def __init__(self, world, nats, s3, is_relayed=True, **options):
        self.world = world
        self.nats = nats
        self.s3 = s3
        self.is_relayed = is_relayed
        self.name = f"t{secrets.token_hex(4)}"
        self.options = {"cluster": self.name, "replicas": len(nats.nodes), **options}
        self.servers = []
        self.to_nats = Way([])
        self.to_s3 = Way([])
        world.env.update(s3.env)

    def __getitem__(self, index):
        return self.servers[index]

    def __len__(self):
        return len(self.servers)

    def new_member(self):
        """One that is not yet started."""
        server = Member(self.world, "server", {
            "data": self.world.path / f"{self.name}-{len(self.servers)}",
            "listen": f"127.0.0.1:{free_port()}", "nats": self.nats.urls,
            "s3": self.s3.url(self.name)})
        if self.is_relayed:
            server.to_nats = Way([Relay([node.port]) for node in self.nats.nodes])
            server.to_s3 = Relay([self.s3.port])
            self.to_nats.relays += server.to_nats.relays
            self.to_s3.relays.append(server.to_s3)
            server.options.update(
                nats=",".join(f"nats://127.0.0.1:{relay.port}" for relay in server.to_nats.relays),
                s3=self.s3.url(self.name, server.to_s3.port))
        server.options.update(self.options)
        self.servers.append(server)
        return server

    def add(self, **options):
        """Starts one more server."""
        return self.new_member().start(**options)

    def stream(self, partition):
        """JetStream's "messages", "bytes", "first_seq" and "last_seq"."""
        return self.nats.stream(f"{self.name}-{partition}")["state"]

    def leader(self, partition):
        return self.nats.leader(f"{self.name}-{partition}")

    def value(self, key):
        return self.nats.value(self.name, key)

    def keys(self):
        return self.nats.keys(self.name)

    def message(self, key, kind):
        """The value of a key, as that message of cluster.proto. It is empty if there is none."""
        return kind.FromString((self.value(key) or b"")[RECORD_HEADER_BYTES:])

    def partitions(self):
        return range(self.message("cluster", cluster_pb2.Cluster).partitions)

    def manifests(self):
        return [self.message(f"manifest.{partition}", cluster_pb2.Manifest)
                for partition in self.partitions()]

    def holders(self):
        """The id of the server that holds each partition's lease, or 0."""
        return [self.message(f"lease.{partition}", cluster_pb2.Lease).server
                for partition in self.partitions()]

    def await_even_leases(self, servers=None):
        """Until so many servers, by default all, hold equal shares. Returns holders()."""
        def look():
            holders = self.holders()
            shares = collections.Counter(holders)
            return (0 not in shares and len(shares) == (servers or len(self))
                    and max(shares.values()) - min(shares.values()) <= 1 and holders)

        return wait_for(look, "the leases to spread")

    def listed_objects(self):
        """The whole keys of those that the manifests name."""
        store = self.message("cluster", cluster_pb2.Cluster).store
        return {f"{self.name}/{store:016x}/{partition}/{name}"
                for partition, manifest in enumerate(self.manifests())
                for name in [manifest.marks, *(segment.name for segment in manifest.segments)]
                if name}

    def await_trimming(self):
        """Until all is sealed, and no stream has a message left."""
        wait_for(lambda: not any(self.stream(partition)["messages"]
                                 for partition in self.partitions()), "the streams to be trimmed")

    def await_no_orphans(self):
        wait_for(lambda: set(self.objects()) == self.listed_objects(), "the orphans to go")

    def objects(self):
        """The size of each, by its whole key in the bucket."""
        return self.s3.objects(f"{self.name}/")

    def remove(self):
        """Once its servers have ended."""
        self.remove_objects()
        self.nats.heal()
        for stream in self.nats.streams():
            if stream == f"KV_{self.name}" or stream.startswith(f"{self.name}-"):
                self.nats.delete_stream(stream)

    def remove_objects(self):
        self.to_nats.refuse()
        self.to_s3.refuse()
        self.s3.heal()
        self.s3.delete(*self.objects())

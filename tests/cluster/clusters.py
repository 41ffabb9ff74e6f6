"""Servers that share a name in NATS and a prefix in S3."""

import secrets
import shutil
import signal

from harness import Server, wait_for
from relay import Relay, Way


class Member(Server):
    """`to_nats` and `to_s3` are its own ways there: refuse(), silence() and mend() them."""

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
            "data": self.world.path / f"{self.name}-{len(self.servers)}", "listen": "127.0.0.1:0",
            "nats": self.nats.urls, "s3": self.s3.url(self.name)})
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

    def objects(self):
        """The size of each, by its whole key in the bucket."""
        return self.s3.objects(f"{self.name}/")

    def remove(self):
        """Once its servers have ended."""
        self.to_nats.refuse()
        self.to_s3.refuse()
        self.nats.heal()
        self.s3.heal()
        for stream in self.nats.streams():
            if stream == f"KV_{self.name}" or stream.startswith(f"{self.name}-"):
                self.nats.delete_stream(stream)
        self.s3.delete(*self.objects())

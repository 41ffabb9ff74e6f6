"""Hosts that are network namespaces. They reach each other and nothing else, and each lasts only
as long as a process of the test."""

import contextlib
import json
import os
import subprocess

from harness import World, wait_for


class Host(World):
    """A world whose programs run in its namespace, where every port is free."""

    def __init__(self, path, run_dir, address):
        super().__init__(path, run_dir)
        self.address = address
        self.containers = []
        self.holder = super().spawn(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        namespace = f"/proc/{self.holder.pid}/ns/net"
        wait_for(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "a namespace")
        self.enter = ["nsenter", f"--net={namespace}"]
        self.ip("link set lo up")

    def spawn(self, arguments, **keywords):
        return super().spawn([*self.enter, *arguments], **keywords)

    def run(self, arguments, **keywords):
        return super().run([*self.enter, *arguments], **keywords)

    def ip(self, *commands):
        self.run(["ip", "-batch", "-"], input="\n".join(commands))

    def query(self, q, *access):
        """All matching events, oldest first. `access` are the flags that reach the server."""
        lines = self.tailrace("query", q, "--json", "--sort=time", "--limit=0", *access).stdout
        return [json.loads(line) for line in lines.splitlines()]

    def fetch(self, url, *flags):
        """The status, which is 0 without an answer."""
        return int(self.run(["curl", "--silent", "--noproxy", "*", "--output", "/dev/null",
                             "--write-out", "%{http_code}", *flags, url], check=False).stdout)

    def close(self):
        for container in self.containers:
            container.remove()
        super().close()


class Network:
    """The first host has the bridge that joins them."""

    def __init__(self, world):
        self.world = world
        self.hosts = []

    def add_host(self, name):
        path, run_dir = self.world.path / name, self.world.run_dir / name
        path.mkdir()
        run_dir.mkdir()
        host = Host(path, run_dir, f"192.0.2.{len(self.hosts) + 1}")
        self.hosts.append(host)
        if len(self.hosts) == 1:
            host.ip("link add eth0 type bridge")
        else:
            self.hosts[0].ip(f"link add {name} type veth peer eth0 netns {host.holder.pid}",
                             f"link set {name} master eth0 up")
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def close(self):
        with contextlib.ExitStack() as stack:
            for host in self.hosts:
                stack.callback(host.close)

"""Plays Docker Compose's engine: starts a project's services in order, with the arguments,
variables, volumes, users and capabilities of its file."""

import graphlib
import json
import pathlib

from containers import Container, names_file, stand_in
from harness import ROOT, wait_for
from tools import conda_program, run


def read_project(path):
    return json.loads(run(conda_program("docker-compose"), "--file", ROOT / "deploy" / path,
                          "config", "--format=json").replace("$$", "$"))


class Engine:
    """`host` has the volumes, and runs each service that `places` gives no host of its own."""

    def __init__(self, host, image, project, places=()):
        self.host, self.image, self.project = host, image, project
        self.places = {**dict.fromkeys(project["services"], host), **dict(places)}
        self.names = names_file(host, {name: place.address for name, place in self.places.items()})
        self.started = {}

    def serve_names(self):
        """For a program that asks DNS itself."""
        self.host.spawn(["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                         "--user=root", "--no-resolv", "--no-hosts", "--local=//",
                         f"--addn-hosts={self.names['/etc/hosts']}"])
        path = self.names["/etc/resolv.conf"] = self.host.path / "resolv.conf"
        path.write_text(f"nameserver {self.host.address}\n")
        path.chmod(0o644)

    def find_volume(self, mount):
        if mount["type"] == "bind":
            return pathlib.Path(mount["source"])
        name = mount.get("source", f"anonymous-{len(list(self.host.path.iterdir()))}")
        options = self.project["volumes"].get(name, {}).get("driver_opts")
        if (self.host.path / name).exists():
            return self.host.path / name
        if options:
            return self.host.mount(name, "-t", options["type"], "-o", options["o"],
                                   options["device"])
        return self.image.make_volume(self.host.path / name, mount["target"])

    def start(self, name):
        service, place = self.project["services"][name], self.places[name]
        assert service["cap_drop"] == ["ALL"] and service["read_only"]
        env, programs = stand_in(service["image"])
        volumes = {path: place.tmpfs(f"{name}-tmp", "16m") for path in service.get("tmpfs", [])}
        read_only = {**programs, **self.names}
        for mount in service["volumes"]:
            chosen = read_only if mount.get("read_only") else volumes
            chosen[mount["target"]] = self.find_volume(mount)
        self.started[name] = Container(
            place, self.image, service["command"], service["entrypoint"],
            {**env, **service.get("environment", {})}, volumes, read_only, service.get("user"),
            capabilities=service.get("cap_add", []), init=service.get("init", False))
        return self.started[name]

    def meets(self, name, condition):
        container = self.started[name]
        if condition == "service_completed_successfully":
            assert container.wait() == 0, container.log()
            return True
        assert container.process.poll() is None, container.log()
        if condition == "service_started":
            return True
        assert condition == "service_healthy"
        return container.is_healthy(test=self.project["services"][name]["healthcheck"].get("test"))

    def up(self):
        needs = {name: service.get("depends_on", {})
                 for name, service in self.project["services"].items()}
        for name in graphlib.TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                wait_for(lambda: self.meets(other, need["condition"]), f"{other}: {need}")
            self.start(name)
        return self.started

"""The compose file, as Docker Compose reads it. With no engine, the test starts its services."""

import graphlib
import json

import pytest

from containers import Container, loopback_names
from harness import ROOT, wait_for
from tools import conda_program, run


@pytest.fixture(scope="module")
def project():
    return json.loads(run(conda_program("docker-compose"), "--file",
                          ROOT / "deploy" / "compose.yaml", "config", "--format=json"))


def test_it_builds_its_one_image_and_publishes_on_loopback_only(project):
    services = project["services"].values()
    [build] = [service["build"] for service in services if "build" in service]
    assert build == {"context": str(ROOT), "dockerfile": "deploy/Containerfile"}
    assert len({service["image"] for service in services}) == 1
    assert [(port["host_ip"], port["target"]) for service in services
            for port in service.get("ports", [])] == [("127.0.0.1", 7717)]


def find_volume(host, image, project, mount):
    name = mount["source"]
    options = project["volumes"][name].get("driver_opts")
    if (host.path / name).exists():
        return host.path / name
    if options:
        return host.mount(name, "-t", options["type"], "-o", options["o"], options["device"])
    return image.make_volume(host.path / name, mount["target"])


def start_service(host, image, project, service):
    assert service["cap_drop"] == ["ALL"] and service["read_only"]
    volumes, read_only = {}, loopback_names(host, *project["services"])
    for mount in service["volumes"]:
        chosen = read_only if mount.get("read_only") else volumes
        chosen[mount["target"]] = find_volume(host, image, project, mount)
    return Container(host, image, service["command"], service["entrypoint"],
                     service.get("environment", {}), volumes, read_only, service.get("user"),
                     capabilities=service.get("cap_add", []), init=service.get("init", False))


def up(host, image, project):
    conditions = {"service_started": lambda container: True,
                  "service_healthy": Container.is_healthy,
                  "service_completed_successfully": lambda container: container.wait() == 0}
    needs = {name: service.get("depends_on", {}) for name, service in project["services"].items()}
    started = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        for other, need in needs[name].items():
            wait_for(lambda: conditions[need["condition"]](started[other]), f"{other}: {need}")
        started[name] = start_service(host, image, project, project["services"][name])
    return started


@pytest.mark.root
def test_the_examples_events_arrive_also_after_down_and_up(host, image, project):
    def stored(q):
        return host.query(q, "--token-file", host.path / "data" / "tokens" / "read.token")

    for starts in [1, 2]:
        services = up(host, image, project)
        wait_for(lambda: len(stored("name=process.start")) == starts and stored("name=job"))
        assert len(stored("name=process.exit")) == starts - 1
        assert services["collector"].is_healthy()
        assert services["collector"].execute(
            "find", "/run", "/var/lib/tailrace", "-name", "*token*", "-type", "f"
        ).stdout == "/run/token/ingest.token\n"
        assert {(e["host"], e["service"]) for e in stored("name=job")} == {("compose", "indexer")}
        services["example"].stop()
        assert services["collector"].stop() == 0 and services["server"].stop() == 0
        assert list((host.path / "run").glob("*.pool")) == []

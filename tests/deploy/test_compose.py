"""The compose file, as Docker Compose reads it. With no engine, the test starts its services."""

import pytest

from engine import Engine, read_project
from harness import ROOT, wait_for


@pytest.fixture(scope="module")
def project():
    return read_project("compose.yaml")


def test_it_builds_its_one_image_and_publishes_on_loopback_only(project):
    services = project["services"].values()
    [build] = [service["build"] for service in services if "build" in service]
    assert build == {"context": str(ROOT), "dockerfile": "deploy/Containerfile"}
    assert len({service["image"] for service in services}) == 1
    assert [(port["host_ip"], port["target"]) for service in services
            for port in service.get("ports", [])] == [("127.0.0.1", 7717)]


@pytest.mark.root
def test_the_examples_events_arrive_also_after_down_and_up(host, image, project):
    def stored(q):
        return host.query(q, "--token-file", host.path / "data" / "tokens" / "read.token")

    for starts in [1, 2]:
        services = Engine(host, image, project).up()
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

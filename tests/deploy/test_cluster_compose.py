"""The cluster's compose file. Each service that listens runs on a host of its own."""

import json
import re

import pytest

from engine import Engine, read_project
from harness import ROOT, TAILRACE, wait_for

SERVERS = ["server-0", "server-1", "server-2"]
NODES = ["nats-0", "nats-1", "nats-2"]
# As a browser names the balancer, under a name and a port that no server knows.
SITE = "traces.example.com:8443"


@pytest.fixture(scope="module")
def project():
    return read_project("cluster/compose.yaml")


def test_only_the_balancer_is_published_and_only_the_servers_reach_the_storage(project):
    services = project["services"]
    [build] = [service["build"] for service in services.values() if "build" in service]
    assert build == {"context": str(ROOT), "dockerfile": "deploy/Containerfile"}
    assert [(name, port["host_ip"], port["target"]) for name, service in services.items()
            for port in service.get("ports", [])] == [("balancer", "127.0.0.1", 7717)]
    assert project["networks"]["storage"]["internal"]
    assert {name: set(service["networks"]) for name, service in services.items()
            if "storage" in service.get("networks", {})} == {
        **dict.fromkeys([*NODES, "s3"], {"storage"}),
        **dict.fromkeys(SERVERS, {"default", "storage"})}


class Visitor:
    """A user on the machine, who comes through the balancer."""

    def __init__(self, engine):
        self.engine, self.host = engine, engine.host
        self.secrets = self.host.path / "secrets"
        self.access = ["--url", self.url("balancer"), "--token-file", self.secrets / "admin.token"]
        self.token = (self.secrets / "admin.token").read_text().strip()

    def url(self, service, port=7717):
        return f"http://{self.engine.places[service].address}:{port}"

    def stored(self, q):
        return self.host.query(q, *self.access)

    def get(self, service, path):
        return self.host.run(["curl", "--silent", "--noproxy", "*", "--oauth2-bearer", self.token,
                              self.url(service) + path]).stdout

    def follow(self, name, command):
        """Returns what has been printed so far."""
        path = self.host.path / name
        with open(path, "w") as file:
            self.host.spawn(command, stdout=file)
        return path.read_text

    def push(self, name, count=1):
        path = self.host.path / "events.ndjson"
        path.write_text((json.dumps({"name": name, "attrs": {"text": "x" * 1000}}) + "\n") * count)
        self.host.tailrace("import", path, *self.access)


def check_secrets(engine, visitor):
    def held(name):
        found = engine.started[name].execute("find", "/run/secrets", "/etc/nats/tls", "-type", "f",
                                             "-printf", "%f ", check=False)
        return sorted(found.stdout.split())

    assert held("collector") == ["ingest.token"] and held("s3") == ["s3.env"]
    assert held("nats-0") == ["ca.crt", "tls.crt", "tls.key"] and held("balancer") == []
    assert engine.host.fetch(visitor.url("balancer") + "/api/v1/events") == 401
    assert engine.host.fetch(visitor.url("s3", 8333) + "/tailrace") == 403
    assert engine.host.fetch(visitor.url("s3", 8888) + "/buckets/") == 0

    # With the authority, but without a certificate.
    refused = engine.started["server-0"].execute(
        "env", "-u", "TAILRACE_NATS_CERT", "-u", "TAILRACE_NATS_KEY", "sh", "-c",
        ". /run/secrets/s3.env; exec tailrace server --listen 127.0.0.1:0 --data ~/other",
        check=False)
    assert refused.returncode != 0 and "NATS" in refused.stderr


def check_signing_in(host, visitor):
    page = ["--header", f"Host: {SITE}", "--header", f"Origin: https://{SITE}"]
    head = host.run(["curl", "--silent", "--noproxy", "*", "--include", "--request", "POST", *page,
                     "--oauth2-bearer", visitor.token,
                     visitor.url("balancer") + "/api/v1/session"]).stdout
    cookie = head.lower().split("set-cookie: ")[1].split(";")[0]
    for name in ["balancer", *SERVERS]:
        url = visitor.url(name) + "/api/v1/hosts"
        assert host.fetch(url, "--cookie", cookie, *page) == 200
        assert host.fetch(url, "--cookie", cookie, *page[:3], "Origin: https://example.org") == 403


def check_metrics(visitor):
    """Each server has what the alerts ask of a cluster, and reports the host."""
    alerts = (ROOT / "deploy" / "prometheus" / "alerts.yml").read_text()
    named = set(re.findall(r"\btailrace_(?:cluster|s3)_\w+", alerts))
    assert len(named) > 5
    for name in SERVERS:
        assert named <= set(re.findall(r"(?m)^\w+", visitor.get(name, "/metrics")))
        wait_for(lambda: 'tailrace_host_connected{host="compose"} 1' in visitor.get(
            name, "/metrics"), "the host")


@pytest.mark.root
def test_through_the_balancer_all_works_and_outlasts_a_server(network, host, image, project):
    places = {name: network.add_host(name) for name in [*NODES, "s3", *SERVERS, "balancer"]}
    # So that segments reach S3 within the test.
    for name in SERVERS:
        project["services"][name]["environment"]["TAILRACE_ROLL_EVERY"] = "1s"
    engine = Engine(host, image, project, places)
    engine.serve_names()
    services = engine.up()
    visitor = Visitor(engine)
    wait_for(lambda: host.fetch(visitor.url("balancer") + "/readyz") == 200, "the balancer")
    assert wait_for(lambda: visitor.stored("name=job"))[0]["host"] == "compose"
    check_secrets(engine, visitor)
    check_signing_in(host, visitor)

    sse = visitor.follow("sse", [
        "curl", "--silent", "--noproxy", "*", "--no-buffer", "--oauth2-bearer", visitor.token,
        visitor.url("balancer") + "/api/v1/subscribe?q=name%3Dlive&from=1h"])
    tail = visitor.follow("tail", [TAILRACE, "tail", "--from=1h", "name=live", *visitor.access])
    visitor.push("live")
    wait_for(lambda: '"name":"live"' in sse() and "live" in tail(), "both subscribers")
    visitor.push("large", 20000)
    counted = host.tailrace("stats", "name=large", "--json", *visitor.access).stdout
    assert json.loads(counted)["count"] == 20000
    check_metrics(visitor)

    for name in SERVERS[:2]:
        assert services[name].stop() == 0
    visitor.push("live")
    wait_for(lambda: tail().count("live") == 2, "the subscriber to move")
    services["example"].stop()
    wait_for(lambda: visitor.stored("name=process.exit"), "the collector to move")
    assert len(visitor.stored("name=process.start")) == 1 and visitor.stored("kind=loss") == []
    wait_for(lambda: '"sealed":true' in visitor.get("balancer", "/api/v1/segments"), "sealing")

    def secrets():
        return {path: path.read_text() for path in host.path.glob("*-secrets/*")}

    before = secrets()
    assert engine.start("prepare").wait() == 0 and secrets() == before

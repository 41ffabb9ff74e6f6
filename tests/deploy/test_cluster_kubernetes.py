"""The manifests with the component `cluster`. Each pod runs on a host of its own."""

import pytest

from harness import wait_for
from manifests import MANIFESTS, cluster_secrets, copy_with, kustomize, server_secrets
from pki import TOKENS
from pods import NODE, SERVER_NAME, Pod
from storage import start_s3


def by_name(manifests):
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    return by_name(kustomize(copy_with("cluster", tmp_path_factory.mktemp("cluster"))))


def test_the_collectors_are_unchanged_and_each_selector_finds_its_pods(manifests):
    single = by_name(kustomize(MANIFESTS))
    collectors = "DaemonSet", "tailrace-collector"
    assert manifests[collectors] == single[collectors]
    assert ("StatefulSet", "tailrace") not in manifests
    service = manifests["Service", "tailrace"]["spec"]
    assert service["ports"] == single["Service", "tailrace"]["spec"]["ports"]
    assert not service["publishNotReadyAddresses"]

    labels = {}
    for kind, name in [("Deployment", "tailrace"), ("StatefulSet", "tailrace-nats")]:
        labels[name] = manifests[kind, name]["spec"]["template"]["metadata"]["labels"]
        assert manifests["Service", name]["spec"]["selector"] == labels[name]
        budget = manifests["PodDisruptionBudget", name]["spec"]
        assert budget == {"maxUnavailable": 1, "selector": {"matchLabels": labels[name]}}
    policy = manifests["NetworkPolicy", "tailrace-nats"]["spec"]
    assert policy["podSelector"]["matchLabels"] == labels["tailrace-nats"]
    assert {rule["ports"][0]["port"]: rule["from"][0]["podSelector"]["matchLabels"]
            for rule in policy["ingress"]} == {4222: labels["tailrace"],
                                               6222: labels["tailrace-nats"]}


def test_the_disks_hold_what_the_settings_allow(manifests):
    def gib(size):
        return int(size.removesuffix("GiB").removesuffix("Gi").removesuffix("GB"))

    [server] = manifests["Deployment", "tailrace"]["spec"]["template"]["spec"]["containers"]
    env = {entry["name"]: entry["value"] for entry in server["env"]}
    streams, cache = gib(env["TAILRACE_STREAM_SIZE"]), gib(env["TAILRACE_CACHE_SIZE"])
    assert streams + cache < gib(server["resources"]["requests"]["ephemeral-storage"])
    [claim] = manifests["StatefulSet", "tailrace-nats"]["spec"]["volumeClaimTemplates"]
    store = (MANIFESTS / "cluster" / "nats.conf").read_text().split("max_file_store:")[1].split()[0]
    assert streams < gib(store) < gib(claim["spec"]["resources"]["requests"]["storage"])


@pytest.mark.root
def test_a_nodes_collector_reaches_them_and_each_server_has_its_events(network, host, image,
                                                                       manifests, authority):
    def start(kind, name, pod_name, place):
        return Pod(place, image, manifests[kind, name], secrets, pod_name, addresses).start()

    def start_three(kind, name, places):
        assert manifests[kind, name]["spec"]["replicas"] == len(places)
        pods = [start(kind, name, f"{name}-{i}", place) for i, place in enumerate(places)]
        for pod in pods:
            wait_for(pod.probes_pass, f"the probes of {pod.name}")
        return pods

    nodes = [network.add_host(f"nats{i}") for i in range(3)]
    places = [network.add_host(f"server{i}") for i in range(3)]
    addresses = {f"tailrace-nats-{i}.tailrace-nats": node.address for i, node in enumerate(nodes)}
    addresses[SERVER_NAME] = places[0].address
    secrets = {name: manifest["data"] for (kind, name), manifest in manifests.items()
               if kind == "ConfigMap"}
    secrets.update(server_secrets(authority))
    secrets.update(cluster_secrets(host.path / "secrets", f"http://{host.address}:8333/traces"))

    await_s3 = start_s3(host, host.address)
    start_three("StatefulSet", "tailrace-nats", nodes)
    await_s3()
    servers = start_three("Deployment", "tailrace", places)
    collector = start("DaemonSet", "tailrace-collector", None, host)
    wait_for(collector.probes_pass, "the collector's probes")
    collector.containers["collector"].execute("tailrace", "emit", input='{"name":"hello"}\n')
    collector.stop()
    for place in places:
        [event] = place.query("name=hello", "--url=https://127.0.0.1:7717", "--ca", authority.path,
                              "--token", TOKENS["read"])
        assert event["host"] == NODE
    for server in servers:
        server.stop()

"""Each server lists the hosts of all."""

import contextlib
import time

import pytest

from fake_fleet import SECOND, Host, post
from harness import wait_for
from sharing import agreed, keys, metric, replace_all


def hosts(server):
    return {host["host"]: host for host in server.get("/api/v1/hosts")["hosts"]}


def await_host(server, name, condition):
    def find():
        host = hosts(server).get(name)
        return host is not None and condition(host) and host

    return wait_for(find, f"news of {name}")


def roster(samples, state="on"):
    profiler = {"name": "cpu", "state": state, "samples": samples}
    return {"processes": [{"id": 1, "pid": 812, "service": "shop", "profilers": [profiler]}],
            "unlisted": 2}


def cpu(host):
    return host["processes"][0]["profilers"]["cpu"]


def lasting(host):
    return {name: host.get(name) for name in ("labels", "version", "events", "clock_offset")}


def test_a_host_looks_the_same_from_every_server_and_outlives_them_all(cluster):
    trio = cluster(3, partitions=2)
    with Host(trio[0], "web1", {"zone": "eu"}, ahead_ns=3600 * SECOND) as web1:
        web1.up(roster=roster(5), notices={"reach": {"blocks": 16, "since_ns": web1.now()}})
        web1.store([{"time": web1.now() - 7 * SECOND}])
        seen = await_host(trio[1], "web1", lambda host: {"lag", "flight"} <= host.keys())
        own = hosts(trio[0])["web1"]
        assert seen["flight"].pop("reach") >= 0 and own["flight"].pop("reach") >= 0
        assert seen == own and seen["connected"] and seen["unlisted_processes"] == 2
        assert seen["clock_offset"] == pytest.approx(3600 * SECOND, rel=0.01)
        assert metric(trio[1], 'tailrace_host_connected{host="web1"}') == 1
        assert metric(trio[1], 'tailrace_host_events_total{host="web1"}') == 1
        assert metric(trio[1], "tailrace_hosts_connected") == 1
        assert metric(trio[1], "tailrace_cluster_servers") == 3
        web1.up(roster=roster(5, "degraded"))
        await_host(trio[2], "web1", lambda host: cpu(host)["state"] == "degraded")
        web1.up(roster=roster(9, "degraded"))
        await_host(trio[2], "web1", lambda host: cpu(host)["samples"] == 9)

        # It moves before its old link has closed.
        with Host(trio[1], "web1", {"zone": "us"}):
            web1.close()
            for server in trio:
                assert await_host(server, "web1", lambda host: not host["processes"] and
                                  host["labels"] == {"zone": "us"})["connected"]
    for server in trio:
        await_host(server, "web1", lambda host: not host["connected"])
    left = agreed(trio, "hosts")["hosts"][0]

    with Host(trio[1], "db1", {"zone": "ap"}):
        await_host(trio[0], "db1", lambda host: host["connected"] and "clock_offset" in host)
        before = {name: lasting(host) for name, host in hosts(trio[0]).items()}
        dead = {key.split(".")[1] for key in keys(trio, "hosts.")}
        server = replace_all(trio)
    assert hosts(server)["web1"] == left
    await_host(server, "db1", lambda host: not host["connected"])
    wait_for(lambda: not dead & {key.split(".")[1] for key in keys(trio, "hosts.")},
             "the dead servers' keys to go")
    server = replace_all(trio)
    assert {name: lasting(host) for name, host in hosts(server).items()} == before


def test_many_hosts_and_their_answers_share_few_writes(cluster):
    pair = cluster(2, partitions=1)
    count = 400

    def writes():
        return pair.nats.stream(f"KV_{pair.name}")["state"]["last_seq"]

    with contextlib.ExitStack() as stack:
        before, started = writes(), time.monotonic()
        fleet = [stack.enter_context(Host(pair[number % 2], f"{number:0255}"))
                 for number in range(count)]
        for server in pair:
            wait_for(lambda: metric(server, "tailrace_hosts_connected") == count)
        # Each server renews its keys, and writes and removes at most four pages a second.
        assert writes() - before < 2 * (20 + 12 * (time.monotonic() - started))

        taken = post(pair[0], "snapshots")
        orders = [host.take(host.orders) for host in fleet]
        for host, order in zip(fleet, orders):
            host.up(notices={"parts": [{"snapshot": order.id, "events": 1}]})
        assert all(host.take(host.receipts).is_for_part for host in fleet)
        done = agreed(pair, f"snapshots/{taken['id']}")
    assert (done["state"], done["events"]) == ("complete", count)
    # Each server's 200 answers take 55 KB.
    assert [len(pair.value(key)) < 33 << 10 for key in keys(pair, "answers.")] == [True] * 4

"""Snapshots, cooldowns, marks and webhooks are the whole cluster's."""

import contextlib

import flying
import test_control_firings
from fake_fleet import SECOND, Host, ns, post
from harness import PATIENCE_S, wait_for
from sharing import agreed, at_once, keys, metric, replace_all

receiver = test_control_firings.receiver


def states(snapshot):
    return {host["host"]: host["state"] for host in snapshot["hosts"]}


def test_a_span_on_one_server_s_host_brings_the_rings_of_all_servers_hosts(world, cluster):
    trio = cluster(3, partitions=2)
    fleet = [flying.host(world, server, f"web{number}", flush_every="1h")
             for number, server in enumerate(trio)]
    for collector in fleet:
        flying.program(collector, "on_demand", 1000)
        collector.flush()
    flying.add_trigger(trio[0], fleet, when="name=slow dur>20ms", before="5m", after="500ms")
    flying.program(fleet[1], "slow", 30).step()
    wait_for(lambda: [(one["state"], len(one["hosts"])) for one in flying.listed(trio[2])]
             == [("complete", 3)])
    agreed(trio, "snapshots")
    for number in range(3):
        assert flying.count(trio[0], f"host=web{number} name=numbered flight=true") == 1000


def test_hosts_that_fire_at_once_on_all_servers_take_one_snapshot(cluster, receiver):
    trio = cluster(3, partitions=2)
    rounds = 8
    for number in range(rounds):
        post(trio[0], "triggers", name=f"t{number}", when="dur>2s", cooldown="10m",
             webhook=receiver.url)
    agreed(trio, "triggers")
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(Host(trio[number % 3], f"h{number}")) for number in range(6)]
        firings = []
        for trigger in hosts[0].plan.triggers:
            firings += [host.firing(trigger) for host in hosts]
            for host, firing in zip(hosts, firings[-6:]):
                host.up(notices={"firings": [firing]})
            assert all(host.take(host.receipts).quiet_ns > 500 * SECOND for host in hosts)
            for host in hosts:
                host.answer(host.take(host.orders), events=1)
        # As if their receipts had been lost, and they had moved.
        for number, firing in enumerate(firings):
            hosts[(number + 1) % 6].fire(firing)
    wait_for(lambda: all(one["webhook"] == {"state": "delivered"}
                         for one in flying.listed(trio[1])))
    listed = agreed(trio, "snapshots")["snapshots"][::-1]
    assert [(one["trigger"], one["state"], one["events"]) for one in listed] == [
        (f"t{number}", "complete", 6) for number in range(rounds)]
    ids = sorted(one["id"] for one in listed)
    assert sorted(receiver.calls.get()[2]["snapshot"] for _ in ids) == ids
    assert receiver.calls.empty()
    assert sorted(mark["attrs"]["snapshot"] for mark in trio[2].events("name=trigger")) == ids
    assert sum(metric(server, 'tailrace_firings_total{result="accepted"}')
               for server in trio) == rounds
    assert len(agreed(trio, "triggers")["fired"]) == rounds

    post(trio[0], "triggers", name="imported", when="name=needle")
    agreed(trio, "triggers")
    at_once(lambda server: server.import_events([{"name": "needle"}]), trio)
    assert [one["trigger"] for one in flying.listed(trio[0])[rounds:]] == ["imported"]

    server = replace_all(trio)
    with Host(server, "h0") as host:
        host.fire(host.firing(host.plan.triggers[1]))
    assert flying.listed(server)[:rounds] == listed and len(flying.listed(server)) == rounds + 1


def test_a_host_that_moves_answers_elsewhere_and_a_dead_server_s_webhook_fails(cluster, receiver):
    trio = cluster(3, partitions=1)
    post(trio[0], "triggers", name="slow", when="dur>2s", webhook=receiver.url + "/dead")
    with Host(trio[0], "mover", ahead_ns=3600 * SECOND) as mover, Host(trio[1], "slow") as slow, \
            Host(trio[2], "old", takes_orders=False):
        mover.fire(mover.firing(mover.plan.triggers[0]))
        order = mover.take(mover.orders)
        receiver.calls.get(timeout=PATIENCE_S)
        path = f"snapshots/{order.id:016x}"
        wait_for(lambda: "clock_offset" in trio[1].get(f"/api/v1/{path}")["hosts"][0])
        trio[0].destroy()
        rest = trio.servers[1:]
        # It keeps the window that it was first given, though its clock has been set.
        with Host(trio[2], "mover") as moved:
            assert moved.take(moved.orders) == order
            moved.answer(order, events=3)

        def has_failed():
            slow.catch_up()
            return trio[2].get(f"/api/v1/{path}")["webhook"]["state"] == "failed"

        wait_for(has_failed)
        taken = agreed(rest, path)
        assert "the server stopped" in taken["webhook"]["error"]
        # By now it would be missing, were it not known to be connected to the other server.
        assert states(taken) == {"mover": "complete", "slow": "pending", "old": "unsupported"}
        assert ns(taken["to"]) == order.to_ns - taken["hosts"][0]["clock_offset"]
        slow.answer(slow.take(slow.orders), events=4)
        assert agreed(rest, path)["events"] == 7
    assert receiver.calls.empty()


def test_the_keys_are_as_bounded_as_the_list(cluster):
    pair = cluster(2, partitions=1)
    with Host(pair[0], "a") as a, Host(pair[1], "b") as b:
        for count in [64] * 8:
            for host in (a, b):
                crashes = [host.firing(event=b"", is_saved=True) for _ in range(count)]
                parts = [{"snapshot": crash["snapshot"]} for crash in crashes]
                host.up(notices={"firings": crashes, "parts": parts})
            for host in (a, b):
                for _ in range(2 * count):
                    host.take(host.receipts)
                assert not host.orders
        # It leaves the albums at once, and the list with the next snapshot.
        pushed_out = flying.listed(pair[0])[0]["id"]
        last = post(pair[0], "snapshots", where="host=none")
    listed = [[one["id"] for one in flying.listed(server)] for server in pair]
    assert listed[0] == listed[1] and len(listed[0]) == 1000 and listed[0][-1] == last["id"]
    assert len(keys(pair, "list.snapshots.")) == 1001
    wait_for(lambda: {key.split(".")[1] for key in keys(pair, "answers.")} - set(listed[0])
             == {pushed_out},
             "the answers to forgotten snapshots to go")

"""The server orders snapshots, and says how far each host has got."""

import contextlib
import json
import time

import pytest

from fake_fleet import SECOND, Host, ns, post, send
from harness import ASAN_BESIDE_FAKETIME, faketime_library, wait_for
from test_openapi import Api


def look(server, snapshot):
    return server.get(f"/api/v1/snapshots/{snapshot['id']}")


def states(snapshot):
    return {host["host"]: host["state"] for host in snapshot["hosts"]}


def test_the_hosts_in_where_are_ordered_and_their_parts_complete_it(server):
    with Host(server, "a", {"zone": "eu"}) as a, Host(server, "b", {"zone": "eu"}) as b, \
            Host(server, "c", {"zone": "us"}) as c:
        taken = post(server, "snapshots", where="zone=eu service=shop", before="10s")
        assert (taken["state"], taken["cause"], taken["missing"]) == ("pending", "request", [])
        order = a.take(a.orders)
        assert order == b.take(b.orders)
        assert (f"{order.id:016x}", order.where) == (taken["id"], "zone=eu service=shop")
        assert (order.from_ns, order.to_ns) == (ns(taken["to"]) - 10 * SECOND, ns(taken["to"]))
        a.answer(order, events=5)
        a.answer(order, events=99)
        c.answer(order, events=99)
        assert states(look(server, taken)) == {"a": "complete", "b": "pending"}
        b.answer(order, events=2, complete_from_ns=order.from_ns + SECOND)
        assert not c.orders
    done = look(server, taken)
    assert (done["state"], done["events"]) == ("complete", 7)
    assert [ns(host["complete_from"]) - order.from_ns for host in done["hosts"]] == [0, SECOND]
    server.kill()
    assert server.start().get("/api/v1/snapshots") == {"snapshots": [done]}
    assert look(server, {"id": taken["id"].upper()}) == done


def test_an_empty_body_takes_30_seconds_and_a_bad_one_nothing(server):
    for body, cause in [({"before": "5"}, "unit"), ({"before": "0s"}, "from 1ms"),
                        ({"where": "name=x"}, "field of events"), ({"after": "1s"}, "unknown")]:
        status, answer = send(server, "POST", "snapshots", body)
        assert status == 400 and cause in answer["error"]["message"]
    status, taken = send(server, "POST", "snapshots")
    assert status == 200 and ns(taken["to"]) - ns(taken["from"]) == 30 * SECOND
    assert server.get("/api/v1/snapshots")["snapshots"] == [taken]
    assert [send(server, "GET", f"snapshots/{name}")[0] for name in ("x", "0" * 16)] == [404, 404]


def test_a_host_that_is_away_is_missing_until_it_returns_even_to_a_new_server(server):
    with Host(server, "away") as host:
        host.catch_up()
    taken = post(server, "snapshots")
    wait_for(lambda: look(server, taken)["state"] == "partial")
    assert look(server, taken)["missing"] == ["away"]
    server.kill()
    server.start()
    for answers in (False, True):
        with Host(server, "away") as host:
            order = host.take(host.orders)
            assert look(server, taken)["state"] == "partial"
            if answers:
                host.answer(order, events=1)
    assert (look(server, taken)["state"], look(server, taken)["missing"]) == ("complete", [])
    with Host(server, "away") as host:
        host.catch_up()
        assert not host.orders


def test_a_host_that_was_retired_is_not_expected_but_one_that_missed_the_server_is(world):
    library = faketime_library()
    usual = dict(world.env)
    for name, ago in [("retired", "-9h"), ("reconnecting", "-3h")]:
        world.env.update(LD_PRELOAD=library, FAKETIME=ago, FAKETIME_DONT_FAKE_MONOTONIC="1",
                         ASAN_OPTIONS=ASAN_BESIDE_FAKETIME)
        server = world.server()
        Host(server, name).close()
        server.stop()
    world.env = usual
    assert list(states(post(world.server(), "snapshots"))) == ["reconnecting"]


def test_an_unexpected_host_is_added_if_its_ring_has_something_of_the_window(server):
    taken = post(server, "snapshots", where="zone=eu")
    end_ns = ns(taken["to"])
    for name, zone, since_ns, events in [("new", "eu", end_ns, 1), ("far", "us", 1, 1),
                                         ("empty", "eu", 1, 0), ("back", "eu", end_ns - 1, 1)]:
        with Host(server, name, {"zone": zone}) as host:
            host.up(notices={"reach": {"since_ns": since_ns, "events": events}})
            host.catch_up()
            if name == "back":
                host.answer(host.take(host.orders))
    assert states(look(server, taken)) == {"back": "complete"}


def test_a_host_that_starts_before_the_window_ends_is_added_though_its_ring_is_empty(server):
    post(server, "triggers", name="any", when="name=x", after="1h")
    server.import_events([{"name": "x"}])
    with Host(server, "new") as host:
        host.up(notices={"reach": {"since_ns": host.now(), "events": 0}})
        host.catch_up()
        taken, = server.get("/api/v1/snapshots")["snapshots"]
        assert states(taken) == {"new": "pending"}
        assert f"{host.take(host.orders).id:016x}" == taken["id"]


def test_an_old_collector_is_unsupported_and_an_overwritten_window_is_lost(server):
    Host(server, "old-and-away", takes_orders=False).close()
    with Host(server, "old", takes_orders=False) as old, Host(server, "full") as full:
        taken = post(server, "snapshots")
        order = full.take(full.orders)
        full.answer(order, complete_from_ns=order.to_ns)
        Host(server, "old-and-away", takes_orders=False).close()
        old.catch_up()
        assert not old.orders
    done = look(server, taken)
    assert states(done) == {"full": "lost", "old": "unsupported", "old-and-away": "unsupported"}
    assert (done["state"], done["missing"]) == ("partial", [])


def test_a_wrong_clock_moves_the_window_and_the_reach(server):
    hour = pytest.approx(3600 * SECOND, rel=0.01)
    with Host(server, ahead_ns=3600 * SECOND) as host:
        host.up(notices={"reach": {"blocks": 16, "used_bytes": 9, "events": 3,
                                   "since_ns": host.now() - 3600 * SECOND}})
        taken = post(server, "snapshots")
        order = host.take(host.orders)
        host.answer(order)
        flight = server.get("/api/v1/hosts")["hosts"][0]["flight"]
        assert (flight["bytes"], flight["events"], flight["reach"]) == (2**20, 3, hour)
        api = Api(server)
        assert api.call("GET", "/api/v1/hosts")[0] == api.call("GET", "/api/v1/snapshots")[0] == 200
    part, = look(server, taken)["hosts"]
    assert part["clock_offset"] == order.to_ns - ns(taken["to"]) == hour
    assert part["complete_from"] == taken["from"]


def test_many_orders_reach_a_host_that_returns_and_all_are_kept_through_a_kill(world, server):
    with contextlib.ExitStack() as stack:
        for number in range(20):
            stack.enter_context(Host(server, f"{number:0100}"))
    taken = [post(server, "snapshots")["id"] for _ in range(130)]
    with Host(server, f"{0:0100}") as host:
        orders = [host.take(host.orders) for _ in range(128)]
        host.catch_up()
        assert not host.orders
        host.answer(orders[0], events=4)
        orders += [host.take(host.orders)]
        assert [f"{order.id:016x}" for order in orders] == taken[:129]
    # An answer is saved without most of the other snapshots.
    sizes = [(server.data / name).stat().st_size for name in ("snapshots.recent", "snapshots")]
    assert sizes[0] < sizes[1] / 3
    server.kill()
    assert "snapshots.recent" in world.tailrace("verify", server.data, "--json").stdout
    listed = server.start().get("/api/v1/snapshots")["snapshots"]
    assert [snapshot["id"] for snapshot in listed] == taken[::-1]
    assert [snapshot["events"] for snapshot in listed] == [0] * 129 + [4]
    assert len(server.get("/api/v1/snapshots", limit=3)["snapshots"]) == 3


def test_a_receipt_waits_for_the_disk(server):
    (server.data / "snapshots.recent.new").mkdir()
    with Host(server) as host:
        taken = post(server, "snapshots")
        host.up(notices={"parts": [{"snapshot": host.take(host.orders).id, "events": 1}]})
        wait_for(lambda: b"\ntailrace_snapshots_save_failures_total 0\n"
                 not in server.request("/metrics")[1])
        host.catch_up()
        assert not host.receipts
        (server.data / "snapshots.recent.new").rmdir()
        assert host.take(host.receipts).is_for_part
        server.kill()
    assert look(server.start(), taken)["events"] == 1


def test_notices_of_any_content_leave_the_answers_sound(server):
    ends = [-2**63, 2**63 - 1]
    with Host(server, ahead_ns=-3600 * SECOND) as host:
        for number, (start, end) in enumerate([ends, ends[::-1]], 1):
            host.fire(host.firing(snapshot=number, fired_ns=start, from_ns=start, to_ns=end,
                                  event=b"junk", where="((("))
            host.answer(host.take(host.orders), complete_from_ns=end, events=2**64 - 1)
            host.up(notices={"reach": {"blocks": 2**64 - 1, "since_ns": start}})
        host.fire(host.firing(snapshot=0))
        listed = server.get("/api/v1/snapshots")["snapshots"]
        assert len(listed) == 2 and "(((" not in json.dumps(listed)
        for snapshot in listed:
            assert ns(snapshot["from"]) < ns(snapshot["to"]) < time.time_ns() + 7200 * SECOND
            assert snapshot["events"] > 0 and "event" not in snapshot
        host.up(notices={"parts": [{"snapshot": 1}] * 257})
        code, reason = host.await_close()
        assert code == 1009 and "256 parts" in reason

"""The server judges firings for the whole fleet, marks them, and calls webhooks."""

import http.server
import json
import queue
import threading
import time

import pytest

from fake_fleet import SECOND, Host, ns, post, send
from harness import PATIENCE_S, wait_for
from test_openapi import Api

MINUTE = 60 * SECOND


class Receiver(http.server.BaseHTTPRequestHandler):
    """Answers with the next of the server's statuses, then with 200. `/dead` does not answer."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.put((self.path, self.headers["Content-Type"], body))
        if self.path == "/dead":
            self.server.ended.wait()
            return
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        receiver.calls, receiver.statuses, receiver.ended = queue.Queue(), [], threading.Event()
        receiver.url = f"http://127.0.0.1:{receiver.server_port}"
        threading.Thread(target=receiver.serve_forever, args=[0.02]).start()
        yield receiver
        receiver.ended.set()
        receiver.shutdown()


def snapshots(server):
    return server.get("/api/v1/snapshots")["snapshots"]


def outcome(server):
    """Of the newest snapshot's webhook."""
    wait_for(lambda: snapshots(server)[0]["webhook"]["state"] != "pending")
    return snapshots(server)[0]["webhook"]


def metric(server, series):
    page = server.request("/metrics")[1].decode().splitlines()
    return int(next(line.split()[-1] for line in page if line.startswith(series + " ")))


def test_a_firing_takes_one_snapshot_of_the_fleet_with_one_mark_and_one_call(world, receiver):
    server = world.server(public_url="https://traces.example.com/tr/")
    post(server, "triggers", name="slow", when="dur>2s", where="not host=c", cooldown="10m",
         webhook=receiver.url + "/secret")
    with Host(server, "a") as a, Host(server, "b") as b, Host(server, "c") as c:
        firing = a.firing(a.plan.triggers[0])
        assert 8 * MINUTE < a.fire(firing).quiet_ns <= 10 * MINUTE
        order, = a.orders
        assert (order.id, order.from_ns, order.to_ns, order.where) == (
            firing["snapshot"], firing["from_ns"], firing["to_ns"], "not host=c")
        assert b.take(b.orders) == order
        a.fire(firing)
        for host in (a, b, c):
            assert 8 * MINUTE < host.fire(host.firing(host.plan.triggers[0])).quiet_ns < 10 * MINUTE
        assert (len(a.orders), b.orders, c.orders) == (1, [], [])

    assert outcome(server) == {"state": "delivered"}
    taken, = Api(server).call("GET", "/api/v1/snapshots")[1]["snapshots"][1:]
    assert (taken["cause"], taken["trigger"], taken["event"]["name"]) == (
        "trigger", "slow", "GET /cart")
    assert ns(server.get("/api/v1/triggers")["fired"]["slow"]) == firing["fired_ns"]
    mark, = server.events("category=tailrace name=trigger")
    assert mark["attrs"] == {"trigger": "slow", "snapshot": taken["id"]}
    assert (mark["kind"], mark["host"], mark["service"], mark["pid"]) == ("mark", "a", "shop", 812)

    link = "https://traces.example.com/tr/api/v1/snapshots/" + taken["id"]
    page = "https://traces.example.com/tr/#/timeline?snapshot=" + taken["id"]
    assert receiver.calls.get_nowait() == ("/secret", "application/json", {
        "trigger": "slow", "snapshot": taken["id"], "link": link, "from": taken["from"],
        "to": taken["to"], "event": taken["event"], "dashboard": page,
        "text": f"Tailrace: trigger `slow` fired for `GET /cart` (3s) in `shop` on `a`: {page}"})
    assert receiver.calls.empty() and "secret" not in server.log()
    server.open(server.url + "/api/v1/snapshots", headers={"Host": "traces.example.com"}).close()
    assert [metric(server, series) for series in (
        'tailrace_firings_total{result="accepted"}', 'tailrace_firings_total{result="cooldown"}',
        'tailrace_snapshots_total{cause="trigger"}', 'tailrace_webhooks_total{result="delivered"}'
    )] == [1, 3, 1, 1]


def test_the_cooldown_goes_by_when_hosts_fired_and_holds_through_a_kill(server):
    post(server, "triggers", name="slow", when="dur>2s", cooldown="10m")
    with Host(server) as host:
        trigger, = host.plan.triggers
        first = host.firing(trigger, ago_ns=5 * MINUTE)
        host.fire(first)
    server.kill()
    # Its firing comes before its clock is known.
    with Host(server.start(), "ahead", ahead_ns=60 * MINUTE, waits=False) as host:
        receipt = host.fire(host.firing(trigger, ago_ns=14 * MINUTE))
        assert 3 * MINUTE < receipt.quiet_ns < 5 * MINUTE
        for ago_ns in (0, 48 * 60 * MINUTE):
            host.fire(host.firing(trigger, ago_ns=ago_ns))
        host.fire(first)
        assert len(snapshots(server)) == 1
        late = host.firing(trigger, ago_ns=16 * MINUTE)
        host.fire(late)
        host.fire(host.firing(trigger, ago_ns=20 * MINUTE))
        order, = host.orders
        assert (order.id, order.to_ns) == (late["snapshot"], late["to_ns"])
    assert len(snapshots(server)) == len(server.events("name=trigger")) == 2
    assert ns(server.get("/api/v1/triggers")["fired"]["slow"]) == first["fired_ns"]


def test_a_crash_or_a_refused_firing_that_was_saved_is_of_its_host_alone(server, receiver):
    post(server, "triggers", name="slow", when="dur>2s", webhook=receiver.url)
    with Host(server, "a") as a, Host(server, "b") as b:
        former, = a.plan.triggers
        post(server, "triggers", name="slow", when="dur>3s", webhook=receiver.url)
        assert a.fire(a.firing(former)).quiet_ns == 0 and snapshots(server) == []
        for firing in (a.firing(former, is_saved=True), a.firing(is_saved=True)):
            a.up(notices={"firings": [firing], "parts": [{"snapshot": firing["snapshot"]}]})
            assert {a.take(a.receipts).is_for_part for _ in range(2)} == {False, True}
        b.catch_up()
        assert a.orders == b.orders == []
    assert [(one["cause"], one.get("trigger"), one["alone"], one["state"], len(one["hosts"]))
            for one in snapshots(server)] == [
        ("crash", None, True, "complete", 1), ("trigger", "slow", True, "complete", 1)]
    assert not server.events("name=trigger") and receiver.calls.empty()
    assert server.get("/api/v1/triggers")["fired"] == {}


@pytest.mark.parametrize("others", [0, 70000])
def test_an_import_fires_once_it_is_stored(server, others):
    post(server, "triggers", name="slow", when="dur>2s or category=tailrace", before="10s")
    slow = {"kind": "span", "name": "slow", "time": "2026-01-01T00:00:00Z", "dur": 3 * SECOND,
            "host": "far", "attrs": {"large": "x" * 50000}}
    assert send(server, "POST", "import?format=ndjson", {**slow, "kind": "bad"})[0] == 400
    with pytest.raises(OSError):
        server.import_events([slow] + [{"name": "other"}] * others + [{"kind": "bad"}])
    server.import_events([{"name": name, "category": "tailrace"}
                          for name in ("trigger", "snapshot", "span.open")])
    assert snapshots(server) == []
    with Host(server) as host:
        for _ in range(2):
            server.import_events([slow] * 3 + [{"name": "other"}] * others)
        order = host.take(host.orders)
    taken, = snapshots(server)
    start_ns = ns(taken["event"]["time"])
    assert (order.from_ns, order.to_ns) == (start_ns - 10 * SECOND, start_ns + 8 * SECOND)
    assert taken["event"]["name"] == "slow" and "attrs" not in taken["event"]
    wait_for(lambda: server.events("name=trigger host=far"))


@pytest.mark.parametrize("others", [0, 100000])
def test_the_newest_match_of_an_import_fires(server, others):
    post(server, "triggers", name="any", when="name=a")
    server.import_events([event for day in (2, 3, 1) for event in
                          [{"name": "a", "time": f"2026-01-0{day}"}] + [{"name": "b"}] * others])
    taken, = snapshots(server)
    assert taken["event"]["time"].startswith("2026-01-03")


def test_an_imported_event_ends_no_later_than_now(server):
    post(server, "triggers", name="slow", when="dur>2s", after="0s")
    server.import_events([{"kind": "span", "name": "a", "time": "2200-01-01T00:00:00Z",
                           "dur": 10**18}])
    taken, = snapshots(server)
    assert ns(taken["from"]) + 30 * SECOND == ns(taken["to"]) <= time.time_ns()


@pytest.mark.parametrize("statuses, calls, error", [
    ([503], 2, None), ([500] * 4, 3, "status 500"), ([404], 1, "status 404"),
    ([307], 1, "status 307")])
def test_a_webhook_is_retried_only_where_that_may_help(server, receiver, statuses, calls, error):
    receiver.statuses += statuses
    post(server, "triggers", name="any", when="kind=mark", webhook=receiver.url + "/secret")
    server.import_events([{"name": "<!channel>\n`"}])
    assert outcome(server) == ({"state": "failed", "error": f"it answered with {error}"}
                               if error else {"state": "delivered"})
    assert receiver.calls.qsize() == calls
    body = receiver.calls.get()[2]
    assert body["link"].startswith(server.url + "/api/v1/snapshots/")
    assert body["dashboard"] == f"{server.url}/#/timeline?snapshot={body['snapshot']}"
    assert "`_!channel_\\n_`" in body["text"]
    assert (error or "told the webhook") in server.log() and "secret" not in server.log()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_dead_receiver_holds_up_no_other_and_no_stop(server, receiver, end):
    for name in ("dead", "alive"):
        post(server, "triggers", name=name, when=f"name={name}", webhook=f"{receiver.url}/{name}")
        server.import_events([{"name": name}])
        assert receiver.calls.get(timeout=PATIENCE_S)[0] == f"/{name}"
    assert outcome(server) == {"state": "delivered"}
    assert snapshots(server)[1]["webhook"] == {"state": "pending"}
    getattr(server, end)()
    assert "the server stopped" in snapshots(server.start())[1]["webhook"]["error"]


def test_calls_to_one_dead_receiver_are_bounded(server, receiver):
    for number in range(9):
        post(server, "triggers", name=f"t{number}", when="name=a", webhook=receiver.url + "/dead")
    server.import_events([{"name": "a"}])
    assert outcome(server) == {"state": "failed", "error": "too many calls are under way"}
    assert [one["webhook"]["state"] for one in snapshots(server)[1:]] == ["pending"] * 8


@pytest.mark.parametrize("url", ["traces.example.com", "https://example.com/?a=b"])
def test_a_bad_public_url_is_refused(world, url):
    result = world.tailrace("server", "--listen", "127.0.0.1:0", "--public-url", url, check=False)
    assert result.returncode == 2 and "--public-url" in result.stderr

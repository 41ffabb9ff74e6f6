"""The routes, their errors, and where the server listens."""

import concurrent.futures
import datetime
import json
import random
import socket
import time

import pytest
import websockets

from fake_fleet import post
from harness import wait_for
from wire import T0, Link, Socket, batch, numbered, numbers, store

EVENTS = "/api/v1/events"


def ask(server, method, target, **keywords):
    connection = server.connection()
    connection.request(method, target, **keywords)
    response = connection.getresponse()
    return response, response.read()


def at(offset_ns):
    return f"2027-01-15T08:00:00.{offset_ns:09}Z"


def test_the_index_lists_routes_that_all_exist(server):
    lines = server.request("/api/v1")[1].decode().splitlines()
    paths = [line.split()[0] for line in lines[2:]]
    assert {"/healthz", EVENTS, "/api/v1/subscribe", "/api/v1/hosts"} < set(paths)
    refused = {"ingest": 400, "values": 400, "export": 400, "{id}": 400, "import": 405,
               "{name}": 405}
    snapshot = post(server, "snapshots")["id"]
    for path in paths:
        path = path.replace("snapshots/{id}", f"snapshots/{snapshot}")
        path = path.replace("assets/{name}", "assets/app.js")
        response, body = ask(server, "HEAD", path)
        is_push = path.startswith(("/v1/", "/ingest", "/push."))
        status = 405 if is_push else refused.get(path.split("/")[-1], 200)
        assert (response.status, body) == (status, b"")
    assert server.get("/healthz", probe="1") == {"status": "ok"}
    assert server.get(EVENTS) == {"events": [], "lost": 0}


def test_errors_are_json_with_the_fitting_status(server):
    for method, target, status, words in [
        ("GET", "/nope", 404, "/nope"),
        ("GET", "/%22%3C%09%ff", 404, '"<'),
        ("POST", EVENTS, 405, "GET"),
        ("DELETE", "/healthz", 405, "GET"),
        ("GET", "/api/v1/import", 405, "POST"),
        ("GET", "/api/v1/traces/", 404, "no route"),
        ("GET", "/api/v1/traces/a/b", 404, "no route"),
        ("GET", "/api/v1/traces/a?id=b", 400, "unknown parameter 'id'"),
        ("GET", "/api/v1/ingest", 400, "WebSocket"),
        ("GET", "/api/v1/hosts?q=x", 400, "unknown parameter 'q'"),
        ("GET", EVENTS + "?limt=1", 400, "unknown parameter 'limt'"),
        ("GET", EVENTS + "?q=a;b", 400, "%3B"),
        ("GET", EVENTS + "?limit=1&limit=2", 400, "twice"),
        ("GET", EVENTS + "?limit=100001", 400, "100000"),
        ("GET", EVENTS + "?limit=-1", 400, "limit"),
        ("GET", EVENTS + "?sort=name", 400, "time, dur or value"),
        ("GET", EVENTS + "?frames=maybe", 400, "true or false"),
        ("GET", EVENTS + "?to=later", 400, "to: "),
        ("GET", EVENTS + "?q=dur%3E5", 400, "unit"),
        ("GET", EVENTS + "?page=p1x", 400, "not a page token"),
        ("GET", EVENTS + "?q=" + "x" * 40000, 414, "32KiB"),
    ]:
        response, body = ask(server, method, target, body=b"x" * 5000 if method == "POST" else None)
        error = json.loads(body)["error"]
        assert response.status == status and error["code"] and words in error["message"], error
        assert response.getheader("Content-Type") == "application/json"
    for path, status in [("/nope", "404"), (EVENTS, "400")]:
        with pytest.raises(websockets.InvalidStatusCode, match=status):
            Socket(server.ws_url + path)


@pytest.mark.parametrize("line_break", ["%0A", "%0D", "%0D%0A", "%0A%0A"])
def test_a_line_break_in_the_url_is_refused_rather_than_cutting_it_short(server, line_break):
    response, body = ask(server, "GET", f"/api/v1/stats?q=name=a{line_break}host=b&by=kind")
    assert response.status == 400 and "line break" in json.loads(body)["error"]["message"]


def test_one_connection_serves_many_requests_and_an_offer_of_http2_is_declined(server):
    store(server, numbered(0, 5000))
    connection = server.connection()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMA"}
    ports = set()
    for target, status in [(EVENTS + "?limit=5000&", 200), ("/x", 404), (EVENTS + "?", 200)] * 5:
        connection.request("GET", target, headers=offer)
        ports.add(connection.sock.getsockname())
        response = connection.getresponse()
        assert response.status == status and json.loads(response.read())
    assert len(ports) == 1


def test_requests_sent_without_waiting_are_answered_in_order(server):
    with server.connect() as client:
        client.sendall(f"GET {EVENTS} HTTP/1.1\r\nHost: x\r\n\r\n"
                       "GET /healthz HTTP/1.0\r\n\r\n".encode())
        answers = client.makefile("rb").read()
    assert 0 < answers.index(b'{"events":[]') < answers.index(b'{"status":"ok"}')


@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
def test_a_body_that_no_route_wants_is_thrown_away_wherever_it_comes(server, method):
    status = 200 if method == "GET" else 405
    assert ask(server, method, "/healthz", body=bytes(20 << 20))[0].status == status
    with server.connect() as client:
        client.sendall("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
                       f"{method} /healthz HTTP/1.1\r\nContent-Length: 2\r\n\r\n{{}}".encode())
        assert client.makefile("rb").read().count(b"HTTP/1.1 ") == 2
    assert server.get("/healthz") == {"status": "ok"}


def test_a_download_over_http_1_0_ends_cleanly_only_if_it_is_whole(server):
    def download():
        client = server.connect()
        client.sendall(b"GET /api/v1/export?format=ndjson HTTP/1.0\r\n\r\n")
        reader = client.makefile("rb")
        assert b" 200 " in reader.readline()
        return reader

    store(server, [{"name": "x" * 100_000}] * 400)
    assert download().read().count(b'"}\n') == 400
    cut = download()
    server.kill()
    with pytest.raises(ConnectionResetError):
        cut.read()


def test_sorting_ranges_and_paging_agree_with_a_naive_sort(world):
    server = world.server(roll_size="16KiB")
    rng = random.Random(2)
    values = [-2**63, -2.5, -0.0, 0, 1, 1.5, 2**53, 2.0**53, 2**53 + 1, 2**63 - 1, 2.0**63, 1e300]
    events = [{"time": T0 + n + rng.randrange(200), "name": rng.choice("ab"), "attrs": {"n": n},
               **rng.choice([{"kind": "span", "dur": rng.randrange(50)}, {"kind": "mark"},
                             {"kind": "counter", "value": rng.choice(values)}])}
              for n in range(3000)]
    store(server, *(events[i:i + 30] for i in range(0, 3000, 30)))
    for sort in ["time", "-time", "dur", "-dur", "value", "-value"] * 3:
        field, start = sort.lstrip("-"), rng.randrange(2000)
        end, name = start + rng.randrange(1500), rng.choice(["a", "b", None])
        chosen = [e for e in events if start <= e["time"] - T0 < end and name in (None, e["name"])]
        chosen = chosen[::-1] if sort[0] == "-" else chosen
        expected = sorted((e for e in chosen if field in e), reverse=sort[0] == "-",
                          key=lambda e: e[field]) + [e for e in chosen if field not in e]
        got = server.events(f"name={name}" if name else "", sort=sort, from_=at(start), to=at(end),
                            limit=rng.choice([7, 100, 5000]))
        assert [e["attrs"]["n"] for e in got] == [e["attrs"]["n"] for e in expected], sort


def test_the_default_is_the_newest_hundred_and_pages_ignore_later_arrivals(server):
    store(server, numbered(0, 200))
    first = server.get(EVENTS)
    assert numbers(first["events"]) == list(range(199, 99, -1))
    store(server, numbered(0, 300))
    second = server.get(EVENTS, page=first["next"])
    assert numbers(second["events"]) == list(range(99, -1, -1)) and "next" not in second
    status, body = server.request(EVENTS, page=first["next"], sort="time")
    assert status == 400 and b"another q or sort" in body


def test_times_may_be_relative_or_have_a_zone_whose_plus_was_not_encoded(server):
    now = time.time_ns()
    store(server, [{"time": now - hours * 3600 * 10**9, "name": f"{hours}h"} for hours in (1, 3)])
    assert [e["name"] for e in server.events(from_="2h")] == ["1h"]
    zone = datetime.timezone(datetime.timedelta(hours=2))
    to = (datetime.datetime.now(zone) - datetime.timedelta(hours=2)).isoformat()
    _, body = ask(server, "GET", f"{EVENTS}?to={to}")
    assert [e["name"] for e in json.loads(body)["events"]] == ["3h"]


def test_only_a_field_that_no_event_has_draws_a_warning(world):
    server = world.server(roll_size="1KiB")
    store(server, numbered(0, 5, attrs={"rare": 1}), *(numbered(i, 100) for i in (100, 200, 300)))
    assert "warnings" not in server.get(EVENTS, q="rare=1 or value>0", limit=1)
    assert "rarre" in server.get(EVENTS, q="rarre=1 or value>0", limit=1)["warnings"][0]


def test_a_page_of_large_events_ends_early_and_the_next_goes_on(server):
    store(server, [{"kind": "counter", "value": n, "name": "x" * 100_000} for n in range(700)])
    status, body = server.request(EVENTS, limit=1000, sort="value")
    first = json.loads(body)
    assert len(body) < 65 << 20 and first["next"]
    rest = server.events(sort="value", page=first["next"])
    assert numbers(first["events"] + rest) == list(range(700))


def test_clients_that_leave_mid_query_and_many_at_once_do_no_harm(server):
    events = numbered(0, 60000)
    body = batch(events)
    with Link(server) as link:
        for _ in range(10):
            link.up(frame=link.source.frame(events, body=body))
        link.await_ack(link.source)
    for _ in range(100):
        connection = server.connection()
        connection.request("GET", EVENTS + "?sort=-value&limit=100000")
        connection.close()
    wait_for(lambda: server.request(EVENTS, limit=1)[0] == 200, "the queries to be dropped")
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda _: server.get(EVENTS, sort="-value", limit=1), range(32))
        assert [numbers(answer["events"]) for answer in answers] == [[59999]] * 32


def test_hosts_show_their_link_and_keep_their_counts_across_a_crash(server):
    def hosts():
        return server.get("/api/v1/hosts")["hosts"]

    with Link(server, host='a"1', labels={"zone": "eu"}) as link:
        link.store(numbered(0, 5), [{"kind": "loss", "value": 7}])
        host = hosts()[0]
        assert host.pop("last_seen").endswith("Z")
        assert host.pop("lag") >= 0
        assert host == {"host": 'a"1', "labels": {"zone": "eu"}, "version": "9.9",
                        "connected": True, "events": 6, "lost": 7, "processes": []}
    wait_for(lambda: not hosts()[0]["connected"], "the link to close")
    server.stop()
    server.start()
    store(server, numbered(0, 2))
    server.kill()
    server.start()
    assert [(h["host"], h["events"], h["lost"]) for h in hosts()] == [('a"1', 6, 7), ("web1", 2, 0)]
    assert hosts()[0]["labels"] == {"zone": "eu"}


@pytest.mark.parametrize("address, words", [
    ("0.0.0.0:0", "loopback"), ("[::]:0", "loopback"), (":0", "loopback"),
    ("127.0.0.1", "HOST:PORT"), ("127.0.0.1:70000", "HOST:PORT"), ("::1:0", "HOST:PORT")])
def test_an_address_that_is_not_loopback_and_a_port_is_refused(world, address, words):
    result = world.tailrace("server", "--data", world.path / "d", "--listen", address, check=False)
    assert result.returncode == 2 and words in result.stderr
    assert not (world.path / "d").exists()


@pytest.mark.parametrize("address", ["localhost:0", "[::1]:0"])
def test_loopback_may_be_named_or_ipv6(world, address):
    if "::" in address:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6 loopback")
    assert world.server(listen=address).get("/healthz") == {"status": "ok"}


def test_a_busy_port_says_so_and_is_free_at_once_after_a_stop(world, server):
    second = world.tailrace("server", "--listen", server.options["listen"], check=False)
    assert second.returncode == 1 and "already in use" in second.stderr
    server.subscribe().message()
    server.stop()
    assert server.start().get("/healthz") == {"status": "ok"}

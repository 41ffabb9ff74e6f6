"""Any server answers a query for all partitions, or says why it cannot."""

import concurrent.futures
import http.client
import json
import time

import pytest
import websockets

from query_checks import Examiner
from query_data import Story, as_json
from query_model import Model
from spread import Hopper, Spread, await_bucket
from test_subscribe import subscribe
from wire import T0, numbers

READS = {"events": {}, "stats": {"by": "host", "of": "value"}, "fields": {},
         "values": {"field": "value"}, "timeline": {}, "profile": {},
         "export": {"format": "ndjson"}}


def test_queries_that_change_server_at_each_page_agree_with_a_naive_evaluator(cluster, chance):
    servers = cluster(partitions=5, roll_size="120KiB")
    spread, story, hopper = Spread(servers), Story(chance), Hopper(servers)
    for _ in range(3):
        for partition in range(5):
            spread.store(partition, *map(story.tell, chance.choices(range(1, 60), k=6)))
        events = story.tell(chance.randint(1, 200), is_for_import=True)
        spread.note(events, lambda: hopper.import_events(map(as_json, events)))
    await_bucket(servers)

    listing = hopper.get("/api/v1/segments")
    assert listing["reach"]["events"] == len(spread.events())
    assert listing["reach"]["removed"] == 0
    assert len({s["name"] for s in listing["segments"]}) == len(listing["segments"])
    assert listing["reach"]["since"] <= min(s["last_arrival"] for s in listing["segments"])
    edges = []
    for segment in listing["segments"]:
        held = spread.partitions[segment["partition"]][segment["position"]:][:segment["events"]]
        edges += [extreme(event["time"] for event in held) for extreme in (min, max)]
    for check in Examiner(chance, Model(spread.events()), edges).draw(rounds=8):
        check(hopper)
    assert_pages_show_every_partition_as_the_first_did(spread, hopper)


def assert_pages_show_every_partition_as_the_first_did(spread, hopper):
    expected = [n for partition in range(4) for n in spread.store_numbered(partition, 10)]
    got, page = [], {}
    for turn in range(14):
        answer = hopper.get("/api/v1/events", q="name=tick kind=counter", sort="value", limit=3,
                            **page)
        got += numbers(answer["events"])
        page = {"page": answer.get("next")}
        spread.store_numbered(turn % 4, 2)
    assert (got, page) == (expected, {"page": None})


def test_a_server_that_is_behind_answers_with_all_that_another_has_acknowledged(cluster):
    servers = cluster(2, partitions=3)
    spread = Spread(servers)
    ahead, behind = servers
    behind.to_nats.silence()
    for partition in range(3):
        spread.store(partition, [{"kind": "span", "dur": 5, "time": T0 + partition},
                                 {"kind": "sample", "name": "cpu", "value": 7, "stack": ["f"]}],
                     server=ahead)
    token = ahead.get("/api/v1/events", limit=1)["next"]
    asks = [*READS.items(), ("events", {"page": token})]
    with concurrent.futures.ThreadPoolExecutor(len(asks) + 1) as pool:
        answers = [pool.submit(behind.request, f"/api/v1/{route}", **parameters)
                   for route, parameters in asks]
        listing = pool.submit(behind.get, "/api/v1/segments")
        time.sleep(0.3)  # A server that did not wait would answer meanwhile.
        assert behind.request("/healthz")[0] == 200
        behind.to_nats.mend()
    assert listing.result()["reach"]["events"] == len(spread.events())
    for (route, parameters), answer in zip(asks, answers):
        assert answer.result() == ahead.request(f"/api/v1/{route}", **parameters), route
        assert answer.result()[0] == 200


def test_without_s3_a_read_fails_and_an_export_is_cut(cluster):
    servers = cluster(1, partitions=2, roll_size="2MiB")
    spread = Spread(servers)
    # More than the sockets and the export's buffers hold, before it comes to the last segments.
    for partition in range(2):
        spread.store_numbered(partition, 250, frames=12, padding=2000)
    await_bucket(servers)
    server = servers.add()

    with server.open(server.address("/api/v1/export", format="ndjson")) as response:
        server.to_s3.refuse()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    assert "an export failed" in server.log()

    asks = {**READS, "events": {"sort": "-value"}, "export": {"format": "chrome"}}
    with concurrent.futures.ThreadPoolExecutor(len(asks)) as pool:
        answers = {route: pool.submit(server.request, f"/api/v1/{route}", q="pad=~z", **parameters)
                   for route, parameters in asks.items()}
    for route, answer in answers.items():
        status, body = answer.result()
        assert status == 503 and "S3" in json.loads(body)["error"]["message"], (route, body)
    stream = subscribe(server, "websocket", from_="0", q="pad=~z")
    with pytest.raises(websockets.ConnectionClosed) as closed:
        for _ in range(5):
            assert "gap" not in stream.message()
    assert closed.value.rcvd.code == 1011 and "out of reach" in closed.value.rcvd.reason

    server.to_s3.mend()
    status, body = server.request("/api/v1/export", format="ndjson")
    assert (status, numbers(map(json.loads, body.splitlines()))) == (200, list(range(6000)))


def test_subscribers_that_wait_for_s3_do_not_delay_one_that_has_caught_up(cluster):
    servers = cluster(1, partitions=1, roll_size="16KiB")
    spread = Spread(servers)
    spread.store_numbered(0, 20, frames=3, padding=1000)
    await_bucket(servers)
    server = servers.add()
    following = server.subscribe()
    server.to_s3.silence()
    # One after another, so that they do not all read together. No server has so many workers.
    stuck = [server.subscribe(from_="0", q="kind=counter") for _ in range(12)]
    for stream in stuck:
        assert stream.message()["events"] == []
    expected = spread.store_numbered(0, 3, server=server)
    assert numbers(following.take(3)) == expected
    assert "closing a subscription" not in server.log()
    server.to_s3.mend()
    for stream in stuck:
        assert numbers(stream.take(63)) == list(range(63))

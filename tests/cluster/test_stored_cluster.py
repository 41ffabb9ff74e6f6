"""What a release has stored in NATS and S3 opens whole in every later one.

cluster-1.json.gz was made once by `make` below, with the first Tailrace that had clusters. Never
make it again. It has sealed segments, an import, an unsealed tail, and every kind of key.
"""

import base64
import gzip
import json
import pathlib

from fake_fleet import post
from harness import wait_for
from stored import story
from stored.kept import FOREVER, like
from wire import Link, Source, frame, numbered, numbers

FIXTURE = pathlib.Path(__file__).with_name("cluster-1.json.gz")
NAME = "released"
ROUTES = ["rules", "recordings", "triggers", "snapshots"]
HOSTS = ["web1", "web2", "web3", "web4"]
FRAMES = 9
FRAME_EVENTS = 50
IMPORTED = 70000


def open_cluster(cluster):
    made = cluster(0, partitions=2, roll_size="4KiB", roll_every=FOREVER, keep_for=FOREVER)
    made.name = made.options["cluster"] = NAME
    return made


def events_of(host, sequence):
    first = (HOSTS.index(host) * FRAMES + sequence - 1) * FRAME_EVENTS
    return numbered(first, FRAME_EVENTS, host=host)


def source_of(host):
    source = Source()
    source.stream = host.encode() * 4
    return source


def read_stream(nats, name):
    info = nats.stream(name)
    sequences = range(info["state"]["first_seq"], info["state"]["last_seq"] + 1)
    answers = [nats.api(f"STREAM.MSG.GET.{name}", seq=sequence) for sequence in sequences]
    return {"config": info["config"],
            "messages": [answer["message"] for answer in answers
                         if "data" in answer.get("message", {})]}


def make(cluster, nats, s3):
    made = open_cluster(cluster)
    server = made.add()
    cursor = server.subscribe().message()["cursor"]
    for route, settings in [("rules", story.RULES[0]), ("recordings", story.RECORDINGS[0]),
                            ("triggers", story.TRIGGER)]:
        post(server, route, **settings)
    server.import_events([{"time": "2020-01-01", "name": "imported"}] * IMPORTED)
    for host in HOSTS:
        with Link(server, host=host, labels={"zone": "a"}) as link:
            link.source = source_of(host)
            for sequence in range(1, FRAMES + 1):
                link.store(events_of(host, sequence))
    post(server, "snapshots")
    wait_for(lambda: any(key.startswith("hosts.") for key in made.keys()), "the hosts")
    server.await_sealing()
    notes = {route: server.get(f"/api/v1/{route}")[route] for route in ROUTES}
    server.stop()
    streams = [read_stream(nats, name) for name in [f"KV_{NAME}", f"{NAME}-0", f"{NAME}-1"]]
    assert all(stream["messages"] for stream in streams)
    objects = {key: base64.b64encode(s3.get(key)).decode() for key in made.objects()}
    FIXTURE.write_bytes(gzip.compress(json.dumps(
        {"streams": streams, "objects": objects, "cursor": cursor, **notes}).encode()))


def restore_stream(nats, stream):
    """A log's messages get their sequences again. The key-value store's only keep their order."""
    name = stream["config"]["name"]
    assert "error" not in nats.api(f"STREAM.CREATE.{name}", **stream["config"])
    nats.leader(name)
    trimmed = range(1, 1 if name.startswith("KV_") else stream["messages"][0]["seq"])
    for _ in trimmed:
        nats.publish(stream["messages"][0]["subject"], b"trimmed")
    for message in stream["messages"]:
        assert "error" not in nats.publish(message["subject"], base64.b64decode(message["data"]))
    for sequence in trimmed:
        assert nats.api(f"STREAM.MSG.DELETE.{name}", seq=sequence)["success"]


def test_a_cluster_of_the_first_format_opens_whole_and_keeps_its_marks(cluster, nats, s3):
    stored = json.loads(gzip.decompress(FIXTURE.read_bytes()))
    made = open_cluster(cluster)
    for key, body in stored["objects"].items():
        s3.put(key, base64.b64decode(body))
    for stream in stored["streams"]:
        restore_stream(nats, stream)
    server = made.add()

    count = len(HOSTS) * FRAMES * FRAME_EVENTS
    assert numbers(server.events("kind=counter")) == list(range(count))
    assert server.get("/api/v1/stats", q="name=imported")["groups"][0]["count"] == IMPORTED
    followed = server.subscribe(q="kind=counter", cursor=stored["cursor"]).take(count)
    assert sorted(numbers(followed)) == list(range(count))
    # Its hosts never answered, and by now its time is up.
    for snapshot in stored["snapshots"]:
        snapshot.update(state="partial", missing=HOSTS,
                        hosts=[{"host": host, "state": "missing"} for host in HOSTS])
    for route in ROUTES:
        assert like(stored[route], server.get(f"/api/v1/{route}")[route]) == stored[route] != []
    assert [(host["host"], host["labels"], host["events"])
            for host in server.get("/api/v1/hosts")["hosts"]] == [
        (host, {"zone": "a"}, FRAMES * FRAME_EVENTS) for host in HOSTS]

    for host in HOSTS:
        with Link(server, host=host) as link:
            stream = source_of(host).stream
            link.up(frame=frame(stream, 1, 0, events_of(host, 1)))
            wait_for(lambda: link.down() is not None and stream in link.marks, "the mark")
            assert link.marks[stream] == FRAMES
    assert "warning" not in server.log()

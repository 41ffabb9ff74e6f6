"""Worse than the loss of one machine: all at once, streams that lose messages, strangers' bytes."""

import itertools
import json
import struct

import xxhash

from harness import wait_for
from wire import (RECORD_MAGIC, T0, Link, compile_schemas, frame, losses, numbered, numbers, store)

[cluster_pb2] = compile_schemas("cluster")
PACKET, PACKET_ENTRY = 97, 98


def record(kind, meta, body=b"", version=1):
    meta = meta.SerializeToString()
    lengths = struct.pack("<II", len(meta), len(body))
    checked = (struct.pack("<HH", version, kind) + lengths
               + struct.pack("<I", xxhash.xxh3_64_intdigest(lengths) & 0xffffffff) + meta + body)
    return RECORD_MAGIC + struct.pack("<Q", xxhash.xxh3_64_intdigest(checked)) + checked


def store_in(server, partition, partitions, events):
    host = next(name for name in map("web{}".format, itertools.count())
                if xxhash.xxh3_64_intdigest(name) % partitions == partition)
    with Link(server, host=host) as link:
        link.store(events)


def answers(server):
    status, body = server.request("/api/v1/events", sort="time", limit=10000)
    return json.loads(body)["events"] if status == 200 else None


def test_what_came_during_a_seal_outlives_a_restart_of_all_nodes_and_all_servers(cluster, nats):
    """nats-server 2.9.10 would replay a purge of the sealed part as one of the rest too."""
    made = cluster(1, partitions=1, roll_size="64KiB")
    made.to_s3.refuse()
    store(made[0], numbered(0, 100, padding=1000))
    for number in range(100, 105):
        store(made[0], numbered(number, 1))
    made.to_s3.mend()
    wait_for(lambda: made.stream(0)["messages"] == 5, "the stream to be trimmed")
    made[0].destroy()
    for node in nats.nodes:
        node.kill()
    nats.heal()
    events = wait_for(lambda server=made[0].start(): answers(server), "an answer")
    assert numbers(events) == list(range(105)) and not losses(events)
    assert made.stream(0)["messages"] == 5


def test_streams_that_lose_messages_fail_queries_and_then_go_on_with_a_loss(cluster, nats):
    """Partition 0 loses what only a dead server had read. Partition 1 is made anew."""
    made = cluster(1, partitions=2)
    for number in range(3):
        store_in(made[0], 0, 2, numbered(number, 1))
    made[0].destroy()
    for sequence in [1, 2]:
        assert nats.api(f"STREAM.MSG.DELETE.{made.name}-0", seq=sequence)["success"]
    server = made[0].start()
    status, body = server.request("/api/v1/events")
    assert status == 503 and b"has lost messages" in body
    events = wait_for(lambda: losses(answers(server) or []) and answers(server), "the loss")
    assert losses(events) == [("stream_lost", 2)]
    assert numbers(events) == [2]

    store_in(server, 1, 2, numbered(10, 5))
    store_in(server, 1, 2, numbered(15, 5))
    nats.delete_stream(f"{made.name}-1")
    status, body = server.request("/api/v1/events")
    assert status == 503 and b"partition 1" in body
    wait_for(lambda: len(losses(answers(server) or [])) == 2, "the second loss")
    store_in(server, 1, 2, numbered(20, 1))
    assert numbers(made.add().events()) == numbers(server.events()) == [2, *range(10, 21)]


def test_a_manifest_that_nats_has_lost_is_written_again_by_a_server_that_knew_it(cluster, nats):
    made = cluster(1, partitions=1, roll_size="64KiB")
    manifests = []
    for number in range(3):
        store(made[0], numbered(100 * number, 100, padding=1000))
        wait_for(lambda: made.stream(0)["messages"] == 0, "the stream to be trimmed")
        manifests.append(made.value("manifest.0"))
        if number == 1:
            nats.publish(f"$KV.{made.name}.manifest.0", manifests[0])
    assert "NATS has lost the newest 'manifest.0'" in made[0].log()
    assert numbers(made.add().events()) == list(range(300))


def test_a_strangers_message_is_passed_over_and_a_newer_one_stops_the_partition(cluster, nats):
    made = cluster(1, partitions=1, roll_size="64KiB")
    server, subject = made[0], f"{made.name}.log.0"
    head = cluster_pb2.Packet(server=2, ticket=1, arrived_ns=T0)
    undecodable = frame(bytes(16), 0, 0, numbered(900, 3), body=b"junk")
    for message in [b"", b"hello", record(PACKET, head) + record(
            PACKET_ENTRY, cluster_pb2.PacketEntry(), undecodable)]:
        nats.publish(subject, message)
    store(server, numbered(0, 100, padding=1000))
    wait_for(lambda: made.stream(0)["messages"] == 0, "the stream to be trimmed")
    events = made.add().events()
    assert numbers(events) == list(range(100)) and losses(events) == [("segment_corrupt", 3)]
    assert "goes to S3 unsealed" in server.log() and "passing over message 2" in server.log()

    nats.publish(subject, record(PACKET, head, version=2))
    status, body = server.request("/api/v1/events")
    assert status == 503 and b"format version 2" in body and b"upgrade Tailrace" in body


def test_a_tail_that_is_wiped_under_a_running_server_is_read_again_and_is_no_loss(cluster):
    server = cluster(1, partitions=1)[0]
    store(server, numbered(0, 10))
    [copy] = (server.data / "cluster" / "segments").iterdir()
    copy.unlink()
    status, body = server.request("/api/v1/events")
    assert status == 503 and b"is gone" in body
    assert numbers(wait_for(lambda: answers(server), "an answer")) == list(range(10))

"""Worse than the loss of one machine: all at once, streams that lose messages, strangers' bytes."""

import concurrent.futures
import itertools
import json
import resource
import struct

import xxhash

from harness import wait_for
from wire import (RECORD_MAGIC, T0, Link, Source, compile_schemas, frame, losses, numbered,
                  numbers, store)

[cluster_pb2] = compile_schemas("cluster")
PACKET, PACKET_ENTRY = 97, 98


def record(kind, meta, body=b"", version=1):
    meta = meta.SerializeToString()
    lengths = struct.pack("<II", len(meta), len(body))
    checked = (struct.pack("<HH", version, kind) + lengths
               + struct.pack("<I", xxhash.xxh3_64_intdigest(lengths) & 0xffffffff) + meta + body)
    return RECORD_MAGIC + struct.pack("<Q", xxhash.xxh3_64_intdigest(checked)) + checked


def host_in(partition, partitions):
    return next(name for name in map("web{}".format, itertools.count())
                if xxhash.xxh3_64_intdigest(name) % partitions == partition)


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


def await_loss(server):
    return wait_for(lambda: losses(answers(server) or []) and answers(server), "the loss")


def holder_first(made):
    def find():
        holds = [b'lease_held{partition="0"} 1' in each.request("/metrics")[1] for each in made]
        return sum(holds) == 1 and (made.servers if holds[0] else made.servers[::-1])

    wait_for(lambda: all(b"tailrace_cluster_servers 2" in each.request("/metrics")[1]
                         for each in made), "the servers to meet")
    return wait_for(find, "one server to hold the lease")


def test_what_is_lost_fails_queries_and_then_is_a_loss_event(cluster, nats, s3):
    """Side by side, since each takes 20 s. The streams lose their start, their middle, and all
    but what one server has read; the last cluster loses its marks."""
    start, middle = cluster(1, partitions=1), cluster(1, partitions=1)
    for made, sequences in [(start, [1, 2]), (middle, [2])]:
        for number in range(3):
            store(made[0], numbered(number, 1))
        made[0].destroy()
        for sequence in sequences:
            assert nats.api(f"STREAM.MSG.DELETE.{made.name}-0", seq=sequence)["success"]
    unmarked = cluster(1, partitions=1, roll_size="64KiB")
    store(unmarked[0], numbered(0, 100, padding=1000))
    wait_for(lambda: unmarked.stream(0)["messages"] == 0, "the stream to be trimmed")
    store(unmarked[0], numbered(100, 1))
    unmarked[0].destroy()
    s3.delete(*(key for key in unmarked.objects() if key.endswith(".marks")))

    whole = cluster(2, partitions=1)
    holder, other = holder_first(whole)
    store(other, numbered(0, 5))
    assert len(holder.events()) == 5
    holder.to_nats.refuse()
    store(other, numbered(5, 50))
    nats.delete_stream(f"{whole.name}-0")
    holder.to_nats.mend()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        servers = list(pool.map(lambda made: made[0].start(), [start, middle, unmarked]))
        for status, body in pool.map(lambda each: each.request("/api/v1/events"), servers):
            assert status == 503 and b"has lost messages" in body
    for server, lost, kept in [(start[0], 2, [2]), (middle[0], 1, [0, 2]),
                               (unmarked[0], 1, range(101)), (holder, 1, range(55))]:
        events = await_loss(server)
        assert losses(events) == [("stream_lost", lost)] and numbers(events) == list(kept)
        store(server, numbered(200, 1))
        assert numbers(server.events()) == [*kept, 200]
    assert await_loss(other) == holder.events()


def test_a_server_whose_disk_is_full_is_not_ready_and_places_no_frame(cluster):
    made = cluster(2, partitions=2, roll_size="512KiB")
    full, other = made
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (20000, resource.RLIM_INFINITY))
    source = Source()
    sent = source.frame(numbered(0, 100, padding=1000))
    with Link(other, host=host_in(0, 2)) as link:
        link.up(frame=sent)
        link.await_ack(source)
    wait_for(lambda: b"cannot write" in full.request("/readyz")[1], "it to be not ready")
    with Link(full, host=host_in(1, 2)) as renamed:
        renamed.up(frame=sent)
        assert renamed.await_close()[0] == 1011
    for partition in range(2):
        with Link(other, host=host_in(partition, 2)) as link:
            link.store(numbered(100 + 300 * partition, 300, padding=1000))
        wait_for(lambda: made.stream(partition)["messages"] == 0, "the other server to seal")
    assert full.request("/readyz")[0] == 503
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    full.await_ready()
    assert numbers(full.events()) == list(range(700))


def test_leases_move_after_the_key_value_store_has_gone_back(cluster, nats):
    made = cluster(2, partitions=1)
    holder, other = holder_first(made)
    for _ in range(200):
        nats.publish(f"$KV.{made.name}.padding", b"x")
    other.get("/api/v1/rules")
    config = nats.stream(f"KV_{made.name}")["config"]
    holder.destroy()
    nats.delete_stream(f"KV_{made.name}")
    nats.api(f"STREAM.CREATE.KV_{made.name}", **config)
    wait_for(lambda: made.value("cluster") and made.value("lease.0"), "the keys to be back")
    assert made.stream(0)["last_seq"] == 0 and "reading it again" in other.log()


def test_a_lease_that_nats_has_lost_is_written_again_by_its_holder(cluster, nats):
    made = cluster(1, partitions=1)
    holders = made.await_even_leases()
    last = nats.api(f"STREAM.MSG.GET.KV_{made.name}", last_by_subj=f"$KV.{made.name}.lease.0")
    gone = nats.api(f"STREAM.MSG.DELETE.KV_{made.name}", seq=last["message"]["seq"], no_erase=True)
    assert gone["success"]
    assert made.await_even_leases() == holders


def test_a_server_stops_serving_once_another_cluster_has_its_name(cluster, nats):
    made = cluster(1, partitions=1)
    made[0].pause()
    nats.delete_stream(f"KV_{made.name}")
    successor = made.add()
    made[0].resume()
    wait_for(lambda: b"another has its name" in made[0].request("/readyz")[1], "it to notice")
    with Link(made[0]) as link:
        link.up(frame=link.source.frame(numbered(0, 1)))
        assert link.await_close()[0] == 1011
    assert made[0].request("/api/v1/events")[0] == 503 and successor.events() == []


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

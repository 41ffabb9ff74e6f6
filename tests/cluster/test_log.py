"""What the log promises in a cluster: sealing, trimming, leases, a full stream and retention."""

import collections
import json
import os

import importing
import scenarios
from harness import wait_for
from trio import side_by_side
from wire import Link, Source, losses, numbered, numbers, store


def segment_objects(servers):
    return {key: size for key, size in servers.objects().items() if key.endswith(".seg")}


def test_servers_that_start_together_found_one_cluster(cluster):
    servers = cluster(0, partitions=3)
    side_by_side(lambda server: server.start(), [servers.new_member() for _ in range(3)])
    for number, server in enumerate(servers):
        store(server, numbered(number, 1))
    assert [numbers(server.events()) for server in servers] == [[0, 1, 2]] * 3
    assert sum("founded the cluster" in server.log() for server in servers) == 1


def test_a_frame_sent_again_is_dropped_when_only_the_bucket_remembers_it(cluster):
    servers = cluster(2, partitions=3, roll_every="1s")
    source = Source()
    frames = [source.frame(numbered(10 * i, 10)) for i in range(5)]
    with Link(servers[0]) as link:
        for frame in frames:
            link.up(frame=frame)
        link.await_ack(source)
    servers.await_trimming()
    for server in servers:
        server.destroy()

    # The stream is known by its id, whatever its host is called by now.
    newcomer = servers.add()
    for host in ["web1", "db1", "db2", "db3"]:
        frames.append(source.frame(numbered(10 * len(frames), 10)))
        with Link(newcomer, host=host) as link:
            for frame in frames:
                link.up(frame=frame)
            link.await_ack(source)
    events = servers.add().events()
    assert numbers(events) == list(range(90)) and not losses(events)


def test_the_stream_is_trimmed_only_after_the_upload_and_the_manifest(cluster):
    servers = cluster(1, partitions=1, roll_every="1s")
    [server] = servers
    uploading = server.to_s3.silence_at(rb"PUT \S+\.seg")
    committing = [relay.silence_at(rb"PUB \$KV\.\w+\.manifest\.")
                  for relay in server.to_nats.relays]
    with Link(server) as link:
        link.store(numbered(0, 100))
    wait_for(uploading.is_set, "the upload")
    assert servers.stream(0)["first_seq"] == 1 and not segment_objects(servers)
    server.to_s3.mend()
    wait_for(lambda: any(trap.is_set() for trap in committing), "the manifest")
    assert servers.stream(0)["first_seq"] == 1 and segment_objects(servers)
    server.to_nats.mend()
    servers.await_trimming()
    assert numbers(servers.add().events()) == list(range(100))


def test_a_full_stream_refuses_and_a_collector_spools_until_there_is_room(world, cluster):
    servers = cluster(2, partitions=1, stream_size="4MiB", roll_size="256KiB")
    collector = world.collector(servers[0], flush_every="50ms")
    servers.to_s3.refuse()
    for first in range(0, 6000, 200):
        collector.emit([{"name": "numbered", "attrs": {"n": n, "pad": os.urandom(1000).hex()}}
                        for n in range(first, first + 200)])
    wait_for(lambda: "is full" in collector.log(), "the collector to hear why")
    assert collector.status()["spool"]["bytes"] > 1 << 20
    stream = servers.stream(0)
    assert stream["first_seq"] == 1 and stream["bytes"] <= 4 << 20
    assert 0 < servers[1].get("/api/v1/stats")["groups"][0]["count"] < 6000
    assert servers[0].request("/readyz")[0] == 200

    servers.to_s3.mend()
    scenarios.assert_each_once(scenarios.numbers(servers[1], collector), 6000)
    assert scenarios.losses(servers[1]) == {}


def test_retention_by_size_takes_the_oldest_objects_and_leaves_no_orphan(cluster):
    servers = cluster(2, partitions=2, keep_size="1MiB", roll_every="1s", query_timeout="1s")
    links = [Link(servers[host % 2], host=f"host-{host}") for host in range(6)]
    for turn in range(50):
        for host, link in enumerate(links):
            link.store(numbered(10 * turn, 10, padding=1000, host=f"host-{host}"))
    for link in links:
        link.close()
    servers.await_trimming()
    wait_for(lambda: sum(segment_objects(servers).values()) <= 1 << 20, "retention")
    servers.await_no_orphans()
    assert sum(segment_objects(servers).values()) > 1 << 19
    assert all(manifest.segments for manifest in servers.manifests())
    for host in range(6):
        kept = [numbers(server.events(f"host=host-{host}")) for server in servers]
        assert kept[0] == kept[1] == list(range(kept[0][0], 500)) and kept[0][0] > 0


def test_retention_by_age_empties_the_bucket_and_a_repeat_is_still_dropped(cluster):
    servers = cluster(2, partitions=2, keep_for="3s", roll_every="1s", query_timeout="1s")
    cursor = servers[0].subscribe().message()["cursor"]
    source = Source()
    old = source.frame(numbered(0, 10))
    with Link(servers[0]) as link:
        link.up(frame=old)
        link.await_ack(source)
        wait_for(lambda: segment_objects(servers), "the upload")
        wait_for(lambda: not segment_objects(servers), "retention")
        servers.await_no_orphans()
        assert [server.events() for server in servers] == [[], []]
        stream = servers[1].subscribe(cursor=cursor)
        assert stream.message()["gap"] is True
        link.up(frame=old)
        link.up(frame=source.frame(numbered(10, 1)))
        assert numbers(stream.take(1)) == [10]


def test_leases_spread_evenly_as_servers_come_and_go(cluster):
    servers = cluster(1)
    for count in [1, 2, 3, 4]:
        shares = collections.Counter(servers.await_even_leases())
        assert list(shares.values()) == [12 // count] * count
        if count < 4:
            servers.add()
    servers[0].stop()
    assert set(servers.await_even_leases(3)) < set(shares)


def test_an_import_larger_than_the_stream_comes_whole_to_every_server(cluster):
    servers = cluster(2, partitions=2, stream_size="8MiB", query_timeout="2s")
    stream = servers[1].subscribe(q="value<3 or value>=11997")
    stream.message()
    lines = [json.dumps({"time": "2027-01-15T08:00:00Z", "kind": "counter", "name": "big",
                         "value": n, "attrs": {"pad": os.urandom(1000).hex()}}).encode() + b"\n"
             for n in range(12000)]
    status, _ = importing.post(servers[0], b"".join(lines) + b"{", format="ndjson")
    assert status == 400 and servers[1].events() == []
    assert importing.load(servers[0], b"".join(lines), format="ndjson")["events"] == 12000
    assert numbers(stream.take(6)) == [0, 1, 2, 11997, 11998, 11999]
    servers[0].destroy()
    for server in [servers[1], servers.add()]:
        [group] = server.get("/api/v1/stats", of="value")["groups"]
        assert (group["count"], group["sum"]) == (12000, sum(range(12000)))
    servers.await_no_orphans()

"""`tailrace migrate`: a single server's data directory goes into a cluster."""

import json

from harness import flags
from stored import story
from stored.kept import FOREVER, like, unpack
from wire import Link, losses, numbered, numbers, store

HOSTS = "/api/v1/hosts"


def migrate(world, cluster, data, **keywords):
    options = {**cluster.options, "nats": cluster.nats.urls, "s3": cluster.s3.url(cluster.name)}
    return world.tailrace("migrate", data, "--json", *flags(options), **keywords)


def counts(world, cluster, data):
    return json.loads(migrate(world, cluster, data).stdout)


def test_events_hosts_and_marks_arrive_once_however_often_it_runs(world, cluster):
    single = world.server(roll_size="64KiB")
    with Link(single, host="db7") as link:
        frames = [link.source.frame(numbered(100 * i, 100, padding=100)) for i in range(20)]
        for frame in frames:
            link.up(frame=frame)
        link.await_ack(link.source)
    single.import_events([{"name": "imported", "value": n} for n in range(2000, 72000)])
    single.await_sealing()
    single.stop()
    store(single.start(), numbered(72000, 10))
    events, hosts = single.events(), single.get(HOSTS)["hosts"]
    made = cluster(0, partitions=3)
    refusal = migrate(world, made, single.data, check=False)
    assert refusal.returncode == 1 and "in use" in refusal.stderr
    single.kill()

    first = counts(world, made, single.data)
    assert (first["events"], first["lost"], first["hosts"]) == (72010, 0, 2)
    server = made.add()
    assert server.events() == events
    again = counts(world, made, single.data)
    assert (again["events"], again["known_segments"]) == (0, first["segments"])
    assert [(host["host"], host["events"]) for host in hosts] == [("db7", 2000), ("web1", 10)] == [
        (host["host"], host["events"]) for host in server.get(HOSTS)["hosts"]]
    assert server.get(HOSTS)["hosts"][0]["version"] == "9.9"

    # The collector never heard the last acknowledgements.
    with Link(server, host="db7") as resumed:
        resumed.source = link.source
        for frame in frames[15:]:
            resumed.up(frame=frame)
        resumed.store(numbered(72010, 1))
    assert sorted(numbers(server.events())) == list(range(72011))
    assert sorted(path.name for path in single.data.iterdir()) == ["marks", "segments", "synced"]
    assert single.start().events() == events


def test_all_that_a_release_has_stored_arrives(world, cluster):
    notes = unpack("data", world.path)
    made = cluster(0, partitions=2)
    server = made.add(keep_for=FOREVER)
    added = counts(world, made, world.path / "data")
    assert (added["rules"], added["snapshots"]) == (
        len(story.RULES), len(notes["snapshots"]["snapshots"]))
    assert counts(world, made, world.path / "data")["rules"] == 0
    assert server.events("service=jobs", frames="true") == story.BEFORE_CURSOR + story.AFTER_CURSOR
    assert server.events("not service=jobs") == notes["others"]
    assert server.get("/api/v1/recordings")["recordings"] == story.RECORDINGS
    for route in ["rules", "snapshots", "triggers"]:
        assert like(notes[route], server.get(f"/api/v1/{route}")) == notes[route]


def test_it_joins_a_running_cluster_and_brings_damage_as_losses(world, cluster):
    single = world.server(roll_size="16KiB")
    store(single, *(numbered(100 * i, 100, padding=100) for i in range(6)))
    single.await_sealing()
    gone = single.segments()[2]
    single.stop()
    (single.data / "segments" / gone["name"]).unlink()
    made = cluster(1, partitions=2)
    store(made[0], numbered(600, 5))
    assert counts(world, made, single.data)["lost"] == gone["events"]
    events = made[0].events()
    assert losses(events) == [("segment_corrupt", gone["events"])]
    assert len(set(numbers(events))) == len(events) - 1 == 605 - gone["events"]


def test_a_folder_that_is_no_store_and_a_missing_flag_are_refused(world, cluster):
    made = cluster(0)
    result = migrate(world, made, world.path / "typo", check=False)
    assert result.returncode == 1 and "not a single server's data directory" in result.stderr
    assert not (world.path / "typo").exists() and made.objects() == {}
    result = world.tailrace("migrate", world.path, check=False)
    assert result.returncode == 2 and "--nats" in result.stderr

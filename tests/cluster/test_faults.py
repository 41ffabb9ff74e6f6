"""Under load, no fault loses or repeats an event: in any server's queries, or for a subscriber that
keeps moving. traffic.py checks every answer and every message on the way."""

import time

import pytest

from harness import Server
from traffic import Traffic
from trio import side_by_side

pytestmark = pytest.mark.long

HOSTS = 14
PARTITIONS = 6


@pytest.fixture
def traffic(cluster, own_nats):
    servers = cluster(3, own_nats, partitions=PARTITIONS, roll_size="64KiB", roll_every="2s",
                      query_timeout="5s")
    with Traffic(servers, HOSTS) as traffic:
        servers.await_even_leases()
        await_progress(traffic)
        yield traffic


def await_progress(traffic):
    """Until the readers have all that is written by now, and each partition has sealed more."""
    before = traffic.cluster.manifests()
    traffic.await_delivery()
    await_sealing(traffic, before)


def await_sealing(traffic, before):
    def have_all_sealed():
        time.sleep(0.2)
        return all(len(new.segments) > len(old.segments)
                   for old, new in zip(before, traffic.cluster.manifests()))

    traffic.wait_for(have_all_sealed, "every partition to seal")


def finish(traffic):
    """It all ends up in the bucket, with nothing else, and a new server finds it there."""
    traffic.finish()
    traffic.stop()
    for collector in traffic.writers.collectors:
        collector.stop()
    traffic.cluster.await_trimming()
    side_by_side(Server.stop, traffic.cluster)
    traffic.check(traffic.cluster.add())
    traffic.cluster.await_no_orphans()


def test_killing_any_server_and_deleting_its_disk(traffic):
    servers = traffic.cluster
    for victim in servers:
        victim.destroy()
        await_progress(traffic)
        servers.await_even_leases(2)
        victim.start()
        servers.await_even_leases()
    for victim in servers:
        victim.destroy()
    for victim in servers:
        victim.start()
    await_progress(traffic)
    finish(traffic)


def test_killing_any_one_node_of_nats(traffic):
    servers, nats = traffic.cluster, traffic.cluster.nats
    spared = list(nats.nodes)
    leaders = []
    victim = nats.meta_leader()
    while spared:
        spared.remove(victim)
        leaders += [partition for partition in range(PARTITIONS)
                    if servers.leader(partition) is victim]
        victim.kill()
        await_progress(traffic)
        victim.start()
        victim = spared and spared[0]
    assert set(leaders) == set(range(PARTITIONS))
    finish(traffic)


@pytest.mark.parametrize("fault", ["paused", "cut off"])
def test_a_leader_of_nats_that_is_away_and_comes_back(traffic, fault):
    victim = traffic.cluster.leader(0)
    if fault == "paused":
        victim.pause()
    else:
        victim.to_peers.silence()
    await_progress(traffic)
    victim.resume()
    victim.to_peers.mend()
    await_progress(traffic)
    finish(traffic)


STEPS = {"upload": rb"PUT \S+\.seg",
         "manifest": rb"PUB \$KV\.\w+\.manifest\.",
         "trim": rb"PUB \$JS\.API\.STREAM\.MSG\.DELETE\.\w+-\d"}


@pytest.mark.parametrize("step", STEPS)
def test_pausing_a_lease_holder_in_the_middle_of_sealing(traffic, step):
    """What it was about to send is held back too, and arrives when others have long gone on."""
    servers = traffic.cluster
    victim = servers[0]
    relays = [victim.to_s3, *victim.to_nats.relays]
    traps = [relay.silence_at(STEPS[step]) for relay in relays]
    traffic.wait_for(lambda: any(trap.is_set() for trap in traps), f"the {step}")
    victim.pause()
    servers.await_even_leases(2)
    await_sealing(traffic, servers.manifests())
    for relay in relays:
        relay.mend()
    victim.resume()
    await_progress(traffic)
    finish(traffic)


def test_a_minute_without_s3(traffic):
    servers = traffic.cluster

    def last(seconds):
        end = time.monotonic() + seconds
        traffic.wait_for(lambda: time.monotonic() > end, "the time to pass")
        # Ingest goes on, and so does a subscriber that has no need of the bucket.
        traffic.await_delivery(traffic.subscriber)

    servers.to_s3.silence()
    last(30)
    sealed = [manifest.sequence for manifest in servers.manifests()]
    servers.to_s3.refuse()
    last(30)
    for partition, manifest in enumerate(servers.manifests()):
        stream = servers.stream(partition)
        assert manifest.sequence == sealed[partition]
        assert stream["first_seq"] <= manifest.sequence + 1 < stream["last_seq"]
    assert [server.request("/readyz")[0] for server in servers] == [200] * 3
    servers.to_s3.mend()
    await_progress(traffic)
    finish(traffic)

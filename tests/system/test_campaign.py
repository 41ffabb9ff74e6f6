"""Seeded faults over a small fleet. TAILRACE_TEST_FAULTS says how many."""

import os
import shutil
import time

import pytest

from campaign import Campaign
from campaign_books import Account, Exposure, Run, audit
from campaign_schedule import DECK, SERVER, Fault, describe, is_outage, rounds
from campaign_subscriber import Event
from disks import disk_usage
from harness import TAILRACE, flags
from wire import Link, Source, numbered, numbers


@pytest.fixture
def campaign(world):
    with Campaign(world) as campaign:
        yield campaign


@pytest.mark.long
@pytest.mark.root
def test_the_books_balance_through_every_kind_of_fault(campaign):
    seed = int(os.environ.get("TAILRACE_TEST_SEED", "1"))
    count = int(os.environ.get("TAILRACE_TEST_FAULTS", len(DECK)))
    print(f"To replay: TAILRACE_TEST_SEED={seed} TAILRACE_TEST_FAULTS={count} "
          "/usr/bin/python3 -m pytest -s tests/system/test_campaign.py -k books_balance")
    campaign.start(store_mebibytes=32 + count // 2)
    for number, faults in enumerate(rounds(seed, count), 1):
        print(f"Round {number}\n{describe(faults)}")
        campaign.play(faults)
        print(dict(campaign.totals))
    campaign.check_store()
    print(dict(campaign.totals))


def test_a_schedule_follows_from_its_seed_and_a_round_has_every_kind():
    assert rounds(7, 200) == rounds(7, 200) != rounds(8, 200)
    assert sum(map(len, rounds(7, 200))) == 200
    [first] = rounds(7, len(DECK))
    assert first == rounds(7, 200)[0]
    assert len({(fault.kind, fault.machine == SERVER) for fault in first}) == len(DECK)


def test_every_long_schedule_outlasts_a_link_in_both_ways():
    for seed in range(50):
        outages = [fault for faults in rounds(seed, 200) for fault in faults if is_outage(fault)]
        assert {fault.kind for fault in outages} == {"partition", "half_open"}
        assert all(fault.end_s > 15 for fault in outages)


def books(missing, *losses, run=Run("s", 1000, 1000, 1000, 1000), **account):
    """The arguments for an audit of one run that lacks those numbers."""
    events = [Event(0, "instant", "numbered", "h", "s", None, n, False)
              for n in range(run.written) if n not in missing]
    return [Account("h", runs=[run], **account)], [*events, *losses]


@pytest.mark.parametrize("may_overflow", [False, True])
def test_an_open_ended_loss_excuses_only_what_a_failed_sync_could_reach(may_overflow):
    loss = Event(0, "loss", "spool_corrupt", "h", None, 1, None, True)
    host = {"may_overflow": may_overflow, "had_failed_syncs": True}
    exposures = [Exposure("failed_syncs", {"s": 400}, {"s": 600}),
                 Exposure("full_disk", {"s": 800}, {"s": 900})]
    audit(*books(range(400, 600), loss, exposures=exposures, **host))
    for planted in [
        books(range(1000), loss, **host),
        books(range(399, 600), loss, exposures=exposures, **host),
        books(range(400, 601), loss, exposures=exposures, **host),
        books([850], loss, exposures=exposures, **host),
        books([500], exposures=exposures, **host),
        books([500], loss._replace(name="spool_full"), exposures=exposures, **host),
    ]:
        with pytest.raises(AssertionError, match="missing"):
            audit(*planted)


def test_a_full_disk_excuses_no_loss_before_it_or_after_recovery():
    loss = Event(0, "loss", "spool_full", "h", "s", 1, None, False)
    exposures = [Exposure("full_disk", {"s": 400}, {"s": 600})]
    audit(*books([400], loss, exposures=exposures))
    for n in [399, 600]:
        with pytest.raises(AssertionError, match=f"missing: 1 from {n}"):
            audit(*books([n], loss, exposures=exposures))


def test_events_that_outlived_a_power_cut_do_not_make_up_for_confirmed_ones():
    host = {"run": Run("s", 1000, 1000, 500, 0, is_cut=True), "may_overflow": True}
    audit(*books([500], **host))
    with pytest.raises(AssertionError, match="missing: 1 "):
        audit(*books([499], **host))


@pytest.mark.root
def test_both_programs_recover_unaided_from_a_full_disk(campaign):
    campaign.start().open_books()
    cramped = campaign.hosts[0]
    pids = [machine.daemon.pid for machine in campaign.machines.values()]
    for machine, is_felt in [
        (campaign.server, lambda: campaign.server.daemon.request("/readyz")[0] == 503),
        (cramped, lambda: is_dropping(cramped)),
    ]:
        fault = Fault(0, 0, "full_disk", machine.name, None)
        campaign.begin(fault)
        campaign.wait_for(is_felt, f"{machine.name} to feel its full disk")
        campaign.end(fault)
        campaign.await_recovery()
    assert campaign.server.daemon.request("/readyz")[0] == 200
    assert [machine.daemon.pid for machine in campaign.machines.values()] == pids
    campaign.audit()
    campaign.check_store()


def is_dropping(host):
    status = host.daemon.status()
    return status["spool"]["full"] and any(process["lost"] for process in status["processes"])


@pytest.mark.root
def test_the_books_show_a_spool_that_vanished_and_any_event_out_of_place(campaign):
    campaign.start().open_books()
    campaign.await_recovery()
    accounts, events = campaign.close_books()
    audit(accounts, events)
    at = next(at for at, event in enumerate(events) if event.host == "web1" and event.n == 0)
    before, event, after = events[:at], events[at], events[at + 1:]
    loss = event._replace(kind="loss", name="spool_full", value=1, n=None)
    audit(accounts, [*before, loss, *after])
    for planted, complaint in [
        ([], "missing"),
        ([event, event], "stored twice"),
        ([event._replace(n=10**9)], "out of order"),
        ([event, loss], "too much is reported lost"),
        ([event, loss._replace(service=None)], "too much is reported lost"),
        ([loss._replace(name="segment_corrupt")], "no cause"),
    ]:
        with pytest.raises(AssertionError, match=complaint):
            audit(accounts, [*before, *planted, *after])

    # A power cut excuses the last event only if nothing had promised it.
    [run] = accounts[1].runs
    accounts[1].note_power_cut()
    cut = [event for event in events
           if event.service != run.service or event.n not in (run.written - 1, run.written)]
    run.confirmed = run.synced = 0
    audit(accounts, cut)
    for run.confirmed, run.synced in [(run.written, 0), (0, run.written)]:
        with pytest.raises(AssertionError, match="missing: 1 "):
            audit(accounts, cut)

    campaign.open_books()
    host = campaign.hosts[1]
    faults = [Fault(0, 0, "kill", machine, None) for machine in [SERVER, host.name]]
    campaign.begin(faults[0])
    campaign.wait_for(lambda: host.daemon.status()["spool"]["frames"] > 2, "a backlog")
    campaign.begin(faults[1])
    shutil.rmtree(host.state / "spool")
    for fault in faults:
        campaign.end(fault)
    with pytest.raises(AssertionError, match=f"missing.*{host.name}"):
        campaign.audit()


def test_the_store_stays_within_keep_size_through_a_hundred_kills(world, chance):
    keep_bytes = 256 << 10
    server = world.server(keep_size=f"{keep_bytes}B", roll_size="32KiB")
    source = Source()
    frames = []
    acknowledged = 0
    for kill in range(100):
        if kill % 4 == 3:
            server.process = world.spawn([TAILRACE, "server", *flags(server.options)])
            time.sleep(chance.uniform(0, 0.02))
        else:
            if server.process is None:
                server.start()
            # Each is about 10 KiB.
            frames += [source.frame(numbered(10 * (len(frames) + i), 10, padding=1000))
                       for i in range(5)]
            with Link(server) as link:
                for frame in frames[acknowledged:]:
                    link.up(frame=frame)
                awaited = len(frames) - chance.randrange(5)
                while acknowledged < awaited:
                    link.down()
                    acknowledged = link.marks.get(source.stream, acknowledged)
                time.sleep(chance.uniform(0, 0.02) * chance.randrange(2))
                server.process.kill()
        server.kill()
        assert disk_usage(server) <= keep_bytes, f"after kill {kill}"

    kept = numbers(server.start().events())
    assert kept == list(range(kept[0], kept[-1] + 1))
    assert len(kept) > 100 and kept[0] > 3000 and kept[-1] >= 10 * acknowledged - 1
    server.stop()
    world.tailrace("verify", server.data)

"""What the store must hold after a round of faults, by docs/collector.md and docs/storage.md.

- No event is stored twice, none that was not written, and a program's events keep their order.
- Written = stored + reported lost. A loss needs a cause that the host's faults can explain.
- A host with room to spare may lose only events that were exposed to a fault of its disk.
- A loss with `at_least` stands in for a count only of events that were exposed to failed syncs.
- Only a power cut on its host excuses an event from that, and only if no `flush` had confirmed it,
  it was too new to be synced, and no later event of its program is stored. The last does not hold
  for a pool that overflowed, whose count of losses may wait behind later events.
"""

import collections
import dataclasses

OVERFLOWS = {"pool_full", "spool_full"}
# process.start and process.exit, which a loss in the spool counts too.
MARKS_OF_A_RUN = 2


@dataclasses.dataclass
class Run:
    """One life of a program, in counts of its events."""

    service: str
    begun: int = 0  # One more than `written` if it was killed in the midst of an event.
    written: int = 0
    confirmed: int = 0
    synced: int = 0
    is_cut: bool = False


@dataclasses.dataclass
class Exposure:
    """The events within reach of a fault of the disk, in counts by service: from the last flush
    that was confirmed before it began, until the host had recovered."""

    kind: str
    first: dict
    end: dict = None

    def numbers(self, run):
        end = run.begun if self.end is None else self.end.get(run.service, 0)
        return range(self.first.get(run.service, 0), end)


@dataclasses.dataclass
class Account:
    """What one host did and suffered in a round."""

    host: str
    may_overflow: bool = False  # Even on a sound disk.
    had_failed_syncs: bool = False
    had_power_cut: bool = False
    # The account of the host whose state directory this one began with.
    original: "Account" = None
    runs: list = dataclasses.field(default_factory=list)
    exposures: list = dataclasses.field(default_factory=list)

    def note_power_cut(self):
        self.had_power_cut = True
        for run in self.runs:
            run.is_cut = True

    def exposed(self, run, kind=None):
        return {n for exposure in self.exposures if kind in (None, exposure.kind)
                for n in exposure.numbers(run)}

    def causes(self):
        causes = set(OVERFLOWS) if self.may_overflow or self.exposures else set()
        if self.had_power_cut or self.had_failed_syncs:
            causes.add("spool_corrupt")
        return causes


def unexplained(account, run, events, is_open_ended):
    """The least and the most of the run's events that losses without a service must report."""
    numbers = [event.n for event in events if event.name == "numbered"]
    repeated = [n for n, times in collections.Counter(numbers).items() if times > 1]
    assert not repeated, f"stored twice: {repeated[:5]} of {run}"
    assert all(a < b for a, b in zip(numbers, numbers[1:])), f"out of order: {run}"
    reach = numbers[-1] + 1 if numbers else 0
    assert reach <= run.begun, f"never written: {reach - 1} of {run}"
    marks = [event.name for event in events if event.name.startswith("process.")]
    assert len(marks) == len(set(marks)), f"stored twice: {marks} of {run}"

    due = max(run.confirmed, run.synced) if run.is_cut else run.written
    if not account.may_overflow:
        missing = sorted(set(range(max(due, reach))) - set(numbers) - account.exposed(run))
        assert not missing, f"missing: {len(missing)} from {missing[0]} of {run}"
    uncounted = account.exposed(run, "failed_syncs") if is_open_ended else set()
    owed = len(set(range(due)) - set(numbers) - uncounted)
    lost = sum(event.value for event in events if event.kind == "loss")
    explained = len(numbers) + lost
    assert explained <= run.begun, f"too much is reported lost: {explained} in all of {run}"
    return max(owed - lost, 0), run.begun - explained, MARKS_OF_A_RUN - len(marks)


def balance(account, by_service, losses):
    """`losses` are those that name only the host."""
    # A failed sync may take a file's count with its events. A power cut takes none that is due.
    is_open_ended = any(loss.at_least and loss.name == "spool_corrupt" for loss in losses)
    least = most = 0
    for run in account.runs:
        events = by_service.pop(run.service, [])
        for event in events:
            assert event.host == account.host, event
            assert event.kind != "loss" or event.name in account.causes(), f"no cause for {event}"
        run_least, run_most, missing_marks = unexplained(account, run, events, is_open_ended)
        least += run_least
        most += run_most + (missing_marks if "spool_corrupt" in account.causes() else 0)
    for loss in losses:
        assert loss.name in account.causes(), f"no cause for {loss}"
    reported = sum(loss.value for loss in losses if not loss.at_least)
    assert reported >= least, (
        f"missing: {least} of which {reported} are reported, in {account} with {losses}")
    assert reported <= most, f"too much is reported lost: {reported} for {most} in {account}"


def audit(accounts, events):
    """Raises AssertionError unless the events, in the order stored, are what the accounts allow."""
    by_service = collections.defaultdict(list)
    by_host = collections.defaultdict(list)
    originals = {account.host: account.original for account in accounts}
    for event in events:
        original = originals.get(event.host)
        if event.service is not None:
            by_service[event.service].append(event)
        elif original is None:
            by_host[event.host].append(event)
        elif event.name == "spool_corrupt":
            # Whichever of the two comes first reports a gap in their common frames.
            by_host[original.host].append(event)
        else:
            # A clone reports the sum in its copy of `memo` again.
            assert event.name in original.causes(), f"no cause for {event}"
    for account in accounts:
        balance(account, by_service, by_host.pop(account.host, []))
    assert not by_service and not by_host, f"of no run of this round: {[*by_service, *by_host]}"

"""Random queries get the answers of a naive evaluator, however the events are stored.

A failure's output ends with the URL that was answered wrongly."""

import pytest

from query_checks import Examiner
from query_data import Story, as_json
from query_model import Model
from wire import RECORD_SUMMARY, records, store

pytestmark = pytest.mark.long

# The events of a sealed block.
BLOCK = 16384


class Log:
    """Stores events, and remembers them in the order of their arrival."""

    def __init__(self, server, chance):
        self.server = server
        self.chance = chance
        self.story = Story(chance)
        self.events = []

    def send(self, count, frame_events, **how):
        events = self.story.tell(count, **how)
        self.events += events
        batches = []
        while events:
            size = self.chance.randint(1, frame_events)
            batches.append([{"host": "", **event} for event in events[:size]])
            events = events[size:]
        store(self.server, *batches)

    def import_(self, count, **how):
        events = self.story.tell(count, is_for_import=True, **how)
        self.events += events
        assert self.server.import_events(map(as_json, events))["events"] == count

    def roll(self):
        self.server.stop()
        self.server.start()

    def edges(self):
        """The least and greatest time of each segment."""
        for segment in self.server.segments():
            events = self.events[segment["position"]:segment["position"] + segment["events"]]
            yield from [extreme(event["time"] for event in events) for extreme in (min, max)]

    def examine(self, rounds):
        """Asks while the last segment is active, and again once a restart has sealed it."""
        server = self.server
        server.await_sealing()
        assert [s["sealed"] for s in server.segments()[-2:]] == [True, False]
        checks = Examiner(self.chance, Model(self.events), list(self.edges())).draw(rounds)
        for check in checks:
            check(server)
        self.chance.choice([server.kill, server.stop])()
        server.start().await_sealing()
        assert all(segment["sealed"] for segment in server.segments())
        for check in checks:
            check(server)
        server.world.tailrace("verify", server.data)


def test_queries_over_many_small_segments_agree_with_a_naive_evaluator(world, chance):
    log = Log(world.server(roll_size="24KiB"), chance)
    for _ in range(4):
        log.send(500, frame_events=60)
        log.import_(chance.randint(1, 200))
    log.send(200, frame_events=20)
    assert len(log.server.segments()) > 5
    log.examine(rounds=40)


def test_queries_over_blocks_summaries_and_imports_agree_with_a_naive_evaluator(server, chance):
    log = Log(server, chance)
    log.send(2 * BLOCK + 100, frame_events=1500, is_plain=True)
    log.roll()
    log.send(300, frame_events=100)
    log.import_(BLOCK + 1000)
    log.send(BLOCK + 2000, frame_events=1500)
    assert [s["events"] for s in server.segments()] == [
        2 * BLOCK + 100, 300, BLOCK + 1000, BLOCK + 2000]
    server.await_sealing()
    first = (server.data / "segments" / server.segments()[0]["name"]).read_bytes()
    assert RECORD_SUMMARY in [kind for _, _, kind in records(first)]
    log.examine(rounds=6)

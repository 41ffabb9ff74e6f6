"""Timelines are those of a plain model, however the events are stored."""

import json
import math

import pytest

from query_data import time_text
from timeline_model import INT64_MAX, timeline
from wire import T0, numbered, store

ROUTE = "/api/v1/timeline"
INT64_MIN = -2**63
FILTERS = {
    "host=a": lambda event: event["host"] == "a",
    "kind!=span": lambda event: event["kind"] != "span",
    "dur>100ns": lambda event: event.get("dur", 0) > 100,
    "name=nothing": lambda event: False,
}


def event(kind, at, name="x", **fields):
    return {"kind": kind, "time": T0 + at, "name": name, "host": "web1", **fields}


def span(at, dur, name="x", **fields):
    return event("span", at, name, dur=dur, **fields)


def ask(server, start=None, end=None, **parameters):
    """The answer, with names in place of their indexes."""
    bounds = {name: time_text(ns) for name, ns in [("from", start), ("to", end)] if ns is not None}
    answer = server.get(ROUTE, **bounds, **parameters)
    names = answer.pop("names")
    used = set()
    for track in (track for lane in answer["lanes"] for track in lane["tracks"]):
        if "name" in track:
            track["name"] = [names[index] for index in track["name"]]
            used.update(track["name"])
    assert sorted(names) == sorted(used)
    return answer


def assert_agrees(server, events, questions):
    """Asks of the store as it is, and again once all is sealed."""
    def check():
        for question, answer in zip(questions, expected):
            got = ask(server, **question)
            got.pop("warnings", None)
            assert got == answer, question

    expected = [timeline(events, matches=FILTERS.get(question.get("q"), bool),
                         **{name: value for name, value in question.items() if name != "q"})
                for question in questions]
    check()
    server.stop()
    server.start().await_sealing()
    check()
    return expected


def in_frames(events, size):
    return [events[first:first + size] for first in range(0, len(events), size)]


def random_event(chance):
    kind = chance.choice(["span"] * 30 + ["mark", "counter", "sample"] * 8 + ["loss"])
    fields = {"host": chance.choice(["a", "a", "a", "b", ""]),
              "service": chance.choice(["shop", "shop", "shop", None]),
              "pid": chance.choice([7, 7, 7, 0, -1, None]),
              "tid": chance.choice([10, 10, 10, 9, None]),
              "thread": chance.choice(["main", "io", None])}
    if kind == "span" or chance.random() < (0.5 if kind == "sample" else 0.05):
        fields["dur"] = int(chance.choice([1, 10, 100, 3000, 3000, 20000]) * chance.random() ** 3)
    if kind == "span" and chance.random() < 0.02:
        fields["unfinished"] = True
    if chance.random() < 0.2:
        fields["attrs"] = {"async": chance.choice([True, True, False, 1, "true"])}
    if kind == "counter":
        fields["unit"] = chance.choice([None, None, "bytes", "ms"])
        fields["value"] = chance.choice(
            [chance.randint(-9, 9), chance.random(), 2.0, 2**62 + 1, -1e300, math.nan, math.inf])
    if kind == "loss":
        fields["value"] = chance.randint(0, 50)
    at = chance.randrange(0, 20000, chance.choice([1, 500]))
    return event(kind, at, chance.choice(["", "a", "a\0b", "é", 'z"']), **fields)


def random_question(chance):
    start = T0 + chance.randrange(-1000, 24000, chance.choice([1, 500]))
    question = {"start": start, "end": start + chance.choice([1, 500, 777, 5000, 30000]),
                "width": chance.choice([1, 7, 50, 400, 8192]), "limit": chance.choice([1, 5, 30]),
                "by": chance.choice(["thread", "thread", "process", "host"])}
    question = {name: value for name, value in question.items() if chance.random() < 0.8}
    return {**question, "q": chance.choice([*FILTERS, *[""] * 6])}


def test_random_timelines_agree_with_the_model_unsealed_mixed_and_sealed(world, chance):
    events = [random_event(chance) for _ in range(2500)]
    questions = [random_question(chance) for _ in range(50)]
    unsealed = world.server(data=world.path / "unsealed")
    store(unsealed, *in_frames(chance.sample(events, len(events)), 3))
    mixed = world.server(roll_size="16KiB")
    store(mixed, *in_frames(sorted(events, key=lambda event: event["time"]), 40))
    mixed.await_sealing()
    assert len(mixed.segments()) > 3
    for question in questions:
        assert ask(unsealed, **question) == ask(mixed, **question), question
    assert_agrees(mixed, events, questions)


def test_the_example_of_the_docs(server):
    where = {"service": "shop", "pid": 812, "tid": 815, "thread": "worker-2"}
    store(server, [span(-500, 3000, "GET /cart", **where), span(100, 1200, "query", **where),
                   span(1400, 40, "parse", **where), span(1500, 90, "parse", **where),
                   span(3000, 900, "flush", unfinished=True, **where), span(-500, 500, **where)])
    assert server.get(ROUTE, from_=time_text(T0), to=time_text(T0 + 4000), width=4) == {
        "from": time_text(T0), "to": time_text(T0 + 4000), "pixel": 1000, "events": 5, "lost": 0,
        "names": ["GET /cart", "query", "parse", "flush"],
        "lanes": [{"host": "web1", **where, "events": 5, "tracks": [
            {"kind": "span", "at": [-500, 100, 1500, 3000], "dur": [3000, 1200, 90, 900],
             "count": [1, 1, 2, 1], "name": [0, 1, 2, 3], "depth": [0, 1, 1, 0],
             "unfinished": [3]}]}]}


def test_spans_past_the_last_row_or_the_most_items_are_summarised(server, chance):
    nested = [span(n, 1000 - 2 * n, tid=1) for n in range(100)]
    crossing = [span(chance.randrange(1000), chance.randrange(400), tid=2) for _ in range(600)]
    waits = [event("sample", chance.randrange(1000), dur=chance.randrange(1, 900), tid=3)
             for _ in range(7000)]
    many = [span(n // 7, 1 + n % 5, tid=4, unfinished=n % 50 == 0) for n in range(7000)]
    events = nested + crossing + waits + many
    store(server, *in_frames(chance.sample(events, len(events)), 500))
    _, answer = assert_agrees(server, events, [{"width": 20}, {"end": T0 + 500, "width": 500}])
    assert [max(lane["tracks"][0]["depth"]) for lane in answer["lanes"][:2]] == [63, 63]


def test_titles_past_the_most_share_one_track(server, chance):
    events = [event(kind, chance.randrange(100), f"title {n}", tid=1, value=n, **more)
              for kind, more in [("counter", {}), ("sample", {}), ("sample", {"dur": 5})]
              for n in range(40) for _ in range(chance.randint(1, 3))]
    store(server, *in_frames(events, 20))
    answer, _ = assert_agrees(server, events, [{"width": 30}, {"limit": 1}])
    assert [len(lane["tracks"]) for lane in answer["lanes"]] == [33, 65]


def test_of_very_many_lanes_the_troubled_and_then_the_busiest_are_kept(server):
    events = [span(tid, 1, tid=tid) for tid in range(30000)]
    events += [span(0, 1, tid=20000), event("loss", 0, value=3, tid=40000),
               span(0, 1, tid=40001, unfinished=True)]
    store(server, *in_frames(events, 10000))
    answer = ask(server, limit=4)
    assert [lane["tid"] for lane in answer["lanes"]] == [0, 20000, 40000, 40001]
    assert (answer["more"], answer["events"], answer["lost"]) == (29998, 30003, 3)
    assert ask(server, by="host")["lanes"][0]["threads"] == 30002


def test_extreme_times_and_durations_do_not_overflow(server):
    events = [span(time - T0, dur) for time in (INT64_MIN, INT64_MIN + 1, -1, T0, INT64_MAX - 1)
              for dur in (0, INT64_MAX - 1, INT64_MAX)]
    events += [event("mark", INT64_MAX - T0), span(INT64_MAX - T0, INT64_MAX)]
    store(server, events, *([event("loss", 0, value=INT64_MAX)] for _ in range(2)))
    events += [event("loss", 0, value=INT64_MAX)] * 2
    ranges = [{}, {"start": INT64_MIN}, {"start": INT64_MAX - 5}, {"start": INT64_MAX},
              {"end": INT64_MIN + 1}, {"end": INT64_MIN}, {"start": -5, "end": INT64_MAX - 1}]
    assert_agrees(server, events, [{**bounds, "width": width, "by": by} for bounds in ranges
                                   for width in (1, 3, 8192) for by in ("thread", "host")])


def test_an_empty_range_or_store_has_no_lanes(server):
    assert ask(server) == {"pixel": 1, "events": 0, "lanes": [], "lost": 0}
    events = [span(0, 100), event("loss", 5, value=2)]
    store(server, events)
    assert "`from` is after `to`" in ask(server, T0 + 9, T0 + 1)["warnings"][0]
    assert_agrees(server, events, [{"start": T0 + 5, "end": T0 + 5}, {"start": T0 + 100},
                                   {"start": T0 + 9, "end": T0 + 1}, {"q": "name=nothing"}])


def test_a_missing_segment_is_a_loss_of_the_ranges_that_meet_it(world):
    server = world.server(roll_size="1KiB")
    store(server, *(numbered(10 * i, 10, padding=100, time=T0 + i * 1000) for i in range(5)))
    server.stop()
    sorted((server.data / "segments").iterdir())[2].unlink()
    server.start()
    answer = ask(server, T0 + 1500, T0 + 1600)
    assert answer["lost"] == 10
    assert answer["lanes"] == [{"events": 1, "tracks": [
        {"kind": "loss", "at": [0], "count": [1], "name": ["segment_corrupt"], "lost": [10]}]}]
    answer = ask(server, T0 + 3500)
    assert (answer["lost"], answer["events"]) == (0, 10)


def test_only_a_field_that_no_event_has_draws_a_warning(server):
    store(server, [span(0, 100, attrs={"status": 200})])
    assert "warnings" not in ask(server, T0 + 10, T0 + 20, q="status=200")
    assert "'statsu'" in ask(server, T0 + 10, T0 + 20, q="statsu=200")["warnings"][0]


def test_long_names_are_cut_between_characters(server):
    events = [event(kind, n, "x" * n + "€" * 80000, dur=1, value=1)
              for kind in ("span", "counter") for n in range(3)]
    store(server, events)
    [answer] = assert_agrees(server, events, [{}])
    names = answer["lanes"][0]["tracks"][0]["name"]
    assert [len(name.encode()) for name in names] == [1023, 1024, 1022]


def test_memory_goes_to_what_is_shown_and_is_limited(world):
    server = world.server(query_memory="8MiB")
    # Each is the longest so far, and so stands for the pixel for a while.
    store(server, *in_frames([span(n, n, f"{n:01000}") for n in range(20000)], 2000))
    [lane] = ask(server, T0, T0 + 10**6, width=10)["lanes"]
    assert lane["tracks"][0]["name"] == [f"{19999:01000}"]
    store(server, [event("mark", -1, tid=tid) for tid in range(2000)])
    status, body = server.request(ROUTE, width=8192, limit=2000)
    message = json.loads(body)["error"]["message"]
    assert status == 400 and "--query-memory" in message and "`width`" in message


@pytest.mark.parametrize("width, pids", [(100, 20), (1000, 15)])
def test_counters_fit_the_memory_if_sparse_and_if_each_worker_meets_them(world, width, pids):
    server = world.server(query_memory="8MiB")
    readings = [event("counter", 10 * n, f"counter {k}", pid=pid, value=n)
                for pid in range(pids) for k in range(20) for n in range(100)]
    for _ in range(4):
        store(server, readings)
    lanes = ask(server, T0, T0 + 1000, width=width)["lanes"]
    assert {tuple(track["count"]) for lane in lanes for track in lane["tracks"]} == {(4,) * 100}


@pytest.mark.parametrize("parameters, message", [
    ({"width": 0}, "width is '0'; it must be from 1 to 8192"),
    ({"width": 8193}, "width is '8193'; it must be from 1 to 8192"),
    ({"limit": "all"}, "limit is 'all'; it must be from 1 to 2000"),
    ({"limit": 2001}, "limit is '2001'; it must be from 1 to 2000"),
    ({"by": "name"}, "by is 'name'; it must be thread, process or host"),
    ({"from": "soon"}, "from: 'soon' is not a time"),
    ({"to": "late"}, "to: 'late' is not a time"),
    ({"q": "dur>"}, "column"),
    ({"step": "1s"}, "step"),
])
def test_a_bad_parameter_is_refused_by_name(server, parameters, message):
    status, body = server.request(ROUTE, **parameters)
    assert status == 400 and message in json.loads(body)["error"]["message"]

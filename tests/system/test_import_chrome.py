"""Chrome traces become spans, marks and counters."""

import gzip
import json
import os
import random
import time

import pytest

from harness import SANITIZED, memory_kib
from importing import chrome_spans, load, post, refusal, skips, stored_spans, totals
from scenarios import nanoseconds
from test_import import awkward_event, canonical, export
from wire import T0, store

AT = "2027-01-15T08:00:00Z"


def entry(ph, name, ts, **more):
    return {"ph": ph, "name": name, "ts": ts, "pid": 1, "tid": 2, **more}


def trace(*entries, **more):
    return json.dumps({"traceEvents": entries, **more} if more else entries,
                      ensure_ascii=False).encode()


def outline(server):
    return [(e["name"], nanoseconds(e) - T0, e.get("dur")) for e in server.events()]


def test_an_event_keeps_its_args_and_takes_names_that_come_later(server):
    args = {"n": 2**63 - 1, "huge": 2**64, "x": 0.1, "yes": True, "none": None, "s": 'é"\n',
            "deep": {"a": [1, {"b": None}, "]"], "c": {}}, "empty": []}
    load(server, trace(
        entry("X", "work", 1.0015, dur=2.5, cat="a,b", args=args),
        entry("M", "thread_name", 0, args={"name": "main"}),
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Browser"}}), at=AT)
    assert server.events() == [{
        "time": "2027-01-15T08:00:00.000000000Z", "kind": "span", "name": "work", "dur": 2500,
        "category": "a,b", "service": "Browser", "pid": 1, "tid": 2, "thread": "main", "attrs": {
            "n": 2**63 - 1, "huge": str(2**64), "x": 0.1, "yes": True, "s": 'é"\n',
            "deep": '{"a":[1,{"b":null},"]"],"c":{}}', "empty": "[]"}}]


def test_begins_and_ends_pair_by_time_and_thread_and_the_rest_is_told(server):
    answer = load(server, trace(
        entry("E", "", 9, args={"b": 2, "c": 3}), entry("E", "inner", 4), entry("E", "stray", 12),
        entry("B", "outer", 0, args={"a": 1, "b": 1}), entry("B", "inner", 3),
        entry("B", "other", 1, tid=3), entry("X", "open", 2), entry("i", "late", 50, pid=7),
        entry("s", "flow", 1), entry("X", "bad", "soon"), {"ph": "X"}, 5, {}), at=AT)
    assert outline(server) == [("outer", 0, 9000), ("other", 1000, 11000), ("open", 2000, 10000),
                               ("inner", 3000, 1000), ("late", 50000, None)]
    assert [e["name"] for e in server.events("unfinished=true")] == ["other", "open"]
    assert server.events("name=outer")[0]["attrs"] == {"a": 1, "b": 2, "c": 3}
    assert answer["skipped"] == 5 and [
        (skip["cause"], skip["first"]) for skip in answer["skipped_by_cause"]] == [
        ("flow events (s, t, f)", "entry 9"),
        ("events whose ts or dur is no number of microseconds that fits", "entry 10"),
        ("events without a time (ts)", "entry 11"), ("entries that are not objects", "entry 12"),
        ("ends of spans that never began", "entry 3")]


def test_names_pair_entries_that_share_a_time_in_whatever_order_they_come(server, chance):
    spans = [("outer", 0, 9), ("a", 0, 5), ("instant", 5, 0), ("b", 5, 4), ("inner", 7, 2)]
    entries = [entry(phase, name, start + length * (phase == "E"), tid=tid)
               for name, start, length in spans for phase in "BE" for tid in range(200)]
    entries += [entry(phase, "async", 9, id=n) for phase in "be" for n in range(200)]
    chance.shuffle(entries)
    assert load(server, trace(*entries), at=AT)["skipped"] == 0
    assert sorted(outline(server)) == sorted(
        200 * [(name, 1000 * start, 1000 * dur) for name, start, dur in [*spans, ("async", 9, 0)]])


def test_async_spans_pair_by_id_across_threads_and_processes(server):
    answer = load(server, trace(
        entry("b", "a", 0, id="0x1"), entry("b", "a", 1, id=2), entry("b", "nested", 2, id="0x1"),
        entry("n", "step", 3, id="0x1"), entry("e", "a", 4, id="0x1", tid=9),
        entry("e", "", 5, id="0x1"), entry("e", "a", 6, id=2, cat="other"),
        entry("S", "old", 7, id=2), entry("F", "old", 9, id=2, pid=5),
        entry("b", "local", 10, id2={"local": "1"}), entry("e", "local", 11, id2={"local": "1"},
                                                           pid=5),
        entry("b", "twin", 12, id=3), entry("b", "twin", 13, id=3, pid=5),
        entry("e", "twin", 15, id=3), entry("e", "twin", 19, id=3, pid=5)), at=AT)
    assert outline(server) == [
        ("a", 0, 4000), ("a", 1000, 14000), ("nested", 2000, 3000), ("step", 3000, None),
        ("old", 7000, 2000), ("local", 10000, 5000), ("twin", 12000, 3000), ("twin", 13000, 6000)]
    assert totals(server, "async=true")[0] == 7 and totals(server, "unfinished=true")[0] == 2
    assert skips(answer) == {"ends of spans that never began": 2}


def test_a_counter_gives_an_event_for_each_series(server):
    answer = load(server, trace(
        entry("C", "pets", 0, args={"cats": 2, "dogs": "1.5", "name": "x"}),
        entry("C", "depth", 1, args={"value": -3}, id=7)))
    assert [(e["kind"], e["name"], e["value"], e.get("attrs")) for e in server.events()] == [
        ("counter", "pets.cats", 2, None), ("counter", "pets.dogs", 1.5, None),
        ("counter", "depth", -3, {"chrome.id": "7"})]
    assert skips(answer) == {"counter series without a number": 1}
    wide = entry("C", "wide", 0, args={f"series {n}": n for n in range(50_000)})
    assert "past 512KiB" in str(skips(load(server, trace(wide))))


def test_places_and_times_may_be_strings(server):
    load(server, trace(entry("X", "a", "1e3", dur="2", pid="Spans", tid="stream 7"),
                       entry("X", "b", 1001, dur=1, pid="8", tid=9.0)), at=AT)
    assert [[e.get(key) for key in ("service", "thread", "pid", "tid")]
            for e in server.events()] == [["Spans", "stream 7", None, None], [None, None, 8, 9]]
    assert outline(server) == [("a", 0, 2000), ("b", 1000, 1000)]


def test_a_trace_lies_where_it_says_or_else_ends_now(server):
    def start(*entries, **more):
        at = {"at": more.pop("at")} if "at" in more else {}
        return nanoseconds({"time": load(server, trace(*entries, **more), **at)["first_time"]})

    before = time.time_ns()
    assert before <= start(entry("X", "a", 5e9, dur=60e6)) + 60 * 10**9 <= time.time_ns()
    exact = b'[{"ph":"i","name":"a","ts":1800000000000000.123}]'
    assert load(server, exact)["first_time"] == "2027-01-15T08:00:00.000000123Z"
    assert start(entry("i", "a", 2), baseTimeNanoseconds=T0) == T0 + 2000
    assert start(entry("i", "a", 2), beginningOfTime=T0 // 1000) == T0 + 2000
    assert start(entry("i", "a", 2), beginningOfTime=1, at=AT) == T0
    assert "2262" in refusal(server, trace(entry("i", "a", -9e15), entry("i", "a", 9e15)))


def test_a_trace_as_people_save_it_imports_like_a_clean_one(server):
    entries = [entry("B", "café au lait", 0), entry("E", "café au lait", 5)]
    rows = ",\n".join(json.dumps(each, ensure_ascii=False) for each in entries)
    pretty = json.dumps({"note": "x" * 200, "traceEvents": entries}, indent=8)
    texts = [f"[{rows}]", f"[\n{rows}", f"[{rows},\n", f"[{rows},\n]\n", f"[{rows},{{}}]", pretty,
             "\ufeff" + pretty.replace("\n", "\r\n"), "\n" * 300 + pretty + "\n\n",
             f'{{"traceEvents":[{rows},\n],"more":[]}}', f'{{"a":[1],"traceEvents":[{rows},']
    files = [text.encode() for text in texts]
    for file in files + [gzip.compress(files[1])] + [[bytes([b]) for b in f] for f in files[3::4]]:
        assert load(server, file, at=AT)["skipped"] == 0, file
    assert outline(server) == [("café au lait", 0, 5000)] * 13
    assert "cut short after entry 2" in load(server, files[-1])["warnings"][0]
    assert "not UTF-8" in load(server, texts[0].encode("latin-1"))["warnings"][0]


def test_a_cut_or_foreign_file_is_refused_with_the_place_and_the_cause(server):
    whole = json.dumps({"traceEvents": [entry("i", "a", 0)] * 2}, indent=1).encode()
    for file, words in [
        (whole[:-1], "line 18, byte 174: the file is cut short"),
        (b'[{"ph":"i","ts":1},\n{"ph":"i","na', "line 2, byte 33: the file is cut short"),
        (b'[{"ph":"i","ts":1}\n{"ph":"i"}]', "line 2, byte 20: not valid JSON"),
        (b'[{"ph":"i","ts":1,"args":{"x":NaN}}]', "in quotes"),
        (b'{"name":"run","traceEvents":[]}', "give the format"), (b'[{},"ab', "not valid JSON"),
        (b'{"a":[1,],"traceEvents":[]}', "byte 9: not valid JSON"),
        (b'[{"ph":"i","ts":1},] x', "byte 22: not valid JSON"), (whole + whole, "line 18"),
        (json.dumps({"nodes": [], "samples": [1]}, indent=1).encode(), "no array `traceEvents`"),
        (b"[" * 10**7, "byte 257: the JSON is nested more than 256 deep"),
        (b'[{"args":' + b'{"a":' * 10**6, "nested more than 256 deep"),
        (gzip.compress(b'[{"name":"') + gzip.compress(b"x" * 2**20) * 5000, "200 times its size"),
        ([b'[{"name":"'] + [b"x" * 2**20] * 70, "a string is past the limit of 64MiB"),
    ]:
        assert words in refusal(server, file), file[:60]
    assert server.events() == []


def test_an_event_that_is_too_large_is_cut_and_says_so(server):
    answer = load(server, b"[" + b",".join([
        trace(entry("i", "long", 0, args={"a": "é" * 10**6, "b": 1}))[1:-1],
        trace(entry("i", "many", 1, args={str(n): n for n in range(10**5)}))[1:-1],
        b'{"ph":"i","name":"bad","ts":2,"args":{"a":"%s"}}' % (b"\xff" * 200_000),
        b'{"ph":"i","name":"fits","ts":3,"args":{"a":"\xff%s"}}' % (b"x" * 200_000)]))
    long, many, bad, fits = (event["attrs"] for event in server.events())
    assert long == {"a": "é" * 2**15, "b": 1, "tailrace.truncated": True}
    assert many["tailrace.truncated"] and many["1000"] == 1000 and bad["a"] == "\ufffd" * 2**16
    assert len(fits["a"]) == 200_001 and "tailrace.truncated: 3" in answer["warnings"][0]


def shuffled_trace(count):
    """About 1 KiB to each entry, so that it is sorted in several runs."""
    rng = random.Random(count)
    entries = []
    for n in range(count):
        more = {"tid": n % 7, "args": {"pad": "x" * 1000}}
        entries += [entry("B", f"n{n % 13}", 10 * n, **more),
                    entry("E", "", 10 * n + rng.randrange(1, 70), **more)]
    rng.shuffle(entries)
    return trace(*entries)


def test_a_trace_larger_than_its_memory_pairs_as_well(server):
    file = shuffled_trace(75_000)
    assert load(server, file)["events"] == 75_000
    assert stored_spans(server) == chrome_spans(file)
    assert SANITIZED or memory_kib(server.pid, "VmHWM") < 100 << 10
    assert not any("deleted" in os.readlink(f"/proc/{server.pid}/fd/{fd}")
                   for fd in os.listdir(f"/proc/{server.pid}/fd") if os.path.isfile(
                       f"/proc/{server.pid}/fd/{fd}"))


@pytest.mark.root
def test_without_room_to_sort_a_trace_is_refused(world):
    file = shuffled_trace(20_000)
    assert "raise --keep-size" in refusal(world.server(keep_size="8MiB", roll_size="1MiB"), file)
    server = world.server(data=world.tmpfs("small", "4m") / "data")
    status, answer = post(server, file)
    assert status == 500 and "No space" in answer["error"]["message"]
    assert load(server, trace(entry("i", "a", 0)))["events"] == len(server.events()) == 1


def test_our_own_args_make_no_event_that_lacks_what_its_kind_needs(server):
    load(server, json.dumps({"otherData": {"version": "Tailrace 9"}, "traceEvents": [
        entry("i", "a", 0, args={"tailrace.kind": kind, **more}) for kind, more in
        [("span", {}), ("counter", {}), ("loss", {"tailrace.value": -5})]]}).encode())
    assert [event["kind"] for event in server.events()] == ["mark"] * 3


def test_our_own_args_stay_attributes_unless_they_are_as_we_write_them(server):
    odd = {"tailrace.stack": "12", "tailrace.spans": '["a",{"b":1}]', "tailrace.id": "12",
           "tailrace.trace": "x" * 16 + "1" * 16, "tailrace.value": "inf"}
    load(server, json.dumps({"otherData": {"version": "Tailrace 9"},
                             "traceEvents": [entry("i", "a", 0, args=odd)]}).encode())
    [event] = server.events()
    assert event["attrs"] == odd
    assert not {"stack", "spans", "id", "trace", "value"} & set(event)


def test_our_own_export_imports_as_the_same_events(world, server):
    rng = random.Random(1)
    events = [awkward_event(rng) for _ in range(500)]
    for n, event in enumerate(events):
        event["time"] = T0 + n * 1001
        event["frames"] = [{"function": each["function"]} for each in event.get("frames", [])]
        # An export has one name for a thread.
        event.update({"thread": str(event["tid"])} if "tid" in event else {})
        event.update({"dur": rng.randrange(10**6)} if "dur" in event else {})
    store(server, events, [{"kind": "sample", "name": "cpu", "time": T0 - 1, "value": 10**6,
                            "unit": "nanoseconds", "frames": [{"function": "main"}]}])
    copy = world.server(data=world.path / "copy")
    answer = load(copy, server.request("/api/v1/export", format="chrome")[1])
    assert (answer["events"], answer["skipped"]) == (501, 0)
    ours, theirs = (sorted(canonical(json.loads(line)) for line in export(one).splitlines())
                    for one in (server, copy))
    assert ours == theirs

"""A rule's histogram says what a query over the same events does, whatever happens meanwhile."""

import bisect
import collections
import contextlib
import json
import math
import re
import shutil
import stat
import struct
import threading
import time

import pytest
import xxhash

from disks import Disk, take_room
from harness import wait_for
from query_checks import Examiner
from query_data import Story, as_json
from query_model import Model, is_number
from scrape import Page
from wire import T0, Link, numbered, records, store

DURATIONS = "tailrace_rule_duration_seconds"
VALUES = "tailrace_rule_value"
UNMEASURED = "tailrace_rule_unmeasured_events_total"


def send(server, method, path, body=None, **keywords):
    with contextlib.closing(server.connection()) as connection:
        connection.request(method, "/api/v1/rules" + path, body, **keywords)
        response = connection.getresponse()
        return response.status, json.load(response)


def post(server, settings):
    return send(server, "POST", "", json.dumps(settings))


def add(server, name, **settings):
    assert post(server, {"name": name, **settings}) == (200, {"name": name, **settings})


def listed(server):
    return server.get("/api/v1/rules")["rules"]


def spans(count, **fields):
    return [{"kind": "span", "name": "work", "time": T0, "dur": 1000, **fields}] * count


def settled(server):
    """On a loaded machine the rules may be behind for longer than a scrape waits."""
    def scrape():
        page = Page(server)
        return page if not any(lag for _, lag in page.series("tailrace_rule_lag_events")) else None

    return wait_for(scrape, "the rules to catch up")


def count(server, rule):
    return settled(server).total(DURATIONS + "_count", rule=rule)


def without(labels, *names):
    return frozenset(pair for pair in labels.items() if pair[0] not in names)


def counts_by_labels(page, rule):
    return {without(labels, "rule"): value
            for labels, value in page.series(DURATIONS + "_count", rule=rule)}


def buckets(page, family, rule):
    return {labels["le"]: value for labels, value in page.series(family + "_bucket", rule=rule)}


# Counting.

FILTERED = ["name", "kind", "dur", "value", "host", "service", "status", "size", "version", "zone",
            "stack", "flight", "time", "user", "cached"]
GROUPED = ["name", "kind", "host", "pid", "status", "version", "labels.zone", "`user agent`",
           "attrs.host", "cached", "thread", "unfinished", "odd", "user"]


def assert_rule_agrees(server, page, model, settings, filter_):
    name, of = settings["name"], settings["of"]
    family = DURATIONS if of == "dur" else VALUES
    positions = filter_.select(model)
    stats = server.get("/api/v1/stats", q=settings["q"], of=of)["groups"][0]

    def total(metric):
        return sum(value for _, value in page.series(metric, rule=name))

    assert total(family + "_count") == stats["measured"], settings
    assert total(family + "_count") + total(UNMEASURED) == stats["count"] == len(positions)
    numbers = [values[0] for values in map(model.column(of).__getitem__, positions)
               if values and is_number(values[0]) and math.isfinite(values[0])]
    scale = 10**9 if of == "dur" else 1
    assert total(family + "_sum") * scale == pytest.approx(
        stats.get("sum", 0), abs=1e-12 * sum(map(abs, numbers))), settings

    numbers.sort()
    below = collections.Counter()
    for labels, value in page.series(family + "_bucket", rule=name):
        below[float(labels["le"])] += value
    for bound, value in below.items():
        exact = round(bound * scale) if of == "dur" and bound < math.inf else bound
        assert value == bisect.bisect_right(numbers, exact), (settings, bound)

    columns = [model.keys(field) for field in settings["by"]]
    groups = collections.Counter(tuple(keys[p] for keys in columns) for p in positions)
    sizes = collections.Counter()
    for labels, value in page.series(family + "_count", rule=name) + page.series(UNMEASURED,
                                                                                 rule=name):
        sizes[without(labels)] += value
    own = [size for labels, size in sizes.items() if size and ("overflow", "true") not in labels]
    assert len(own) == min(len(groups), settings["max_series"]), settings
    assert not collections.Counter(own) - collections.Counter(groups.values()), settings


def test_rules_agree_with_statistics_through_sealing_imports_and_restarts(world, chance):
    story = Story(chance)
    parts = [(story.tell(size, is_for_import=is_import), is_import)
             for size, is_import in [(1500, False), (300, True), (1500, False), (20000, True),
                                     (1000, False), (1000, False)]]
    model = Model([event for events, _ in parts for event in events])
    examiner = Examiner(chance, model, [T0])
    server = world.server(roll_size="16KiB")
    rules = []
    for number in range(24):
        filter_ = examiner.filter(FILTERED)
        settings = {"name": f"r{number}", "q": str(filter_),
                    "by": chance.sample(GROUPED, chance.randint(0, 3)),
                    "of": chance.choice(["dur", "dur", "value", "size", "ratio", "odd", "status"]),
                    "max_series": chance.choice([1, 5, 60])}
        if settings["of"] != "dur" and chance.random() < 0.5:
            settings["buckets"] = [-2.5, -1, 0, 0.1, 200, 1000.5, 1001, 1002, 1003, 2**53]
        add(server, **settings)
        rules.append((settings, filter_))

    for events, is_import in parts:
        if is_import:
            server.import_events(map(as_json, events))
        else:
            sent = [{"host": "", **event} for event in events]
            store(server, *(sent[at:at + 100] for at in range(0, len(sent), 100)))
        if chance.random() < 0.5:
            Page(server)
        chance.choice([server.kill, server.kill, server.stop])()
        server.start()
    page = settled(server).check()
    for settings, filter_ in rules:
        assert_rule_agrees(server, page, model, settings, filter_)

    # Without its counts it reads the whole log again, by now from sealed blocks.
    server.await_sealing()
    server.stop()
    (server.data / "rules.counts").unlink()
    page = settled(server.start())
    for settings, filter_ in rules:
        assert_rule_agrees(server, page, model, settings, filter_)


def test_a_rule_counts_from_its_creation_even_inside_a_sealed_block(server):
    store(server, spans(5))
    before = time.time()
    add(server, "early")
    assert count(server, "early") == 0
    store(server, spans(7, time=0))
    add(server, "late")
    store(server, spans(11))
    for _ in range(2):
        assert (count(server, "early"), count(server, "late")) == (18, 11)
        started = Page(server).total("tailrace_rule_start_timestamp_seconds", rule="early")
        assert before <= started <= time.time()
        server.stop()
        server.start().await_sealing()
        server.stop()
        (server.data / "rules.counts").unlink()
        server.start()


def test_a_scrape_shows_all_that_was_acknowledged_or_says_how_much_it_lacks(server):
    add(server, "all")
    lags = []
    with Link(server) as link:
        for sent in range(10, 310, 10):
            link.store(spans(10))
            page = Page(server)
            lags.append(page.total("tailrace_rule_lag_events"))
            assert page.total(DURATIONS + "_count") + lags[-1] == sent
    assert lags.count(0) > len(lags) / 2


def test_counts_never_drop_or_double_when_the_server_is_killed_under_load(world, chance):
    server = world.server(roll_size="8KiB")
    add(server, "all", by=["name"])
    store(server, spans(1))
    shown = 0
    for _ in range(6):
        with Link(server) as link:
            for _ in range(chance.randint(2, 40)):
                link.up(frame=link.source.frame(spans(50)))
                if chance.random() < 0.2:
                    shown = Page(server).total(DURATIONS + "_count")
            server.kill()
        first = Page(server.start()).total(DURATIONS + "_count")
        stored = server.get("/api/v1/stats")["groups"][0]["count"]
        assert shown <= first <= stored == count(server, "all")


def test_bounds_are_inclusive_and_exact(server):
    add(server, "time", q="kind=span", buckets=[0, "1ns", "0.3s", "1h"])
    add(server, "number", q="kind=counter", of="value", buckets=[-1.5, 0, 0.1, 2**53])
    add(server, "default", q="kind=span")
    values = [-2**63, -2, -1.5, -1, -0.0, 0.1, math.nextafter(0.1, 1), 2**53, 2**53 + 1, 2**63 - 1]
    store(server, [*(spans(1, dur=dur)[0] for dur in [0, 1, 2, 3 * 10**8, 3 * 10**8 + 1, 2**62]),
                   *({"kind": "counter", "value": value} for value in values + [math.nan])])
    page = settled(server).check()
    assert buckets(page, DURATIONS, "time") == {
        "0": 1, "1e-09": 2, "0.3": 4, "3600": 5, "+Inf": 6}
    assert buckets(page, VALUES, "number") == {
        "-1.5": 3, "0": 5, "0.1": 6, "9007199254740992": 8, "+Inf": 10}
    assert page.total(UNMEASURED, rule="number") == 1
    bounds = [float(bound) for bound in buckets(page, DURATIONS, "default")][:-1]
    assert (bounds[0], bounds[-1], len(bounds)) == (1e-6, 60, 79)
    assert max(high / low for low, high in zip(bounds, bounds[1:])) < 1.334


def test_what_retention_and_damage_took_first_is_counted_as_missed(world):
    server = world.server(roll_size="1KiB", keep_size="128KiB")
    add(server, "all", of="value")
    server.stop()
    shutil.move(server.data / "rules", world.path)
    store(server.start(), *(numbered(first, 10, padding=400) for first in range(0, 600, 10)))
    server.stop()
    sorted((server.data / "segments").glob("*.seg"))[-3].unlink()
    shutil.move(world.path / "rules", server.data)
    page = settled(server.start())
    missed = page.total("tailrace_rule_missed_events_total")
    assert page.total(VALUES + "_count") == len(server.events("kind=counter")) == 600 - missed
    assert missed > 10 and page.total(UNMEASURED) == 0


def test_a_slow_filter_shows_as_lag_and_can_be_deleted(server):
    add(server, "quick")
    add(server, "slow", q=" or ".join(f'text=~"(a+)+b{n}$"' for n in range(400)))
    store(server, [spans(1, attrs={"text": f"{'a' * 40}-b{n}{'0123456789' * 2}"})[0]
                   for n in range(2000)])
    assert Page(server).total("tailrace_rule_lag_events", rule="slow") == 2000
    assert send(server, "DELETE", "/slow")[0] == 200
    assert count(server, "quick") == 2000


# Labels and caps.

def test_fields_become_valid_labels(server):
    names = {"http.route": "http_route", "le": "field_le", "job": "field_job", "__x": "field___x",
             "userId": "user_id", "`2 é`": "field_2___", "attrs.host": "attrs_host", "host": "host"}
    add(server, "names", by=list(names))
    attrs = {field.strip("`").removeprefix("attrs."): "x" for field in names}
    store(server, spans(1, attrs=attrs, host="x"))
    assert counts_by_labels(settled(server).check(), "names") == {
        frozenset((name, "x") for name in names.values()): 1}


def test_different_values_get_different_series(server):
    values = [200, 200.0, "200", "200.0", True, "true", "", "null", '""', 'a"} 1\nfake{b="\\', "é",
              "\x1b[2J", "\x00", "\x01", "\r", "\x9b", "é" * 64, "é" * 64 + "1", "é" * 64 + "2",
              "x" * 50000]
    add(server, "values", by=["status"])
    store(server, spans(100), *(spans(number, attrs={"status": value})
                                for number, value in enumerate(values, 1)))
    page = settled(server).check()
    labels = {size: dict(pairs) for pairs, size in counts_by_labels(page, "values").items()}
    assert set(labels) == {*range(1, len(values) + 1), 100}
    assert [labels[size] for size in (100, 1, 3, 7)] == [
        {}, {"status": "200"}, {"status": "200", "quoted": "status"}, {"quoted": "status"}]
    assert [labels[size]["status"] for size in (8, 9, 10, 11, 17)] == [*values[7:11], values[16]]
    assert max(len(one.get("status", "").encode()) for one in labels.values()) < 160


def test_past_the_cap_the_rest_is_summed_in_one_series(server):
    add(server, "capped", by=["name"], max_series=2)
    store(server, *(spans(number, name=f"n{number}") for number in range(1, 6)))
    settled(server)
    server.kill()
    store(server.start(), spans(10, name="n2"), spans(100, name="n3"))
    page = settled(server).check()
    assert counts_by_labels(page, "capped") == {
        without({"name": "n1"}): 1, without({"name": "n2"}): 12, without({"overflow": "true"}): 112}
    assert page.total("tailrace_rule_overflow_events_total") == 112
    assert page.total("tailrace_rule_series") == page.total("tailrace_rule_max_series") == 2


def test_the_page_has_a_cap_that_no_rule_takes_alone_and_deleting_one_makes_room(server):
    def series(name):
        pattern = rb'tailrace_rule_series{rule="%s"} (\d+)' % name.encode()
        return int(re.search(pattern, text)[1])

    def page():
        text = server.request("/metrics")[1]
        return not re.search(rb"lag_events{.*} [1-9]", text) and text

    for name in ["first", "second", "third"]:
        add(server, name, by=["value"], max_series=10000)
        store(server, [{**event, "dur": 1} for event in numbered(0, 10000)])
        text = wait_for(page)
    assert 16 << 20 < len(text) < 32 << 20
    assert 10000 > series("first") > series("second") > series("third") > 100
    before = series("third")
    send(server, "DELETE", "/first")
    store(server, [{**event, "dur": 1} for event in numbered(0, 10000)])
    text = wait_for(page)
    assert series("third") > before


def test_there_is_a_cap_on_rules_also_when_they_are_posted_at_once(server):
    statuses = []
    threads = [threading.Thread(target=lambda n=n: statuses.append(
        post(server, {"name": f"r{n}"})[0])) for n in range(104)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert collections.Counter(statuses) == {200: 100, 400: 4}
    assert "100 rules" in post(server, {"name": "more"})[1]["error"]["message"]
    add(server, listed(server)[0]["name"], q="dur>1s")
    assert len(settled(server).series(DURATIONS + "_count")) == 100


# The routes.

def test_a_wrong_rule_is_refused_with_the_cause(server):
    for settings, words in [
        ({"name": None}, "name must be a string"), ({"name": ""}, "name is ''"),
        ({"name": "a/b"}, "name is 'a/b'"), ({"name": ".."}, "not start with"),
        ({"name": "a" * 65}, "1 to 64"), ({"name": "a\0b"}, "NUL"),
        ({"q": "dur>5"}, "q: "), ({"q": 5}, "q must be a string"), ({"q": "a=1\0 b=2"}, "NUL"),
        ({"by": "name"}, "by must be a list"), ({"by": [1]}, "must be a string"),
        ({"by": ["name,host"]}, "comma"), ({"by": [""]}, "missing"), ({"by": ["stack"]}, "stack"),
        ({"by": ["a.b", "a_b"]}, "both be the label 'a_b'"), ({"by": ["name"] * 2}, "both"),
        ({"by": list("abcdefghi")}, "at most 8"), ({"of": "name"}, "dur, value or an attribute"),
        ({"buckets": []}, "list of upper bounds"), ({"buckets": [5]}, "unit"),
        ({"buckets": ["1s", "1000ms"]}, "ascend"), ({"buckets": ["-1s"]}, "buckets[0]"),
        ({"of": "value", "buckets": [1, "2s"]}, "buckets[1]: must be a number"),
        ({"of": "value", "buckets": [1e19]}, "1e18"),
        ({"of": "value", "buckets": list(range(201))}, "at most 200"),
        ({"max_series": 1.5}, "max_series"), ({"filter": "a=1"}, "unknown member 'filter'"),
    ]:
        status, answer = post(server, {"name": "x", **settings})
        assert status == 400 and words in answer["error"]["message"], (settings, answer)
    for body, words in [
        (b"", "empty"), (b"{}", "'name' is missing"), (b"[]", "object"), (b"name=x", "JSON"),
        (b'{"name":"x"', "JSON"), (b'{"name":"x","name":"y"}', "twice"),
        (b'{"name":"x"}{"name":"y"}', "the body"), (b'{"name":"\xff"}', "UTF-8"),
        ('{"name":"x"}'.encode("utf-16"), "UTF-16"), (b" " * 65537, "64KiB"),
        (iter([b" " * 40000] * 2), "64KiB"), (b"[" * 5000, "the body"),
    ]:
        status, answer = send(server, "POST", "", body)
        assert status == 400 and words in answer["error"]["message"], (body, answer)
        assert "line" not in answer["error"]["message"], "that advice is for NDJSON"
    assert listed(server) == [] and not (server.data / "rules").exists()


def test_a_body_is_taken_as_people_save_and_send_it(server):
    body = b'\xef\xbb\xbf{\r\n "name": "saved",\r\n "q": "name=\\"\\u00e9\\""\r\n}\r\n'
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for sent in [body, (body[at:at + 2] for at in range(0, len(body), 2))]:
        assert send(server, "POST", "", sent, headers=form) == (
            200, {"name": "saved", "q": 'name="é"'})


def test_a_body_that_never_ends_adds_nothing_and_holds_up_no_stop(server):
    for stays in (False, True):
        connection = server.connection()
        connection.request("POST", "/api/v1/rules", b'{"name":"x"}', {"Content-Length": "20"})
        if not stays:
            connection.close()
        assert listed(server) == []
    server.stop()
    connection.close()
    assert listed(server.start()) == []


def test_the_list_is_what_was_given_after_a_kill_too(server):
    given = [{"name": "a.B-1", "buckets": ["1000ms", "1.5m"], "by": [" name"], "q": " dur>1s"},
             {"max_series": 7, "name": "b", "of": "value", "buckets": [1.0, 2]}, {"name": "c"}]
    for settings in reversed(given):
        add(server, **settings)
    before = server.get("/api/v1/rules")
    server.kill()
    assert server.start().get("/api/v1/rules") == before
    assert before["rules"] == given and list(before["created"]) == ["a.B-1", "b", "c"]
    assert send(server, "DELETE", "/b") == (200, {"deleted": "b"})
    assert not Page(server).series("tailrace_rule_series", rule="b")
    server.kill()
    assert listed(server.start()) == [given[0], given[2]]
    assert send(server, "DELETE", "/b")[1]["error"]["code"] == "not_found"


def test_the_same_meaning_keeps_the_counts_and_another_starts_afresh(server):
    add(server, "x", buckets=["1s"])
    store(server, spans(3))
    add(server, "x", buckets=["1s"])
    add(server, "x", of="dur", by=[], q="", buckets=["1000ms"])
    assert count(server, "x") == 3 and listed(server)[0]["buckets"] == ["1000ms"]
    add(server, "x", buckets=["2s"])
    server.kill()
    store(server.start(), spans(2))
    assert count(server, "x") == 2
    send(server, "DELETE", "/x")
    add(server, "x", buckets=["2s"])
    assert count(server, "x") == 0


# The files.

@pytest.fixture
def stopped(server):
    """Its rules a and b have counted 3 events."""
    add(server, "a")
    add(server, "b")
    store(server, spans(3))
    server.stop()
    return server


def verdicts(server):
    result = server.world.tailrace("verify", server.data, "--json", check=False)
    return {line["name"]: line["ok"] for line in map(json.loads, result.stdout.splitlines())}


@pytest.mark.parametrize("name", ["rules", "rules.counts"])
@pytest.mark.parametrize("harm", ["cut", "changed"])
def test_a_damaged_file_is_named_and_kept_and_the_rest_goes_on(stopped, name, harm):
    path = stopped.data / name
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and verdicts(stopped)[name]
    data = path.read_bytes()
    damaged = data[:records(data)[-1][0]] if harm == "cut" else data[:-1] + bytes([data[-1] ^ 1])
    path.write_bytes(damaged)
    assert not verdicts(stopped)[name]

    store(stopped.start(), spans(2))
    aside, = stopped.data.glob(name + ".damaged-*")
    assert aside.read_bytes() == damaged and aside.name in stopped.log()
    page = settled(stopped)
    assert page.total("tailrace_rules_damaged_files") == 1
    counts = {labels["rule"]: value for labels, value in page.series(DURATIONS + "_count")}
    assert counts == ({"a": 5} if name == "rules" else {"a": 5, "b": 2})
    assert verdicts(stopped)[name]


@pytest.mark.parametrize("name", ["rules", "rules.counts"])
def test_a_file_from_a_newer_release_stops_the_start_and_stays(world, stopped, name):
    path = stopped.data / name
    data = bytearray(path.read_bytes())
    struct.pack_into("<H", data, 16, 99)
    struct.pack_into("<Q", data, 8, xxhash.xxh3_64_intdigest(data[16:records(data)[0][1]]))
    path.write_bytes(data)
    for command in [["server", "--listen", "127.0.0.1:0", "--data"], ["verify"]]:
        result = world.tailrace(*command, stopped.data, check=False)
        assert result.returncode == 1 and f"{path}' has format version 99" in result.stderr
    assert path.read_bytes() == data


def test_the_files_can_be_taken_to_another_store(world, stopped):
    other = world.server(data=world.path / "other")
    store(other, spans(50))
    other.stop()
    for path in stopped.data.glob("rules*"):
        shutil.copy(path, other.data)
    store(other.start(), spans(1))
    other.kill()
    assert count(other.start(), "a") == 4


@pytest.mark.root
def test_rules_and_what_they_have_shown_survive_a_power_cut(world):
    disk = Disk(world, "disk")
    server = world.server(data=disk.path / "data", roll_size="1KiB", keep_size="64KiB")
    add(server, "a", of="value")
    disk.cut_power(server)
    assert listed(server.start()) == [{"name": "a", "of": "value"}]
    for first in range(0, 200, 10):
        store(server, numbered(first, 10, padding=400))
        settled(server)
    disk.cut_power(server)
    # Most of these are no longer in the log, so they cannot have been counted again.
    assert Page(server.start()).total(VALUES + "_count") == 200 > len(server.events())


@pytest.mark.root
def test_a_full_disk_fails_a_change_cleanly_and_counts_are_still_shown(world):
    disk = world.tmpfs("disk", "1m")
    server = world.server(data=disk / "data")
    add(server, "a")
    store(server, spans(3))
    ballast = take_room(disk)
    for status, answer in [post(server, {"name": "b"}), send(server, "DELETE", "/a")]:
        assert status == 500 and "No space left on device" in answer["error"]["message"]
    assert listed(server) == [{"name": "a"}] and count(server, "a") == 3
    assert Page(server).total("tailrace_rules_save_failures_total") > 0
    server.kill()
    assert count(server.start(), "a") == 3
    ballast.unlink()
    add(server, "b")

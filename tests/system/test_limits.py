"""Goes past the limits of docs/limits.md, and sends what is small but might be costly. Each gets
its answer for little memory and CPU time, and harms nothing that is stored."""

import gzip
import itertools
import json
import re
import typing

import zstandard

from caps import CHEAP_MIB, CHEAP_SECONDS, capped
from harness import ROOT
from importing import IMPORT, field, message, send
from wire import T0, Link, batch_pb2, link_pb2, numbered, numbers, store

KIB = 2**10
MIB = 2**20
PROTOBUF = {"Content-Type": "application/x-protobuf"}
PYROSCOPE = "/push.v1.PusherService/Push"
PPROF_HEAD = message({6: ["", "cpu"], 1: {1: 1}})


def repeated(data, count):
    """Gzipped, in members of about 1 MiB, which is quick to make."""
    each = MIB // len(data)
    return gzip.compress(data * each) * (count // each) + gzip.compress(data * (count % each))


# Each of these returns a function that asks a server, and returns its code and its words.

def link_message(data):
    def ask(server):
        with Link(server) as link:
            link.send(data)
            return link.await_close()
    return ask


def up(**fields):
    return link_message(link_pb2.Up(**fields).SerializeToString())


def batch(entries=b"", count=1, **columns):
    """`entries` follow the first of each table in its dictionary."""
    first = batch_pb2.Dictionary(strings=[b""], types=[{"kind": 1}], processes=[{}], threads=[{}],
                                 stacks=[{}], span_lists=[{}]).SerializeToString()
    body = batch_pb2.Batch(count=count, dictionary=zstandard.compress(first + entries),
                           time={"origin": T0}, **columns).SerializeToString()

    def ask(server):
        with Link(server) as link:
            link.up(frame=link.source.frame([{}] * count, body=body))
            code, _ = link.await_close()
            return code, link.refusals[0].reason
    return ask


def post(path, body, headers=None, **parameters):
    def ask(server):
        response = send(server, path, body, headers, **parameters)
        return response.status, response.body.decode(errors="replace")
    return ask


def file(body, **parameters):
    return post(IMPORT, body, **parameters)


def logs(body):
    return post("/v1/logs", body, PROTOBUF)


def query(route, **parameters):
    def ask(server):
        status, body = server.request(f"/api/v1/{route}", **parameters)
        return status, body.decode()
    return ask


def settings(kind, **members):
    return post(f"/api/v1/{kind}", json.dumps({"name": "a", **members}))


def one_too_many(kind, count, **members):
    def ask(server):
        for number in range(count):
            assert settings(kind, name=f"n{number}", **members)(server)[0] == 200
        return settings(kind, **members)(server)
    return ask


class Case(typing.NamedTuple):
    row: str  # How its "What" in the manual starts.
    figure: str  # The refusal has it, and so does the row.
    ask: typing.Callable
    mib: int = CHEAP_MIB
    seconds: int = CHEAP_SECONDS


def link_cases():
    long_text = message({1: "a" * 600_000})
    return [
        Case("A message", "1MiB", link_message(bytes(MIB + 1))),
        Case("A message, decoded", "4MiB", up(hello={"labels": [{}] * 200_000})),
        Case("A `Hello`", "64KiB", up(hello={"labels": [{"key": "k" * 64 * KIB}]})),
        Case("A host's name", "255", up(hello={"host": "h" * 256})),
        Case("A `Roster`", "1000", up(roster={"processes": [{}] * 1001})),
        Case("`Notices`", "64", up(notices={"firings": [{}] * 65})),
        Case("`Notices`", "256", up(notices={"parts": [{}] * 257})),
        Case("A frame", "1000000", up(frame=bytes(1_000_001))),
        Case("Its events", "65536", batch(count=65537)),
        Case("Its attributes' values", "524288",
             batch(count=65536, attributes=[{"type": 1, "count": 65536}] * 9)),
        Case("Its dictionary", "4MiB", batch(message({1: bytes(4 * MIB)}))),
        Case("A batch, decoded", "64MiB", batch(field(2, b"") * MIB), mib=100),
        Case("One event's stack", "1MiB", batch(long_text + message({5: {1: 1}, 6: {1: b"\0\0"}}))),
        Case("One event's stack", "1MiB", batch(long_text + message({3: {5: b"\1\1"}}))),
        Case("Its text", "4GiB", batch(long_text + message({2: {2: 1}}) * 8000)),
        Case("Its text", "4GiB", batch(long_text, 8000, attributes=[
            {"type": 4, "count": 8000, "values": {"origin": 1}}])),
    ]


def file_cases():
    long_name = {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "n" * 200_000}}
    marks = [{"ph": "i", "name": "a", "pid": 1, "ts": 1}] * 5000
    return [
        Case("Gzip data", "200", file(repeated(b" " * KIB + b"\n", 65 * KIB), format="ndjson"),
             seconds=2),
        Case("A line of NDJSON", "4MiB", file(b'{"name":"' + b"a" * 4 * MIB)),
        Case("A line of NDJSON", "4MiB", file(b"a;" * 3 * MIB, format="folded")),
        Case("Nesting of Chrome's", "256", file(b'{"x":' + b"[" * MIB, format="chrome")),
        Case("A pprof profile's sample types", "64",
             file(PPROF_HEAD + field(1, [{1: 1}] * 64), format="pprof")),
        Case("A pprof sample", "16MiB",
             file(PPROF_HEAD + field(2, field(3, b"") * MIB), format="pprof")),
        Case("An event,", "256KiB", file(json.dumps({"name": "a" * 256 * KIB}))),
        Case("A file's events", "50000", file(gzip.compress(json.dumps(
            [long_name, *marks]).encode())), seconds=2),
        Case("Values in a line", "524288", file(b'{"attrs":{"a":[' + b"1," * MIB), mib=64),
        Case("Nesting of NDJSON", "64", file(b'{"attrs":{"a":' + b"[" * MIB, format="ndjson")),
        Case("`service`", "255", file(b"a 1", service="s" * 256)),
    ]


def push_cases():
    nested = b""
    for _ in range(101):
        nested = field(5, field(1, nested))
    labels = [{1: f"k{n}", 2: "v"} for n in range(257)]
    part = b'--b\r\nContent-Disposition: form-data; name="x"\r\n\r\n\r\n'
    resource = message({1: {1: [{1: f"k{n}", 2: {1: "v" * 1000}} for n in range(100)]}})
    return [
        Case("Nesting of Chrome's", "256",
             post("/v1/logs", b'{"x":' + b"[" * MIB, {"Content-Type": "application/json"})),
        Case("Nesting of protobuf", "200", logs(message({1: {2: {2: {5: nested}}}}))),
        Case("A push's body", "64MiB", logs([bytes(MIB)] * 65), mib=150),
        Case("A push's events, spelt", "4GiB",
             logs(field(1, resource + field(2, field(2, b"") * 8000))), seconds=3),
        Case("The series of a Pyroscope", "128MiB",
             post(PYROSCOPE, repeated(field(1, b""), 4 * MIB), PROTOBUF), mib=200),
        Case("The labels of a Pyroscope", "256",
             post(PYROSCOPE, message({1: {1: labels}}), PROTOBUF)),
        Case("The parts of a Pyroscope form", "64",
             post("/ingest", part * 65 + b"--b--",
                  {"Content-Type": "multipart/form-data; boundary=b"}, name="a")),
    ]


def query_cases():
    wide_ranges = ["[Ā-\U0010ffff]", r"[\x{100}-\x{10ffff}]", r"[a-\E𐀀]", "[a-\\𐀀]"]
    return [
        Case("Its length", "16384", query("events", q="a=" + "x" * 16383)),
        Case("Its terms", "512", query("events", q="a=1 " * 513)),
        Case("Levels of parentheses", "32", query("events", q="not " * 33 + "a=1")),
        Case("A regex", "8000", query("events", q="a=~" + "x" * 9000)),
        *(Case("Ranges that end", "32", query("events", q=f'a=~"(?si){each * 500}"'))
          for each in wide_ranges),
        Case("Ranges that end", "32", query("events", q=f'kind=~"{wide_ranges[0]}" ' * 33)),
        Case("Fields in `by`", "8", query("stats", by=",".join("abcdefghi"))),
    ]


def settings_cases():
    return [
        *(Case("The JSON of a rule", "64KiB", post(f"/api/v1/{kind}", b" " * MIB))
          for kind in ["rules", "recordings", "triggers", "snapshots"]),
        Case("Values in that JSON", "4096", settings("rules", by=[1] * 4096)),
        Case("Nesting of that JSON", "64", post("/api/v1/rules", b'{"by":' + b"[" * 1000)),
        Case("Fields in `by`", "8", settings("rules", by=list("abcdefghi"))),
        Case("A `name`", "64", settings("rules", name="n" * 65)),
        Case("A `where`", "2048", settings("recordings", where="host=" + "x" * 2044)),
        Case("A trigger's `when`", "4096", settings("triggers", when="a=" + "x" * 4095)),
        Case("A trigger's `webhook`", "2048",
             settings("triggers", when="a=1", webhook="http://127.0.0.1/" + "x" * 2048)),
        Case("A recording's `categories`", "2048", settings("recordings", categories=[
            f"{n:0100}" for n in range(21)])),
        Case("A recording's `providers`", "64", settings("recordings", providers=["x"] * 65)),
        Case("A rule's `buckets`", "200", settings("rules", of="value", buckets=[*range(201)])),
        Case("Rules", "100", one_too_many("rules", 100)),
        Case("Recordings", "64", one_too_many("recordings", 64)),
        Case("Triggers", "64", one_too_many("triggers", 64, when="a=1")),
    ]


class Row(typing.NamedTuple):
    what: str
    most: str
    past_it: str


def manual_row(start):
    """The first whose "What" starts so."""
    lines = (ROOT / "docs" / "limits.md").read_text().splitlines()
    cells = [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]
    return next(Row(*each) for each in cells if len(each) == 3 and each[0].startswith(start))


def figures(text):
    """Both "65,536 of 4 MiB" and "65536 of 4MiB" give {"65536", "4MiB"}."""
    found = re.findall(r"\d[\d,]*(?: ?[KMG]iB)?", text)
    return {re.sub("[ ,]", "", figure) for figure in found}


def test_each_limit_is_named_in_a_cheap_refusal_that_harms_nothing(server):
    store(server, numbered(0, 100))
    stored = server.events()
    cases = link_cases() + file_cases() + push_cases() + query_cases() + settings_cases()
    with Link(server) as bystander:
        for number, case in enumerate(cases, len(stored)):
            row = manual_row(case.row)
            with capped(server, row.what, case.mib, case.seconds):
                code, words = case.ask(server)
            assert case.figure in figures(words) & figures(row.most), (row, words)
            assert str(code) in figures(row.past_it), (row, code, words)
            bystander.store(numbered(number, 1))
    events = server.events("not category=tailrace")
    assert events[:len(stored)] == stored
    assert [event.get("value") for event in events] == list(range(len(stored) + len(cases)))


def test_a_regex_gives_up_on_a_value_and_then_on_its_batch(server):
    store(server, [{"attrs": {"knot": "a" * 60 + f"!{n}"}} for n in range(2000)])
    with capped(server, "a regex's work", seconds=3):
        answer = server.get("/api/v1/events", q='knot=~"^(a|aa)+$"')
    assert answer["events"] == [] and "ran out of its work limit" in answer["warnings"][0]


def test_keys_that_a_weak_hash_confuses_take_no_quadratic_time(server):
    def alike(halves, count):
        return map("".join, itertools.product(halves, repeat=count))

    functions = field(5, [{1: n << 32} for n in range(1, 60_000)])
    spans = [{"ph": "b", "id": id, "name": "a", "ts": 1} for id in alike(["Aa", "BB"], 15)]
    for ask in [file(PPROF_HEAD + functions, format="pprof"), file(json.dumps(spans))]:
        with capped(server, "an import", mib=100):
            assert ask(server)[0] == 200

    labels = dict.fromkeys(alike(["Aa", "BB"], 14), "v")
    store(server, numbered(7, 1, labels=labels))
    with capped(server, "a query", mib=100):
        events = server.events("kind=counter")
    assert numbers(events) == [7] and events[0]["labels"] == labels


def test_as_many_wide_ranges_as_the_limit_work_and_those_that_heed_case_do_not_count(server):
    store(server, numbered(0, 1, name="東" * 32), numbered(1, 1, name="東" * 100))
    assert numbers(server.events(f'name=~"(?i)^{"[一-龥]" * 32}$"')) == [0]
    assert numbers(server.events(f'name=~"^{"[一-龥]" * 100}$"')) == [1]

"""Exports hold exactly the matching events, as other programs read them, at any size and pace."""

import csv
import decimal
import http.client
import io
import json
import re
import urllib.parse

import pytest

from harness import SANITIZED, cpu_seconds_in, memory_kib, wait_for
from wire import T0, numbered, numbers, store

EXPORT = "/api/v1/export"
FORMATS = ["chrome", "ndjson", "csv"]
SHOP = {"service": "shop", "pid": 812, "tid": 815, "thread": "worker", "labels": {"v": "1.4"}}
EVERY_KIND = [
    {"time": T0 + 1, "kind": "span", "name": "GET /cart", "category": "http", "dur": 1843021,
     "attrs": {"id": 2**63 - 1, "tenth": 0.1, "ok": True, "text": '}],"\\\r\n\0é日本'},
     "trace": "4b" * 16, "id": "cd" * 8, "parent": "ef" * 8, **SHOP},
    {"time": T0 + 2, "kind": "span", "name": "stuck", "dur": 5, "unfinished": True, **SHOP},
    {"time": T0 + 3, "kind": "mark", "name": "miss,\n\"twice\"", "flight": True, "host": ""},
    {"time": T0 + 4, "kind": "counter", "name": "depth", "value": -2.5, "unit": "jobs", **SHOP},
    {"time": T0 + 5, "kind": "sample", "name": "cpu", "value": 10**7, "unit": "nanoseconds",
     "frames": [{"function": "leaf", "file": "a.c", "line": 7, "address": "0xabc"},
                {"function": "main"}], "spans": ["GET /cart"], **SHOP},
    {"time": T0 + 6, "kind": "loss", "name": "pool_full", "value": 3, "unit": "events", **SHOP},
]


def begin(server, method="GET", **parameters):
    """The response, with its body still to be read."""
    connection = server.connection()
    connection.request(method, server.address(EXPORT, **parameters).removeprefix(server.url))
    response = connection.getresponse()
    server.world.streams.append(response)
    return response


def export(server, format, **parameters):
    status, body = server.request(EXPORT, format=format, **parameters)
    assert status == 200, body
    return body


def lines_of(server, **parameters):
    return [json.loads(line) for line in export(server, "ndjson", **parameters).splitlines()]


def rows_of(server, **parameters):
    text = export(server, "csv", **parameters).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def trace_of(server, **parameters):
    return json.loads(export(server, "chrome", **parameters), parse_float=decimal.Decimal)


def drawn(trace):
    return [event for event in trace["traceEvents"] if event["ph"] not in "MP"]


def store_wide(server, events):
    """About a kilobyte each once exported, and next to nothing in the store."""
    store(server, *[numbered(n, 10000, name="x" * 1000) for n in range(0, events, 10000)])


def test_ndjson_is_the_json_of_a_query_and_imports_back(world, server):
    store(server, EVERY_KIND)
    assert lines_of(server) == server.events(frames="true")
    assert lines_of(server, frames="false") == server.events()
    other = world.server(data=world.path / "other")
    other.import_events(lines_of(server))
    assert export(other, "ndjson") == export(server, "ndjson")


def test_csv_has_every_field(server):
    store(server, EVERY_KIND)

    def event_of(row):
        texts = ["time", "kind", "name", "category", "unit", "host", "service", "thread", "trace",
                 "id", "parent"]
        return {key: cell if key in texts else json.loads(cell)
                for key, cell in row.items() if cell != ""}

    assert [event_of(row) for row in rows_of(server)] == server.events()


def test_no_csv_cell_is_a_formula(server):
    texts = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "   =1", '",=1', "a\n=1", "a;=1"]
    store(server, [{"name": text, "category": text, "unit": text, "host": text, "service": text,
                    "thread": text, "labels": {text: text}, "attrs": {text: text},
                    "stack": [text], "spans": [text]} for text in texts])
    rows = rows_of(server)
    assert not [cell for row in rows for cell in row.values() if re.match(r" *[-=+@\t\r]", cell)]
    assert [row["name"].removeprefix("'") for row in rows] == texts


def test_a_chrome_trace_shows_every_kind_at_its_exact_time(server):
    store(server, EVERY_KIND[::-1])
    trace = trace_of(server)
    events = drawn(trace)[::-1]
    assert [(e["name"], trace["baseTimeNanoseconds"] + e["ts"] * 1000) for e in events] == [
        (e["name"], e["time"]) for e in EVERY_KIND]
    assert [e["ph"] for e in events] == ["X", "X", "i", "C", "i", "i"]
    span, stuck, _, counter, sample, loss = events
    assert (span["ts"], span["dur"] * 1000, span["cat"]) == (0, 1843021, "http")
    assert span["args"] == {
        **EVERY_KIND[0]["attrs"], "tenth": decimal.Decimal("0.1"), "tailrace.trace": "4b" * 16,
        "tailrace.id": "cd" * 8, "tailrace.parent": "ef" * 8}
    assert stuck["args"] == {"tailrace.unfinished": True}
    assert counter["args"] == {"value": -2.5}
    assert sample["args"]["tailrace.stack"] == ["leaf", "main"]
    assert (loss["args"]["tailrace.value"], trace["otherData"]["lost"]) == (3, 3)


def test_counters_of_one_name_in_two_categories_get_two_tracks(server):
    store(server, numbered(0, 1, name="depth", category="in") +
          numbered(1, 1, name="depth", category="out"))
    assert [(event["name"], event["id"]) for event in drawn(trace_of(server))] == [
        ("depth", "in"), ("depth", "out")]


def test_equal_pids_on_two_hosts_stay_apart_and_are_named(server):
    store(server, *[[{**SHOP, "host": host}] for host in ["web1", "web2", "web1", "web2"]])
    trace = trace_of(server)
    names = {(e["name"], e["pid"]): e["args"]["name"] for e in trace["traceEvents"]
             if e["ph"] == "M"}
    assert [(names["process_name", e["pid"]], names["thread_name", e["pid"]])
            for e in drawn(trace)] == 2 * [
        ("web1: shop", "worker"), ("web2: shop (pid 812)", "worker")]
    assert len({e["tid"] for e in drawn(trace)}) == 2


def test_only_chrome_takes_spans_that_overlap_the_range(server):
    second = 10**9
    store(server, [{"kind": "span", "name": name, "time": T0 + start, "dur": dur}
                   for name, start, dur in [("before", 0, 1), ("into", 1, 2 * second),
                                            ("in", second, 1), ("after", 2 * second, 1)]])
    bounds = {"from_": T0 // second + 1, "to": T0 // second + 2}
    assert [(e["name"], e["ts"] * 1000) for e in drawn(trace_of(server, **bounds))] == [
        ("into", 0), ("in", second - 1)]
    assert [e["name"] for e in lines_of(server, **bounds) + rows_of(server, **bounds)] == ["in"] * 2


def test_a_chrome_trace_shows_the_hole_that_its_header_counts(world):
    server = world.server(roll_size="1KiB")
    store(server, *(numbered(10 * i, 10, padding=100, time=T0 + i * 10**10) for i in range(5)))
    server.stop()
    sorted((server.data / "segments").iterdir())[2].unlink()
    server.start()
    for start_s, lost in [(15, 10), (35, 0)]:
        trace = trace_of(server, from_=T0 // 10**9 + start_s)
        holes = [event for event in drawn(trace) if event["name"] == "segment_corrupt"]
        assert (trace["otherData"]["lost"], len(holes)) == (lost, lost // 10)


def test_nothing_to_export_is_still_a_valid_file(server):
    assert (trace_of(server)["traceEvents"], lines_of(server), rows_of(server)) == ([], [], [])
    assert export(server, "csv").startswith("\ufefftime,kind,".encode())


@pytest.mark.parametrize("format, content_type, extension", [
    ("Chrome", "application/json", "json"),
    ("ndjson", "application/x-ndjson", "ndjson"),
    ("CSV", "text/csv; charset=utf-8", "csv"),
])
def test_headers_name_the_file_and_count_events_and_losses(server, format, content_type, extension):
    store(server, EVERY_KIND)
    for method in ["HEAD", "GET"]:
        headers = begin(server, method, format=format, q="kind=span").headers
        assert headers["Content-Type"] == content_type
        assert headers["Content-Disposition"] == f'attachment; filename="tailrace.{extension}"'
        assert (headers["Tailrace-Lost"], headers["Tailrace-Warnings"]) == ("3", None)
        assert 2 <= int(headers["Tailrace-Events-Most"]) <= len(EVERY_KIND)
    assert begin(server, format=format, to="2020-01-01").headers["Tailrace-Lost"] == "0"


@pytest.mark.parametrize("format", FORMATS)
def test_warnings_cover_the_whole_range_and_stay_one_header(server, format):
    store(server, *[numbered(n, 1) for n in range(50)], numbered(50, 1, attrs={"late": 1}))

    def warnings(q):
        header = begin(server, format=format, q=q).headers["Tailrace-Warnings"]
        assert header.isascii() and len(header) < 2200
        return [urllib.parse.unquote(part) for part in header.split(",")]

    q = "late!=2 `é, 100%\t\x1b`!=1"
    assert warnings(q) == server.get("/api/v1/events", q=q)["warnings"]
    assert len(warnings(q)) == 1
    many = warnings(" ".join(f"field{n}!=1" for n in range(300)))
    assert int(many[-1].split()[0]) + len(many) - 1 == 300


@pytest.mark.parametrize("parameters, message", [
    ({}, "format is missing; it must be chrome, ndjson or csv"),
    ({"format": "xml"}, "format is 'xml'; it must be"),
    ({"format": "pprof"}, "which /api/v1/profile gives"),
    ({"format": "folded"}, "which /api/v1/profile gives"),
    ({"format": "csv", "frames": "true"}, "only ndjson"),
    ({"format": "csv", "q": "dur>"}, "column"),
    ({"format": "csv", "to": "soon"}, "to: "),
    ({"format": "csv", "limit": 1}, "limit"),
])
def test_a_wrong_request_gets_an_ordinary_error(server, parameters, message):
    response = begin(server, **parameters)
    assert (response.status, response.headers["Content-Disposition"]) == (400, None)
    assert message in json.load(response)["error"]["message"]


def test_each_event_comes_once_from_sealed_and_active_segments(world):
    server = world.server(roll_size="32KiB")
    store(server, *[numbered(n, 5000, name="x" * 200) for n in range(0, 100000, 5000)])
    server.await_sealing()
    store(server, numbered(100000, 1))
    assert numbers(lines_of(server)) == list(range(100001))
    assert [int(row["value"]) for row in rows_of(server, q="value>=99990 or value<3")] == [
        0, 1, 2, *range(99990, 100001)]
    assert [e["args"]["value"] for e in drawn(trace_of(server))] == list(range(100001))


def test_a_stalled_client_costs_little_and_sees_the_store_as_it_was(server):
    store_wide(server, 200000)
    before_kib = memory_kib(server.pid)
    response = begin(server, format="ndjson")
    wait_for(lambda: cpu_seconds_in(server.pid, 0.2) < 0.005, "the server to wait for its client")
    assert SANITIZED or memory_kib(server.pid) - before_kib < 40 << 10
    store(server, numbered(200000, 1))
    assert sum(piece.count(b"\n") for piece in iter(lambda: response.read(1 << 20), b"")) == 200000
    assert SANITIZED or memory_kib(server.pid) - before_kib < 40 << 10


def test_exports_are_limited_hold_no_worker_and_end_when_their_clients_leave(server):
    store_wide(server, 50000)
    stalled = [begin(server, format=FORMATS[n % 3]) for n in range(16)]
    assert {response.status for response in stalled} == {200}
    refused = begin(server, format="csv")
    assert refused.status == 503
    assert "16 exports are under way" in json.load(refused)["error"]["message"]
    assert numbers(server.events("value=7")) == [7]
    for stream in server.world.streams:
        stream.close()
    for _ in stalled:
        wait_for(lambda: begin(server, format="csv").status == 200, "a place to be free")
    server.stop()


def test_stopping_the_server_cuts_the_exports_under_way(server):
    store_wide(server, 50000)
    responses = [begin(server, format=format) for format in FORMATS]
    server.stop()
    for response in responses:
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            response.read()


def test_a_slow_export_outlives_retention(world):
    server = world.server(roll_size="16KiB", keep_size="1MiB")
    store_wide(server, 50000)
    response = begin(server, format="ndjson")
    for n in range(20):
        store(server, numbered(50000 + n, 1, padding=100000))
    wait_for(lambda: server.segments()[0]["position"] >= 50000, "retention")
    assert numbers(map(json.loads, response.read().splitlines())) == list(range(50000))


def test_a_failure_is_an_error_before_the_first_byte_and_cuts_the_stream_after(world):
    server = world.server(roll_size="1KiB")
    store_wide(server, 40000)
    server.await_sealing()
    third = server.data / "segments" / server.segments()[2]["name"]
    third.unlink()
    third.mkdir()
    early = begin(server, format="chrome")
    assert (early.status, json.load(early)["error"]["code"]) == (500, "internal")
    late = begin(server, format="ndjson")
    assert late.status == 200
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        late.read()
    result = world.tailrace("export", "-o", world.path / "a.csv", "--url", server.url, check=False)
    assert (result.returncode, list(world.path.glob("*.csv"))) == (1, [])
    assert "an export failed: cannot read the segment" in server.log()

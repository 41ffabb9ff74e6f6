"""OTLP over HTTP and in files: what it becomes, and what its clients are told."""

import base64
import concurrent.futures
import gzip
import json
import time

import pytest

from fake_fleet import post as define
from harness import wait_for
from importing import NODE, Fixed, field, load, message, refusal, send, totals
from scenarios import SCENARIO
from wire import T0

JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
ID = "00f067aa0ba902b7"
TIME = "2027-01-15T08:00:00.000000000Z"


def span(**more):
    return {"traceId": TRACE, "spanId": ID, "name": "a", "startTimeUnixNano": str(T0),
            "endTimeUnixNano": T0 + 5, **more}


def request(signal, *records):
    key = {"Spans": "spans", "Logs": "logRecords", "Metrics": "metrics"}[signal]
    return {f"resource{signal}": [{f"scope{signal}": [{key: records}]}]}


def push(server, signal, *records):
    path = "/v1/" + {"Spans": "traces"}.get(signal, signal.lower())
    response = send(server, path, json.dumps(request(signal, *records)), JSON)
    assert (response.status, response.getheader("Content-Type")) == (200, "application/json")
    return json.loads(response.body)


def packed_spans(count, **fields):
    """Each has its number as its id."""
    more = message({int(name[1:]): value for name, value in fields.items()})
    return message({1: {2: {2: [
        message({1: bytes.fromhex(TRACE), 2: (n + 1).to_bytes(8, "big"), 5: "a", 7: Fixed(T0),
                 8: Fixed(T0 + 1)}) + more for n in range(count)]}}})


@pytest.mark.parametrize("encoding,compression", [("proto", "none"), ("proto", "gzip"),
                                                  ("http", "none"), ("http", "gzip")])
def test_the_node_sdk_delivers_traces_logs_and_metrics(world, server, encoding, compression):
    stream = server.subscribe()
    result = world.run(["node", NODE / "otel.js", encoding], env={
        "OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "OTEL_EXPORTER_OTLP_COMPRESSION": compression})
    assert result.stdout + result.stderr == ""
    events = {event["name"]: event for event in stream.take(10)}
    for event in events.values():
        assert (event["service"], event["host"], event["category"], event["labels"]) == (
            "front", "web9", "shop", {"version": "1.4", "cloud.region": "eu"}) and event["pid"]
    checkout = events["checkout"]
    assert checkout["attrs"] == {"items": 3, "share": 0.5, "paid": True, "user": "Zoë",
                                 "tags": '["a","b"]', "otel.kind": "server"}
    assert events["charge"]["attrs"] == {
        "otel.kind": "client", "otel.status": "error", "otel.status_message": "declined",
        "otel.links": f'[{{"trace":"{checkout["trace"]}","id":"{checkout["id"]}"}}]'}
    assert events["log"]["attrs"] == {
        "card": '{"brand":"visa","digits":[4,2]}', "otel.severity": "WARN",
        "otel.severity_number": 13, "otel.body": "card declined"}
    for name, kind in [("charge", "span"), ("cache miss", "mark"), ("log", "mark")]:
        assert [events[name][key] for key in ("kind", "trace", "parent")] == [
            kind, checkout["trace"], checkout["id"]]
    assert {name: (event["value"], event.get("unit")) for name, event in events.items()
            if event["kind"] == "counter"} == {
        "orders": (7, None), "heat": (21.5, "Cel"), "wait.count": (3, None),
        "wait.sum": (7.5, "ms"), "size.count": (3, None), "size.sum": (7.5, None)}
    assert events["orders"]["attrs"] == {"region": "eu", "otel.temporality": "cumulative"}


def test_spans_of_the_node_sdk_and_of_ours_form_one_trace(world, server, collector):
    world.run(["node", NODE / "otel.js", "proto", SCENARIO, "serve"],
              env={"OTEL_EXPORTER_OTLP_ENDPOINT": server.url})
    collector.flush()
    trace = server.events("name=checkout")[0]["trace"]
    spans = server.get(f"/api/v1/traces/{trace}", q="kind=span")["events"]
    names = {span["id"]: span["name"] for span in spans}
    assert {span["name"]: names.get(span.get("parent")) for span in spans} == {
        "checkout": None, "charge": "checkout", "serve": "charge", "callback": "serve"}


def test_json_is_read_however_it_is_spelt(server):
    value = {"key": "n", "value": {"intValue": "-9223372036854775808"}}
    clean = request("Spans", span(kind=2, attributes=[value]))
    snake = {"resource_spans": [{"later": [{"x": [1]}], "scope_spans": [{"spans": [{
        "trace_id": base64.b64encode(bytes.fromhex(TRACE)).decode(), "span_id": ID.upper(),
        "parentSpanId": "", "name": "a", "status": None, "droppedEventsCount": -1,
        "start_time_unix_nano": 1.8e18,
        "end_time_unix_nano": str(T0 + 5), "kind": "SPAN_KIND_SERVER", "attributes": [value]}]}]}]}
    text = json.dumps(clean)
    files = [text, json.dumps(snake), "\ufeff" + json.dumps(clean, indent=2).replace("\n", "\r\n"),
             text.replace("resourceSpans", "batches").replace("scope", "instrumentationLibrary"),
             f"\n{text}\n\n{text}\n"]
    for file in files:
        assert load(server, gzip.compress(file.encode()))["format"] == "otlp"
    assert server.events() == 6 * [{
        "time": TIME, "kind": "span", "name": "a", "dur": 5, "trace": TRACE, "id": ID,
        "attrs": {"n": -2**63, "otel.kind": "server"}}]


def test_a_resource_and_a_scope_may_follow_their_records(server):
    def attributes(**values):
        return [{"key": key.replace("_", "."), "value": value} for key, value in values.items()]

    load(server, json.dumps({"resourceLogs": [{
        "scopeLogs": [{"logRecords": [{"observedTimeUnixNano": T0, "attributes": attributes(
            raw={"bytesValue": "AP8"}, nan={"doubleValue": "NaN"}, none={},
            thread_id={"intValue": 7})}],
            "scope": {"name": "lib", "attributes": attributes(a={"boolValue": False})}}],
        "resource": {"attributes": attributes(
            process_pid={"intValue": 12}, cores={"intValue": 4},
            args={"arrayValue": {"values": [{"stringValue": "-v"}, {}]}})}}]}).encode())
    assert server.events() == [{
        "time": TIME, "kind": "mark", "name": "log", "category": "lib", "pid": 12, "tid": 7,
        "labels": {"cores": "4", "args": '["-v",null]'},
        "attrs": {"otel.scope.a": False, "raw": "AP8=", "nan": "NaN", "thread.id": 7}}]


def test_a_message_that_is_given_twice_is_merged(server):
    resource = [{1: {1: key, 2: {1: "a"}}} for key in ["service.name", "host.name"]]
    # A oneof's message is merged only with one that it still holds.
    value = field(5, {1: {3: 1}}) + field(1, "text") + field(5, [{1: {3: 2}}, {1: {3: 3}}])
    record = {5: "a", 7: Fixed(T0), 9: {1: "list", 2: value}, 15: [{2: "why"}, {3: 2}]}
    body = message({1: {1: resource, 2: {2: record}}})
    assert send(server, "/v1/traces", body, PROTOBUF).status == 200
    [event] = server.events("service=a host=a")
    assert event["attrs"] == {"list": "[2,3]", "otel.status": "error", "otel.status_message": "why"}


def test_a_log_has_its_event_name_and_any_body(server):
    bodies = [{"stringValue": "failed\n"}, {"intValue": 5}, {"kvlistValue": {}}]
    assert push(server, "Logs", *({"body": body, "timeUnixNano": T0} for body in bodies),
                {"eventName": "login", "severityText": "Note", "timeUnixNano": T0}) == {}
    assert [(e["name"], e["attrs"]) for e in server.events()] == [
        ("log", {"otel.body": "failed\n"}), ("log", {"otel.body": 5}), ("log", {"otel.body": "{}"}),
        ("login", {"otel.severity": "Note"})]


def test_what_is_not_taken_is_a_partial_success(server):
    part = push(server, "Spans", span(), span(traceId="abcd"), span(spanId="not hex!"),
                span(startTimeUnixNano=0), span(endTimeUnixNano=1),
                span(endTimeUnixNano=0))["partialSuccess"]
    assert part["rejectedSpans"] == "4" and "is not 8: 2, from record 2 on" in part["errorMessage"]
    assert [event.get("unfinished") for event in server.events()] == [None, True]
    part = push(server, "Metrics", {"name": "old", "summary": {"dataPoints": [{}, {}]}},
                {"name": "g", "gauge": {"dataPoints": [{"asInt": 1}, {"asInt": 2, "flags": 1}]}}
                )["partialSuccess"]
    assert part["rejectedDataPoints"] == "3" and "summaries" in part["errorMessage"]
    assert [event["value"] for event in server.events("kind=counter")] == [1]
    part = push(server, "Logs", {"body": {"stringValue": "x" * 10**6}})["partialSuccess"]
    assert part["rejectedLogRecords"] == "0" and "were cut" in part["errorMessage"]

    response = send(server, "/v1/traces", packed_spans(3, _4=b"short"), PROTOBUF)
    assert response.status == 200 and response.body[0] == 10 and b"\x08\x03\x12" in response.body
    page = server.request("/metrics")[1].decode()
    assert 'tailrace_push_skipped_records_total{protocol="otlp_traces"} 7' in page
    assert server.log().count("took only part of a push of otlp_traces") == 1


def test_a_bad_request_is_refused_in_its_own_encoding(server):
    nested = b""
    for _ in range(5000):
        nested = field(5, field(1, nested))
    whole = packed_spans(2)
    for body, headers, status, words in [
        (whole[:-3], PROTOBUF, 400, b"byte 1: the protobuf is cut short"),
        (b"<html>", PROTOBUF, 400, b"byte 1: not protobuf"),
        (packed_spans(1, _9={1: "k", 2: nested}), PROTOBUF, 413, b"nested more than 200 deep"),
        (whole, {**PROTOBUF, "Content-Encoding": "zstd"}, 415, b"must be gzip"),
        (b'{"resourceSpans":[{"scopeSpans":5}]}', JSON, 400, b"byte 33: `scope_spans` must be"),
        (b'{"resourceSpans":[{', JSON, 400, b"cut short"), (b'{"spans":[]}', JSON, 400, b"keys"),
        (b'"abc', JSON, 400, b"not valid JSON"),
        (b'{"x":' + b"[" * 10**6, JSON, 413, b"nested more than 256 deep"),
        (whole, {"Content-Type": "text/plain"}, 415, b"Content-Type must be"),
    ]:
        response = send(server, "/v1/traces", body, headers)
        assert response.status == status and words in response.body, response.body
        if "protobuf" in headers["Content-Type"]:
            assert response.getheader("Content-Type") == "application/x-protobuf"
            assert response.body.startswith(b"\x08\x03\x12")
        else:
            assert json.loads(response.body)["code"] == 3
    text = json.dumps(request("Spans", span()))
    assert "line 2, byte " in refusal(server, f"{text}\n{text[:-9]}".encode())
    assert server.events() == []
    for body, headers, answer in [(b"", PROTOBUF, b""), (b"{}", JSON, b"{}\n")]:
        response = send(server, "/v1/logs", body, headers)
        assert (response.status, response.body) == (200, answer)


def test_damaged_requests_are_refused_or_read(server, chance):
    whole = packed_spans(2, _9={1: "k", 2: {6: {1: {1: "a", 2: {5: {1: {7: b"x"}}}}}}},
                         _11={2: "e"}, _13={1: b"x"}, _15={3: 2})
    for path in ["/v1/traces", "/v1/logs", "/v1/metrics"] * 200:
        body = bytearray(whole)
        body[chance.randrange(len(body))] = chance.randrange(256)
        assert send(server, path, bytes(body), PROTOBUF).status in (200, 400)
    assert server.events("kind=span")


def test_many_large_requests_at_once_are_durable_and_make_no_segments(server):
    body = packed_spans(20_000)
    packed = gzip.compress(body)
    chunks = [packed[at:at + 1000] for at in range(0, len(packed), 1000)]
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        responses = pool.map(lambda each: send(server, "/v1/traces", each, PROTOBUF),
                             [body, chunks] * 10)
        assert {(response.status, response.body) for response in responses} == {(200, b"")}
    assert len(server.segments()) == 1
    server.kill()
    assert totals(server.start(), "name=a") == (400_000, 400_000)


@pytest.mark.root
def test_a_full_disk_asks_the_client_to_come_again(world):
    disk = world.tmpfs("small", "2m")
    server = world.server(data=disk / "data")
    with open(disk / "filler", "wb", buffering=0) as filler:
        filler.write(bytes(2 << 20))
    response = send(server, "/v1/traces", packed_spans(20_000), PROTOBUF)
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    (disk / "filler").unlink()
    assert send(server, "/v1/traces", packed_spans(3), PROTOBUF).status == 200
    assert len(server.events()) == 3


def test_a_pushed_span_fires_a_trigger(server):
    define(server, "triggers", name="errors", when="otel.status=error")
    push(server, "Spans", span(), span(name="failed", status={"code": 2}))
    assert wait_for(lambda: server.get("/api/v1/snapshots")["snapshots"])[0]["trigger"] == "errors"


@pytest.mark.root
def test_the_server_stops_cleanly_while_such_a_span_waits_for_the_disk(world):
    image = world.path / "disk.img"
    world.run(["mkfs.ext4", "-q", image, "32M"])
    disk = world.mount("disk", "-o", "loop", image)
    server = world.server(data=disk / "data")
    define(server, "triggers", name="all", when="name=a")
    world.run(["fsfreeze", "--freeze", disk])
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        try:
            pushed = pool.submit(send, server, "/v1/traces", packed_spans(1), PROTOBUF)
            time.sleep(0.5)
            stopped = pool.submit(server.stop)
            pushed.exception()  # Returns once the server has given up its clients.
        finally:
            world.run(["fsfreeze", "--unfreeze", disk])
        stopped.result()

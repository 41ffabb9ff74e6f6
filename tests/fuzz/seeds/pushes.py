"""Seeds of OTLP and Pyroscope."""

import base64
import gzip
import json

from importing import Fixed, make_pprof, message
from parts import joined
from test_otlp import ID, TRACE, span
from test_pyroscope import form
from wire import T0

VALUES = [{"stringValue": "a"}, {"boolValue": True}, {"intValue": "-3"}, {"doubleValue": "NaN"},
          {"bytesValue": "AAE="}, {"arrayValue": {"values": [{"doubleValue": 0.5}, {}]}},
          {"kvlistValue": {"values": [{"key": "k", "value": {"intValue": 1}}]}}]
ATTRIBUTES = [{"key": f"k{n}", "value": value} for n, value in enumerate(VALUES)]
RESOURCE = {"service.name": "shop", "host.name": "web1", "service.version": "1"}
POINT = {"timeUnixNano": T0, "attributes": ATTRIBUTES[:1], "flags": 0}


def json_request(signal, key, *records):
    resource = [{"key": key, "value": {"stringValue": text}} for key, text in RESOURCE.items()]
    resource.append({"key": "process.pid", "value": {"intValue": 8}})
    return {f"resource{signal}": [{
        "resource": {"attributes": resource},
        f"scope{signal}": [{"scope": {"name": "s", "attributes": ATTRIBUTES[:1]}, key: records}]}]}


OTLP_JSON = [
    json_request("Spans", "spans", span(
        kind="SPAN_KIND_SERVER", parentSpanId=ID, traceState="a=b", attributes=ATTRIBUTES,
        events=[{"timeUnixNano": "1", "name": "e"}], links=[{"traceId": TRACE, "spanId": ID}],
        status={"code": 2, "message": "no"}, dropped_events_count=1)),
    json_request("Logs", "logRecords", {
        "timeUnixNano": 1.8e18, "severityNumber": "SEVERITY_NUMBER_WARN2", "severityText": "WARN",
        "body": VALUES[-1], "traceId": TRACE, "spanId": ID, "eventName": "e"}),
    json_request(
        "Metrics", "metrics",
        {"name": "a", "unit": "By", "sum": {"dataPoints": [{**POINT, "asInt": "1"}],
                                            "aggregationTemporality": 1}},
        {"name": "b", "gauge": {"dataPoints": [{"asDouble": 0.5}]}},
        {"name": "c", "histogram": {"dataPoints": [{"count": "2", "sum": 3}]}},
        {"name": "d", "exponentialHistogram": {"dataPoints": [{"count": 2}]}},
        {"name": "e", "summary": {"dataPoints": [{}]}}),
]


def otlp_protobuf(_):
    values = [{1: "a"}, {2: 1}, {3: -3}, {4: 0.5}, {5: {1: [{3: 1}, {}]}},
              {6: {1: {1: "k", 2: {1: "v"}}}}, {7: b"\0\1"}]
    attributes = [{1: f"k{n}", 2: value} for n, value in enumerate(values)]
    resource = [{1: key, 2: {1: text}} for key, text in RESOURCE.items()]
    resource.append({1: "process.pid", 2: {3: 8}})
    trace, id, time = bytes.fromhex(TRACE), bytes.fromhex(ID), Fixed(T0)
    spans = [{1: trace, 2: id, 3: "a=b", 4: id, 5: "a", 6: 2, 7: time, 8: Fixed(T0 + 5),
              9: attributes, 10: 1, 11: {1: time, 2: "e", 3: attributes[0]},
              13: {1: trace, 2: id, 4: attributes[0]}, 15: {2: "no", 3: 2}}]
    logs = [{1: time, 2: 13, 3: "WARN", 5: values[5], 6: attributes, 9: trace, 10: id, 12: "e"}]
    metrics = [{1: "a", 3: "By", 7: {1: {3: time, 6: Fixed(1), 7: attributes[0]}, 2: 1}},
               {1: "b", 5: {1: {4: 0.5, 8: 0}}}, {1: "c", 9: {1: {4: Fixed(2), 5: 3.0}, 2: 2}},
               {1: "d", 10: {1: {4: Fixed(2), 5: 3.0}}}, {1: "e", 11: {1: {}}}]
    for signal, records in enumerate([spans, logs, metrics]):
        for list_field in [2, 1000]:
            yield bytes([signal]) + message({1: {1: {1: resource}, list_field: {
                1: {1: "s", 3: attributes[0]}, 2: records}}})


def pyroscope(_):
    def ingest(body, name, format="", units="", type=""):
        return b"\0" + joined(name, str(T0 // 10**9), "now", format, "250", units, type, body)

    profile = make_pprof([("delay", "nanoseconds"), ("inuse_space", "bytes")], [("a;b", [4, 50])],
                         time_ns=T0)
    config = {"delay": {"display-name": "mutex_duration", "cumulative": True}}
    body, headers = form(profile=profile, prev_profile=profile,
                         sample_type_config=json.dumps(config).encode())
    yield ingest("main;a 3\nmain;b 0.5\n", "my.app.cpu{ env = prod ,pid=7,__session_id__=1}")
    yield ingest("x;y\nx;y\n", "b.inuse_space", "lines", "bytes")
    yield ingest(gzip.compress(profile, mtime=0), "c", "pprof")
    yield ingest(body, "d{}", type=headers["Content-Type"])
    labels = {"__name__": "process_cpu", "service_name": "shop", "hostname": "web1"}
    yield b"\1" + message({1: {1: [{1: key, 2: value} for key, value in labels.items()],
                               2: {1: profile, 2: "id"}}})
    yield "\2" + json.dumps({"series": [{
        "labels": [{"name": key, "value": value} for key, value in labels.items()],
        "samples": [{"ID": "1", "rawProfile": base64.b64encode(profile).decode()}]}]})


TARGETS = [otlp_protobuf, pyroscope]

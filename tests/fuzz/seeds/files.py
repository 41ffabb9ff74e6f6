"""Seeds of the formats that import takes."""

import gzip as gzip_module
import json
import struct

import nettrace as nt
import pushes
from importing import make_pprof, message
from nettrace import Trace, counted, pack, utf16
from parts import ndjson_lines
from test_import_nettrace import shop


def ndjson(chance):
    yield from (ndjson_lines(chance, 2) for _ in range(30))
    yield ('\ufeff{"name":"\\ud83d\\ude00\\u0000","dur":"1.5ms","time":"5m"}\r\n\n'
           '{"kind":"counter","name":"a","value":"NaN","attrs":{"a":null,"b":1e-7,'
           '"c":[1,{"d":"e"}]}}')


def chrome(_):
    def entry(ph, ts, **more):
        return {"ph": ph, "ts": ts, "pid": 1, "tid": 2, "name": "a", "cat": "c", **more}

    own = {"kind": "sample", "value": "-Infinity", "unit": "bytes", "stack": '["a","b"]',
           "spans": '["s"]', "trace": pushes.TRACE, "id": pushes.ID, "parent": pushes.ID,
           "unfinished": True, "flight": True, "attrs.x": 1}
    names = [entry("M", 0, name="process_name", args={"name": "shop", "host": "web1", "pid": 8,
                                                      "service": "shop", "labels": {"a": "b"}}),
             entry("M", 0, name="thread_name", args={"name": "main", "tid": 9, "thread": "t"})]
    traces = [
        [entry("X", 1.5, dur=2, args={"n": 1, "deep": {"a": [1, None]}}), entry("X", 9)],
        [entry("B", 1, args={"a": "b"}), entry("B", 2), entry("E", 3, args={"c": 0.5})],
        [entry("b", 1, id="0x1", scope="s"), entry("n", 2, id="0x1"), entry("e", 3, id="0x1"),
         entry("S", 1, id2={"local": 4}), entry("F", 5, id2={"global": "4"})],
        [entry("C", 1e15, id=3, args={"value": 1, "b": "2.5"}), entry("i", "2", pid="p", tid="t"),
         entry("s", 1), entry("P", 1)],
        [*names, entry("X", 1, dur=1, args={f"tailrace.{key}": own[key] for key in own})],
    ]
    for entries in traces:
        yield json.dumps(entries)
        yield json.dumps(entries)[:-1] + ","
        yield json.dumps({"otherData": {"version": "Tailrace 0.1.0"}, "traceEvents": entries,
                          "baseTimeNanoseconds": 10**18, "samples": [{}], "systemTraceEvents": "a"})


def pprof(_):
    yield make_pprof([("cpu", "nanoseconds"), ("inuse_space", "bytes")],
                     [("main;a", [7, 0], {"span": "s", "size": 3}), ("main", [-1, 2])],
                     time_ns=10**18, duration_ns=10**9)
    yield message({
        1: {1: 1, 2: 2}, 2: {1: [1, 2], 2: 5, 3: {1: 3, 2: 4}},
        3: {1: 1, 2: 0x1000, 3: 0x2000, 5: 5, 6: 4, 7: 1},
        4: [{1: 1, 2: 1, 3: 0x1010, 4: [{1: 1, 2: 7}, {1: 9}]}, {1: 2, 2: 1, 3: 0x1020}],
        5: [{1: 1, 2: 3, 4: 5}, {1: 9, 3: 4}],
        6: ["", "samples", "count", "thread", "ab12", "/bin/shop"],
        11: {1: 1, 2: 2}, 12: 100, 13: [3], 14: 1})
    # Too large to store, once its stack is unfolded.
    yield make_pprof([("cpu", "count")], [(";".join(["f" * 1500] * 200), [1], {"a": "b"})])


def folded(_):
    yield "main;parse 12\nmain;a b;c 0.5\n\n[unknown];main 1e3\n"
    yield "\ufeffa_[k];b 3 4\r\nno count\r\n# note\n;; -1"


def otlp_json(_):
    yield from (json.dumps(request) for request in pushes.OTLP_JSON)
    yield "\n".join(json.dumps(request, indent=1) for request in pushes.OTLP_JSON[1:])


def described(version):
    trace = Trace(version)
    trace.event("Shop", 1, 0, pack("HhhHQ", 2, -1, 2, 1, 5), "Packed",
                {"sizes": (nt.ARRAY, nt.INT16), "boxes": (nt.ARRAY, {"id": nt.UINT64})})
    trace.event("Shop", 2, 1, bytes(range(1, 120)), "Numbers",
                {f"f{code}": code for code in range(3, 18)})
    trace.event("Shop", 3, 2, utf16("heap") + struct.pack("<di", 2, 1), "EventCounters",
                {"": {"Payload": {"Name": nt.STRING, "Mean": 14, "Count": nt.INT32}}})
    return trace.end()


def activity():
    trace = Trace(6)
    properties = {"TraceId": pushes.TRACE, "SpanId": pushes.ID, "ParentSpanId": pushes.ID,
                  "DisplayName": "a", "Duration": "1.02:03:04.5", "DurationTicks": "9",
                  "Kind": "Server", "Status": "Ok", "Tags": "[a, 1],[b, c]"}
    trace.event("Microsoft-Diagnostics-DiagnosticSource", 1, 0,
                utf16("Shop", "Pay") + pack("H", len(properties)) +
                b"".join(utf16(*pair) for pair in properties.items()), "ActivityStop")
    return trace.end()


def labelled():
    trace = Trace(6)
    trace.block("Threads", nt.sized(b"\x09\1" + counted("worker") + b"\2\x63\3\x64"))
    trace.drop(0, tid=9)
    labels = (b"\3" + bytes(range(16)) + b"\4" + pack("Q", 0xab) + b"\x09\4" +
              b"\5" + counted("zone", "eu") + b"\x86" + counted("try") + b"\3")
    trace.event("Shop", 1, 0, b"\5ab\0\0" + pack("HHhh", 0, 4, 7, 8), "New", {
        "delta": nt.VARINT, "code": (nt.FIXED_ARRAY, nt.UTF8_UNIT, 4),
        "far": (nt.RELATIVE_ARRAY, nt.INT16)}, tid=9, labels=labels)
    trace.block("EndedThreads", b"\x09\5")
    return trace.end()


def nettrace(_):
    yield from map(shop, [(4,), (4, False, "I"), (6,), (6, False)])
    yield from [described(5), described(6), activity(), labelled()]


def gzip(chance):
    for make in [ndjson, chrome, pprof, folded, otlp_json]:
        seed = next(make(chance))
        yield seed
        yield gzip_module.compress(seed.encode() if isinstance(seed, str) else seed, mtime=0)
    yield labelled()
    yield " \n" * 40 + '{"traceEvents": []}'


TARGETS = [ndjson, chrome, pprof, folded, otlp_json, nettrace, gzip]

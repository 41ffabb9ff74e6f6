"""Sends files and pushes, and makes those of other programs."""

import collections
import contextlib
import decimal
import json
import struct

from harness import ROOT

IMPORT = "/api/v1/import"
NODE = ROOT / "tests" / "node"
WHOLE_SPANS = "kind=span not async=true not unfinished=true"


def send(server, path, body, headers=None, **parameters):
    """Reads nothing until all is sent, as most clients do. A list is sent as chunks."""
    with contextlib.closing(server.connection()) as connection:
        target = server.address(path, **parameters).removeprefix(server.url)
        connection.request("POST", target, body, headers or {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def post(server, body, headers=None, **parameters):
    response = send(server, IMPORT, body, headers, **parameters)
    return response.status, json.loads(response.body)


def load(server, body, **parameters):
    status, answer = post(server, body, **parameters)
    assert status == 200, answer
    return answer


def refusal(server, body, **parameters):
    status, answer = post(server, body, **parameters)
    assert status == 400, answer
    return answer["error"]["message"]


def skips(answer):
    return {skip["cause"]: skip["count"] for skip in answer.get("skipped_by_cause", [])}


def totals(server, q):
    """The count and the summed length of what matches."""
    groups = server.get("/api/v1/stats", q=q)["groups"]
    return (groups[0]["count"], groups[0].get("sum", 0)) if groups else (0, 0)


def profile(server, type, q="", **parameters):
    return server.get("/api/v1/profile", type=type, q=q, **parameters)


def stacks(server, type, q="", **parameters):
    """{"main;parse": 12}"""
    status, body = server.request("/api/v1/profile", type=type, q=q, format="folded", **parameters)
    assert status == 200, body
    return {stack: float(count) for stack, _, count in
            (line.rpartition(" ") for line in body.decode().splitlines())}


def chrome_spans(file):
    """Of a trace's whole spans, {name: [count, nanoseconds]}, worked out the plain way."""
    document = json.loads(file, parse_float=decimal.Decimal)
    entries = document["traceEvents"] if isinstance(document, dict) else document
    found = collections.defaultdict(lambda: [0, 0])
    open_spans = collections.defaultdict(list)
    for entry in sorted((e for e in entries if e.get("ph") in ("B", "E", "X")),
                        key=lambda e: e["ts"]):
        stack = open_spans[entry.get("pid"), entry.get("tid")]
        if entry["ph"] == "B":
            stack.append(entry)
            continue
        if entry["ph"] == "E" and stack:
            begin = stack.pop()
            entry = {"name": begin["name"], "dur": entry["ts"] - begin["ts"]}
        elif entry["ph"] == "E" or entry.get("dur", -1) < 0:
            continue
        found[entry["name"]][0] += 1
        found[entry["name"]][1] += round(entry["dur"] * 1000)
    return dict(found)


def stored_spans(server, q=""):
    """In the form of chrome_spans()."""
    groups = server.get("/api/v1/stats", q=f"{q} {WHOLE_SPANS}", by="name", limit=100_000)["groups"]
    return {group["key"]["name"]: [group["count"], group["sum"]] for group in groups}


# Protobuf by field numbers, so that the tests share no schema with the server.

def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Fixed(int):
    """A fixed64."""


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, (Fixed, float)):
        return varint(number << 3 | 1) + struct.pack("<d" if type(value) is float else "<Q", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = message(value) if isinstance(value, dict) else value
    data = data.encode() if isinstance(data, str) else data
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    """{1: "text", 2: [{1: 5}]}"""
    return b"".join(field(number, value) for number, value in fields.items())


def make_pprof(types, samples, **fields):
    """`types` are (name, unit); `samples` are ("main;parse", [values]) and optionally labels."""
    strings = {"": 0}
    functions = {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def sample(stack, values, labels=None):
        ids = [functions.setdefault(name, len(functions) + 1) for name in stack.split(";")[::-1]]
        return {1: b"".join(map(varint, ids)), 2: values, 3: [
            {1: string(key), **({2: string(value)} if isinstance(value, str) else {3: value})}
            for key, value in (labels or {}).items()]}

    return message({
        1: [{1: string(name), 2: string(unit)} for name, unit in types],
        2: [sample(*each) for each in samples],
        4: [{1: id, 4: {1: id}} for id in functions.values()],
        5: [{1: id, 2: string(name)} for name, id in functions.items()],
        9: fields.get("time_ns", 0), 10: fields.get("duration_ns", 0), 6: list(strings)})

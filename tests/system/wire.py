"""Builds frames and speaks the collectors' link, so that tests choose every byte a server gets."""

import asyncio
import contextlib
import functools
import importlib
import os
import struct
import subprocess
import sys
import tempfile

import websockets
import websockets.frames
import xxhash
import zstandard

from harness import PATIENCE_S, ROOT


def compile_schemas(*names):
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["protoc", "-I", ROOT / "proto", "--python_out", out,
                        *(f"{name}.proto" for name in names)], check=True)
        sys.path.insert(0, out)
        modules = [importlib.import_module(f"{name}_pb2") for name in names]
        sys.path.remove(out)
    return modules


batch_pb2, link_pb2, orders_pb2 = compile_schemas("batch", "link", "orders")

T0 = 1_800_000_000 * 10**9  # 2027-01-15T08:00:00Z
MASK = 2**64 - 1
RECORD_MAGIC = b"\x89TRrec\r\n"
RECORD_FRAME = 17
RECORD_SUMMARY = 36
KINDS = ["span", "mark", "counter", "sample", "loss"]


def _fill(column, values):
    packed = struct.pack(f"<{len(values)}Q", *(value & MASK for value in values))
    column.width = 8
    column.planes = zstandard.compress(b"".join(packed[i::8] for i in range(8)), 1)


def _value_type(value):
    return {type(None): 0, int: 1, float: 2, bool: 3, str: 4}[type(value)]


class _Dictionary:
    """Gives each thing its index in a batch's dictionary."""

    def __init__(self):
        self.message = batch_pb2.Dictionary(strings=[b""], stacks=[{}], span_lists=[{}])
        self.indexes = {("strings", ""): 0, ("stacks", ()): 0, ("span_lists", ()): 0}

    def index(self, table, key, make_fields):
        if (table, key) not in self.indexes:
            entries = getattr(self.message, table)
            fields = {name: value for name, value in make_fields().items() if value is not None}
            self.indexes[table, key] = len(entries)
            entries.add(**fields)
        return self.indexes[table, key]

    def string(self, text):
        if text is not None and ("strings", text) not in self.indexes:
            self.indexes["strings", text] = len(self.message.strings)
            self.message.strings.append(text.encode())
        return self.indexes.get(("strings", text))

    def bits(self, value):
        if isinstance(value, float):
            return struct.unpack("<Q", struct.pack("<d", value))[0]
        return self.string(value) if isinstance(value, str) else int(value or 0)

    def type(self, event):
        key = (event.get("kind", "mark"), event.get("name", "tick"), "dur" in event,
               _value_type(event.get("value")), event.get("category"), event.get("unit"),
               event.get("unfinished"), event.get("flight"))
        return self.index("types", key, lambda: dict(
            kind=KINDS.index(key[0]), name=self.string(key[1]), has_dur=key[2], value=key[3],
            category=self.string(key[4]), unit=self.string(key[5]), unfinished=key[6],
            flight=key[7]))

    def thread(self, event):
        labels = tuple(event.get("labels", {}).items())
        place = (event.get("host", "web1"), event.get("service"), event.get("pid"), labels)
        process = self.index("processes", place, lambda: dict(
            host=self.string(place[0]), service=self.string(place[1]), pid=place[2],
            labels=[self.string(text) for label in labels for text in label]))
        key = (process, event.get("tid"), event.get("thread"))
        return self.index("threads", key, lambda: dict(
            process=process, tid=key[1], name=self.string(key[2])))

    def frame(self, frame):
        return self.index("frames", tuple(frame.items()), lambda: {
            name: value if name == "line" else int(value, 16) if name == "address"
            else self.string(value) for name, value in frame.items()})

    def stack(self, event):
        frames = event.get("frames") or [{"function": name} for name in event.get("stack", [])]
        items = tuple(map(self.frame, frames))
        return self.index("stacks", items, lambda: dict(items=items))

    def spans(self, event):
        items = tuple(map(self.string, event.get("spans", [])))
        return self.index("span_lists", items, lambda: dict(items=items))


def batch(events):
    """Encodes dicts with the fields of docs/events.md, but `time` in nanoseconds. All have
    defaults; an empty `host` means none."""
    dictionary = _Dictionary()
    out = batch_pb2.Batch(count=len(events))
    _fill(out.time, [event.get("time", T0) for event in events])
    _fill(out.type, [dictionary.type(event) for event in events])
    _fill(out.thread, [dictionary.thread(event) for event in events])
    _fill(out.dur, [event.get("dur", 0) for event in events])
    _fill(out.value, [dictionary.bits(event.get("value")) for event in events])

    fields = set().union(*events)
    if fields & {"stack", "frames"}:
        _fill(out.stack, [dictionary.stack(event) for event in events])
    if "spans" in fields:
        _fill(out.spans, [dictionary.spans(event) for event in events])
    for field, column, shift in [("trace", out.trace_high, 64), ("trace", out.trace_low, 0),
                                 ("id", out.id, 0), ("parent", out.parent, 0)]:
        if field in fields:
            _fill(column, [int(event.get(field, "0"), 16) >> shift for event in events])

    attrs = {}
    for row, event in enumerate(events):
        for key, value in event.get("attrs", {}).items():
            attrs.setdefault((key, _value_type(value)), []).append((row, dictionary.bits(value)))
    for (key, value_type), cells in attrs.items():
        attribute = out.attributes.add(key=dictionary.string(key), type=value_type,
                                       count=len(cells))
        _fill(attribute.rows, [row for row, _ in cells])
        _fill(attribute.values, [value for _, value in cells])

    out.dictionary = zstandard.compress(dictionary.message.SerializeToString(), 1)
    return out.SerializeToString()


def tally_of(events):
    return sum(event["value"] if event.get("kind") == "loss" else 1 for event in events)


def frame(stream, sequence, tally, events, body=None, version=1):
    times = [event.get("time", T0) for event in events]
    checked = struct.pack("<II16sQQQqq", version, len(events), stream, sequence, tally,
                          tally_of(events), min(times), max(times))
    checked += batch(events) if body is None else body
    checksum = xxhash.xxh3_64_intdigest(checked)
    return b"TRFR" + struct.pack("<IQ", 16 + len(checked), checksum) + checked


def numbered(first, count, padding=0, **fields):
    """Counters whose value is their number. `padding` bytes in each resist compression."""
    return [{"kind": "counter", "time": T0 + n, "value": n, **fields,
             **({"attrs": {"pad": os.urandom(padding).hex()}} if padding else {})}
            for n in range(first, first + count)]


def numbers(events):
    return [event["value"] for event in events if event["kind"] == "counter"]


def losses(events):
    return [(event["name"], event["value"]) for event in events if event["kind"] == "loss"]


def records(data):
    """The (offset, size, type) of each record of a sound file."""
    found, offset = [], 0
    while offset < len(data):
        kind, meta_bytes, body_bytes = struct.unpack_from("<HII", data, offset + 18)
        found.append((offset, 32 + meta_bytes + body_bytes, kind))
        offset += found[-1][1]
    return found


class Source:
    """Names frames as one start of a collector does."""

    def __init__(self):
        self.stream = os.urandom(16)
        self.sequence = 0
        self.tally = 0

    def frame(self, events, **keywords):
        self.sequence += 1
        made = frame(self.stream, self.sequence, self.tally, events, **keywords)
        self.tally += tally_of(events)
        return made


@functools.cache
def _loop():
    return asyncio.new_event_loop()


def _run(awaitable):
    async def patiently():
        return await asyncio.wait_for(awaitable, PATIENCE_S)

    return _loop().run_until_complete(patiently())


class Socket:
    """A WebSocket that does nothing between calls, so that it can stand for a stalled client."""

    def __init__(self, url, subprotocols=None, **keywords):
        async def connect():
            return await websockets.connect(url, subprotocols=subprotocols, ping_interval=None,
                                            max_size=2**20, max_queue=1, close_timeout=0.1,
                                            **keywords)

        self.socket = _run(connect())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, message):
        _run(self.socket.send(message))

    def receive(self):
        return _run(self.socket.recv())

    def close(self):
        with contextlib.suppress(websockets.ConnectionClosed):
            _run(self.socket.close())


def welcome_as_another_release(address, **down):
    """Listens there until a collector has come and has been welcomed, with no more than `down`."""
    async def serve():
        is_over = asyncio.Event()

        async def welcome(socket):
            await socket.recv()
            message = link_pb2.Down(welcome={"version": "0.1.0"}, **down)
            await socket.send(message.SerializeToString())
            await socket.close()
            is_over.set()

        async with websockets.serve(welcome, *address.split(":"), subprotocols=["tailrace.v1"]):
            await is_over.wait()

    _run(serve())


class Link(Socket):
    def __init__(self, server, host="web1", labels=(), hello=True):
        super().__init__(server.ws_url + "/api/v1/ingest", ["tailrace.v1"],
                         ssl=server.context, extra_headers=server.headers())
        self.source = Source()
        self.marks = {}
        self.refusals = []
        if hello:
            pairs = [{"key": key, "value": value} for key, value in dict(labels).items()]
            self.up(hello={"host": host, "version": "9.9", "labels": pairs})
            assert self.down().HasField("welcome")

    def up(self, **fields):
        self.send(link_pb2.Up(**fields).SerializeToString())

    def down(self):
        down = link_pb2.Down.FromString(self.receive())
        self.marks.update((ack.stream, ack.sequence) for ack in down.acks)
        if down.HasField("refusal"):
            self.refusals.append(down.refusal)
        return down

    def begin(self, events, **keywords):
        """Sends the start of a frame's message, and returns the rest for `write`."""
        message = link_pb2.Up(frame=self.source.frame(events, **keywords)).SerializeToString()
        data = websockets.frames.Frame(websockets.frames.OP_BINARY, message).serialize(mask=True)
        self.write(data[:100])
        return data[100:]

    def write(self, data):
        """Sends bytes as they are. What the socket does not take goes out during later calls."""
        self.socket.transport.write(data)

    def await_ack(self, source):
        while self.marks.get(source.stream, -1) < source.sequence:
            self.down()

    def store(self, *batches):
        """Sends a frame for each list of events, and waits until all are acknowledged."""
        for events in batches:
            self.up(frame=self.source.frame(events))
        self.await_ack(self.source)

    def await_close(self):
        """Returns the server's close code and reason."""
        try:
            while True:
                self.down()
        except websockets.ConnectionClosed as closed:
            return closed.rcvd.code, closed.rcvd.reason


def store(server, *batches):
    with Link(server) as link:
        link.store(*batches)

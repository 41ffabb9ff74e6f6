"""Seeds of Tailrace's own formats, and of HTTP's bodies. stored.c makes more of segments."""

import struct

import zstandard

import wire
from importing import Fixed, message
from parts import joined, ndjson_lines
from query_data import Story

FILTERS = [
    'service=shop dur>5ms (name=~"^GET " or status>=500) not host=web3',
    "kind=sample stack=main spans!~'(?i)gc' and value<=1.5KiB or value>2ms",
    "time>5m time<2027-01-15T08:00:00.5+01:00 or time>=now or dur<=1h30m",
    f"trace={1:032x} or id=~^4b or parent!={5 << 60:016x}",
    "attrs.`user agent`=curl/8 or labels.version>=1.10 or `a``b`=\"\\\"\" or cached=true",
    "unfinished=false flight!=true pid>=812 tid<1e3 thread>a category!='' unit=bytes",
    "host=~web or not (zone=a service<z pid=1)",
    "name,attrs.size,Host",
]


def filter(chance):
    return (joined(source, ndjson_lines(chance, 3)) for source in FILTERS * 2)


def chunked(_):
    yield joined("", "chunked", "5\r\nhello\r\nA;a=b\r\n0123456789\r\n0\r\nA: b\r\n\r\nmore")
    yield joined("", "Chunked", "7fffffffffffffff \na")
    yield joined("3", "", "hello")


def head(_):
    yield "\r\nPOST /a?b=%20 HTTP/1.1\r\nHost: x\r\nX-Auth: y\r\nContent-Length: 1\r\n\r\nz"
    yield "GET / HTTP/1.1\nUpgrade: h2c\nupgrade: WebSocket \nUri-Args: a\n\n"


def caller(_):
    yield b"\0SP\0\0\x30\0\0" + b"".join(
        b"\1" + size.to_bytes(8, "big") + b"\x80" * size for size in [4, 30, 300])


def frame(chance):
    for count in [1, 2, 3, 5] * 8:
        batch = wire.batch_pb2.Batch.FromString(wire.batch(Story(chance).tell(count)))
        batch.dictionary = zstandard.decompress(batch.dictionary)
        for holder in [batch, *batch.attributes]:
            for _, column in holder.ListFields():
                if isinstance(column, wire.batch_pb2.Column):
                    column.planes = zstandard.decompress(column.planes)
                    column.origin = 0
                    column.delta = False
        yield batch.SerializeToString()


def segment(_):
    """A block with strings of its own, which the sealer gives only to far larger ones."""
    def record(type, meta=None, body=b""):
        meta = message(meta or {})
        return wire.RECORD_MAGIC + struct.pack("<QHHIII", 0, 2, type, len(meta), 0, 0) + meta + body

    dictionary = message({1: ["", "status"], 2: {1: 1}, 3: {}, 4: {}, 6: {}, 7: {}})
    values = record(35, body=struct.pack("<IIQ", 0, 0, 3))
    strings = record(35, body=zstandard.compress(message({1: ["a", "b"]})))
    block = {1: {1: 0, 2: 2}, 3: 1, 4: bytes(12),
             5: {1: 1, 2: 4, 3: 2, 5: len(values), 6: len(strings), 7: 2}}
    yield (b"\2\0" + record(32, {1: Fixed(7), 2: 0}) +
           record(33, body=zstandard.compress(dictionary)) + record(34, block) + values + strings)


def s3_answer(_):
    yield ('<?xml version="1.0"?>\n<Error><Code>SlowDown</Code><Message>a &amp; b&#10;</Message>'
           "<Region>eu-west-1</Region></Error>")
    yield ('<ListBucketResult xmlns="x"><IsTruncated>true</IsTruncated><Contents><Key>a/b</Key>'
           "</Contents><Contents><Key><![CDATA[<c>]]></Key><Size/></Contents><!-- d -->"
           "<NextContinuationToken>1/+=</NextContinuationToken></ListBucketResult>")


def cluster_urls(_):
    yield "https://s3.example.com:9000/bucket//a%20b/é/"
    yield "http://[::1]/b"
    yield "tls://user:p%2Cw@n1:4222, n2/ ,nats://[::1]"
    yield "token@n1"


def shared(_):
    """A snapshot, two servers' answers to it, and a page of hosts."""
    _, shared_pb2 = wire.compile_schemas("kept", "shared")
    hosts = [{"name": "a", "answer": "AWAITED"}, {"name": "b", "answer": "UNSUPPORTED"}]
    times = {f"{name}_ns": wire.T0 for name in ("taken", "from", "to", "fired")}
    answered = {"answer": "ANSWERED", "complete_from_ns": wire.T0, "events": 5, "shift_ns": -9}
    roster = wire.link_pb2.Roster(unlisted=1, processes=[
        {"id": 1, "pid": 2, "service": "shop", "profilers": [{"name": "cpu", "state": "on"}]}])
    parts = [
        shared_pb2.SharedSnapshot(server=1, snapshot={
            "id": 1, "first_revision": 0, "revision": 0, "where": "zone=eu", "cause": "TRIGGER",
            "trigger": "slow", "event": '{"name":"a"}', "is_alone": False, "webhook": "CALLING",
            "hosts": hosts, **times}),
        shared_pb2.SharedAnswers(version=1, webhook="DELIVERED", hosts=[{"name": "a", **answered}]),
        shared_pb2.SharedAnswers(version=1, webhook="FAILED", webhook_error="no",
                                 hosts=[*hosts, {"name": "c", **answered}]),
        shared_pb2.SharedHosts(version=1, hosts=[{
            "name": "a", "labels": ["zone", "eu"], "greeted_ns": wire.T0, "seen_ns": wire.T0,
            "is_connected": True, "reach": {"blocks": 1}, "roster": roster.SerializeToString()}])]
    yield joined(*(part.SerializeToString() for part in parts))


TARGETS = [shared, s3_answer, cluster_urls, caller, head, filter, chunked, frame, segment]

"""Writes nettrace by its specification. Runtimes write only version 4, with compressed rows."""

import struct

from importing import varint

RUNTIME = "Microsoft-Windows-DotNETRuntime"
RUNDOWN = "Microsoft-Windows-DotNETRuntimeRundown"
SAMPLER = "Microsoft-DotNETCore-SampleProfiler"
START = "2026-03-04T05:06:07.008"
START_TICKS = 5_000_000
TICKS_PER_MS = 10_000
PID = 812
OBJECT, BOOL, INT16, INT32, UINT64, STRING, ARRAY = 1, 3, 7, 9, 12, 18, 19
VARINT, FIXED_ARRAY, UTF8_UNIT, RELATIVE_ARRAY, BOOL8 = 20, 22, 23, 24, 26
BLOCKS = [None, "Trace", "EventBlock", "MetadataBlock", "SPBlock", "StackBlock", "Threads",
          "EndedThreads", "Labels"]


def pack(form, *values):
    return struct.pack("<" + form, *values)


def utf16(*texts):
    return b"".join((text + "\0").encode("utf-16-le") for text in texts)


def counted(*texts):
    return b"".join(varint(len(text.encode())) + text.encode() for text in texts)


def sized(data):
    return pack("H", len(data)) + data


def fields_v4(fields):
    """`fields` is {name: type}. A type is a code, such a dict, or (code, element[, count])."""
    return pack("I", len(fields)) + b"".join(
        (pack("I", OBJECT) + fields_v4(type) if isinstance(type, dict) else pack("I", type)) +
        utf16(name) for name, type in fields.items())


def type_v5(type):
    if isinstance(type, dict):
        parts = [utf16(name) + type_v5(member) for name, member in type.items()]
        return pack("II", OBJECT, len(parts)) + b"".join(pack("I", 4 + len(p)) + p for p in parts)
    return pack("I", type) if isinstance(type, int) else pack("I", ARRAY) + type_v5(type[1])


def type_v6(type):
    if isinstance(type, dict):
        return pack("BH", OBJECT, len(type)) + b"".join(
            sized(counted(name) + type_v6(member) + b"later") for name, member in type.items())
    if isinstance(type, int):
        return bytes([type])
    return bytes([type[0]]) + type_v6(type[1]) + b"".join(pack("H", count) for count in type[2:])


class Trace:
    """Each event is in a block of its own, after what it refers to."""

    def __init__(self, version, is_compressed=True, pointer="Q"):
        self.version = version
        self.is_compressed = is_compressed
        self.pointer = pointer
        self.sequences = {}
        self.numbers = 0
        self.data = b"Nettrace" + (pack("III", 0, version, 3) if version >= 6 else
                                   pack("I", 20) + b"!FastSerialization.1")
        head = pack("8hqqi", 2026, 3, 3, 4, 5, 6, 7, 8, START_TICKS, 1000 * TICKS_PER_MS,
                    struct.calcsize(pointer))
        self.block("Trace", head + (pack("i", 1) + counted("ProcessId", str(PID)) if version >= 6
                                    else pack("iii", PID, 2, 1_000_000)))

    def block(self, name, content):
        if self.version >= 6:
            kind = BLOCKS.index(name) if name in BLOCKS else 99
            self.data += pack("I", kind << 24 | len(content)) + content
            return
        versions = (self.version, 4) if name == "Trace" else (2, 2)
        self.data += b"\5\5\1" + pack("III", *versions, len(name)) + name.encode() + b"\6"
        if name != "Trace":
            self.data += pack("I", len(content))
            self.data += bytes(-len(self.data) % 4)
        self.data += content + b"\6"

    def row(self, block, payload, schema=0, sequence=1, tid=0, stack=0, ticks=0, labels=0):
        is_old = self.version < 6
        if self.is_compressed:
            numbers = [schema, sequence - 1, tid, 0, tid, stack, ticks]
            row = b"\x9f" + b"".join(map(varint, numbers)) + (
                bytes(16) if is_old else varint(labels)) + varint(len(payload)) + payload
        else:
            row = pack("IIQQIIQ", schema, sequence, tid, tid, 0, stack, ticks) + (
                bytes(32) if is_old else pack("I", labels)) + pack("I", len(payload)) + payload
            row = pack("I", len(row)) + row + bytes(-len(row) % 4 * is_old)
        self.block(block, pack("HHqq", 20, self.is_compressed, ticks, ticks) + row)

    def describe(self, provider, id, name, fields):
        if self.version >= 6:
            self.block("MetadataBlock", sized(b"later") + sized(
                varint(self.numbers) + counted(provider) + varint(id) + counted(name) +
                type_v6(fields)[1:] + sized(b"\x08\x04")))
            return
        row = pack("I", self.numbers) + utf16(provider) + pack("I", id) + utf16(name) + bytes(16)
        if self.version == 4:
            row += fields_v4(fields)
        else:
            tag = type_v5(fields)[4:]
            row += fields_v4({}) + pack("IBB", 1, 1, 0) + pack("IB", len(tag), 2) + tag
        self.row("MetadataBlock", row)

    def event(self, provider, id, ms, payload=b"", name="", fields=None, tid=7, stack=(),
              labels=b""):
        self.numbers += 1
        self.describe(provider, id, name, fields or {})
        if self.version >= 6 and tid not in self.sequences:
            self.block("Threads", sized(varint(tid) + b"\3" + varint(tid)))
        addresses = pack(self.pointer * len(stack), *stack)
        self.block("StackBlock", pack("III", self.numbers, 1, len(addresses)) + addresses)
        if labels:
            self.block("Labels", pack("II", self.numbers, 1) + labels)
        self.drop(1, tid)
        self.row("EventBlock", payload, self.numbers, self.sequences[tid], tid, self.numbers,
                 START_TICKS + round(ms * TICKS_PER_MS), self.numbers * bool(labels))

    def drop(self, count, tid=7):
        self.sequences[tid] = self.sequences.get(tid, 0) + count

    def sequence_point(self):
        is_old = self.version < 6
        head = bytes(8 if is_old else 12) + pack("I", len(self.sequences))
        self.block("SPBlock", head + b"".join(
            pack("QI", tid, sequence) if is_old else varint(tid) + varint(sequence)
            for tid, sequence in self.sequences.items()))

    def method(self, provider, id, start, name):
        """Of 0x100 bytes."""
        self.event(provider, id, 0, pack("QQQIII", 1, 1, start, 0x100, 0, 0) +
                   utf16(*name.rsplit(".", 1), "void ()"))

    def end(self):
        return self.data + (bytes(4) if self.version >= 6 else b"\1")

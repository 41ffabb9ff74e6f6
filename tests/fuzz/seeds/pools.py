"""Seeds of pools, as writes to the regions that targets/pool.c lists."""

import struct

from parts import joined
from symbols_pool import LOSSES_AT, MARK, PAGE, PROFILE_AT, SAMPLE, SERVICE_AT, THREAD, padded

HEADER, SITES, NAMES, SLOTS, CELLS, LEASES, PAGES, MODULES, METHODS = range(9)
SPAN, COUNTER = 2, 3
NAME, INT, DOUBLE, BOOL, STRING, IDS, UNIT, DURATION, STACK, OPEN_SPAN, CXX_TYPE = range(1, 12)
ENDING = 32


def put(region, offset, layout, *values):
    return struct.pack("=BH" + layout, region, offset, *values)


def write(region, offset, data):
    return put(region, offset, "") + data


def field(tag, key, value):
    return struct.pack("=BBH", tag, len(key), len(value)) + key + value


def record(type, *fields, site=0, flags=0):
    rest = (b"" if type in (MARK, THREAD) else struct.pack("=Q", 2000)) + b"".join(fields)
    return padded(struct.pack("=HBBIQ", 16 + len(rest), type, flags, site, 1000) + rest)


WORKER = record(THREAD, field(NAME, b"", b"worker"), site=7)


def page(number, *records, is_closed=True):
    data = WORKER + b"".join(records)
    state = number + 1 << 32 | is_closed << 31 | 16 + len(data)
    return [put(LEASES, 8 * number, "Q", number + 1),
            put(PAGES, PAGE * number, "QQ", state, 0) + data]


def header(has_profile):
    return [put(HEADER, 0, "8sIIQQqQQq", b"\x89TRPOOL\n", 1, 0, 1, 1, 1, 0, 500, 10**18),
            write(HEADER, SERVICE_AT, b"shop"), write(HEADER, SERVICE_AT + 256, b"a warning"),
            write(HEADER, SERVICE_AT + 416, b"zone=eu,version=1"), put(HEADER, 4096, "Q", 2),
            put(HEADER, 4224, "6Q", 2, 2, 1, 1, 0, has_profile), put(HEADER, LOSSES_AT, "2Q", 3, 1),
            put(HEADER, 6272, "5Q", 0, 0, 0, 0, 1)]


def traced():
    number = struct.pack("=Q", 5)
    span = record(SPAN, site=1, flags=ENDING)
    named = record(SPAN, field(NAME, b"http", b"GET"), field(INT, b"n", number))
    return [
        *header(False), put(SITES, 4, "I", 8), put(NAMES, 8, "HH7s", 2, 5, b"dbquery"),
        *page(0, record(MARK, field(NAME, b"off", b"a")), record(COUNTER, site=1, flags=1),
              record(MARK, field(DOUBLE, b"d", number), field(BOOL, b"b", number),
                     field(STRING, b"s", b"text"), field(IDS, b"", bytes(range(33))), site=1)),
        *page(1, named, span, is_closed=False),
        put(SLOTS, 0, "II88s", 96 + len(named), 0, WORKER) + named + span,
        put(CELLS, 0, "II", 1, 7) + named]


def profiled(is_attached, is_dotnet):
    stack = struct.pack("=3Q", 1 << 48 | 0x1000, 0xffff << 48 | 8, 0x7f00)
    return [
        *header(True),
        put(HEADER, PROFILE_AT, "IIQQQII", is_attached, 0x7f, 0, 72, 1, 0, is_dotnet),
        put(HEADER, PROFILE_AT + 256, "II4Q6s", 2, 0, 10**7, 5, 1, 1, b"reason"),
        put(HEADER, 16384, "QI", 900, 2), put(METHODS, 8, "H4s", 4, b"Main"),
        put(MODULES, 8, "HHBBHQ32s16s", 64, 9, 2, 1, 0, 0x1000, b"\xab\x12", b"/bin/shop"),
        *page(0, record(SAMPLE, field(NAME, b"", b"alloc"), field(UNIT, b"", b"bytes"),
                        field(STACK, b"", stack), field(OPEN_SPAN, b"", b"GET"), flags=64),
              record(SAMPLE, field(NAME, b"", b"exception"), field(DURATION, b"", bytes(8)),
                     field(CXX_TYPE, b"type", b"St13runtime_error")))]


def pool(_):
    for writes in [traced(), profiled(False, False), profiled(True, True)]:
        for story in [0, 1, 3, 4]:
            yield bytes([story]) + joined(*writes)


TARGETS = [pool]

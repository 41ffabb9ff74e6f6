"""Writes the wishes in a pool, and reads its reports, with no collector in between."""

import os
import struct

from profiling import MS
from symbols_pool import PROFILE_AT

PROFILERS = ["cpu", "contention", "blocked", "alloc", "heap", "exception", "process"]
STATES = ["off", "on", "degraded", "unsupported"]
PID_AT = 32
OWN_AT, WISH_AT, UNTIL_AT, REPORTS_AT = (PROFILE_AT + at for at in [4, 128, 136, 256])


def wish_word(names, interval_ns=MS):
    return interval_ns << 32 | 1 << 31 | sum(1 << PROFILERS.index(name) for name in names.split())


def read_at(path, at, form):
    with open(path, "rb") as file:
        return struct.unpack(form, os.pread(file.fileno(), struct.calcsize(form), at))


def pools_of(world, pid):
    """Those that are published."""
    return [path for path in world.run_dir.glob("*.pool") if path.stat().st_size > 0
            and read_at(path, 0, "Q") != (0,) and read_at(path, PID_AT, "q") == (pid,)]


def write_wish(path, names, interval_ns=MS, until_ns=0):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), struct.pack("q", until_ns), UNTIL_AT)
        os.pwrite(file.fileno(), struct.pack("Q", wish_word(names, interval_ns)), WISH_AT)


def read_report(path, name):
    """A profiler's state, interval and reason."""
    at = REPORTS_AT + 256 * PROFILERS.index(name)
    state, interval_ns, reason = read_at(path, at, "I4xQ24x216s")
    return STATES[state], interval_ns, reason.rstrip(b"\0").decode()

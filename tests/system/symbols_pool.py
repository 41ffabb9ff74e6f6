"""Writes a profiler's pool by hand, as proto/pool.h and proto/pool_profile.h lay it out."""

import fcntl
import os
import pathlib
import re
import secrets
import struct
import subprocess
import time

BLOCK = 64 << 10
PAGE = 4 << 10
LEASES_AT = 49 << 20
PROFILE_AT = 12288
SERVICE_AT = 104
LOSSES_AT = 4352
LAST_LOSS_AT = 120
PROGRAM = 1
MARK, SAMPLE, THREAD = 1, 4, 128
NAME, STACK = 1, 9
PARTIAL_STACK = 64


def build_id(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True, check=True)
    found = re.search(r"Build ID: (\w+)", notes.stdout)
    return found.group(1) if found else ""


def symbols(path, *options):
    """Each defined name, without its version, to its address and size."""
    listing = subprocess.run(["nm", "--defined-only", "-S", *options, path], capture_output=True,
                             text=True, check=True)
    rows = [line.split() for line in listing.stdout.splitlines()]
    return {row[3].split("@")[0]: (int(row[0], 16), int(row[1], 16))
            for row in rows if len(row) == 4}


def field(tag, value):
    return struct.pack("=BBH", tag, 0, len(value)) + value


def padded(data):
    return data + bytes(-len(data) % 8)


class Pool:
    """It claims to be the process `pid`'s, and is alive until `end`."""

    def __init__(self, world, pid=None, owner=None, blocks=16, is_attached=False):
        self.pid = pid or os.getpid()
        self.run_dir = world.run_dir
        self.blocks = blocks
        self.pages = 0
        self.module_bytes = 8
        self.modules_at = LEASES_AT + BLOCK + blocks * BLOCK
        identity = secrets.randbits(64)
        self.path = world.run_dir / f"{identity:016x}.pool"
        self.file = open(self.path, "x+b", buffering=0)
        world.streams.append(self.file)
        fcntl.fcntl(self.file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        if owner is not None:
            os.fchown(self.file.fileno(), owner, owner)
        self.file.truncate(self.modules_at + (512 << 10))
        boot_id = pathlib.Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
        self.put(8, "IIQQqQQq40s256s", 1, 0, identity, blocks, self.pid, self.namespace("pid"),
                 time.monotonic_ns(), time.time_ns(), boot_id, b"by-hand")
        self.put(4264, "Q", 1)
        self.put(PROFILE_AT, "IIQ", is_attached, 0, self.namespace("mnt"))
        self.write(0, b"\x89TRPOOL\n")

    def namespace(self, kind):
        return os.stat(f"/proc/{self.pid}/ns/{kind}").st_ino

    def write(self, offset, data):
        os.pwrite(self.file.fileno(), data, offset)

    def put(self, offset, layout, *values):
        self.write(offset, struct.pack("=" + layout, *values))

    def module(self, path, built_as=None, flags=0):
        """Lists a file, and returns what to add to its addresses to make frames of them."""
        raw_id = bytes.fromhex(build_id(path) if built_as is None else built_as)
        name = os.fsencode(path)
        entry = padded(struct.pack("=HBBHQ32s", len(name), len(raw_id), flags, 0, 0, raw_id)
                       .rjust(48, b"\0") + name)
        at = self.module_bytes
        self.module_bytes += len(entry)
        self.write(self.modules_at + at, entry)
        self.put(self.modules_at + at, "H", len(entry))
        self.put(PROFILE_AT + 16, "Q", self.module_bytes)
        os.utime(self.run_dir)
        return at // 8 << 48

    def page(self, record):
        """Publishes a closed page with that record."""
        records = struct.pack("=HBBIQ", 16, THREAD, 0, self.pid, 0) + padded(record)
        lease = self.pages + 1
        at = LEASES_AT + BLOCK + self.pages * PAGE
        self.write(at + 16, records)
        self.put(at, "Q", lease << 32 | 1 << 31 | 16 + len(records))
        self.put(LEASES_AT + 8 * self.pages, "Q", lease)
        self.pages = lease
        self.put(4224, "Q", lease)
        self.put(4096, "Q", lease)

    def sample(self, frames, name="cpu", flags=0):
        fields = field(NAME, name.encode()) + field(STACK, struct.pack(f"={len(frames)}Q", *frames))
        self.page(struct.pack("=HBBIQQ", 24 + len(fields), SAMPLE, flags, 0, time.monotonic_ns(), 1)
                  + fields)

    def mark(self, name):
        fields = field(NAME, name.encode())
        self.page(struct.pack("=HBBIQ", 16 + len(fields), MARK, 0, 0, time.monotonic_ns()) + fields)

    def lose(self, total):
        """Says that so many events in all have found the pool full."""
        self.put(LOSSES_AT + LAST_LOSS_AT, "Q", time.monotonic_ns())
        self.put(LOSSES_AT, "Q", total)

    def rename(self, service):
        self.put(SERVICE_AT, "256s", service.encode())
        self.put(PROFILE_AT + 24, "Q", time.monotonic_ns())

    def end(self):
        self.file.close()

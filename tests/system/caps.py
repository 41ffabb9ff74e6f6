"""Caps on what a server may spend on one request."""

import contextlib
import pathlib

from harness import SANITIZED, cpu_seconds, memory_kib

CHEAP_MIB = 32
CHEAP_SECONDS = 1


@contextlib.contextmanager
def capped(server, what, mib=CHEAP_MIB, seconds=CHEAP_SECONDS):
    """Caps the growth of the server's peak resident size, and its CPU time."""
    pathlib.Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # Forgets the peak so far.
    before_kib = memory_kib(server.pid, "VmHWM")
    before_seconds = cpu_seconds(server.pid)
    yield
    used_mib = (memory_kib(server.pid, "VmHWM") - before_kib) / 1024
    used_seconds = cpu_seconds(server.pid) - before_seconds
    print(f"{used_mib:4.0f} MiB {used_seconds:5.2f} s  {what}")
    assert SANITIZED or used_mib < mib, what
    assert used_seconds < seconds * (4 if SANITIZED else 1), what

"""Ports for programs that tests start, stop and start again, while other tests do the same."""

import errno
import fcntl
import os
import random
import socket
import tempfile

HANDED_OUT = set()
# A lock on its Nth byte keeps the port N from other processes that run tests.
CLAIMS = os.open(f"{tempfile.gettempdir()}/tailrace-test-ports-{os.getuid()}",
                 os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def claim(port):
    with socket.socket() as probe:
        try:
            fcntl.lockf(CLAIMS, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES, errno.EADDRINUSE):
                return False
            raise
    return True


def free_port():
    """Below those that the kernel picks, so that it stays free while its owner is down."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        if port not in HANDED_OUT and claim(port):
            HANDED_OUT.add(port)
            return port

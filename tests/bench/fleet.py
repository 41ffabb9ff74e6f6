"""Gets the fleet workload into a server, and talks to one with as little overhead as Python has."""

import base64
import http.client
import itertools
import json
import os
import re
import socket
import struct
import subprocess
import threading
import time

from harness import BUILD, PATIENCE_S, memory_kib
from wire import link_pb2

SECOND_NS = 10**9
START_NS = 1_790_000_000 * SECOND_NS
EVENTS_A_SECOND = 100_000
LONG_PATIENCE_S = 1800
CONTENT_LENGTH = re.compile(rb"^content-length: (\d+)", re.IGNORECASE | re.MULTILINE)


def generator(form, events, hosts):
    return [BUILD / "bin" / "bench_fleet", form, events, hosts]


def unix_seconds(ns):
    return f"{ns // SECOND_NS}.{ns % SECOND_NS:09}"


class Uplink:
    """One collector's WebSocket. A library's would cost more than the server's end does."""

    def __init__(self, server, host):
        address, port = server.options["listen"].rsplit(":", 1)
        self.socket = socket.create_connection((address, int(port)), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.sent = self.acknowledged = 0
        self.socket.sendall(
            f"GET /api/v1/ingest HTTP/1.1\r\nHost: {address}:{port}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n"
            "Sec-WebSocket-Protocol: tailrace.v1\r\n\r\n".encode())
        assert self.input.readline().split()[1] == b"101"
        http.client.parse_headers(self.input)
        self.send(hello={"host": host, "version": "bench"})

    def send(self, **fields):
        message = link_pb2.Up(**fields).SerializeToString()
        size = len(message)
        length = (struct.pack(">B", 0x80 | size) if size < 126 else
                  struct.pack(">BH", 0xfe, size) if size < 65536 else
                  struct.pack(">BQ", 0xff, size))
        # A mask of zeros leaves the bytes as they are.
        self.socket.sendall(b"\x82" + length + bytes(4) + message)

    def send_frame(self, frame):
        self.send(frame=frame)
        self.sent += 1

    def await_acks(self):
        while self.acknowledged < self.sent:
            opcode, size = self.input.read(2)
            assert size < 126, "no acknowledgement is that long"
            message = self.input.read(size)
            assert opcode != 0x88, f"the server closed the link: {message}"
            if opcode == 0x82:
                for ack in link_pb2.Down.FromString(message).acks:
                    self.acknowledged = ack.sequence

    def close(self):
        self.input.close()
        self.socket.close()


def frames_of(file):
    """Yields the second, the host's number and the bytes of each frame."""
    while header := file.read(80):
        length, host, first_ns = struct.unpack("<4xI16xH38xq8x", header)
        yield first_ns // SECOND_NS, host, header + file.read(length - len(header))


def send_fleet(world, server, events, hosts, others=()):
    """Sends as fast as it can, but each second's frames only once the last's are acknowledged.
    The hosts take `server` and the `others` in turn. Returns the links, still open."""
    servers = [server, *others]
    source = world.spawn(generator("frames", events, hosts), stdout=subprocess.PIPE)
    links = [Uplink(servers[host % len(servers)], f"host-{host:03}") for host in range(hosts)]
    current = None
    for second, host, frame in frames_of(source.stdout):
        if second != current:
            current = second
            for link in links:
                link.await_acks()
        links[host].send_frame(frame)
    for link in links:
        link.await_acks()
    assert source.wait() == 0
    return links


def restart(server):
    """Returns the seconds from the start of the process to its first answer from the store."""
    start = time.perf_counter()
    server.start()
    server.segments()
    return time.perf_counter() - start


def stored_bytes(server):
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())


class Client:
    """A connection that is kept alive."""

    def __init__(self, server):
        self.server = server
        self.connection = http.client.HTTPConnection(server.options["listen"],
                                                     timeout=LONG_PATIENCE_S)
        self.connection.connect()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def target(self, route, parameters):
        return self.server.address(f"/api/v1/{route}", **parameters).removeprefix(self.server.url)

    def response(self):
        response = self.connection.getresponse()
        assert response.status == 200, response.read()
        return response

    def timed(self, route, parameters):
        """Returns the seconds until the last byte, and the answer. http.client would take longer
        over the headers than the server does over a small query."""
        request = (f"GET {self.target(route, parameters)} HTTP/1.1\r\n"
                   f"Host: {self.server.options['listen']}\r\n\r\n").encode()
        with self.connection.sock.makefile("rb") as reply:
            start = time.perf_counter()
            self.connection.sock.sendall(request)
            head = b"".join(itertools.takewhile(bytes.strip, reply))
            body = reply.read(int(CONTENT_LENGTH.search(head)[1]))
            seconds = time.perf_counter() - start
        assert head.split()[1] == b"200", body
        return seconds, json.loads(body)

    def export(self, form):
        """Returns the seconds, bytes and lines of a whole export."""
        start = time.perf_counter()
        self.connection.request("GET", self.target("export", {"format": form}))
        response = self.response()
        size = lines = 0
        while part := response.read1(1 << 20):
            size += len(part)
            lines += part.count(b"\n")
        return time.perf_counter() - start, size, lines

    def import_file(self, path):
        with open(path, "rb") as file:
            self.connection.blocksize = 1 << 20
            self.connection.request("POST", self.target("import", {"format": "ndjson"}), file,
                                    {"Content-Length": str(path.stat().st_size)})
        return json.load(self.response())


class MemoryWatch:
    """The most memory of its own, mapped files aside, that a running server has had in a block."""

    def __init__(self, server):
        self.pid = server.pid
        self.peak_mib = 0
        self.is_done = threading.Event()
        self.thread = threading.Thread(target=self.watch)

    def sample(self):
        self.peak_mib = max(self.peak_mib, memory_kib(self.pid) / 1024)

    def watch(self):
        while not self.is_done.wait(0.01):
            self.sample()

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.is_done.set()
        self.thread.join()
        self.sample()

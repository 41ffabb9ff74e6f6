"""Many collectors, or many subscribers, in one process. They speak the real protocols, and connect
again after the waits that a real collector takes."""

import base64
import datetime
import heapq
import os
import random
import re
import select
import socket
import struct
import time
import urllib.parse

import xxhash

from fleet import SECOND_NS, START_NS
from wire import batch_pb2, link_pb2

MS_NS = 10**6
BINARY, PING, PONG, CLOSE = 2, 9, 10, 8
FIRST_EVENT = re.compile(rb'"time":"([^"]+)\.(\d{9})Z".*?"host":"host-(\d+)"')
CURSOR = re.compile(rb'"cursor":"([^"]+)"')


def masked(opcode, payload):
    size = len(payload)
    length = (struct.pack(">B", 0x80 | size) if size < 126 else
              struct.pack(">BH", 0xfe, size) if size < 65536 else struct.pack(">BQ", 0xff, size))
    mask = os.urandom(4)
    key = (mask * (size // 4 + 1))[:size]
    mixed = int.from_bytes(payload, "little") ^ int.from_bytes(key, "little")
    return bytes([0x80 | opcode]) + length + mask + mixed.to_bytes(size, "little")


class Loop:
    """Runs timers and sockets, in turns of at least a millisecond to spare the server's cores."""

    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self.address = (host, int(port))
        self.poller = select.epoll()
        self.clients = {}
        self.timers = []

    def at(self, due_ns, action):
        heapq.heappush(self.timers, (due_ns, id(action), action))

    def run(self, is_over):
        while not is_over():
            time.sleep(0.001)
            while self.timers and self.timers[0][0] <= time.time_ns():
                heapq.heappop(self.timers)[2]()
            for descriptor, _ in self.poller.poll(0):
                self.clients[descriptor].serve()


class Client:
    """A WebSocket. A subclass has target(), opened(), received() and perhaps more()."""

    def __init__(self, loop):
        self.loop = loop
        self.socket = None
        self.is_open = False
        self.ceiling_ns = 0
        loop.at(0, self.connect)

    def connect(self):
        self.input = bytearray()
        self.output = bytearray(
            f"GET {self.target()} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode())
        self.socket = socket.socket()
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect_ex(self.loop.address)
        self.loop.clients[self.socket.fileno()] = self
        self.loop.poller.register(self.socket, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)

    def fail(self):
        self.socket.close()
        self.is_open = False
        self.ceiling_ns = min(max(2 * self.ceiling_ns, 100 * MS_NS), 5 * SECOND_NS)
        self.loop.at(time.time_ns() + self.ceiling_ns * random.uniform(0.5, 1), self.connect)

    def more(self):
        return False

    def write(self):
        try:
            while self.output or self.is_open and self.more():
                del self.output[:self.socket.send(self.output)]
        except BlockingIOError:
            pass
        except OSError:
            self.fail()

    def serve(self):
        try:
            while part := self.socket.recv(1 << 18):
                self.input += part
                self.take_messages()
            self.fail()
        except BlockingIOError:
            self.write()
        except OSError:
            self.fail()

    def take_messages(self):
        if not self.is_open:
            head, blank, rest = self.input.partition(b"\r\n\r\n")
            if not blank:
                return
            assert head.split()[1] == b"101", self.input
            self.input = rest
            self.is_open = True
            self.opened()
        while len(self.input) >= 2:
            opcode, size = self.input[0] & 15, self.input[1]
            start = {126: 4, 127: 10}.get(size, 2)
            if start > 2:
                size = int.from_bytes(self.input[2:start], "big")
            if len(self.input) < start + size:
                return
            message = bytes(self.input[start:start + size])
            del self.input[:start + size]
            assert opcode != CLOSE, message
            if opcode == PING:
                self.output += masked(PONG, message)
            else:
                self.ceiling_ns = 0
                self.received(message)


class Template:
    """A frame that can be given any name, and moved in time."""

    def __init__(self, frame):
        self.batch = frame[80:]
        self.events, = struct.unpack_from("<I", frame, 20)
        self.first_ns, self.last_ns = struct.unpack_from("<qq", frame, 64)
        self.origin_ns = batch_pb2.Batch.FromString(self.batch).time.origin
        self.before, self.after = self.batch.split(self.origin(0))

    def origin(self, shift_ns):
        return batch_pb2.Column(origin=self.origin_ns + shift_ns).SerializeToString()

    def frame(self, stream, sequence, shift_ns):
        rest = struct.pack("<II16sQQQqq", 1, self.events, stream, sequence,
                           (sequence - 1) * self.events, self.events, self.first_ns + shift_ns,
                           self.last_ns + shift_ns)
        rest += self.before + self.origin(shift_ns) + self.after
        return struct.pack("<4sIQ", b"TRFR", 16 + len(rest), xxhash.xxh3_64_intdigest(rest)) + rest


class Collector(Client):
    """Host N flushes N ms after each second, and keeps what is not acknowledged. It notes, for each
    frame, when it was acknowledged, how long after its flush, and its events."""

    def __init__(self, loop, number, template, start_ns, notes, name=None):
        super().__init__(loop)
        self.name = name or f"host-{number:03}"
        self.template = template
        self.notes = notes
        self.stream = os.urandom(16)
        self.start_ns = start_ns + number * MS_NS
        self.flushed = self.sent = self.acknowledged = 0

    def flush_until(self, last):
        def flush():
            self.flushed += 1
            if self.is_open:
                self.write()
            self.flush_until(last)

        if self.flushed < last:
            self.loop.at(self.start_ns + (self.flushed + 1) * SECOND_NS, flush)

    def target(self):
        return "/api/v1/ingest"

    def up(self, **fields):
        self.output += masked(BINARY, link_pb2.Up(**fields).SerializeToString())

    def opened(self):
        self.sent = self.acknowledged
        self.up(hello={"host": self.name, "version": "bench", "takes_orders": True})

    def shift_ns(self):
        return self.start_ns + (self.sent - 1) * SECOND_NS - START_NS

    def more(self):
        if self.sent >= self.flushed:
            return False
        self.sent += 1
        self.up(frame=self.template.frame(self.stream, self.sent, self.shift_ns()))
        return True

    def received(self, message):
        down = link_pb2.Down.FromString(message)
        if down.clock_probe:
            self.up(clock={"probe": down.clock_probe, "wall_ns": time.time_ns()})
        for ack in down.acks:
            now_ns = time.time_ns()
            for sequence in range(self.acknowledged + 1, ack.sequence + 1):
                flush_ns = self.start_ns + sequence * SECOND_NS
                self.notes.extend((now_ns, now_ns - flush_ns, self.template.events))
            self.acknowledged = ack.sequence


class Subscriber(Client):
    """Notes, for each message, when it came, how long after its oldest flush, and its events."""

    def __init__(self, loop, q, notes):
        super().__init__(loop)
        self.parameters = {"q": q}
        self.notes = notes
        self.events = 0

    def target(self):
        return "/api/v1/subscribe?" + urllib.parse.urlencode(self.parameters)

    def opened(self):
        pass

    def received(self, message):
        now_ns = time.time_ns()
        assert b'"gap":true' not in message[:200]
        self.parameters["cursor"] = CURSOR.search(message).group(1)
        if first := FIRST_EVENT.search(message):
            whole = datetime.datetime.fromisoformat(first.group(1).decode() + "+00:00")
            time_ns = int(whole.timestamp()) * SECOND_NS + int(first.group(2))
            flush_ns = time_ns + SECOND_NS - (time_ns - int(first.group(3)) * MS_NS) % SECOND_NS
            count = message.count(b'{"time":')
            self.events += count
            self.notes.extend((now_ns, now_ns - flush_ns, count))

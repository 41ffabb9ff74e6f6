"""Passes TCP connections on, to balance them over servers or to cut them."""

import contextlib
import itertools
import re
import socket
import struct
import threading

from ports import free_port


def end(connection, how=socket.SHUT_RDWR):
    with contextlib.suppress(OSError):
        connection.shutdown(how)


class Relay:
    """Sends each new connection to the next of the loopback ports `targets` that takes it."""

    def __init__(self, targets, port=None):
        self.targets = targets
        self.turns = itertools.count()
        self.port = port or free_port()
        self.listener = None
        self.connections = set()
        self.flowing = threading.Event()
        self.trap = None
        self.mend()

    def mend(self):
        """What silence has held back arrives now, late."""
        self.trap = None
        self.flowing.set()
        if self.listener is None:
            self.listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
            self.acceptor = threading.Thread(target=self.accept, args=[self.listener], daemon=True)
            self.acceptor.start()

    def silence(self):
        """Connections are made and stay open, but nothing passes."""
        self.flowing.clear()

    def silence_at(self, pattern):
        """Falls silent when a client sends this, before it passes. That sets the event returned."""
        sprung = threading.Event()
        self.trap = (re.compile(pattern), sprung)
        return sprung

    def refuse(self):
        """Ends all connections, and takes no new ones."""
        if self.listener is not None:
            end(self.listener)
            self.acceptor.join()
            self.listener.close()
            self.listener = None
        for connection in list(self.connections):
            end(connection)
        self.flowing.set()

    close = refuse

    def accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client = listener.accept()[0]
                self.connections.add(client)
                threading.Thread(target=self.serve, args=[client, next(self.turns)],
                                 daemon=True).start()

    def connect(self, turn):
        for step in range(len(self.targets)):
            port = self.targets[(turn + step) % len(self.targets)]
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", port))
        return None

    def serve(self, client, turn):
        self.flowing.wait()
        target = self.connect(turn)
        if target is None:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        else:
            self.connections.add(target)
            answers = threading.Thread(target=self.copy, args=[target, client, False], daemon=True)
            answers.start()
            self.copy(client, target, True)
            answers.join()
            self.connections.discard(target)
            target.close()
        self.connections.discard(client)
        client.close()

    def spring_trap(self, data):
        trap = self.trap
        if trap and trap[0].search(data):
            self.trap = None
            self.silence()
            trap[1].set()

    def copy(self, source, sink, is_from_client):
        try:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if is_from_client:
                    self.spring_trap(data)
                self.flowing.wait()
                sink.sendall(data)
            self.flowing.wait()
            end(sink, socket.SHUT_WR)
        except OSError:
            end(source)
            end(sink)


class Way:
    """Relays that are cut and mended together."""

    def __init__(self, relays):
        self.relays = relays

    def refuse(self):
        for relay in self.relays:
            relay.refuse()

    def silence(self):
        for relay in self.relays:
            relay.silence()

    def mend(self):
        for relay in self.relays:
            relay.mend()

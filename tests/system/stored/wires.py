"""Both ends of the collector's link and of its local socket, a message at a time."""

import asyncio
import contextlib
import socket
import struct
import threading

import websockets

from harness import PATIENCE_S

# nanomsg's greetings on a local socket: from the side that asks, and from the one that answers.
ASKING = b"\0SP\0\0\x30\0\0"
ANSWERING = b"\0SP\0\0\x31\0\0"
REQUEST_ID = b"\x80\0\0\1"


@contextlib.contextmanager
def serving(handler, subprotocol):
    """Takes WebSockets on a thread of its own, and yields its URL."""
    async def start():
        return await websockets.serve(handler, "127.0.0.1", 0, subprotocols=[subprotocol],
                                      close_timeout=0.1)

    async def stop():
        server.close()
        await server.wait_closed()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result(PATIENCE_S)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Local:
    """One connection of the local socket."""

    def __init__(self, connection, greeting):
        self.connection = connection
        connection.settimeout(PATIENCE_S)
        connection.sendall(greeting)
        self.their_greeting = self.read(len(greeting))

    @classmethod
    def to(cls, run_dir):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(run_dir / "collector.sock"))
        return cls(connection, ASKING)

    def read(self, size):
        data = b""
        while len(data) < size:
            piece = self.connection.recv(size - len(data))
            if not piece:
                raise EOFError("the other end has left")
            data += piece
        return data

    def send(self, request_id, message):
        self.connection.sendall(struct.pack(">BQ4s", 1, 4 + len(message), request_id) + message)

    def receive(self):
        _, size, request_id = struct.unpack(">BQ4s", self.read(13))
        return request_id, self.read(size - 4)

    def ask(self, message):
        self.send(REQUEST_ID, message)
        return self.receive()[1]

    def close(self):
        self.connection.close()


@contextlib.contextmanager
def answering(run_dir, answer):
    """Stands for a collector in `run_dir`. `answer` makes a reply of a request."""
    def serve(connection):
        with connection, contextlib.suppress(EOFError, ConnectionError):
            client = Local(connection, ANSWERING)
            while True:
                request_id, request = client.receive()
                client.send(request_id, answer(request))

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    run_dir.mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(run_dir / "collector.sock"))
        listener.listen()
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            (run_dir / "collector.sock").unlink()

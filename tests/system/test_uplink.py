"""The collector's link where its libraries would fail it: names, proxies and costly messages."""

import base64
import contextlib
import hashlib
import os
import re
import socket
import struct
import types

import pytest

from harness import PATIENCE_S, TAILRACE, memory_kib, wait_for
from importing import message

WELCOME = message({1: {2: 1}})


def at(url):
    return types.SimpleNamespace(url=url)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(PATIENCE_S)
        yield listening


def answer(listener, messages, headers=b""):
    """Takes a link as a server does, and sends those messages."""
    link, _ = listener.accept()
    request = link.recv(4096)
    key = re.search(rb"Sec-WebSocket-Key: (\S+)", request).group(1)
    proof = hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
    link.sendall(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                 b"Connection: Upgrade\r\nSec-WebSocket-Protocol: tailrace.v1\r\n" + headers +
                 b"Sec-WebSocket-Accept: " + base64.b64encode(proof) + b"\r\n\r\n")
    for each in messages:
        link.sendall(struct.pack(">BBQ", 0x82, 127, len(each)) + each)
    return link


def test_a_proxy_may_add_long_headers(world, listener):
    collector = world.collector(at(f"127.0.0.1:{listener.getsockname()[1]}"))
    with answer(listener, [WELCOME], b"Content-Security-Policy: %s\r\n" % (b"x" * 20000)):
        wait_for(lambda: re.search("connected to|cannot reach", collector.log()))
        assert "connected to" in collector.log()


@pytest.mark.parametrize("costly", [message({6: {3: b""}}) * 250_000,
                                    message({6: {1: message({1: b""}) * 500_000}})],
                         ids=["merges", "entries"])
def test_a_message_that_is_vast_once_decoded_ends_the_link(world, listener, costly):
    collector = world.collector(at(f"127.0.0.1:{listener.getsockname()[1]}"))
    before = memory_kib(collector.pid, "VmHWM")
    with answer(listener, [WELCOME, costly]):
        wait_for(lambda: "over 4MiB decoded" in collector.log())
    assert memory_kib(collector.pid, "VmHWM") - before < 40 << 10


def test_the_longest_host_and_port_work_and_longer_ones_are_refused(world, server):
    host, port = server.options["listen"].split(":")
    longest = f"{host}:{port.zfill(119 - len(host) - 1)}"
    for url in [longest.replace(":", ":0"), f"{server.url}/{'x' * 2000}"]:
        result = world.tailrace("collector", "--url", url, check=False)
        assert result.returncode != 0 and "--url is past the limit" in result.stderr
    collector = world.collector(at(longest))
    collector.emit([{"name": "a"}])
    collector.flush()


def test_a_resolver_that_hangs_holds_up_no_stop_and_is_waited_for(world, server):
    # glibc reads this file at its first look-up, and a pipe has it wait.
    pipe = world.path / "host.conf"
    os.mkfifo(pipe)
    world.env["RESOLV_HOST_CONF"] = str(pipe)
    collector = world.collector(at(server.url.replace("127.0.0.1", "localhost")))
    collector.emit([{"name": "a"}])
    collector.stop()
    assert "leaving 1 frame" in collector.log()
    collector.start()

    def release_reader():
        with contextlib.suppress(OSError):  # Until the collector has opened it.
            os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
            return True

    wait_for(release_reader, "the collector to open the pipe")
    collector.flush()
    assert len(server.events("name=a")) == 1


@pytest.mark.root
def test_each_address_of_a_name_is_tried_in_turn(world):
    server = world.server(listen="127.0.0.3:0", allow_host="traces")
    (world.path / "hosts").write_text("".join(f"{address} traces\n" for address in
                                              ["::1", "127.0.0.2", "127.0.0.3", "127.0.0.4"]))
    (world.path / "nsswitch.conf").write_text("hosts: files\n")
    script = 'for f in hosts nsswitch.conf; do mount --bind $f /etc/$f || exit; done; exec "$@"'

    def first_outcome(name):
        log = world.path / f"{name}.log"
        with open(log, "w") as file:
            process = world.spawn(["unshare", "--mount", "sh", "-c", script, "sh", TAILRACE,
                                   "collector", "--url", server.url.replace("127.0.0.3", name)],
                                  cwd=world.path, stderr=file)
        outcome = wait_for(lambda: re.search("(connected to|cannot reach).*\n", log.read_text()))
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
        return outcome.group()

    assert "connected to" in first_outcome("traces")
    assert "its name has no address" in first_outcome("unknown")

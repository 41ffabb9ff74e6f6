"""A host that floods takes turns with the others, and loses nothing by being slowed."""

import signal
import time

import websockets

from wire import T0, Link, Socket, batch, batch_pb2, link_pb2, numbered, numbers


def test_one_read_full_of_large_batches_does_not_hold_up_another_host(world):
    server = world.server(host_rate=0)
    events = [{"name": "flood", "time": T0}] * 65536
    body = batch(events)
    with Link(server, "flood") as flood, Link(server, "calm") as calm:
        messages = [link_pb2.Up(frame=flood.source.frame(events, body=body)).SerializeToString()
                    for _ in range(100)]
        data = b"".join(websockets.frames.Frame(websockets.frames.OP_BINARY, message)
                        .serialize(mask=True) for message in messages)
        assert len(data) < 60000
        server.process.send_signal(signal.SIGSTOP)
        flood.write(data)
        calm.up(frame=calm.source.frame(numbered(0, 1)))
        server.process.send_signal(signal.SIGCONT)
        calm.await_ack(calm.source)
        flood.await_ack(flood.source)
    counts = []
    with Socket(server.ws_url + "/api/v1/subscribe?format=proto&from=0") as stream:
        while len(counts) < 101:
            delivery = batch_pb2.Delivery.FromString(stream.receive())
            counts += [batch_pb2.Batch.FromString(each).count for each in delivery.batches]
    assert counts.index(1) < 50


def test_a_host_past_the_rate_is_slowed_and_the_others_are_not(world):
    server = world.server(host_rate=1000)
    with Link(server, "flood") as flood, Link(server, "calm") as calm:
        start = time.monotonic()
        for first in range(0, 5000, 100):
            flood.up(frame=flood.source.frame(numbered(first, 100)))
        calm.store(numbered(0, 1, host="calm"))
        flood.await_ack(flood.source)
        # Two seconds' worth may come at once, and a frame is charged once it is taken.
        assert time.monotonic() - start >= 2.9
    assert numbers(server.events("host!=calm")) == list(range(5000))
    assert "slowing the host flood to --host-rate, 1000 events a second" in server.log()
    assert "host calm" not in server.log()

"""Sealed history as protobuf, whose blocks several workers encode at once."""

import pytest

from test_store import RECORD_COLUMN, corrupt_record, files
from test_subscribe import WebSocket
from test_subscribe_many import values_in
from wire import T0, Link, batch_pb2, numbered

# A block each: too few rows for a batch of their own, small, a third of a message, and over one.
SHAPES = [(10, 0), (1100, 0), (1100, 0), (1500, 20), (1500, 20), (1500, 200), (1100, 500)]
LAST = 10**9


def store_blocks(world, blocks):
    server = world.server(roll_size="1KiB")
    with Link(server) as link:
        link.store(*blocks, numbered(LAST, 1))
    server.await_sealing()
    return server


def read_messages(server, **parameters):
    """Each one's cursor and values, up to the last event."""
    messages = []
    with WebSocket(server, format="proto", **parameters) as stream:
        while not messages or messages[-1][1][-1:] != [LAST]:
            data = stream.receive()
            assert len(data) < 1 << 20
            delivery = batch_pb2.Delivery.FromString(data)
            assert not delivery.gap
            values = [value for batch in delivery.batches for value in values_in(batch)]
            assert values or not messages, "a heartbeat came in place of the last event"
            messages.append((delivery.cursor, values))
    return messages


def values_of(messages):
    return [value for _, values in messages for value in values]


def test_blocks_of_any_size_come_in_order_and_every_cursor_resumes(world, chance):
    blocks, total = [], 0
    for count, padding in [(1100, 0)] * 15 + chance.choices(SHAPES, k=25):
        blocks.append(numbered(total, count, padding=padding))
        total += count
    server = store_blocks(world, blocks)
    messages = read_messages(server, from_="0")
    assert values_of(messages) == [*range(total), LAST]
    for index, (cursor, _) in enumerate(messages[:-1]):
        assert values_of(read_messages(server, cursor=cursor)) == values_of(messages[index + 1:])


def test_blocks_that_start_before_the_range_give_only_what_is_in_it(world):
    blocks = [numbered(2000 * n, 2000) for n in [4, 5, 6, 0, 7, 2, 8, 9, 1]]
    server = store_blocks(world, blocks)
    expected = [event["value"] for block in blocks for event in block if event["value"] >= 5000]
    messages = read_messages(server, from_=f"{T0 // 10**9}.{5000:09}")
    assert values_of(messages) == [*expected, LAST]


@pytest.mark.parametrize("damaged", [1, 3])
def test_a_damaged_block_among_them_is_one_loss(world, damaged):
    first = 10**6  # So that no value is taken for the loss's, which is its count.
    blocks = [numbered(first + 2000 * n, 2000, padding=4) for n in range(6)]
    server = store_blocks(world, blocks)
    corrupt_record(files(server)[damaged], 1, RECORD_COLUMN)
    blocks[damaged] = [{"value": 2000}]
    expected = [event["value"] for block in blocks for event in block]
    assert values_of(read_messages(server, from_="0")) == [*expected, LAST]

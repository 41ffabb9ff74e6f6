"""The files here are links to system tests. Their `server` is a cluster of three."""

import pytest

from trio import Trios

# These press on one process's limits, which a third of the load would not reach. So all their
# connections go to the server that they watch.
PINNED = {
    "test_a_sender_that_never_reads_its_acks_is_stored_in_bounded_memory",
    "test_links_that_stall_in_a_message_take_bounded_memory_and_give_way",
    "test_more_half_received_messages_than_fit_at_once_all_finish",
    "test_bytes_after_a_request_for_sse_are_ignored_and_the_server_rests",
}


@pytest.fixture
def world(request, world, nats, s3):
    world.server = Trios(world, nats, s3, request.node.originalname in PINNED)
    return world

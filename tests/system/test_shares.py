"""One address that floods with pushes or imports leaves room for the others."""

import gzip
import json
import select

from harness import wait_for
from importing import IMPORT, field, message

LOGS = "/v1/logs"
ONE_LOG = message({1: {2: {2: {12: "taken"}}}})
ONE_LINE = b'{"name":"taken"}\n'
FLOODER, OTHER, THIRD = "127.0.0.2", "127.0.0.3", "127.0.0.4"


def begin(server, address, path, body, withheld=0):
    """Sends a request, but for its last `withheld` bytes."""
    client = server.connection(source_address=(address, 0))
    client.request("POST", path, memoryview(body)[:len(body) - withheld],
                   {"Content-Length": len(body), "Content-Type": "application/x-protobuf"})
    return client


def answered(clients):
    readable, _, _ = select.select([client.sock for client in clients], [], [], 0)
    return [client for client in clients if client.sock in readable]


def take_refusal(clients):
    """Waits until one is told to come again, takes it off the list, and returns why."""
    (refused,) = wait_for(lambda: answered(clients), "a refusal")
    clients.remove(refused)
    response = refused.getresponse()
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    return response.read()


def padded_log(mib):
    return ONE_LOG + field(99, bytes(mib << 20))


def test_an_address_that_trickles_imports_cannot_hold_them_all(server):
    held = [begin(server, FLOODER, IMPORT, ONE_LINE, 1) for _ in range(9)]
    assert b"8 imports are under way from 127.0.0.2" in take_refusal(held)
    assert begin(server, OTHER, IMPORT, ONE_LINE).getresponse().status == 200

    held += [begin(server, address, IMPORT, ONE_LINE, 1) for address in [OTHER] * 4 + [THIRD]]
    assert b"12 imports are under way" in take_refusal(held)
    for client in held:
        client.send(ONE_LINE[-1:])
    assert [json.load(client.getresponse())["events"] for client in held] == [1] * 12
    assert len(server.events()) == 13


def test_an_address_that_holds_pushes_cannot_take_all_their_memory(server):
    body = padded_log(47)
    held = [begin(server, FLOODER, LOGS, body, 1) for _ in range(5)]
    assert b"from 127.0.0.2 are past the limit of 192MiB" in take_refusal(held)
    assert begin(server, OTHER, LOGS, padded_log(60)).getresponse().status == 200

    held += [begin(server, address, LOGS, body, 1) for address in [OTHER, THIRD]]
    assert b"past the limit of 256MiB" in take_refusal(held)
    for client in held:
        client.send(body[-1:])
    assert [client.getresponse().status for client in held] == [200] * 5
    assert len(server.events()) == 6
    assert begin(server, FLOODER, LOGS, body).getresponse().status == 200


def test_a_push_does_not_wait_behind_the_bombs_of_another_address(server):
    bomb = gzip.compress(bytes(2**20)) * 65
    bombs = [begin(server, FLOODER, LOGS, bomb) for _ in range(400)]
    wait_for(lambda: answered(bombs), "the first bomb's refusal")
    assert begin(server, OTHER, LOGS, ONE_LOG).getresponse().status == 200
    assert len(answered(bombs)) < len(bombs) / 2
    assert bombs[0].getresponse().status == 413
    assert [event["name"] for event in server.events()] == ["taken"]

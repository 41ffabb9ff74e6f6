"""When part of the data cannot be reached, a query fails and says why."""

import contextlib
import http.client
import json

import pytest

from harness import wait_for
from trio import side_by_side
from wire import T0, Link, numbered, numbers

HOSTS = 8
EACH = 50
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
QUERIES = [
    ("events", {"sort": "time", "limit": 1000}),
    ("stats", {"by": "host"}),
    ("stats", {"q": "value>3", "of": "value"}),
    ("values", {"field": "host"}),
    ("fields", {}),
    (f"traces/{TRACE}", {}),
    ("timeline", {"from_": T0 // 10**9, "to": T0 // 10**9 + 1}),
    ("profile", {"type": "cpu"}),
    ("export", {"format": "ndjson"}),
]


def fill(server):
    for host in range(HOSTS):
        with Link(server, host=f"host-{host}") as link:
            place = {"host": f"host-{host}", "trace": TRACE}
            link.store(numbered(host * EACH, EACH, **place) + [
                {"kind": "span", "dur": 5, **place},
                {"kind": "sample", "name": "cpu", "value": 1, "stack": ["main"], **place}])


def ask(server, route, parameters):
    return server.request(f"/api/v1/{route}", **parameters)


def answers(server):
    found = [ask(server, *query) for query in QUERIES]
    assert [status for status, _ in found] == [200] * len(QUERIES), found
    assert numbers(server.events()) == list(range(HOSTS * EACH))
    return [body for _, body in found]


def assert_fails(server, cause, queries=QUERIES):
    for query, (status, body) in zip(queries, side_by_side(lambda q: ask(server, *q), queries)):
        assert status == 503 and cause in json.loads(body)["error"]["message"], (query, body)


@pytest.fixture
def sealed(cluster):
    """All is in the bucket alone. The second server has read none of it."""
    servers = cluster(1, partitions=3, roll_every="1s", query_timeout="3s")
    fill(servers[0])
    servers.await_trimming()
    servers.add()
    return servers


def test_without_s3(sealed):
    whole = answers(sealed[0])
    sealed.to_s3.refuse()
    assert_fails(sealed[1], "S3")
    sealed.to_s3.mend()
    assert answers(sealed[1]) == whole


def test_while_s3_is_silent(sealed):
    whole = answers(sealed[0])
    sealed.to_s3.silence()
    assert_fails(sealed[1], "S3", QUERIES[:1])
    sealed.to_s3.mend()
    assert answers(sealed[1]) == whole


@pytest.mark.parametrize("harm", ["deleted", "cut short"])
def test_without_one_object(sealed, s3, harm):
    whole = answers(sealed[0])
    key = max(key for key in sealed.listed_objects() if key.endswith(".seg"))
    body = s3.get(key)
    if harm == "deleted":
        s3.delete(key)
    else:
        s3.put(key, body[:len(body) // 2])
    assert_fails(sealed[1], key.rsplit("/", 1)[1], QUERIES[:-1])
    # An export may have begun with other segments.
    with contextlib.suppress(http.client.IncompleteRead):
        assert ask(sealed[1], *QUERIES[-1])[0] == 503
    s3.put(key, body)
    assert answers(sealed[1]) == whole


def test_a_subscriber_is_not_taken_past_what_cannot_be_read(sealed):
    sealed.to_s3.refuse()
    seen, place = [], {"from_": 0}
    with pytest.raises(EOFError):
        stream = sealed[1].subscribe(**place)
        while True:
            message = stream.message()
            assert "gap" not in message
            seen += message["events"]
            place = {"cursor": message["cursor"]}
    sealed.to_s3.mend()
    seen += sealed[1].subscribe(**place).take(HOSTS * (EACH + 2) - len(seen))
    assert sorted(numbers(seen)) == list(range(HOSTS * EACH))


@pytest.mark.parametrize("cut", ["refuse", "silence"])
def test_on_a_server_that_is_cut_off_from_nats(cluster, cut):
    servers = cluster(2, partitions=3)
    getattr(servers[1].to_nats, cut)()
    fill(servers[0])
    assert_fails(servers[1], "NATS")
    wait_for(lambda: servers[1].request("/readyz")[0] == 503, "the server to be unready")
    servers[1].to_nats.mend()
    servers[1].await_ready()
    assert answers(servers[1]) == answers(servers[0])


def test_without_a_quorum_of_nats_nothing_is_answered_or_acknowledged(cluster, own_nats):
    nats = own_nats
    [server] = servers = cluster(1, nats, partitions=3)
    fill(server)
    survivor = servers.leader(0)
    with Link(server) as link:
        for node in nats.nodes:
            if node is not survivor:
                node.kill()
        link.up(frame=link.source.frame(numbered(0, 1)))
        wait_for(lambda: server.request("/readyz")[0] == 503, "the server to be unready")
        assert_fails(server, "NATS", QUERIES[:1])
        link.await_close()
        assert not link.marks and not link.refusals

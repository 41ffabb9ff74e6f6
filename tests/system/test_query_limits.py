"""Heavy queries hold up nothing else, stop when their clients leave, and meet stated limits."""

import collections
import contextlib
import json
import pathlib
import select
import time

import pytest

from caps import capped
from harness import SANITIZED, cpu_seconds, memory_kib, wait_for
from wire import T0, Link, numbered, numbers, store

GROUPS_MAX = 250_000
RUNNING_MAX = 8
UNDER_WAY_MAX = 64
STRETCHES = 100
KNOTS = 6  # In each stretch.
TRACE = "ab" * 16
# It backtracks up to its work limit on each `knot`, and so is true of every event.
SLOW = 'not knot=~"^(a|aa)+$"'
ROUTES = [("events", {"sort": "value"}), ("stats", {}), ("fields", {}),
          ("values", {"field": "name"}), (f"traces/{TRACE}", {"sort": "value"}), ("timeline", {})]


def until(count):
    """The end of a range that holds so many numbered events."""
    return f"{T0 // 10**9}.{count:09}"


def store_knots(server):
    """Makes SLOW take long, in short stretches. Needs a segment for each frame."""
    store(server, *([{"time": T0 + GROUPS_MAX + frame, "trace": TRACE,
                      "attrs": {"knot": "a" * 60 + f"!{frame}-{n}"}} for n in range(KNOTS)]
                    for frame in range(STRETCHES)))
    server.await_sealing()


@pytest.fixture
def knotted(world):
    server = world.server(roll_size="1KiB", query_timeout="1h")
    store_knots(server)
    return server


@contextlib.contextmanager
def asking(server, count, route, **parameters):
    """Sends requests, and leaves at the end without having waited for the answers."""
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(count):
            connection = server.connection()
            stack.callback(connection.close)
            target = server.address(f"/api/v1/{route}", **parameters).removeprefix(server.url)
            connection.request("GET", target)
            connections.append(connection)
        yield connections


def answered(connections):
    readable, _, _ = select.select([connection.sock for connection in connections], [], [], 0)
    return [connection for connection in connections if connection.sock in readable]


def await_work(server):
    before = cpu_seconds(server.pid)
    wait_for(lambda: cpu_seconds(server.pid) > before + 0.2, "the queries to start")


def is_idle(server):
    """By its threads' states too, since on a busy machine they may be waiting for a core."""
    tasks = pathlib.Path(f"/proc/{server.pid}/task").iterdir()
    before = cpu_seconds(server.pid)
    time.sleep(0.1)
    states = {(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks}
    return states == {"S"} and cpu_seconds(server.pid) < before + 0.002


def refusal(server, route, **parameters):
    """The message of a refusal at a limit."""
    status, body = server.request(f"/api/v1/{route}", **parameters)
    error = json.loads(body)["error"]
    assert (status, error["code"]) == (400, "limit"), error
    return error["message"]


def assert_advises(message):
    assert "from" in message or "range" in message or "filter" in message, message


def assert_busy(connection):
    response = connection.getresponse()
    assert (response.status, json.load(response)["error"]["code"]) == (503, "busy")


@pytest.mark.alone  # Only there do its threads have their real priorities.
def test_acks_subscribers_and_sealing_go_on_while_queries_take_every_worker(knotted):
    with asking(knotted, 2 * RUNNING_MAX, "stats", q=SLOW) as heavy, Link(knotted) as link:
        await_work(knotted)
        stream = knotted.subscribe()
        for number in range(20):
            link.store(numbered(number, 1))
            assert numbers(stream.take(1)) == [number]
        knotted.await_sealing()
        assert knotted.get("/healthz") == {"status": "ok"}
        assert answered(heavy) == []


def test_a_query_stops_when_its_client_leaves(knotted):
    def work_of(action):
        before = cpu_seconds(knotted.pid)
        action()
        return cpu_seconds(knotted.pid) - before

    stretch = work_of(lambda: knotted.get("/api/v1/stats", q=SLOW, to=until(GROUPS_MAX + 1)))
    export = ("export", {"format": "ndjson", "q": SLOW.removeprefix("not ")})
    for route, parameters in [*ROUTES, export]:
        with asking(knotted, 1, route, **{"q": SLOW, **parameters}):
            await_work(knotted)
        rest = work_of(lambda: wait_for(lambda: is_idle(knotted), f"/{route} to stop"))
        assert rest < stretch * STRETCHES / 2, route
    assert knotted.get("/api/v1/stats")["groups"][0]["count"] == KNOTS * STRETCHES


def test_the_server_stops_without_finishing_its_queries(knotted):
    with asking(knotted, 2 * RUNNING_MAX, "stats", q=SLOW):
        await_work(knotted)
        knotted.stop()


def test_a_query_that_takes_too_long_is_refused_with_advice(world):
    server = world.server(roll_size="1KiB", query_timeout="200ms")
    store_knots(server)
    for route, parameters in ROUTES:
        message = refusal(server, route, q=SLOW, **parameters)
        assert "200ms" in message and "--query-timeout" in message
        assert_advises(message)


def test_the_timeout_holds_within_one_batch_however_many_regexes_there_are(world):
    server = world.server(query_timeout="200ms")
    store(server, [{"attrs": {"knot": "a" * 60 + f"!{n}"}} for n in range(40)])
    # To the end, these would take minutes, which is past the harness's patience.
    assert "--query-timeout" in refusal(server, "stats", q=" ".join([SLOW] * 500))


def test_only_so_many_queries_are_under_way_and_their_places_come_free(knotted):
    with asking(knotted, UNDER_WAY_MAX + 3, "stats", q=SLOW) as connections:
        wait_for(lambda: len(answered(connections)) >= 3, "the refusals")
        await_work(knotted)
        refused = answered(connections)
        assert len(refused) == 3
        for connection in refused:
            assert_busy(connection)
    wait_for(lambda: knotted.request("/api/v1/stats")[0] == 200, "a free place")


def test_too_many_groups_or_values_are_refused_whatever_the_limit_parameter(server):
    store(server, *(numbered(n, 50_000) for n in range(0, GROUPS_MAX, 50_000)),
          numbered(GROUPS_MAX, 1))
    for route, parameters in [("stats", {"by": "value"}), ("stats", {"step": "1ns"}),
                              ("values", {"field": "value"})]:
        with capped(server, route, mib=256, seconds=3):
            message = refusal(server, route, limit=1, **parameters)
        assert "250000" in message.replace(",", "")
        assert_advises(message)
        answer = server.get(f"/api/v1/{route}", limit=1, to=until(GROUPS_MAX), **parameters)
        assert answer["more"] == GROUPS_MAX - 1


def test_too_many_fields_are_refused(server):
    store(server, *([{"time": T0 + n, "labels": {f"k{n}-{k}": "v" for k in range(2500)}}]
                    for n in range(GROUPS_MAX // 2500 + 1)))
    with capped(server, "fields", mib=256, seconds=3):
        message = refusal(server, "fields")
    assert "250000" in message.replace(",", "")
    assert_advises(message)
    fields = server.get("/api/v1/fields", to=until(2))["fields"]
    assert sum(field["source"] == "labels" for field in fields) == 5000


def test_groups_keep_to_the_memory_that_all_queries_share(world):
    def fits(count):
        return server.request("/api/v1/stats", **last(count))[0] == 200

    def last(count):
        return {"by": "value", "limit": 1, "from_": until(GROUPS_MAX - count)}

    server = world.server(roll_size="1KiB", query_timeout="1h", query_memory="4MiB")
    store(server, *(numbered(n, 50_000) for n in range(0, GROUPS_MAX, 50_000)))
    store_knots(server)
    for route, parameters in [("stats", {"by": "value"}), ("values", {"field": "value"})]:
        message = refusal(server, route, **parameters)
        assert "4MiB" in message and "--query-memory" in message
        assert_advises(message)

    # So many groups take over half of the memory, and the knots keep them there.
    count = next(count for count in (2**power for power in range(17, 0, -1)) if fits(count))
    with asking(server, RUNNING_MAX, "stats", q=SLOW, **last(count)) as connections:
        assert_busy(wait_for(lambda: answered(connections), "a refusal")[0])
    wait_for(lambda: fits(count), "the memory to be given back")


def test_the_functions_of_many_stacks_take_the_memory_of_the_functions_alone(world):
    server = world.server(query_memory="1MiB")
    stacks = [[f"function_{n >> shift & 3}_{shift}" for shift in range(0, 16, 2)]
              for n in range(20000)]
    store(server, *([{"stack": stack} for stack in stacks[n::2]] for n in range(2)))
    values = server.get("/api/v1/values", field="stack")["values"]
    assert {value["value"]: value["count"] for value in values} == collections.Counter(
        function for stack in stacks for function in stack)
    assert "--query-memory" in refusal(server, "stats", by="stack")


def test_one_batch_of_long_keys_is_refused_before_it_has_taken_the_memory(world):
    server = world.server(query_memory="8MiB")
    names = [f"{n}" + "x" * 4000 for n in range(4)]
    store(server, [{"stack": [names[n >> shift & 3] for shift in range(0, 14, 2)]}
                   for n in range(8000)])
    before_kib = memory_kib(server.pid, "VmHWM")
    assert "--query-memory" in refusal(server, "stats", by="stack")
    assert SANITIZED or memory_kib(server.pid, "VmHWM") - before_kib < 32 << 10


def test_a_page_that_does_not_fit_the_memory_ends_early_and_the_next_goes_on(world):
    server = world.server(query_memory="16MiB")
    store(server, numbered(0, 3000, attrs={"text": "x" * 4000}))
    answer = server.get("/api/v1/events", limit=3000)
    assert 500 < len(answer["events"]) < 1500 and "next" in answer
    assert numbers(server.events(limit=3000)) == list(range(3000))

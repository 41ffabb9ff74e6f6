"""Pyroscope's two push protocols."""

import base64
import gzip
import json
from subprocess import PIPE

from harness import PATIENCE_S, wait_for
from importing import NODE, make_pprof, message, profile, send, stacks, totals
from scenarios import nanoseconds
from wire import T0

PUSH = "/push.v1.PusherService/Push"
CPU = gzip.compress(make_pprof([("cpu", "nanoseconds")], [("main;a", [7])], time_ns=T0 + 5))


def ingest(server, body, headers=None, **parameters):
    response = send(server, "/ingest", body, headers, **parameters)
    return response.status, json.loads(response.body)


def form(**parts):
    """As Go's mime/multipart writes it."""
    body = b"".join(
        b'--b0und\r\nContent-Disposition: form-data; name="%s"; filename="profile.pprof"\r\n'
        b"Content-Type: application/octet-stream\r\n\r\n%s\r\n" % (name.encode(), content)
        for name, content in parts.items())
    return body + b"--b0und--\r\n", {"Content-Type": "multipart/form-data; boundary=b0und"}


def test_the_node_sdk_delivers_wall_time_and_the_heap(world, server):
    stream = server.subscribe(q="name=wall route=cart stack=~spin")
    program = world.spawn(["node", NODE / "pyroscope.js", server.url], stdin=PIPE, stdout=PIPE)
    # The SDK sends no reading while its last is still on the way.
    wait_for(lambda: len({event["time"] for event in server.events("name=inuse_space")}) > 1,
             "two readings of the heap")
    kept_bytes = int(program.communicate(timeout=PATIENCE_S)[0])
    assert program.returncode == 0
    event = stream.take(1)[0]
    assert (event["service"], event["host"], event["labels"]["region"], event["unit"]) == (
        "node.shop", "web9", "eu", "nanoseconds")
    assert profile(server, "wall", "stack=~spin")["total"] > 10**8
    hoard = profile(server, "inuse_space", "stack=~hoard")["total"]
    assert 0.7 < hoard / kept_bytes < 1.3


def test_folded_stacks_are_time_at_their_rate_or_are_in_their_units(server):
    assert ingest(server, b"main;a 3\nmain;b 1\n", name="my.app.cpu{ env = prod ,pid=7,}",
                  from_=T0 // 10**9, until="now", sampleRate=250, spyName="rbspy") == (200, {})
    assert stacks(server, "cpu", "service=my.app env=prod pid=7") == {
        "main;a": 12e6, "main;b": 4e6}
    assert stacks(server, "samples") == {"main;a": 3, "main;b": 1}
    assert ingest(server, gzip.compress(b"x;y\nx;y\n"), name="b", format="lines")[0] == 200
    assert stacks(server, "cpu", "service=b") == {"x;y": 2e7}
    status, answer = ingest(server, b"new 64\nnew 64\noops", name="c.alloc_space{}", units="bytes")
    assert (status, answer["skipped"]) == (200, 1) and "line 3" in answer["warnings"][0]
    assert [profile(server, "alloc_space")[key] for key in ("total", "unit")] == [128, "bytes"]
    for second, body in [(0, b"new 64"), (1, b"")]:
        assert ingest(server, body, name="d.inuse_space", from_=T0 // 10**9 + second)[0] == 200
    assert stacks(server, "inuse_space") == {}


def test_a_small_profile_that_describes_a_vast_one_is_refused(server):
    def deep(value):
        return gzip.compress(message({6: ["", "cpu"], 1: {1: 1}, 4: {1: 1, 4: [{}] * 100_000}})
                             + message({2: {1: 1, 2: value}}) * 10**6)

    assert ingest(server, deep(0), name="a", format="pprof") == (200, {})
    status, answer = ingest(server, deep(1), name="a", format="pprof")
    assert status == 413 and "past the limit of 4GiB" in answer["message"]


def test_a_profile_keeps_its_time_only_if_the_parameters_agree(server):
    for n, scale in enumerate([10**9, 10**6, 10**3, 1]):
        for name, start in [(f"near{n}", T0), (f"far{n}", T0 + 60 * 10**9)]:
            assert ingest(server, CPU, name=name, format="pprof", from_=start // scale,
                          until=(start + 10**10) // scale)[0] == 200
    assert [nanoseconds(event) - T0 for event in server.events()] == [5] * 4 + [60 * 10**9] * 4


def test_a_form_of_the_go_sdk_has_its_earlier_totals_taken_off(server):
    types = [("delay", "nanoseconds"), ("inuse_space", "bytes")]
    config = {"delay": {"display-name": "mutex_duration", "cumulative": True}, "inuse_space": {}}
    body, headers = form(prev_profile=make_pprof(types, [("a", [4, 50])]),
                         profile=gzip.compress(make_pprof(types, [("a", [9, 60])])),
                         sample_type_config=json.dumps(config).encode())
    assert ingest(server, body, headers, name="go{__session_id__=77,__x=1}", from_=T0)[0] == 200
    assert stacks(server, "delay", "category=mutex_duration") == {"a": 5}
    assert stacks(server, "inuse_space") == {"a": 60}
    assert server.events()[0]["labels"] == {"session": "77"}


def test_a_form_without_a_config_has_pyroscopes_cumulative_types(server):
    types = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    body, headers = form(prev_profile=make_pprof(types, [("a", [4, 50])]),
                         profile=make_pprof(types, [("a", [9, 60])]))
    assert ingest(server, body, headers, name="go")[0] == 200
    assert [stacks(server, name) for name, _ in types] == [{"a": 5}, {"a": 60}]


def test_series_are_pushed_as_protobuf_or_json(server):
    labels = {"__name__": "process_cpu", "service_name": "shop", "pod": "é"}
    body = message({1: [{1: [{1: key, 2: value} for key, value in {**labels, **more}.items()],
                         2: [{1: CPU, 2: "id"}, {1: gzip.decompress(CPU)}]}
                        for more in [{}, {"service_name": "till"}]]})
    response = send(server, PUSH, gzip.compress(body),
                    {"Content-Type": "application/proto", "Content-Encoding": "gzip"})
    assert (response.status, response.getheader("Content-Type"), response.body) == (
        200, "application/proto", b"")
    response = send(server, PUSH, json.dumps({"series": [{
        "samples": [{"ID": "1", "rawProfile": base64.b64encode(CPU).decode()}],
        "labels": [{"name": key, "value": value} for key, value in labels.items()]}]}),
        {"Content-Type": "application/json"})
    assert (response.status, json.loads(response.body)) == (200, {})
    assert [totals(server, f"service={name} category=process_cpu pod=é")[0]
            for name in ("shop", "till")] == [3, 2]


def test_a_bad_push_is_refused_with_its_cause_and_stores_nothing(server):
    body, headers = form(profile=CPU)
    for request, parameters, words in [
        ((b"a 1",), {"name": ""}, "name is required"), ((b"a 1",), {"name": "a{b"}, "shop{key"),
        ((b"a 1",), {"from_": "noon"}, "from: "), ((b"a 1",), {"sampleRate": "x"}, "sampleRate"),
        ((body, headers), {"format": "jfr"}, "must be pprof, folded or lines"),
        ((body[:-9], headers), {}, "cut short"), (form(other=CPU), {}, "no part named"),
        ((CPU,), {}, "without a `format` such as pprof"),
        ((CPU[:-9],), {"format": "pprof"}, "cut short"),
    ]:
        status, answer = ingest(server, *request, **{"name": "a", **parameters})
        assert status == 400 and words in answer["message"] and answer["code"] == "invalid_argument"
    padded = gzip.compress(gzip.decompress(CPU) + message({99: bytes(60 << 20)}))
    for uploads, status, words in [([CPU, CPU[:-9]], 400, b"series 1: the gzip data is cut short"),
                                   ([padded] * 100, 413, b"past the limit of 256MiB")]:
        response = send(server, PUSH, message({1: {2: [{1: each} for each in uploads]}}),
                        {"Content-Type": "application/proto"})
        assert response.status == status and words in response.body
    assert send(server, PUSH, b"", {"Content-Type": "application/grpc"}).status == 415
    assert server.events() == []

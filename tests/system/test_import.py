"""Files go in whole or not at all, however they are saved and sent."""

import base64
import contextlib
import functools
import gzip
import http.client
import json
import math
import os
import random
import re
import select
import socket

import pytest

from harness import PATIENCE_S, SANITIZED, memory_kib, open_files, wait_for
from importing import IMPORT, load, post, refusal
from wire import T0, numbered, numbers, store

CHUNKED = "Transfer-Encoding: chunked"
CLEAN = ('{"time":"2026-12-25T10:43:44.5Z","name":"café","dur":5}\n'
         '{"time":"2026-12-25T10:43:45Z","name":"b","value":1.5,"service":"shop"}\n')


def head(*headers):
    return "\r\n".join([f"POST {IMPORT} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def begin(server, *headers, body=b""):
    return server.connect(head(*headers) + body)


def answer_to(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response.status, json.loads(response.read())


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


@functools.cache
def lines(count, padding=0):
    """Counters whose value is their number. `padding` bytes in each resist compression."""
    return b"".join(b'{"name":"n","time":%d.0,"value":%d,"attrs":{"pad":"%s"}}\n'
                    % (n, n, base64.b64encode(os.urandom(padding))) for n in range(count))


def stored_bytes(server):
    total = 0
    for path in server.data.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def importing(server):
    count = 0
    for task in os.listdir(f"/proc/{server.pid}/task"):
        with contextlib.suppress(OSError), open(f"/proc/{server.pid}/task/{task}/comm") as name:
            count += name.read() == "import\n"
    return count


def export(server):
    status, body = server.request("/api/v1/export", format="ndjson")
    assert status == 200
    return body


def test_imported_events_reach_subscribers_and_survive_a_crash(server):
    stream = server.subscribe()
    assert load(server, CLEAN.encode()) == {
        "events": 2, "skipped": 0, "first_time": "2026-12-25T10:43:44.500000000Z",
        "last_time": "2026-12-25T10:43:45.000000000Z", "format": "ndjson",
        "dashboard": "/#/timeline?from=2026-12-25T10:43:44.500000000Z"
                     "&to=2026-12-25T10:43:45.000000001Z"}
    events = stream.take(2)
    server.kill()
    assert server.start().events() == events and events[0]["name"] == "café"


def canonical(event):
    """Unlike ==, it tells 1 from 1.0 and true, and 0.0 from -0.0."""
    return json.dumps(event, sort_keys=True)


def awkward_event(rng):
    def text():
        return rng.choice(["", "a", "\0", "a\0b", '"\\\r\n\x1f\x7f', "\ufeff\u2028😀", "NaN", "1"])

    def integer():
        return rng.choice([0, 1, -1, 2**53 + 1, 10**18, 2**63 - 1, -2**63])

    def number():
        return rng.choice([integer(), 0.0, -0.0, 0.1, 2.0, 2.0**63, 5e-324, 1.7976931348623157e308,
                           math.nan, math.inf, -math.inf, rng.uniform(-1e9, 1e9)])

    def some(make):
        return [make() for _ in range(rng.randrange(3))]

    def frame():
        return {"function": text(), "file": text(), "module": text(), "build_id": text(),
                "line": rng.choice([0, 2**32 - 1]), "address": hex(rng.choice([0, 2**64 - 1]))}

    optional = {
        "dur": rng.choice([0, 2**63 - 1]), "value": number(), "pid": integer(), "tid": integer(),
        **{field: text() for field in ("category", "unit", "host", "service", "thread")},
        "labels": dict(some(lambda: (text(), text()))),
        "attrs": dict(some(lambda: (text(), rng.choice([number(), text(), True, False])))),
        "frames": some(frame), "spans": some(text), "unfinished": True, "flight": True,
        "trace": rng.choice(["1", "f" * 32]), "id": "f" * 16, "parent": "1"}
    event = {field: value for field, value in optional.items() if rng.random() < 0.5}
    needed = rng.choice([
        {"kind": "span", "dur": optional["dur"]}, {"kind": "counter", "value": number()},
        {"kind": "loss", "value": rng.randrange(9)}, {"kind": "mark"}, {"kind": "sample"}])
    return {**event, **needed, "name": text(), "time": rng.choice([integer(), T0])}


@pytest.mark.parametrize("batches", [1, 30], ids=["one frame", "a staged segment"])
def test_an_export_imports_as_the_same_events(world, server, batches):
    rng = random.Random(batches)
    store(server, *([awkward_event(rng) for _ in range(400)] for _ in range(batches)))
    file = export(server)
    copy = world.server(data=world.path / "copy")
    assert load(copy, file)["events"] == 400 * batches
    assert any(segment["sealed"] for segment in copy.segments()) == (batches > 1)
    assert [canonical(json.loads(line)) for line in export(copy).splitlines()] == [
        canonical(json.loads(line)) for line in file.splitlines()]
    for parameters in [{"sort": "time"}, {"sort": "-value", "q": "attrs.a=1 or stack=a"}]:
        ours, theirs = (one.get("/api/v1/events", frames="true", limit=2000, **parameters)
                        for one in (server, copy))
        assert list(map(canonical, ours["events"])) == list(map(canonical, theirs["events"]))
        assert ours["lost"] == theirs["lost"]


def test_files_as_people_save_them_import_like_clean_ones(server):
    texts = [
        CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"),
        "\n \t\n" + CLEAN.replace("\n", " \n\r\n"), CLEAN.rstrip(), CLEAN.replace("\n", "\n\ufeff"),
        CLEAN.replace("T10", " 10").replace("Z", ""), CLEAN.replace("T10", "t10").replace("Z", "z"),
        CLEAN.replace("T10", "T12").replace("Z", "+02:00"), CLEAN.replace("Z", "-00:00"),
        CLEAN.replace("T10:43", "T05:13").replace(".5Z", ".5000000001Z").replace("Z", "-0530")]
    clean, packed = CLEAN.encode(), gzip.compress(CLEAN.encode())
    files = [text.encode() for text in texts] + [
        packed, gzip.compress(clean[:30]) + gzip.compress(b"") + gzip.compress(clean[30:]),
        [bytes([byte]) for byte in clean], [bytes([byte]) for byte in packed]]
    for file in files:
        assert load(server, file)["events"] == 2, file
    stored = export(server).splitlines()
    assert stored == stored[:2] * len(files)


def test_a_file_that_cannot_be_read_is_refused_with_its_cause(server):
    packed = gzip.compress(lines(1000))
    for file, words in [
        (CLEAN.encode() + b'\r\n{"name":"a","dur":-1}', "line 4: 'dur': must not be negative"),
        (CLEAN.encode()[:-9], "line 2: not valid JSON"),
        (CLEAN.encode("utf-16"), "the text is UTF-16"),
        (CLEAN.encode("utf-16-be"), "the text is UTF-16"),
        (CLEAN.encode("latin-1"), "line 1: the text is not UTF-8"),
        (CLEAN.replace("\n", "").encode(), "--data-binary"),
        (b"\xef\xbb\xbftime,kind,name\r\n", "line 1 ends in 'time,kind,name'"),
        (b'{"events":[],"lost":0}', "export its events as ndjson"),
        (b'[{"name":"a"}]', "no array around them"),
        (b'{\n  "name": "a"\n}', "whole on one line"),
        (b"Nettrace\x14\0\0\0", "ends before nettrace's header"),
        (b"\x28\xb5\x2f\xfd....", "packed with zstd"),
        (gzip.compress(packed), "gzip twice"),
        (packed[:2], "cut short"), (packed[:-1], "cut short"), (packed[:-8], "cut short"),
        (packed + packed[:20], "cut short"),
        (packed[:-8] + bytes(8), "damaged"), (packed + CLEAN.encode(), "damaged"),
        (gzip.compress(b"a" * (1 << 20)) * 5000, "longer than the limit of 4MiB"),
        (gzip.compress(bytes(1 << 20)) * 5000, "the file is binary"),
    ]:
        assert words in refusal(server, file), file[:80]
    assert server.events() == []


def test_gzip_data_may_be_padded_with_zeros(server):
    assert load(server, (gzip.compress(lines(10)) + bytes(512)) * 2)["events"] == 20


def test_parameters_set_the_service_and_the_time_of_events_that_have_none(server):
    timeless = b'{"name":"a"}\n'
    assert "warnings" not in load(server, CLEAN.encode() + timeless, service="é", at="2026-01-02")
    assert [(e["time"][:10], e["service"]) for e in server.events()] == [
        ("2026-01-02", "é"), ("2026-12-25", "é"), ("2026-12-25", "é")]
    assert "has its own" in load(server, CLEAN.encode(), at="5m", format="NDJSON")["warnings"][0]
    load(server, b'{"name":"now"}')
    assert len(server.events("name=now", from_="10m", to="now+1s")) == 1
    assert "does not start as nettrace does" in refusal(server, timeless, format="nettrace")
    for parameters, words in [({"format": "xml"}, "must be ndjson"), ({"at": "soon"}, "at: "),
                              ({"service": "x" * 256}, "255"), ({"service": b"\xff"}, "UTF-8"),
                              ({"headers": {"Content-Type": "multipart/form-data"}}, "a form")]:
        assert words in refusal(server, timeless, **parameters)


def test_a_bad_last_line_of_a_file_larger_than_a_segment_stores_nothing(world):
    server = world.server(roll_size="1MiB")
    store(server, numbered(0, 3))
    before = stored_bytes(server)
    file = lines(100_000, padding=60)
    assert refusal(server, file + b"{}") == "line 100001: an event needs a 'name'"
    assert numbers(server.events()) == [0, 1, 2] and stored_bytes(server) < before + 10_000
    assert load(server, file)["events"] == 100_000
    server.kill()
    assert numbers(server.start().events()) == [*range(100_000), 0, 1, 2]


@pytest.mark.parametrize("ending", ["kill", "stop", "leave", "half-close"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_import_that_is_broken_off_leaves_nothing(world, ending, is_chunked):
    server = world.server(roll_size="1MiB")
    file = lines(150_000, padding=60)
    client = (begin(server, CHUNKED, body=chunk(file)) if is_chunked
              else begin(server, f"Content-Length: {len(file) + 1}", body=file))
    wait_for(lambda: stored_bytes(server) > 1 << 20, "events to be staged")
    assert server.events() == []
    if ending == "leave":
        client.close()
    elif ending == "half-close":
        client.shutdown(socket.SHUT_WR)
    else:
        getattr(server, ending)()
        server.start()
    wait_for(lambda: not importing(server), "the import to end")
    assert server.events() == [] and stored_bytes(server) < 100_000
    assert load(server, CLEAN.encode())["events"] == len(server.events()) == 2


def test_a_file_too_large_to_keep_is_refused(world):
    server = world.server(roll_size="256KiB", keep_size="2MiB")
    store(server, numbered(0, 3))
    assert "--keep-size" in refusal(server, lines(100_000, padding=60))
    assert numbers(server.events()) == [0, 1, 2]


@pytest.mark.root
def test_a_full_disk_fails_the_import_and_no_later_one(world):
    server = world.server(data=world.tmpfs("small", "4m") / "data")
    status, answer = post(server, lines(100_000, padding=60))
    assert status >= 500 and "No space" in answer["error"]["message"]
    assert load(server, CLEAN.encode())["events"] == len(server.events()) == 2


def test_a_large_chunked_body_takes_little_memory(server):
    piece = (b'{"name":"a","attrs":{"pad":"%s"}}\n' % (b"x" * 1000)) * 1000
    assert load(server, [piece] * 300)["events"] == 300_000
    assert SANITIZED or memory_kib(server.pid, "VmHWM") < 150 << 10


def test_an_early_refusal_reaches_a_client_that_is_still_sending(server):
    file = b"{}\n" + b"\n" * (40 << 20)
    assert refusal(server, file).startswith("line 1: ")
    assert "at: " in refusal(server, [file], at="soon")
    client = begin(server, CHUNKED, body=chunk(file[:100]))
    assert answer_to(client)[0] == 400


def test_slow_uploads_hold_up_no_other_until_there_are_too_many(server):
    slow = [begin(server, CHUNKED, body=chunk(lines(3))) for _ in range(7)]
    assert load(server, lines(1))["events"] == 1
    slow.append(begin(server, CHUNKED, body=chunk(lines(3))))
    wait_for(lambda: importing(server) == 8, "all to begin")
    status, answer = post(server, lines(1))
    assert (status, answer["error"]["code"]) == (503, "busy")
    for client in slow:
        client.sendall(chunk(b""))
    assert [answer_to(client)[1]["events"] for client in slow] == [3] * 8
    assert len(server.events()) == 25


def test_a_client_is_told_to_continue_only_if_its_body_is_wanted(server):
    file = lines(3)
    client = begin(server, f"Content-Length: {len(file)}", "Expect: 100-continue")
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(file)
    assert answer_to(client)[1]["events"] == 3
    client = begin(server, "Content-Length: 9", "Expect: 100-continue", "Origin: null")
    assert client.recv(100).startswith(b"HTTP/1.1 403 ")


def test_a_post_without_a_body_is_an_empty_file_and_bad_framing_is_refused(server):
    for headers, body in [((), b""), (("Content-Length: 0",), b""), ((CHUNKED,), chunk(b""))]:
        assert answer_to(begin(server, *headers, body=body)) == (
            200, {"events": 0, "skipped": 0, "warnings": ["the file has no events"]})
    for headers in [(CHUNKED,), (CHUNKED, "Content-Length: 1"), ("Content-Length: -1",),
                    ("Content-Length: 1", "Content-Length: 2"), ("Transfer-Encoding: gzip",)]:
        status, answer = answer_to(begin(server, *headers, body=chunk(lines(1)) + b"}"))
        assert status == 400 and headers[0].split(":")[0] in answer["error"]["message"]
    assert server.events() == []


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("count", [1, 20_000])
def test_a_post_may_follow_a_get_on_its_connection_even_in_its_packet(server, is_chunked, count):
    file = lines(count)
    request = (head(CHUNKED) + chunk(file) + chunk(b"") if is_chunked
               else head(f"Content-Length: {len(file)}") + file)
    for path in ["/healthz", "/api/v1/events"]:
        get = f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        for _ in range(5):
            client = server.connect()
            client.sendall(get)
            select.select([client], [], [], PATIENCE_S)
            client.sendall(request)
            assert b'{"events":%d,' % count in client.makefile("rb").read()
        client = server.connect()
        client.sendall(get + request)
        answers = client.makefile("rb").read()
        assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"200", b"200"]
        assert b'{"events":%d,' % count in answers


def test_bytes_after_a_body_are_ignored_and_no_socket_stays_open(server):
    def sockets():
        return sum(target.startswith("socket:") for target in open_files(server.pid).values())

    before = sockets()
    file = lines(1)
    for header, body in [(f"Content-Length: {len(file)}", file),
                         (CHUNKED, chunk(file) + chunk(b""))]:
        with begin(server, header, body=body + head("Content-Length: 2") + b"{}") as client:
            assert answer_to(client)[1]["events"] == 1
        begin(server, header, body=body[:-1]).close()
    wait_for(lambda: sockets() == before, "the sockets to close", timeout=15)


def test_a_page_of_another_site_cannot_write(server):
    port = server.url.rsplit(":", 1)[1]
    for headers in [{"Origin": "http://example.com"}, {"Origin": "null"},
                    {"Origin": "http://127.0.0.1:1"}, {"Origin": server.url + ".example.com"},
                    {"Origin": f"http://example.com:{port}", "Host": f"example.com:{port}"}]:
        status, answer = post(server, lines(1), headers)
        assert (status, answer["error"]["code"]) == (403, "forbidden")
    assert server.events() == []
    load(server, lines(1), headers={"Origin": server.url})


def test_curl_sends_a_file_or_a_pipe(world, server):
    file = world.path / "events.ndjson"
    file.write_bytes(lines(50_000))
    curl = ["curl", "-sS", "--noproxy", "*", "-X", "POST", server.url + IMPORT]
    for how in [["--data-binary", f"@{file}"], ["-T", "-"]]:
        assert json.loads(world.run(curl + how, input=file.read_text()).stdout)["events"] == 50_000
    assert "line 1: " in world.run(curl + ["-T", "-"], input="{}\n" + file.read_text()).stdout

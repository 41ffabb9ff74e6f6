"""pprof profiles and folded stacks become samples."""

import gzip
import time

from importing import load, make_pprof, message, post, profile, refusal, skips, stacks
from scenarios import nanoseconds
from wire import T0

HEAP = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
FOLDED = "main;café au lait;operator new(unsigned long) 3\nmain;worker 2;run 4\n[unknown] 1.5\n"
STACKS = {"main;café au lait;operator new(unsigned long)": 3, "main;worker_2;run": 4,
          "[unknown]": 1.5}


def test_each_sample_type_is_a_profile_type_and_labels_are_attributes(server):
    answer = load(server, gzip.compress(make_pprof(
        [("samples", "count"), ("delay", "microseconds")],
        [("main;a", [1, 0]), ("main;b", [2, -2**62], {"route": "é", "bytes": 64})], time_ns=T0)))
    assert answer["profile_types"] == ["delay", "samples"] and answer["dashboard"] == (
        "/#/profiles?from=2027-01-15T08:00:00.000000000Z&to=2027-01-15T08:00:00.001000000Z"
        "&type=delay")
    assert server.events("name=delay") == [{
        "time": "2027-01-15T08:00:00.000000000Z", "kind": "sample", "name": "delay",
        "value": -2**62, "unit": "microseconds", "stack": ["b", "main"],
        "attrs": {"route": "é", "bytes": 64}}]
    assert stacks(server, "samples") == {"main;a": 1, "main;b": 2}


def test_an_empty_label_is_not_the_number_0(server):
    load(server, message({6: ["", "cpu", "empty", "zero", "bytes"], 1: {1: 1},
                          2: {2: 5, 3: [{1: 2}, {1: 3, 4: 4}]}}))
    assert server.events()[0]["attrs"] == {"zero": 0}


def test_inlined_and_unnamed_frames_are_kept(server):
    load(server, message({
        6: ["", "cpu", "inner", "outer", "a.c", "/usr/bin/shop", "b1d"], 1: {1: 1},
        2: {1: [2**40, 2, 3], 2: 5}, 3: {1: 1, 5: 5, 6: 6},
        4: [{1: 2**40, 2: 1, 3: 16, 4: [{1: 1, 2: 7}, {1: 2, 2: 9}]}, {1: 2, 2: 1, 3: 32},
            {1: 3, 3: 48}],
        5: [{1: 1, 2: 2, 4: 4}, {1: 2, 3: 3}]}))
    module = {"module": "/usr/bin/shop", "build_id": "b1d"}
    assert server.events(frames="true")[0]["frames"] == [
        {"function": "inner", "file": "a.c", "line": 7, "address": "0x10", **module},
        {"function": "outer", "line": 9, "address": "0x10", **module},
        {"function": "[shop]", "address": "0x20", **module},
        {"function": "0x30", "address": "0x30"}]


def test_a_profile_without_a_time_ends_now_unless_it_is_told_its_start(server):
    def start(file, **parameters):
        return nanoseconds({"time": load(server, file, **parameters)["first_time"]})

    before = time.time_ns()
    timeless = make_pprof(HEAP, [("a", [1, 1])], duration_ns=30 * 10**9)
    assert before <= start(timeless) + 30 * 10**9 <= start(b"a 1") <= time.time_ns()
    for file in [timeless, make_pprof(HEAP, [("a", [1, 1])], time_ns=5), b"a 1"]:
        assert start(file, at="2027-01-15 08:00") == T0


def test_readings_merge_as_the_latest_of_each_source(world):
    server = world.server(roll_size="1KiB")
    for service, second, samples in [
        ("a", 2, [("kept", [1, 20]), ("kept", [0, 1], {"bytes": 8})]), ("b", 1, [("b", [1, 300])]),
        ("a", 1, [("kept", [1, 10]), ("freed", [1, 5])]), ("b", 9, [("b", [1, 0])]),
    ]:
        load(server, make_pprof(HEAP, samples, time_ns=T0 + second * 10**9), service=service)
    for _ in range(2):
        assert stacks(server, "inuse_space") == {"kept": 21}
        assert stacks(server, "INUSE_SPACE", to="2027-01-15 08:00:03") == {"kept": 21, "b": 300}
        assert stacks(server, "inuse_space", "service=a", to="2027-01-15 08:00:02") == {
            "kept": 10, "freed": 5}
        assert stacks(server, "inuse_space", "stack=freed") == {}
        assert profile(server, "alloc_space")["total"] == 5
        compared = profile(server, "inuse_space", "service=a", base_to="2027-01-15 08:00:02")
        assert (compared["total"], compared["base"]["total"]) == (21, 15)
        server.await_sealing()


def test_our_own_pprof_and_folded_files_import_to_the_same_profile(world, server):
    load(server, FOLDED.replace("1.5", "2").encode(), type="cpu", unit="nanoseconds")
    for format in ["pprof", "folded"]:
        file = server.request("/api/v1/profile", format=format, q="not service=~.")[1]
        load(server, file, service=format, type="cpu", unit="nanoseconds")
        assert stacks(server, "cpu", f"service={format}") == {**STACKS, "[unknown]": 2}


def test_a_damaged_profile_is_refused_or_read_and_never_stored_in_part(server, chance):
    whole = make_pprof(HEAP, [("main;a", [1, 2], {"k": "v"}), ("main;b", [3, 4])])
    for size in range(1, len(whole)):
        cause = refusal(server, whole[:size], format="pprof")
        assert "cut short" in cause and any(map(str.isdigit, cause)), cause
    for file, words in [
        (make_pprof(HEAP, [("a", [1, 1]), ("a", [1])]), "sample 2: it has 1 values"),
        (make_pprof(HEAP * 40, []), "more than 64 sample types"),
        (message({1: {1: {1: "x"}}}), "byte 3: the protobuf is of another kind"),
        (b"\x7fELF\x02\x01\x01\0", "the file is binary"), (b"PERFILE2h\0", "perf.data"),
        (b"heap profile: 1: 2 [3: 4] @ heap/1048576\n", "legacy formats"),
        (bytes(8) + b"\3" + bytes(23), "legacy formats"),
        (gzip.compress(whole) + gzip.compress(bytes(2**20)) * 5000, "200 times its size"),
    ]:
        assert words in refusal(server, file)
    stored = 0
    for _ in range(300):
        file = bytearray(whole)
        file[chance.randrange(len(file))] = chance.randrange(256)
        status, answer = post(server, bytes(file), format="pprof")
        assert status in (200, 400)
        stored += answer.get("events", 0)
    assert len(server.events()) == stored


def test_folded_stacks_as_people_save_them_import_like_clean_ones(server):
    texts = [FOLDED, "\ufeff" + FOLDED, FOLDED.replace("\n", "\r\n"), FOLDED.replace("\n", "\r"),
             "\n \n# by perf 6\n" + FOLDED.replace("\n", " \t\n\n"), FOLDED.rstrip(),
             FOLDED.replace(" 3", "\t3").replace(" 4", "   4e0"),
             "".join(FOLDED.splitlines(True)[::-1])]
    for n, file in enumerate([text.encode() for text in texts] + [gzip.compress(FOLDED.encode())]):
        answer = load(server, file, service=f"s{n}")
        assert (answer["format"], answer["skipped"], answer.get("warnings")) == ("folded", 0, None)
        assert stacks(server, "samples", f"service=s{n}") == STACKS
    assert server.events("service=s0 value=4")[0]["stack"] == ["run", "worker 2", "main"]


def test_lines_that_are_no_stacks_are_told_and_a_file_of_them_is_refused(server):
    answer = load(server, (FOLDED + "main;cut sho").encode())
    assert skips(answer) == {"lines that do not end in a count": 1}
    assert answer["skipped_by_cause"][0]["first"] == "line 4"
    for file, words in [(b"Dear diary,\nit is day 3\nof rain.", "line 1 ends in 'Dear diary,'"),
                        (b"a;b 1,5\n", "ends in 'a;b 1,5'"), (b"a;b 1 2\na 3 4\n", "two counts"),
                        (FOLDED.encode("utf-16"), "UTF-16"), (b"x\n" * 10**7, "line 1000: ")]:
        assert words in refusal(server, file)
    assert "not UTF-8" in load(server, FOLDED.encode("latin-1"))["warnings"][0]
    for file, format in [(b"Thread 1 5\nThread 2 7", "folded"), (b"a 1 2\nb 3 4\nc 5", "")]:
        assert "two numbers" in load(server, file, format=format)["warnings"][0]
    assert "for folded stacks" in load(server, b'{"name":"a"}', type="cpu")["warnings"][0]


def test_a_stack_that_is_too_deep_keeps_its_leaves(server):
    answer = load(server, b";".join(b"f%d" % n for n in range(100_000)) + b" 7")
    event, = server.events()
    assert event["stack"][:2] == ["f99999", "f99998"] and len(event["stack"]) > 3000
    assert event["attrs"] == {"tailrace.truncated": True} and answer["warnings"]


def test_the_command_says_what_it_skipped_and_where_to_look(world, server):
    (world.path / "a").write_text(FOLDED + "oops")
    said = world.tailrace("import", "a", "--type", "my type", "--unit", "bytes", "--url",
                          server.url, cwd=world.path).stdout.splitlines()
    assert said[:2] == ["a: stored 3 events and skipped 1",
                        "  lines that do not end in a count: 1, first at line 4"]
    assert said[2].startswith(f"  Dashboard: {server.url}/#/profiles?")
    command = said[-1].partition(": tailrace ")[2]
    shown = world.run(["sh", "-c", f'"$0" {command}', server.process.args[0]]).stdout
    assert "operator new(unsigned long)" in shown

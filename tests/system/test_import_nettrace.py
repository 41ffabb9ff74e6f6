"""Files of each version of nettrace: a real runtime's, and ones written by the specification."""

import gzip

import pytest

import nettrace as nt
from dotnet import Program, in_method, named_share, weight
from importing import load, post, refusal, skips
from nettrace import RUNDOWN, RUNTIME, SAMPLER, Trace, counted, pack, utf16
from scenarios import nanoseconds

MS = 1_000_000
START_NS = nanoseconds({"time": nt.START + "000000Z"})
FORMS = pytest.mark.parametrize("form", [(4,), (4, False, "I"), (5,), (6,), (6, False)], ids=str)
MAIN, WORK = 0x1010, 0x2020


def shop(form):
    trace = Trace(*form)
    pointer = trace.pointer
    trace.method(RUNTIME, 143, 0x2000, "Shop.Cart.Work")
    trace.event(SAMPLER, 0, 1, pack("I", 2), stack=[WORK, MAIN])
    trace.event(SAMPLER, 0, 2.5, pack("I", 1), stack=[0x9999, MAIN])
    trace.event(RUNTIME, 81, 3, pack(f"BH{pointer * 2}Q", 0, 0, 0xa0, 0, 9), stack=[WORK])
    trace.event(RUNTIME, 91, 23, pack("BHd", 0, 0, 20 * MS))
    trace.sequence_point()
    trace.block("Unheard", b"of a later version")
    trace.event(RUNTIME, 10, 24, pack(f"IIHQ{pointer}", 0, 0, 0, 5 << 32, 0) + utf16("Shop.Item"),
                stack=[WORK])
    trace.event(RUNTIME, 80, 25, utf16("Shop.Sold", "café"), stack=[MAIN])
    # A collection that ends on another thread, whose events come first.
    trace.event(RUNTIME, 2, 30, pack("II", 4, 1), tid=8)
    trace.event(RUNTIME, 9, 26, pack("I", 1))
    trace.event(RUNTIME, 1, 27, pack("IIII", 4, 1, 0, 0))
    trace.event(RUNTIME, 3, 31)
    # The sampler's suspension is no pause.
    trace.event(RUNTIME, 9, 32, pack("I", 0))
    trace.event(RUNTIME, 3, 33)
    trace.drop(3)
    trace.event("Shop", 1, 34, pack("i", -5) + utf16("tea") + pack("I", 1), "Ordered",
                {"count": nt.INT32, "item": {"name": nt.STRING, "hot": nt.BOOL}})
    trace.event(RUNTIME, 300, 35)
    trace.drop(2, tid=8)
    trace.sequence_point()
    trace.event("Microsoft-DotNETCore-EventPipe", 1, 36, utf16('"C:\\a b\\dotnet.exe" Shop.dll -x'))
    trace.method(RUNDOWN, 144, 0x1000, "Shop.Program.Main")
    return trace.end()


def brief(event):
    return [(nanoseconds(event) - START_NS) / MS,
            *(event[key] for key in ["name", "value", "dur", "stack", "attrs"] if key in event)]


@FORMS
def test_each_version_gives_the_same_events(server, form):
    answer = load(server, shop(form))
    assert (answer["format"], answer.get("warnings")) == ("nettrace", None)
    assert skips(answer) == {"the runtime's events of other kinds": 1}
    events = server.events()
    main, work = "Shop.Program.Main", "Shop.Cart.Work"
    assert [brief(event) for event in events] == [
        [1, "wall", MS, [work, main]],
        [1, "cpu", MS, [work, main]],
        [2.5, "wall", 1.5 * MS, ["0x9999", main]],
        [3, "contention", 20 * MS, 20 * MS, [work], {"lock": "0xa0", "holder": 9}],
        [24, "alloc", 5 << 32, [work], {"type": "Shop.Item"}],
        [25, "exception", 1, [main], {"type": "Shop.Sold", "message": "café"}],
        [26, "GC pause", 5 * MS],
        [27, "GC", 3 * MS,
         {"number": 4, "generation": 1, "reason": "AllocSmall", "type": "blocking"}],
        [34, "eventpipe_full", 3],
        [34, "Ordered", {"count": -5, "item": '{"name":"tea","hot":true}'}],
        [35, "eventpipe_full", 2]]
    assert {(e["service"], e["labels"]["assembly"], e["pid"]) for e in events} == {
        ("dotnet", "Shop", nt.PID)}
    assert {event["tid"] for event in events if event["kind"] != "loss"} == {7}


@pytest.mark.parametrize("version", [5, 6])
def test_arrays_become_json(server, version):
    trace = Trace(version)
    trace.event("Shop", 1, 0, pack("HhhH", 2, -1, 2, 1) + pack("Q", 2**64 - 1), "Packed",
                {"sizes": (nt.ARRAY, nt.INT16), "boxes": (nt.ARRAY, {"id": nt.UINT64})})
    trace.event("Shop", 2, 1, b"\1\2\xff", "Odd", {"count": nt.INT32})
    load(server, gzip.compress(trace.end()), at="2026-01-01T00:00:00Z", service="shop")
    packed, odd = server.events("service=shop")
    assert packed["time"] == "2026-01-01T00:00:00.000000000Z"
    assert packed["attrs"] == {"sizes": "[-1,2]", "boxes": '[{"id":"18446744073709551615"}]'}
    assert odd["attrs"] == {"payload": "0102ff"}


def test_version_6_has_processes_labels_and_more_types(server):
    trace = Trace(6)
    trace.block("Threads", nt.sized(b"\x09\1" + counted("wörker") + b"\2\x63\3\x64"))
    trace.drop(0, tid=9)
    labels = (b"\3" + bytes(range(16)) + b"\4" + pack("Q", 0xab) + b"\x09\4" +
              b"\5" + counted("zone", "eu") + b"\x86" + counted("try") + b"\3")
    trace.event("Shop", 1, 0, b"\1\5ab\0\0" + pack("HH", 0, 4) + pack("hh", 7, 8), "New", {
        "on": nt.BOOL8, "delta": nt.VARINT, "code": (nt.FIXED_ARRAY, nt.UTF8_UNIT, 4),
        "far": (nt.RELATIVE_ARRAY, nt.INT16)}, tid=9, labels=labels)
    trace.block("EndedThreads", b"\x09\5")
    load(server, trace.end())
    mark, loss = server.events()
    assert [mark[key] for key in ["pid", "tid", "thread", "trace", "parent"]] == [
        99, 100, "wörker", bytes(range(16)).hex(), "00000000000000ab"]
    assert mark["attrs"] == {"zone": "eu", "try": -2, "delta": -3, "code": "ab", "far": "[7,8]",
                             "on": True}
    assert (loss["name"], loss["value"], loss["pid"]) == ("eventpipe_full", 4, 99)


@pytest.mark.parametrize("version", [4, 6])
def test_a_file_that_is_cut_anywhere_imports_what_it_holds(server, version, chance):
    file = shop((version,))
    header_bytes = len(Trace(version).data)
    counts = []
    for size in [header_bytes, *sorted(chance.sample(range(header_bytes, len(file)), 25)), -1]:
        answer = load(server, file[:size])
        assert any("cut short" in warning for warning in answer["warnings"]), answer
        counts.append(answer["events"])
    assert counts == sorted(counts) and (counts[0], counts[-1]) == (0, 11)
    assert "ends before nettrace's header" in refusal(server, file[:header_bytes - 1])


def test_fields_that_would_be_far_larger_than_their_bytes_stay_bytes(server):
    trace = Trace(6)
    hollow = (nt.FIXED_ARRAY, {"x" * 60: {}}, 5000)
    trace.event("Shop", 1, 0, bytes(3000), "Vast", {
        "hollow": hollow, "rest": (nt.FIXED_ARRAY, nt.UTF8_UNIT, 3000)})
    load(server, trace.end())
    assert server.events()[0]["attrs"] == {"payload": "00" * 512, "tailrace.truncated": True}


def test_what_is_damaged_or_newer_is_refused_whole(server):
    file = shop((4,))
    huge = Trace(4)
    huge.block("EventBlock", b"1234")
    labelled = Trace(6)
    labelled.block("Labels", pack("II", 1, 1) + b"\6\0\0" * 1024 + b"\x86\0\0")
    undescribed = Trace(6)
    undescribed.row("EventBlock", b"", schema=5)
    for body, words in [
            (Trace(7).end(), "version 7, and this Tailrace reads 4 to 6"),
            (file + file, "import each trace on its own"),
            (file.replace(b"SPBlock\6", b"SPBlock\7"), "damaged"),
            (huge.data.replace(b"\6\4\0\0\0", b"\6\4\0\0\x7f"), "past the limit of 16MiB"),
            (labelled.end(), "past the limit of 1024 labels"),
            (undescribed.end(), "has not described"),
            (gzip.compress(file)[:-9], "cut short")]:
        status, answer = post(server, body)
        assert status in (400, 413) and words in answer["error"]["message"], answer
    assert server.events() == []


@FORMS
def test_damage_gives_events_or_a_refusal_however_the_file_arrives(server, form, chance):
    for round in range(40):
        file = bytearray(shop(form))
        for _ in range(round % 4):
            file[chance.randrange(len(file))] = chance.choice([0, 1, 0x7f, 0x80, 0xff])
        size = chance.randrange(1, 40)
        pieces = [bytes(file[at:at + size]) for at in range(0, len(file), size)]
        status, answer = post(server, bytes(file), format="nettrace")
        assert status in (200, 400, 413), answer
        assert post(server, pieces, format="nettrace") == (status, answer)
    assert server.events()


def test_a_runtimes_own_file_imports_with_and_without_its_rundown(world, server, dotnet):
    path = world.path / "own.nettrace"
    program = Program(
        world, dotnet, DOTNET_EnableEventPipe="1", DOTNET_EventPipeOutputPath=str(path),
        DOTNET_EventPipeConfig=f"{RUNTIME}:0xc011:5,{SAMPLER}:0:5,{RUNTIME}Private:0x4002000b:5")
    waited_ns = program.do("waits 10")
    program.do("throws 9")
    program.finish()
    result = world.tailrace("import", path, "--url", server.url)
    assert "warning" not in result.stderr
    events = server.events("kind=sample assembly=Scenario")
    assert weight(in_method(events, "contention", "Scenario.Work.WaitForLock")) == pytest.approx(
        waited_ns, rel=0.1)
    assert len(in_method(events, "exception", "Scenario.Work.Reserve")) == 10
    assert named_share(events) >= 0.99
    assert server.events("kind=mark") == []

    file = path.read_bytes()
    path.write_bytes(file[:file.index(utf16(RUNDOWN))])
    result = world.tailrace("import", path, "--service", "cut", "--url", server.url)
    assert "cut short" in result.stderr and "for lack of the rundown" in result.stderr
    assert server.events("service=cut name=wall")

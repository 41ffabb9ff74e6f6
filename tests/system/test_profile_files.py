"""The real pprof reads our profiles, and `export`, `top` and `diff` work on them."""

import gzip
import json
import re

import pytest

from pki import TOKENS, write_tokens
from profile_data import PROFILE, SHOP, START_S, at, folded, functions_of, loss, mark, sample

APP = {"module": "/usr/bin/shop", "build_id": "ab12", "file": "shop.c"}
DEGRADED = mark("profilers", 0, {"cpu": "degraded", "cpu.reason": "perf is denied", "heap": "on"})


def pprof(world, *arguments, check=True):
    env = {"PPROF_TMPDIR": str(world.path), "GOCACHE": str(world.path / "go"), "TZ": "UTC",
           "HOME": str(world.path)}
    return world.run(["go", "tool", "pprof", *arguments], env=env, check=check)


def url(server, **parameters):
    return server.address(PROFILE, format="pprof", **parameters)


def pprof_top(world, source, unit="ns", *flags):
    """The total, {function: (flat, cum)}, and all that it printed."""
    result = pprof(world, "-top", "-nodefraction=0", f"-unit={unit}", *flags, source)
    assert all(line.startswith(("Fetching", "Saved")) for line in result.stderr.splitlines())
    rows = re.findall(r"^ *(-?\d+)\w* +\S+% +\S+% +(-?\d+)\w* +\S+% +(.+?)(?: \(inline\))?$",
                      result.stdout, re.MULTILINE)
    total = int(re.search(r"of (\d+)\w* total", result.stdout).group(1))
    return total, {name: (int(flat), int(cum)) for flat, cum, name in rows}, result.stdout


def frame(function, address, line):
    return {"function": function, "address": address, "line": line, **APP}


def test_pprof_reads_the_url_and_shows_our_totals(world, server):
    main, again = frame("main", "0x10", 3), frame("walk<int>(char)", "0x20", 5)
    inlined = [frame("inner", "0x30", 7), frame("walk<int>(char)", "0x30", 6)]
    libraries = [{"function": "inner", "module": module}
                 for module in ("/lib/libz.so.1", "/lib/a.so", "[vdso]")]
    server.import_events([
        *[sample([], 0, frames=[library]) for library in libraries],
        sample([], 700, 0, frames=[*inlined, again, again, main]), sample([], 1, 1), DEGRADED,
        sample([], 200, 2, frames=[again, main]), sample("jit", 99, 2), loss(3, **SHOP)])
    total, functions, text = pprof_top(world, url(server))
    profile = server.get(PROFILE)
    assert total == profile["total"] == 1000
    assert functions == {one["name"]: (one["self"], one["total"]) for one in profile["functions"]}
    for line in ["File: shop", "Build ID: ab12", "Type: cpu", "Duration: 2s", "Nov 14, 2023",
                 "inner (inline)", "is degraded in shop (pid 812) on web1: perf is denied",
                 "the heap profiler is on", "samples may be missing: 3"]:
        assert line in text
    assert pprof_top(world, url(server), "count", "-sample_index=samples")[0] == 7
    raw = pprof(world, "-raw", url(server)).stdout
    assert "Period: 143" in raw and "/usr/bin/shop ab12 [FN]" in raw
    assert re.search(r"0x30 M=\d inner shop.c:7\S* .*\n +walk<int>\(char\) shop.c:6", raw)
    assert re.search(r" 700: (\d+) (\d+) \2 \d+ *\n", raw)


def test_pprof_shows_the_agents_samples_and_that_it_was_degraded(world, server, profiler):
    profiler.run("cpu", "split", 200)
    assert "degraded" not in pprof(world, "-comments", url(server)).stdout
    profiler.run_filtered("cpu", "split", 200)
    total, functions, text = pprof_top(world, url(server))
    profile = server.get(PROFILE)
    assert total == profile["total"] == profiler.weight("cpu") > 0
    assert functions["seventy"] == functions_of(profile)["seventy"]
    assert re.search("the cpu profiler is degraded in subject .*seccomp", text)


def test_pprof_shows_a_difference_a_heap_and_fractions(world, server):
    heap = {"name": "heap", "unit": "bytes"}
    server.import_events([
        sample("m;a", 100, pid=1), sample("m;a", 70, pid=2), sample("m;b", 80, pid=2),
        sample("churn", 64, **heap), sample("churn", -64, **heap), sample("leak", 8, **heap),
        sample("a", 0.0015, name="wall", unit="seconds"), sample("a", 0.5, name="odd")])
    assert pprof_top(world, url(server, q="pid=2", base_q="pid=1"))[:2] == (
        100, {"b": (80, 80), "a": (-30, -30), "m": (0, 50)})
    assert pprof_top(world, url(server, type="heap"), "B")[:2] == (8, {"leak": (8, 8)})
    assert pprof_top(world, url(server, type="wall"), "us")[0] == 1500
    assert "values are rounded" in pprof_top(world, url(server, type="odd"))[2]


def test_pprof_shows_why_there_is_nothing(world, server):
    assert "no cpu samples match" in pprof(world, "-comments", url(server)).stdout
    assert "base_q: " in pprof(world, "-top", url(server, base_q="("), check=False).stderr
    assert "'seconds'" in pprof(world, "-top", "-seconds=1", url(server), check=False).stderr


def test_pprof_gets_in_with_a_token_as_a_password(world):
    server = world.server(tokens=write_tokens(world.path / "tokens"))
    server.token = TOKENS["admin"]
    server.import_events([sample("a", 5)])
    assert "token" in pprof(world, "-top", url(server), check=False).stderr
    assert pprof_top(world, url(server).replace("//", f"//:{TOKENS['read']}@"))[0] == 5


@pytest.fixture
def ask(world, server):
    return lambda *words, **keywords: world.tailrace(*words, "--url", server.url, **keywords)


def test_export_writes_a_profile_by_its_format_or_extension(world, server, ask):
    server.import_events([sample("m;a", 5), sample("m;b", 6, 9), sample("m;c", 7, name="alloc"),
                          DEGRADED, loss(2, **SHOP)])
    for name in ["a.pprof", "a.PB.GZ", "a.pb"]:
        result = ask("export", "-o", world.path / name)
        assert b"nanoseconds" in gzip.decompress((world.path / name).read_bytes())
        for words in ["wrote 2 samples", "cpu profiler is degraded", "2 events were lost"]:
            assert words in result.stderr
    assert pprof_top(world, world.path / "a.pb")[0] == 11
    ask("export", "-o", world.path / "a.folded", "--to", at(5))
    assert (world.path / "a.folded").read_text().splitlines() == folded(server, to=at(5))
    assert ask("export", "--format", "Folded", "--type", "alloc").stdout == "m;c 7\n"
    assert "no heap samples match" in ask("export", "--format=folded", "--type=heap").stderr
    for name in ["a.folded.gz", "a.pb.zst"]:
        assert "does not compress" in ask("export", "-o", world.path / name, check=False).stderr


def test_a_profiles_export_warns_of_the_losses_that_top_does(world, server, ask):
    server.import_events([sample("a", 5), loss(2, **SHOP), loss(5, service="other", pid=5),
                          sample("a", 5, service="whole", pid=6)])
    for words in [["top"], ["export", "--format=folded"], ["export", "-o", world.path / "a.pb"]]:
        assert "2 events were lost" in ask(*words, "service=shop").stderr
        assert "lost" not in ask(*words, "service=whole").stderr.replace(str(world.path), "")
    assert "7 events were lost" in ask("export", "--format=csv", "service=whole").stderr


def test_top_lists_the_hottest_functions(server, ask):
    server.import_events([sample("main;a", 7 * 10**8), sample("main;b\x1b[2J", 3 * 10**8),
                          sample("main;c", 2048, name="alloc", unit="bytes"), DEGRADED,
                          loss(2, **SHOP)])
    result = ask("top", "stack=main", "--limit", "2")
    assert [line.split() for line in result.stdout.splitlines()] == [
        ["SELF", "SELF%", "TOTAL", "TOTAL%", "FUNCTION"], ["700ms", "70.0%", "700ms", "70.0%", "a"],
        ["300ms", "30.0%", "300ms", "30.0%", r"b\u001b[2J"]]
    for words in ["1s in all, from 2 cpu samples", "1 more function", "degraded", "2 events were"]:
        assert words in result.stderr
    assert "2KiB" in ask("top", "--type", "alloc").stdout
    lines = ask("top", "--json", "--limit", "0").stdout.splitlines()
    assert list(map(json.loads, lines)) == server.get(PROFILE)["functions"]
    empty = ask("top", "--type", "heap")
    assert empty.stdout == "" and 'has samples of "cpu", "alloc"' in empty.stderr


def test_top_sorts_by_total_before_it_cuts_the_list(server, ask):
    server.import_events([sample("main;scan;next", 40), sample("main;scan;match", 35),
                          sample("main;write", 45), sample("main", 1)])
    result = ask("top", "--sort", "Total", "--limit", "3")
    assert [line.split()[-1] for line in result.stdout.splitlines()[1:]] == [
        "main", "scan", "write"]
    assert "shows 2 more functions" in result.stderr
    lines = ask("top", "--sort=total", "--json", "--limit=0").stdout.splitlines()
    assert [json.loads(line)["total"] for line in lines] == [121, 75, 45, 40, 35]
    refused = ask("top", "--sort", "name", check=False)
    assert refused.returncode == 2 and "'name' is not self or total" in refused.stderr


def test_top_says_how_to_get_names_only_if_a_hot_function_lacks_one(server, ask):
    server.import_events([sample("libc.so.6+0x27;deflate;libz.so.1+0x4970", 90, pid=1),
                          sample("libc.so.6+0x27;parse", 97, pid=2),
                          sample("libc.so.6+0x27;libm.so.6+0x10", 3, pid=2)])
    said = ask("top").stderr
    assert "libz.so.1 lacks names" in said and "DEBUGINFOD_URLS" in said
    assert "lacks names" not in ask("top", "pid=2").stderr
    server.import_events([{**sample("main;parse+0x1a", 90), "name": "samples"}])
    imported = ask("top", "--type", "samples")
    assert "parse+0x1a" in imported.stdout and "lacks names" not in imported.stderr


def version(number, seconds=0, **stacks):
    return [sample("main;" + stack.replace("_", ";"), value, seconds, pid=number,
                   labels={"v": str(number)}) for stack, value in stacks.items()]


def test_diff_fails_on_growth_past_a_share_of_the_base(server, ask):
    server.import_events([
        *version(1, a=600, b=399, tiny=1), *version(2, a=600, b=399, tiny=20),
        *version(3, a=700, b=399, tiny=1), *version(4, a=300, b=699, tiny=1),
        *version(5, a=1200, b=798, tiny=2), *version(6, a=480, b=399, p_x=60, p_y=60, tiny=1),
        *version(7, a=100, b=100)])
    for number, flags, status, words in [
        (2, ["10%"], 0, "nothing grew"), (3, ["10 %"], 0, "nothing grew"),
        (3, ["9.9%"], 3, "the total grew by 100ns, which is 10.00%"), (2, ["0"], 3, "tiny grew"),
        (4, ["10%"], 3, "b grew by 300ns"), (5, ["10%"], 3, "the total grew"),
        (5, ["0%", "--normalize"], 0, "nothing grew"), (4, ["10%", "--normalize"], 3, "b grew"),
        (6, ["10%"], 3, "p, with what it calls, grew by 120ns"), (7, ["2.5%"], 0, "few samples"),
    ]:
        result = ask("diff", f"v={number}", "--base", "v=1", "--limit", "1", "--fail-over", *flags,
                     check=False)
        assert result.returncode == status and words in result.stderr, (number, result.stderr)
    assert ask("diff", "v=3", "--base", "v=1").stdout.splitlines()[1].split() == [
        "600ns", "700ns", "+10.0%", "600ns", "700ns", "+10.0%", "a"]
    lines = ask("diff", "v=6", "--base", "v=1", "--json", "--fail-over", "10%",
                check=False).stdout.splitlines()
    assert [(one["name"], one["base_total"], one["total"], one["regressed"])
            for one in map(json.loads, lines)][:4] == [
        ("a", 600, 480, False), ("x", 0, 60, False), ("y", 0, 60, False), ("p", 0, 120, True)]


def test_diff_never_passes_empty_or_lossy_data(server, ask):
    server.import_events([
        *version(1, a=10), *version(2, a=10), *version(3, a=10), *version(3, 100, a=20),
        loss(4, **{**SHOP, "pid": 3}, labels={"v": "3"}), mark("m", 0, {"v": "zzz"}),
        *version(4, a=10), loss(6, 900, pid=4, labels={"v": "4"}, attrs={"since": START_S * 10**9}),
        sample("a", -5, name="heap", pid=1), sample("a", 5, name="heap", pid=2)])
    for words, reason in [
        (["v=9", "--base", "v=1"], "the profile has no samples"),
        (["v=1", "--base", "v=9"], "the base has no samples"),
        (["v=1", "--base", "v=2", "--type", "alloc"], "no alloc samples match"),
        (["v=3 stack=a", "--base", "v=1"], "the profile may lack samples, since 4 events"),
        (["v=4", "--base", "v=1", "--to", at(50)], "since 6 events were lost"),
        (["v=1", "--base", ""], "the base may lack samples"),
        (["v=3", "--from", at(50), "--base-to", at(50)], "the base may lack samples"),
        (["pid=2", "--base", "pid=1", "--type", "heap", "--normalize"], "not above 0"),
    ]:
        for limit in ([], ["--fail-over", "10%"]):
            result = ask("diff", *words, *limit, check=False)
            assert result.returncode == 1 and reason in result.stderr, (words, result.stderr)
    ask("diff", "v=2", "--base", "v=1", "--fail-over", "10%")


def test_diff_refuses_wrong_usage_with_the_cause(ask):
    for words, cause in [
        (["--base", "v=1", "--fail-over", "10"], "a fraction or a percentage"),
        *[(["--base", "v=1", f"--fail-over={typed}"], "must be a percentage")
          for typed in ["-5%", "ten%", "%", "1.2.3%", "2,5%", "nan%", "5%%"]],
        ([], "nothing to compare with"), (["--base", "v="], "^"),
        (["--base-from", "1m", "--base-to", "2m"], "is later than"),
    ]:
        result = ask("diff", "v=2", *words, check=False)
        assert result.returncode == 2 and cause in result.stderr, (words, result.stderr)


def chrome(server, **parameters):
    return server.get("/api/v1/export", format="chrome", **parameters)


def drawn_stacks(trace):
    """{tid: [(microseconds, stack)]}, read as viewers do: in order of time, parents first."""
    profiles, threads = {}, {}
    for event in sorted(trace["traceEvents"], key=lambda event: event["ts"]):
        data = event["args"].get("data")
        if event["name"] == "Profile":
            profiles[event["id"]] = {"now": data["startTime"], None: ()}
        elif event["name"] == "ProfileChunk":
            known = profiles[event["id"]]
            for node in data["cpuProfile"]["nodes"]:
                assert node["id"] not in known
                known[node["id"]] = (*known[node.get("parent")], node["callFrame"]["functionName"])
            for node, delta in zip(data["cpuProfile"]["samples"], data["timeDeltas"], strict=True):
                known["now"] += delta
                threads.setdefault(event["tid"], []).append((known["now"], known[node][1:]))
    return threads


def test_a_chrome_trace_draws_stacks_rests_and_waits(world, server, ask):
    server.import_events([
        sample("m;a", 10**6, 0, tid=1), sample('m;"b"', 10**6, 0.001, tid=1),
        sample("m;lock", 5 * 10**6, 0.002, tid=1, name="contention", dur=5 * 10**6),
        sample("m;a", 10**6, 0.008, tid=1), sample([], 4 * 10**6, 0.003, tid=2), DEGRADED])
    trace = chrome(server, q="kind=sample")
    assert drawn_stacks(trace) == {
        1: [(0, ("m", "a")), (1000, ("m", '"b"')), (2000, ("(idle)",)), (8000, ("m", "a")),
            (9000, ("(idle)",))],
        2: [(3000, ("[no stack]",)), (7000, ("(idle)",))]}
    assert [(event["name"], event["dur"], event["args"]["tailrace.stack"])
            for event in trace["traceEvents"] if event["ph"] == "X"] == [
        ("contention", 5000, ["lock", "m"])]
    assert trace["otherData"]["profilers"] == server.get(PROFILE)["profilers"]
    result = ask("export", "kind=sample", "-o", world.path / "a.json")
    assert "wrote 5 events" in result.stderr and "cpu profiler is degraded" in result.stderr
    assert "profilers" not in chrome(server, q="pid=9")["otherData"]
    server.import_events([sample("a", 1, attrs={"lock": "x"}), mark("m", 0, {"v": "x"})])
    assert "profilers" in chrome(server, q="lock=x")["otherData"]
    assert "profilers" not in chrome(server, q="v=x")["otherData"]

    # That member makes speedscope show the samples in place of the spans.
    assert "cat" in trace["traceEvents"][0]
    server.import_events([{"time": at(0), "name": "GET /cart", "dur": 5}])
    assert "cat" not in chrome(server)["traceEvents"][0]


def test_a_chrome_trace_keeps_every_stack_past_its_limits(server, chance):
    crowd = [sample(["m", f"g{tid}"], 10**6, 1, tid=tid) for tid in range(2, 9000)]
    busy = [sample(["m", f"f{n % 2500}", *"x" * 90], 10**6, n / 1000, tid=1) for n in range(2600)]
    chance.shuffle(busy)
    server.import_events(busy + crowd + busy[:9])
    drawn = [(tid, stack) for tid, samples in drawn_stacks(chrome(server)).items()
             for _, stack in samples if stack != ("(idle)",)]
    assert sorted(drawn) == sorted((one["tid"], tuple(one["stack"][::-1]))
                                   for one in busy + crowd + busy[:9])

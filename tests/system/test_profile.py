"""/api/v1/profile adds samples up exactly, within bounds, and says how far they can be trusted."""

import collections

import pytest

from profile_data import (PROFILE, SHOP, START_S, at, folded, functions_of, loss, mark, paths_of,
                          refusal, sample, sums_of)
from wire import store


def random_samples(chance, count):
    names = [f"f{n}" for n in range(12)]
    stacks = [chance.choices(names, k=chance.randrange(7)) for _ in range(300)]
    return [sample(chance.choice(stacks), chance.randrange(-3, 9) * 10**12 + 1, chance.random(),
                   name=chance.choice(["cpu", "cpu", "heap"]), pid=chance.randrange(3))
            for _ in range(count)]


def test_every_form_agrees_with_a_plain_sum_wherever_the_samples_lie(world, chance):
    server = world.server(roll_size="16KiB")
    samples = random_samples(chance, 24000)
    for start in range(0, 20000, 5000):
        server.import_events(samples[start:start + 5000])
    framed = [{**one, "time": 1, "frames": [{"function": f} for f in one.get("stack", [])]}
              for one in samples[20000:]]
    store(server, *[framed[start:start + 200] for start in range(0, 4000, 200)])
    for q, keeps in [("", lambda one: True), ("pid=1", lambda one: one["pid"] == 1),
                     ("stack=f3 stack=f4", lambda one: {"f3", "f4"} <= {*one.get("stack", [])})]:
        chosen = [one for one in samples if one["name"] == "cpu" and keeps(one)]
        sums = sums_of(chosen)
        assert folded(server, q=q) == [f"{';'.join(path)} {sums[path]}" for path in sorted(sums)]

        totals = collections.Counter()
        functions = collections.defaultdict(lambda: [0, 0])
        for path, value in sums.items():
            totals.update({path[:depth]: value for depth in range(len(path) + 1)})
            functions[path[-1]][0] += value
            for name in set(path):
                functions[name][1] += value
        profile = server.get(PROFILE, q=q)
        assert (profile["samples"], profile["total"]) == (len(chosen), totals[()])
        assert {path: (node["self"], node["total"]) for path, node in paths_of(profile).items()} \
            == {path: (sums.get(path, 0), total) for path, total in totals.items()}
        assert functions_of(profile) == {name: tuple(pair) for name, pair in functions.items()}
        selves = [abs(function["self"]) for function in profile["functions"]]
        assert selves == sorted(selves, reverse=True) and profile["cut_stacks"] == 0


def test_a_cut_tree_keeps_its_largest_nodes_and_their_totals(server, chance):
    server.import_events([{**one, "value": abs(one["value"])}
                          for one in random_samples(chance, 3000)])
    whole = paths_of(server.get(PROFILE))
    for limit in (1, 2, 50):
        profile = server.get(PROFILE, nodes=limit, limit=3)
        kept = paths_of(profile)
        assert len(kept) == limit and (len(profile["functions"]), profile["more"]) == (3, 10)
        assert all(node["total"] == whole[path]["total"] for path, node in kept.items())
        assert min(node["total"] for node in kept.values()) >= max(
            node["total"] for path, node in whole.items() if path not in kept)
        assert profile["cut_stacks"] == sum(
            node["self"] > 0 for path, node in whole.items() if path not in kept)


def test_deep_recursion_is_counted_once_and_overflows_nothing(server):
    server.import_events([sample(["main"] + ["f"] * 1023, 5)])
    profile = server.get(PROFILE, nodes=250000)
    assert profile["nodes"][-1] == {"name": "f", "parent": 1023, "depth": 1024, "self": 5,
                                    "total": 5}
    assert functions_of(profile) == {"f": (5, 5), "main": (0, 5)}
    assert folded(server) == ["main" + ";f" * 1023 + " 5"]


def test_values_are_exact_integers_or_doubles(server):
    most = 2**63 - 1
    bare = {key: value for key, value in sample("a", 0, name="bare").items() if key != "value"}
    server.import_events([
        sample("a", most), sample("a", most), sample("a", -most), sample("b", -2),
        sample("a", most, name="huge"), sample("a", most, name="huge"), bare, bare,
        sample("a", 0.25, name="real"), sample("a", 2, name="real"),
        sample("b", 1e-9, name="real"), sample("c", "NaN", name="real")])
    assert server.get(PROFILE)["total"] == most - 2
    assert folded(server) == [f"a {most}", "b -2"]
    assert server.get(PROFILE, type="huge")["total"] == 2.0**64
    assert folded(server, type="real") == ["a 2.25", "b 0.000000001"]
    assert "NaN or infinite are left out: 1" in server.get(PROFILE, type="real")["warnings"][0]
    counted = server.get(PROFILE, type="bare")
    assert (counted["total"], counted["unit"]) == (2, "count")


def test_freed_memory_leaves_the_heap_profile(server):
    heap = {"name": "heap", "unit": "bytes"}
    server.import_events([sample("main;churn", 4096, 1, **heap), sample("main;leak", 9, 1, **heap),
                          sample("main;churn", -4096, 2, **heap)])
    profile = server.get(PROFILE, type="HEAP")
    assert (profile["type"], profile["unit"], profile["samples"]) == ("heap", "bytes", 3)
    assert functions_of(profile) == {"leak": (9, 9), "main": (0, 9)}
    assert folded(server, type="heap", from_=at(2)) == ["main;churn -4096"]


def test_spans_select_the_samples_inside_them_and_other_kinds_never_count(server):
    server.import_events([
        sample("a", 1, spans=["query", "GET /cart"]), sample("b", 2, spans=["GET /cart"]),
        sample("c", 4), sample("d", 8, kind="counter", spans=["query"])])
    assert folded(server, q='spans="GET /cart"') == ["a 1", "b 2"]
    assert folded(server, q="spans=query") == ["a 1"]


def test_names_cannot_forge_a_frame_a_line_or_a_column(server):
    names = ["a;b", "two\nlines 5\r", "\x1b[2J\0", "", "f(int, é)", "worker 12"]
    server.import_events([sample(names, 7)])
    assert folded(server) == [
        r"a:b;two\nlines 5\u000d;\u001b[2J\u0000;[unknown];f(int, é);worker_12 7"]
    assert max(paths_of(server.get(PROFILE))) == tuple(name or "[unknown]" for name in names)


def test_a_difference_has_both_sides(server):
    old, new = {"labels": {"version": "1"}}, {"labels": {"version": "2"}}
    server.import_events([sample("m;a", 30, 1, **old), sample("m;gone", 10, 1, **old),
                          sample("m;a", 20, 11, **new), sample("m;b", 60, 11, **new)])
    lines = ["m;a 30 20", "m;b 0 60", "m;gone 10 0"]
    assert folded(server, q="version=2", base_q="version=1", from_=at(0)) == lines
    assert folded(server, q="service=shop", from_=at(10), base_to=at(10)) == lines
    assert folded(server, q="version=2", base_q="version=1", from_=at(10))[0] == "m;a 0 20"

    profile = server.get(PROFILE, q="version=2", base_q="version=1", normalize="true")
    assert profile["base"] == {"total": 40, "samples": 2, "lost": 0, "own_lost": 0, "scale": 2,
                               "profilers": []}
    assert list(functions_of(profile, "base_self", "self").items()) == [
        ("b", (0, 60)), ("a", (60, 20)), ("gone", (20, 0)), ("m", (0, 0))]
    assert paths_of(profile)[("m",)]["base_total"] == 80


def test_an_empty_profile_names_the_types_that_there_are(server):
    assert server.get(PROFILE)["warnings"] == ["no cpu samples match; the range has no samples"]
    server.import_events([sample("a", 1, name="alloc"), sample("a", 1, 9, name="heap")])
    profile = server.get(PROFILE, to=at(5), q="colour=red", base_q="pid=1")
    assert profile["warnings"] == [
        "no event in the range has the field 'colour'",
        'no cpu samples match; the range has samples of "alloc"',
        'in the base, no cpu samples match; the range has samples of "alloc"']
    assert (profile["total"], len(profile["nodes"]), folded(server)) == (0, 1, [])
    assert server.get(PROFILE, type="HEAP", q="service=shpo")["warnings"] == [
        "no HEAP samples match; the range has some, but the filter leaves them all out"]


def test_what_cannot_be_answered_is_refused_with_the_cause(server):
    server.import_events([sample("a", 1), sample("a", 1, unit="cycles", pid=2)])
    for parameters, cause in [
        ({}, "mix the units"), ({"q": "pid=2", "base_q": "pid=812"}, "mix the units"),
        ({"format": "svg"}, "json, pprof or folded"), ({"base_q": "a="}, "base_q: "),
        ({"base_from": "soon"}, "base_from: "), ({"normalize": "true"}, "needs base_q"),
        ({"format": "pprof", "nodes": 5}, "are for json"), ({"nodes": 0}, "from 1 to"),
    ]:
        assert cause in refusal(server, **parameters)["message"]
    assert folded(server, q="unit=cycles") == ["a 1"]


def test_the_limits_on_memory_and_time_hold(world):
    server = world.server(query_memory="1MiB")
    server.import_events([sample(f"main;f{n}", 1) for n in range(20000)] +
                         [sample(["x" * 100] * 1000 + [str(n)], 1, name="wide") for n in range(30)])
    for parameters in [{}, {"format": "pprof"}, {"type": "wide", "format": "folded"}]:
        assert "--query-memory" in refusal(server, **parameters)["message"]
    assert folded(server, q="stack=f7") == ["main;f7 1"]
    server.stop()
    assert "--query-timeout" in refusal(server.start(query_timeout="1us"))["message"]


def states(server, **parameters):
    return [(one["pid"], one["profiler"], one["state"])
            for one in server.get(PROFILE, **parameters)["profilers"]]


def test_profilers_are_reported_for_the_processes_that_the_filter_concerns(server):
    degraded = {"cpu": "degraded", "cpu.reason": "perf is denied", "cpu.interval": 4000000,
                "cpu.samples": 9, "alloc": "on"}
    server.import_events([
        sample("main;a", 1, 100, attrs={"lock": "0x1"}), mark("profilers", 50, degraded),
        mark("profilers", 60, {"cpu": "unsupported"}, service="go", pid=2, labels={"v": "2"})])
    profile = server.get(PROFILE, q="service=shop stack=a", from_=at(100))
    assert profile["profilers"][0] == {
        **SHOP, "time": "2023-11-14T22:14:10.000000000Z", "profiler": "cpu", "state": "degraded",
        "reason": "perf is denied", "interval": 4000000, "samples": 9}
    assert profile["warnings"] == ["the cpu profiler is degraded in shop (pid 812) on web1 "
                                   "(a sample every 4ms): perf is denied"]
    go, shop = [(2, "cpu", "unsupported")], [(812, "cpu", "degraded"), (812, "alloc", "on")]
    for q, expected in [("v=2", go), ("v!=2", shop), ("not (spans=x or pid=812)", go),
                        ("lock=0x1", go + shop), ("service=go or tid=5", go + shop),
                        ("service=~^s dur>1ms", shop), ("host=web2", [])]:
        assert states(server, q=q) == expected, q
    assert "unsupported in go (pid 2)" in server.get(PROFILE, q="v=2")["warnings"][0]


def test_the_report_that_counts_is_the_one_in_force(server):
    on, bad = {"cpu": "on"}, {"cpu": "degraded"}
    server.import_events([
        mark("profilers", 0, bad, pid=1),
        mark("profilers", 90, on, pid=2), mark("profilers", 111, bad, pid=2),
        mark("profilers", 101, bad, pid=3), mark("profilers", 105, on, pid=3),
        mark("profilers", 80, bad, pid=4), mark("profilers", 90, on, pid=4),
        mark("profilers", 90, bad, pid=5), mark("process.exit", 90, pid=5),
        mark("profilers", 111, bad, pid=6), mark("process.start", 111, pid=6),
        mark("profilers", 105, bad, pid=7, category="mine")])
    assert states(server, from_=at(100), to=at(110)) == [
        (2, "cpu", "degraded"), (3, "cpu", "degraded"), (4, "cpu", "on")]


def test_many_processes_make_one_warning(server):
    server.import_events([sample("a", 1)] + [mark("profilers", 0, {"cpu": "degraded"}, pid=pid)
                                             for pid in range(1500)])
    profile = server.get(PROFILE)
    assert (len(profile["profilers"]), profile["more_profilers"]) == (1000, 500)
    assert profile["warnings"] == [
        "the cpu profiler is degraded in shop (pid 0) on web1 and 1499 more processes"]


@pytest.mark.parametrize("q, own_lost", [
    ("stack=~a", 31), ("service=shop spans=x", 13), ("host=web1 pid=812", 13), ("host=web2", 24),
    ("service=other", 14)])
def test_no_filter_hides_the_losses_of_its_processes(server, q, own_lost):
    server.import_events([
        sample("a", 1), loss(1, **SHOP), loss(2, host="web1", service="other", pid=5),
        loss(4, host="web1"), loss(8), loss(16, host="web2", service="third", pid=812),
        loss(32, 11, **SHOP)])
    profile = server.get(PROFILE, q=q, to=at(10))
    assert (profile["lost"], profile["own_lost"]) == (31, own_lost)


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_loss_counts_in_every_range_that_it_reaches_into(world, is_sealed):
    def since(seconds):
        return {"attrs": {"since": (START_S + seconds) * 10**9}}

    server = world.server(**({"roll_size": "1KiB"} if is_sealed else {}))
    server.import_events([sample("a", 1, 5), loss(1, 6, **SHOP, **since(-9)),
                          loss(2, -1, **SHOP, **since(-9)), loss(4, 12, **SHOP, **since(9))])
    server.import_events([
        loss(8, 9000, **SHOP, **since(-9)), loss(16, 9000, **SHOP, **since(10)),
        loss(32, 9000, **{**SHOP, "service": "other"}, **since(5)),
        loss(64, 9000, **SHOP, attrs={"since": "1"}), mark("profilers", 9000, {"cpu": "on"})])
    if is_sealed:
        server.await_sealing()
    profile = server.get(PROFILE, q="service=shop", from_=at(0), to=at(10))
    assert (profile["lost"], profile["own_lost"], profile["profilers"]) == (1, 13, [])
    assert server.get(PROFILE, from_=at(5), to=at(5))["own_lost"] == 0


def test_only_the_samples_of_the_type_make_a_name_an_attribute(server):
    other, attrs = {**SHOP, "service": "other", "pid": 5}, {"attrs": {"v": "zzz"}}
    server.import_events([
        sample("a", 1, labels={"v": "1"}), loss(3, **other), mark("m", 0, **attrs, **other),
        mark("profilers", 0, {"cpu": "degraded"}, **other), sample("a", 1, 20, **attrs),
        sample("a", 1, name="alloc", **attrs)])
    profile = server.get(PROFILE, q="v=1", to=at(10))
    assert profile["own_lost"] == 0 and "warnings" not in profile
    assert server.get(PROFILE, q="v=1")["own_lost"] == 3
    assert server.get(PROFILE, q="v=1", to=at(10), type="Alloc")["own_lost"] == 3


def test_a_program_with_very_many_stacks_is_sealed_and_read_whole(world):
    """They recur, so one dictionary grows past the size at which others are closed."""
    server = world.server()
    stacks = [[*"m" * 300, *f"{n:04}"] for n in range(10000)]
    samples = [sample(stack, 1) for stack in stacks]
    common = sample("m", 2)
    server.import_events(one for first in samples for one in (first, *[common] * 4))
    profile = server.get(PROFILE)
    assert (profile["total"], profile["samples"]) == (90000, 50000)
    assert functions_of(profile)["7"] == (1000, 10000 - 9**4)

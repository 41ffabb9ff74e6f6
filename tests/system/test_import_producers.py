"""Files that other programs write here and now import as those programs mean them."""

import json
import re
import time

from chromium import chromium_flags
from harness import ROOT
from importing import chrome_spans, load, profile, stacks, stored_spans, totals
from scenarios import nanoseconds
from test_profile_files import pprof


def import_trace(server, path):
    file = path.read_bytes()
    answer = load(server, file)
    assert stored_spans(server) == chrome_spans(file)
    document = json.loads(file)
    phases = [entry.get("ph") for entry in document["traceEvents"]]
    assert totals(server, "kind=span")[0] == sum(phase in ("X", "B", "b", "S") for phase in phases)
    assert totals(server, "kind=mark")[0] == sum(
        phase in ("i", "I", "R", "n", "T", "p") for phase in phases)
    return answer


def test_a_trace_of_clang(world, server):
    (world.path / "a.cc").write_text(
        "#include <map>\nint main() { return std::map<int, int>()[1]; }")
    before = time.time_ns()
    world.run(["clang++", "-c", "-ftime-trace", "-ftime-trace-granularity=50", "a.cc"],
              cwd=world.path)
    after = time.time_ns()
    assert import_trace(server, world.path / "a.json")["skipped"] == 0
    whole, = server.events("name=ExecuteCompiler")
    assert before < nanoseconds(whole) < after - whole["dur"] and "clang" in whole["service"]
    assert server.events('name=Source detail=~"/map$"')


def test_a_trace_of_node(world, server):
    script = """console.time("both"); require("fs").readFileSync("/proc/self/stat");
        setTimeout(() => { console.timeEnd("both"); console.count("rounds"); }, 50);"""
    world.run(["node", "--trace-events-enabled", "--trace-event-categories",
               "v8,node,node.async_hooks,node.console,node.fs.sync", "-e", script], cwd=world.path)
    import_trace(server, world.path / "node_trace.1.log")
    timer, = server.events('name="time::both"')
    assert timer["attrs"]["async"] and timer["dur"] > 40 * 10**6 and "unfinished" not in timer
    assert (timer["service"], timer["thread"]) == ("node", "JavaScriptMainThread")
    assert server.events("name=fs.sync.read")
    assert server.events('kind=counter name=~"count::rounds"')


def test_a_trace_of_chromium(world, server):
    (world.path / "a.html").write_text("<script>performance.measure('mine')</script>")
    world.run(["chromium", *chromium_flags(),
               f"--user-data-dir={world.path / 'chromium'}", "--trace-startup-format=json",
               "--trace-startup=toplevel,blink,blink.user_timing,loading,navigation,v8",
               "--trace-startup-duration=0", f"--trace-startup-file={world.path / 'trace.json'}",
               "--dump-dom", f"file://{world.path / 'a.html'}"])
    assert import_trace(server, world.path / "trace.json")["events"] > 1000
    assert server.events("service=Browser thread=CrBrowserMain", limit=1)


def flat_by_function(world, path, type, unit):
    """As Go's own tool has it."""
    table = pprof(world, "-top", f"-sample_index={type}", f"-unit={unit}", "-nodefraction=0",
                  "-nodecount=100000", path).stdout
    rows = re.findall(r"^ *(\d+)\D*? +\S+% +\S+% +(\d+)\D*? +\S+% +(.*?)(?: \(\S*inline\))?$",
                      table, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def test_profiles_of_go(world, server):
    world.run(["go", "run", ROOT / "tests/system/programs/profiled.go"], cwd=world.path,
              env={"GOCACHE": str(world.path / "go"), "CGO_ENABLED": "0"})
    for name, types in {"cpu": {"cpu": "ns"}, "mutex": {"delay": "ns", "contentions": "count"},
                        "heap": {"inuse_space": "B", "alloc_objects": "count"}}.items():
        path = world.path / f"{name}.pprof"
        assert load(server, path.read_bytes())["skipped"] == 0
        for type, unit in types.items():
            ours = {f["name"]: (f["self"], f["total"]) for f in profile(server, type)["functions"]}
            assert ours and ours == flat_by_function(world, path, type, unit)
    labelled = stacks(server, "cpu", "route=café")
    assert any(stack.endswith("main.spin;main.mix") for stack in labelled)

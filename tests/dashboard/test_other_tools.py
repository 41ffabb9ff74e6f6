"""Other programs' files and pushes show in the dashboard, and our files in speedscope."""

import collections
import functools
import gzip
import http.server
import json
import shutil
import threading

import pytest
from selenium.webdriver import Keys

from harness import wait_for
from importing import NODE, load, make_pprof, stacks
from pki import TOKENS, write_tokens
from scene import MS, SECOND, event

TRACE = [{"ph": "X", "name": "compile", "pid": 1, "tid": 2, "ts": 0, "dur": 5000},
         {"ph": "s", "name": "flow", "ts": 1},
         {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "builder"}}]


def write(world, name, content):
    (world.path / name).write_bytes(content)
    return str(world.path / name)


def drag(page, step, *paths):
    page.command("Input.dispatchDragEvent", type=step, x=600, y=400,
                 data={"items": [], "files": paths, "dragOperationsMask": 1})


def drop(page, *paths):
    drag(page, "dragEnter", *paths)
    drag(page, "dragOver", *paths)
    page.find(".drop-target", "Drop to import")
    drag(page, "drop", *paths)
    page.await_none(".drop-target")


def test_a_trace_that_is_dropped_onto_an_empty_server_opens_in_the_timeline(world, server, page):
    page.open(server)
    drop(page, write(world, "<b>.mhtml", gzip.compress(json.dumps(TRACE).encode())))
    page.await_text("<b>.mhtml\u2069: stored 1 event. Skipped flow events (s, t, f): 1.")
    page.find("nav [aria-current]", "Timeline")
    page.find(".label", "builder")
    page.click("Dismiss")
    assert page.texts(".imports .notice") == []
    for step in ["dragEnter", "dragOver", "dragCancel"]:
        drag(page, step, str(world.path / "<b>.mhtml"))
    page.point(500, 300)
    page.await_none(".drop-target")


def test_of_chosen_files_a_bad_one_is_named_and_a_profile_opens(world, server, page):
    heap = make_pprof([("inuse_space", "bytes")], [("main;keep", [2048])])
    page.open(server)
    page.driver.find_element("css selector", "[type=file]").send_keys(
        write(world, "cut.json", b'[{"ph":') + "\n" + write(world, "heap", heap))
    page.await_text("was not imported. Line 1, byte 7: the file is cut short")
    page.await_text("2 KiB from 1 sample, in each source's latest reading")
    assert page.texts(".box") == ["all", "main", "keep"]
    assert ["status of 400" in line for line in page.console()] == [True]


def test_only_an_admin_can_import(world, page):
    server = world.server(tokens=write_tokens(world.path / "tokens"))
    path = write(world, "a", b"main 1")
    for role, outcome in [("read", "Importing needs an admin token"), ("admin", "stored 1 event")]:
        page.open(server)
        page.fill("[name=token]", TOKENS[role], Keys.ENTER)
        page.find("h1", "No events yet")
        assert ("Import" in page.texts("header button")) == (role == "admin")
        drop(page, path)
        page.await_text(outcome)
        page.click("Sign out")


def test_what_the_node_sdks_send_is_shown(world, server, page):
    world.run(["node", NODE / "otel.js", "proto"], env={"OTEL_EXPORTER_OTLP_ENDPOINT": server.url})
    world.run(["node", NODE / "pyroscope.js", server.url], input="")
    page.open(server, "live", q="service=front")
    rows = {row["Name"]: str(row) for row in page.await_rows("Events")}
    assert set(rows) >= {"checkout", "orders", "wait.sum"} and "card declined" in rows["log"]
    page.open(server, "trace", id=server.events("name=checkout")[0]["trace"])
    assert {row["Name"] for row in page.await_rows("Waterfall")} >= {"checkout", "charge"}
    page.open(server, "timeline", q="service=front")
    page.find(".label", "front")
    for type, function in [("wall", "spin"), ("inuse_space", "hoard")]:
        page.open(server, "profiles", type=type)
        assert any(function in box for box in page.texts(".box"))


@pytest.fixture
def speedscope(world, chromium):
    """Gives what speedscope makes of a file, in its own format."""
    site = shutil.copytree(NODE / "node_modules/speedscope/dist/release", world.path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)

    def read(name, content):
        (site / name).write_bytes(content)
        chromium.driver.get("about:blank")
        chromium.driver.get(f"http://127.0.0.1:{web.server_port}/#profileURL={name}")
        chromium.script("URL.createObjectURL = (blob) => { window.saved = blob; return '#'; };"
                        "HTMLAnchorElement.prototype.click = () => {};")
        wait_for(lambda: "Export" in chromium.texts("body")[0], "speedscope to read it")
        chromium.driver.find_element("xpath", "//div[text()='Export']").click()
        return json.loads(chromium.driver.execute_async_script("saved.text().then(arguments[0])"))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever).start()
        yield read
        web.shutdown()
    chromium.reset()


def test_speedscope_reads_our_chrome_traces(server, speedscope):
    start = 1_790_000_000 * SECOND
    server.import_events([
        event(name, start + n * 10 * MS + offset, dur=dur, host=host, service="shop", pid=1, tid=2)
        for host in ["a", "b"] for n in range(5)
        for name, offset, dur in [("outer", 0, 4 * MS), ("inner é", MS, 1500)]])
    seen = speedscope("trace.json", server.request("/api/v1/export", format="chrome")[1])
    lengths = collections.Counter()
    for step in (step for lane in seen["profiles"] for step in lane["events"]):
        name = seen["shared"]["frames"][step["frame"]]["name"].removesuffix(" {}")  # Its args.
        lengths[name] += step["at"] if step["type"] == "C" else -step["at"]
    assert [lane["unit"] for lane in seen["profiles"]] == ["microseconds"] * 2
    assert lengths == pytest.approx({"outer": 40_000, "inner é": 15})


def test_speedscope_reads_our_pprof_profiles(server, speedscope):
    load(server, "main;a 3000\nmain;b é;c 500\n".encode(), type="cpu", unit="nanoseconds")
    seen = speedscope("cpu.pb.gz", server.request("/api/v1/profile", format="pprof")[1])
    names = [frame["name"] for frame in seen["shared"]["frames"]]
    weights, open_frames, last = collections.Counter(), [], 0
    for step in seen["profiles"][0]["events"]:
        weights[";".join(open_frames)] += step["at"] - last
        last = step["at"]
        if step["type"] == "O":
            open_frames.append(names[step["frame"]])
        else:
            open_frames.pop()
    assert +weights == stacks(server, "cpu") and seen["profiles"][0]["unit"] == "nanoseconds"

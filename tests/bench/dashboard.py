"""Measures the dashboard in Chromium: over a large store, and under a flood of events."""

import argparse
import pathlib
import re
import statistics
import tempfile
import time

import profiles
from browser import Browser
from fleet import EVENTS_A_SECOND, LONG_PATIENCE_S, SECOND_NS, START_NS, send_fleet, unix_seconds
from harness import World, cpu_seconds, memory_kib, wait_for
from report import machine, row
from scenarios import SCENARIO

TARGET_S = 1
FLOOD_A_SECOND = 100_000

# What shows that a view has its data.
VIEWS = {
    "live": [".uplot", "tbody tr"],
    "timeline": [".label.track"],
    "latency": [".uplot", ".examples tbody tr"],
    "profiles": [".uplot", ".box"],
    "fleet": ["tbody tr"],
}

# Notes when the frame that has all of those has been painted.
WATCH_DRAWING = """const check = () => {
    const isDrawn = %s.every((sign) => document.querySelector(sign)) &&
        !document.querySelector("[aria-busy=true]");
    isDrawn ? setTimeout(() => { window.drawnAt = performance.now(); })
            : requestAnimationFrame(check);
};
requestAnimationFrame(check);"""

WATCH_DELAYS = """window.delays = { tasks: [0], inputs: [] };
new PerformanceObserver((list) => delays.tasks.push(...list.getEntries().map((e) => e.duration)))
    .observe({ type: "longtask" });
addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(() =>
    setTimeout(() => delays.inputs.push(performance.now() - timeStamp))));"""


def seconds_to_draw(page, url, signs):
    """From the start of a fresh page's load."""
    script = page.command("Page.addScriptToEvaluateOnNewDocument", source=WATCH_DRAWING % signs)
    page.driver.get("about:blank")
    page.driver.get(url)
    # Asking often would take the CPU from what is being measured.
    time.sleep(TARGET_S)
    drawn_ms = wait_for(lambda: page.script("return window.drawnAt"), url)
    page.command("Page.removeScriptToEvaluateOnNewDocument", **script)
    return drawn_ms / 1000


def measure_views(page, server, views, length_ns, runs):
    whole = f"from={unix_seconds(START_NS)}&to={unix_seconds(START_NS + length_ns)}"
    for view in views:
        url = f"{server.url}/#/{view}?{whole}"
        times = [seconds_to_draw(page, url, VIEWS[view]) for _ in range(runs)]
        row(view, f"{statistics.median(times) * 1e3:.0f} ({max(times) * 1e3:.0f}) ms",
            "target 1 s", max(times) <= TARGET_S)
    assert page.console() == []
    page.driver.get("about:blank")
    server.stop()


def fill_with_spans(world, data, events, hosts):
    server = world.server(data=data)
    for link in send_fleet(world, server, events, hosts):
        link.close()
    server.stop()
    server.start().await_sealing(LONG_PATIENCE_S)
    server.stop()


def measure_stores(world, page, options):
    folder = (options.keep or world.path).resolve()
    events = options.events
    for hosts in options.hosts:
        data = folder / f"{events}-spans-{hosts}-hosts"
        if not data.exists():
            fill_with_spans(world, data, events, hosts)
        print(f"Drawing {events:,} spans from {hosts} hosts, all in range: median (slowest)")
        measure_views(page, world.server(data=data), ["live", "timeline", "latency", "fleet"],
                      events * SECOND_NS // EVENTS_A_SECOND, options.runs)
    data = folder / f"{events}-samples"
    if not data.exists():
        profiles.fill(world, data, events)
    print(f"Drawing {events:,} samples from {profiles.HOSTS} hosts: median (slowest)")
    measure_views(page, world.server(data=data), ["live", "timeline", "profiles", "fleet"],
                  events * SECOND_NS // (profiles.HOSTS * 4000), options.runs)


def descendants(pid):
    for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        for child in path.read_text().split():
            yield child
            yield from descendants(child)


def memory_of(page):
    """After a collection: MiB of JavaScript's heap, DOM nodes, and MiB of the renderers."""
    page.command("HeapProfiler.collectGarbage")
    renderers = [pid for pid in descendants(page.driver.service.process.pid)
                 if b"--type=renderer" in pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()]
    return (page.command("Runtime.getHeapUsage")["usedSize"] / 2**20,
            page.command("Memory.getDOMCounters")["nodes"],
            sum(memory_kib(pid) for pid in renderers) / 1024)


def least_memory_of(page):
    """Over 20 s. Rows that have been replaced may outlast a collection."""
    looks = []
    for _ in range(20):
        looks.append(memory_of(page))
        time.sleep(1)
    return [min(figures) for figures in zip(*looks)]


def watch_flood(page, server, view, seconds):
    def stored():
        return server.get("/api/v1/segments")["reach"]["events"]

    page.open(server, view)
    time.sleep(15)
    before, stored_before, cpu_before = least_memory_of(page), stored(), cpu_seconds(server.pid)
    page.script(WATCH_DELAYS)
    start = time.monotonic()
    while time.monotonic() < start + seconds:
        # Opens and closes the list of keys.
        page.press("?")
        page.press("\ue00c")
        time.sleep(0.9)
    elapsed = time.monotonic() - start
    delays = page.script("return delays")
    print(f"{view}, for {seconds} s at {(stored() - stored_before) / elapsed:,.0f} events a second")
    row("from a key to its frame: median (slowest)",
        f"{statistics.median(delays['inputs']):.0f} ({max(delays['inputs']):.0f}) ms")
    row("the longest task, if over 50 ms", f"{max(delays['tasks']):.0f} ms")
    row("the server's CPU, with ingest", f"{(cpu_seconds(server.pid) - cpu_before) / elapsed:.0%}")
    for title, first, last in zip(["heap, MiB", "DOM nodes", "renderers, MiB"], before,
                                  least_memory_of(page)):
        row(f"{title}: first, last", f"{first:.1f}, {last:.1f}")
    if view == "live":
        said = re.search(r"Showing a part[^.]*", page.texts("main")[0])
        row("it says", "", said.group() if said else "nothing", said is not None)
    assert page.console() == []


def measure_flood(world, page, seconds):
    server = world.server(data=world.path / "flood")
    world.collector(server)
    # It pauses after each thousand, and a sleep takes some 100 µs more than it is asked to.
    world.spawn([SCENARIO, "numbered", 1, 10**12, 10**9 // FLOOD_A_SECOND - 200])
    for view in ["live", "timeline"]:
        watch_flood(page, server, view, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000, help="stored; 0 skips that part")
    parser.add_argument("--hosts", type=int, nargs="+", default=[10, 1000])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--flood", type=int, default=120, help="seconds a view; 0 skips that part")
    parser.add_argument("--keep", type=pathlib.Path, help="keep the stores here, for another run")
    options = parser.parse_args()
    machine()
    with (tempfile.TemporaryDirectory(dir="/var/tmp") as path,
          tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir):
        world = World(pathlib.Path(path), pathlib.Path(run_dir))
        page = Browser()
        try:
            page.resize(1920, 1080)
            if options.events > 0:
                measure_stores(world, page, options)
            if options.flood > 0:
                measure_flood(world, page, options.flood)
        finally:
            page.close()
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

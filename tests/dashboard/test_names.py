"""Whatever a name holds, it stays text and stays in its place."""

import time

import pytest
from selenium.webdriver import Keys

import flying
import lanes
from fake_fleet import post
from scene import MS, SECOND, event

NAMES = {
    "html": '<img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;',
    "quotes": """a"b'c`d\\e\\" or name=~. ;&#%+""",
    "right-to-left": "שלום עולם (1) مرحبا!",
    "reordering": "\u202eשלום\u2069 مرحبا \u202bcba",
    "long": "W" * 1000,
    "controls": "one\ntwo\t\x1b[31m\x00 Z" + "\u0489\u0338" * 40 + "😀",
}
ESCAPES = {"\n": "\\n", "\t": "\\t",
           **{each: f"\\u{ord(each):04x}" for each in "\x00\x1b\u202b\u202e\u2069"}}
TRACE = "ab" * 16

# What reaches past the window or its card without being cut off, and rows that have grown.
MISPLACED = """const faults = [];
    const root = document.documentElement;
    if (root.scrollWidth > innerWidth || root.scrollHeight > innerHeight) faults.push("the page");
    for (const each of document.querySelectorAll(
            ".card, .table, .details, .toolbar, .label, .tooltip, .notice, .suggestions, .menu")) {
        const box = each.getBoundingClientRect();
        if (each.scrollWidth > each.clientWidth + 1 || box.right > innerWidth || box.left < 0) {
            faults.push(each.className);
        }
    }
    for (const row of document.querySelectorAll("tr, [role=option]")) {
        if (row.offsetHeight > 34) faults.push("a row");
    }
    if (window.ran || document.querySelector("main img, main script")) faults.push("markup");
    return faults;"""


def shown(name):
    return "".join(ESCAPES.get(each, each) for each in name)


def events_of(name):
    start = time.time_ns() - 20 * SECOND
    where = {"host": name, "service": name, "pid": 1, "tid": 2, "thread": name, "trace": TRACE,
             "category": name, "labels": {name: name}}
    return [
        event(name, start, dur=10 * SECOND, id="1" * 16, attrs={name: name}, **where),
        event(name, start + SECOND, parent="1" * 16, **where),
        event(name, start + SECOND, value=1, unit=name, **where),
        event(name, start + SECOND, kind="loss", value=1, **where),
        *[event(each, start + SECOND, kind="sample", value=MS, unit=name, stack=[name], **where)
          for each in [name, "cpu"]],
        event("plain", start, dur=MS, host="plain"),
    ]


@pytest.mark.parametrize("kind", NAMES)
def test_in_every_view(world, server, page, kind):
    name = NAMES[kind]
    server.import_events(events_of(name))
    start = shown(name)[:40]

    def check(selector, step):
        page.await_text(start, selector)
        page.screenshot(world.path / f"{step}.png")
        assert page.script(MISPLACED) == [], step

    page.open(server, "live", from_="1m")
    check("td", "live")
    page.click("Live", ".scope button")
    page.click("sample", "td")
    check(".stack", "details")
    assert lanes.details(page)["service"] == shown(name)

    page.click("Latency")
    page.click(start, ".names td .name")
    check(".charts h2", "latency")
    assert len(page.rows("Slowest examples")) == 1
    page.click("Trace", "td a")
    check("td", "trace")
    page.click("Show in timeline")
    check(".label", "timeline")
    check(".box", "selection")
    page.point(page.box(".lanes")["width"] * 0.6, lanes.y_of(page, start, start, start))
    check(".tooltip", "tooltip")
    page.visit(page.driver.current_url)
    assert lanes.details(page)["name"] == shown(name)
    page.click("Download")
    check(".details", "download")

    page.click("Profiles")
    page.click("Compare")
    check(".box", "profiles")
    page.click("Fleet")
    for tab in ["Processes", "Losses"]:
        page.click(tab)
        check("td", tab)

    page.open(server, "live", from_="1m")
    page.fill("#filter", "thread=")
    check("[role=option]", "completion")
    page.press(Keys.ARROW_DOWN, Keys.ENTER)
    page.await_rows("Events", lambda rows: len(rows) == 6)


def test_in_the_lists_of_the_fleet(world, server, page):
    name = NAMES["html"] + "W" * 150
    collector = flying.host(world, server, "web1")
    collector.stop()
    collector.start(host=name, labels=f"note={'W' * 200}")
    long = f'service="{NAMES["long"]}"'
    post(server, "recordings", name="r" * 64, where=long, categories=[NAMES["html"]])
    post(server, "triggers", name="t" * 64, when=long, where=long)
    post(server, "snapshots", where=long)
    for tab in ["Hosts", "Recordings", "Triggers", "Snapshots"]:
        page.open(server, "fleet", tab=tab.lower())
        page.await_text("WWWW", "td")
        assert page.script(MISPLACED) == [], tab


def test_the_content_security_policy_stops_markup_scripts_and_other_origins(server, page):
    page.open(server)
    loaded = page.script("return performance.getEntriesByType('resource').map((e) => e.name)")
    assert loaded and all(url.startswith(server.url) for url in loaded)
    outcomes = page.driver.execute_async_script("""const [elsewhere, done] = arguments;
        const attempt = (action) => Promise.resolve().then(action).then(() => "ran", () => "no");
        Promise.all([
            attempt(() => { document.body.innerHTML = "<b>markup</b>"; }),
            attempt(() => { document.createElement("script").text = "1"; }),
            attempt(() => fetch(elsewhere, { mode: "no-cors" })),
        ]).then(done);""", server.url.replace("127.0.0.1", "localhost") + "/healthz")
    assert outcomes == ["no"] * 3
    assert any("Content Security Policy" in line for line in page.console())

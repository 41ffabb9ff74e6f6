"""The Profiles view."""

import pytest
from selenium.webdriver import Keys

from harness import wait_for
from scene import MS, SECOND, event, seconds

START = 1_790_000_000 * SECOND


def samples(at, version, name="cpu", unit="nanoseconds", **weights):
    return [event(name, at, kind="sample", value=value, unit=unit, labels={"version": version},
                  stack=[leaf, "main"]) for leaf, value in weights.items()]


@pytest.fixture
def profiles(server, page):
    server.import_events([
        *samples(START - 5 * SECOND, "1.4", parse=700 * MS, render=100 * MS),
        *samples(START + SECOND, "1.4", parse=300 * MS, render=100 * MS),
        *samples(START + SECOND, "1.5", parse=400 * MS, render=200 * MS),
        *samples(START + SECOND, "1.5", "heap", "bytes", grow=3072, shrink=-1024),
    ])
    page.open(server, "profiles", from_=seconds(START), to=seconds(START + 10 * SECOND))
    return page


def share_of(page, name):
    return page.box(".box", name)["width"] / page.box(".box", "all")["width"]


def column(page, title):
    return {row["Function"]: row[title] for row in page.rows("Top functions")}


def test_each_type_has_its_flame_graph_and_top_table(profiles):
    assert share_of(profiles, "parse") == pytest.approx(0.7, abs=0.01)
    assert column(profiles, "Self") == {
        "parse": "700 ms70.0%", "render": "300 ms30.0%", "main": "00.0%"}
    profiles.click("Total", "th button")
    assert list(column(profiles, "Total")) == ["main", "parse", "render"]
    profiles.click("heap")
    assert share_of(profiles, "shrink") == pytest.approx(0.25, abs=0.01)
    assert column(profiles, "Self")["shrink"].startswith("-1 KiB")


def test_search_and_focus_are_kept_in_the_url(profiles):
    profiles.fill("[type=search]", "REN")
    profiles.await_text("Matching: 300 ms (30.0%)")
    assert profiles.texts(".box.match") == list(column(profiles, "Self")) == ["render"]
    profiles.click("render", ".box")
    profiles.visit(profiles.driver.current_url)
    assert profiles.texts(".box") == ["all", "main", "render"]
    assert share_of(profiles, "render") == 1 and profiles.texts(".box.match") == ["render"]
    profiles.click("Show all")
    profiles.find(".box", "parse")


def test_the_keyboard_walks_the_flame_graph(profiles):
    profiles.find("[role=tree]").send_keys(Keys.ARROW_DOWN)
    for key, name in [(Keys.ARROW_DOWN, "parse"), (Keys.ARROW_RIGHT, "render")]:
        profiles.press(key)
        profiles.find(".box.cursor", name)
    profiles.await_text("Total 300 ms (30.0%)", ".flame-foot")
    profiles.press(Keys.ENTER)
    wait_for(lambda: "parse" not in profiles.texts(".box"), "the focus")
    profiles.press(Keys.ESCAPE)
    profiles.find(".box", "parse")


def test_two_ranges_are_compared(profiles):
    profiles.click("Compare")
    profiles.await_text("1 s against 800 ms: +200 ms (+25.0%)")
    assert column(profiles, "Self change") == {"render": "+200 ms", "parse": "0", "main": "0"}
    profiles.click("Scale to the same total")
    assert column(profiles, "Self change")["parse"] == "-175 ms"
    profiles.click("Another range")
    profiles.click(selector="[title='Time range of the base']")
    profiles.fill("[name=to]", seconds(START + 2 * SECOND), Keys.ENTER)
    profiles.await_text("against 1.8 s")


def test_two_filters_are_compared(profiles):
    profiles.fill("#filter", "version=1.5", Keys.ENTER)
    profiles.await_text("600 ms from 2 samples")
    profiles.click("Compare")
    profiles.click("The same range")
    profiles.fill(".comparison input", "version=1.4", Keys.ENTER)
    profiles.await_text("600 ms against 400 ms")
    profiles.visit(profiles.driver.current_url)
    assert column(profiles, "Total change") == {
        "parse": "+100 ms", "render": "+100 ms", "main": "+200 ms"}


def test_dragging_across_the_chart_narrows_the_range(profiles):
    chart = profiles.box(".u-over")
    y = chart["top"] + 20
    profiles.drag((chart["left"] + chart["width"] * 0.5, y),
                  (chart["left"] + chart["width"] * 0.8, y))
    profiles.await_text("No stack samples in this range")
    assert profiles.settings()["from"][:19] in ("2026-09-21T14:13:24", "2026-09-21T14:13:25")

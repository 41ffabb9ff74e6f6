"""The Timeline view, on events whose places are known."""

import time

import pytest
from selenium.webdriver import Keys

import lanes
from scene import MS, SECOND, event, seconds

START = 1_790_000_000 * SECOND
MAIN = {"host": "web1", "service": "shop", "pid": 7, "tid": 8, "thread": "main"}
OTHER = {"host": "web2", "service": "cart", "pid": 9, "tid": 10, "thread": "side"}


def sample(at_ms, leaf, where=MAIN):
    return event("cpu", START + at_ms * MS, kind="sample", value=MS, unit="nanoseconds",
                 stack=[leaf, "main"], **where)


@pytest.fixture
def timeline(server, page):
    server.import_events([
        event("outer", START + 100 * MS, dur=600 * MS, **MAIN),
        event("parse", START + 150 * MS, dur=200 * MS, **MAIN),
        event("render", START + 400 * MS, dur=200 * MS, **MAIN),
        event("blink", START + 500 * MS + 1, dur=2000, **MAIN),
        event("job", START + 50 * MS, dur=400 * MS, attrs={"async": True}, **MAIN),
        event("miss", START + 800 * MS, **MAIN),
        event("depth", START + 200 * MS, value=3, **MAIN),
        event("depth", START + 600 * MS, value=9, **MAIN),
        *[sample(160 + n, "lex") for n in range(30)],
        *[sample(410 + n, "paint") for n in range(10)],
        *[sample(160 + n, "elsewhere", OTHER) for n in range(20)],
        event("hung", START + 300 * MS, dur=400 * MS, unfinished=True, **OTHER),
        event("pool_full", START + 850 * MS, kind="loss", value=1234, **OTHER),
    ])
    page.resize(1280, 1100)
    page.open(server, "timeline", from_=seconds(START), to=seconds(START + SECOND))
    # Puts the range in the URL in the form that the page writes.
    page.click("Later")
    page.click("Earlier")
    return page


def at(page, ms, *labels, level=0):
    return lanes.x_of(page, START + ms * MS), lanes.y_of(page, *labels, level=level)


def test_lanes_are_by_host_process_and_thread_and_close_and_stay_so(timeline):
    first = ["web1", "shop 7", "main 8", "marks", "cpu", "async spans", "depth"]
    second = ["web2", "cart 9", "side 10", "cpu", "losses"]
    assert timeline.texts(".label") == first + second
    timeline.click("web1")
    timeline.visit(timeline.driver.current_url)
    assert timeline.texts(".label") == ["web1"] + second
    timeline.click("web1")
    timeline.find(".label", "main")
    assert timeline.texts(".label") == first + second


@pytest.mark.parametrize("ms, labels, level, name", [
    (650, ["main"], 0, "outer"), (200, ["main"], 1, "parse"), (450, ["main"], 1, "render"),
    (500, ["main"], 2, "blink"), (800, ["marks"], 0, "miss"), (175, ["cpu"], 0, "cpu"),
    (100, ["async"], 0, "job"), (400, ["depth"], 0, "depth"),
    (400, ["side"], 0, "hung"), (850, ["losses"], 0, "pool_full"),
])
def test_a_click_selects_what_is_drawn_there(timeline, ms, labels, level, name):
    place = at(timeline, ms, *labels, level=level)
    assert lanes.color_at(timeline, place[0], place[1] + 6 * (name != "miss"))[3] > 0
    timeline.point(*place)
    timeline.await_text(name, ".tooltip")
    timeline.click_at(*place)
    assert lanes.details(timeline)["name"] == name


def test_a_span_and_a_range_show_the_flame_graph_of_their_own_samples(timeline):
    timeline.click_at(*at(timeline, 200, "main", level=1))
    assert timeline.texts(".box") == ["all", "main", "lex"]
    assert timeline.texts(".samples .choices") == ["cpu 30 ms"]
    timeline.drag(at(timeline, 120, "main"), at(timeline, 480, "main"))
    assert timeline.texts(".box") == ["all", "main", "lex", "paint"]
    timeline.drag(at(timeline, 120, "main"), at(timeline, 300, "side"))
    assert timeline.texts(".box") == ["all", "main", "elsewhere", "lex"]
    timeline.press(Keys.ESCAPE)
    timeline.await_none(".inspector")


def test_losses_and_unfinished_spans_are_red_even_in_a_closed_host(timeline):
    def is_red(x, y):
        red, green, blue, _ = lanes.color_at(timeline, x, y)
        return red > green + 20 and red > blue + 20

    assert is_red(*at(timeline, 850, "losses")) and is_red(*at(timeline, 650, "side"))
    assert not is_red(*at(timeline, 650, "main"))
    timeline.await_text("1,234 events were lost in this range")
    timeline.click("web2")
    timeline.await_none(".label.process ~ .label.process")
    assert is_red(*at(timeline, 850, "web2")) and is_red(*at(timeline, 650, "web2"))
    assert len(timeline.texts(".alarm")) == 2


def test_wasd_zoom_at_the_pointer_and_pan(timeline):
    x, y = at(timeline, 250, "main")
    timeline.point(x, y)
    timeline.press("w")
    start, length = lanes.await_range(timeline, lambda _, length: length < SECOND)
    assert lanes.x_of(timeline, START + 250 * MS) == pytest.approx(x, abs=1.5)
    timeline.press("d")
    later, same = lanes.await_range(timeline, lambda moved, _: moved > start)
    assert same == length
    timeline.press("a")
    lanes.await_range(timeline, lambda moved, _: moved < later)
    timeline.press("s")
    lanes.await_range(timeline, lambda _, wider: wider > length)


def test_the_mouse_zooms_and_pans_and_back_undoes_it(timeline):
    x, y = at(timeline, 500, "main")
    timeline.wheel(x, y, down=-100, holding=Keys.CONTROL)
    start, length = lanes.await_range(timeline, lambda _, length: length < SECOND)
    timeline.drag((x, y), (x - 200, y), holding=Keys.SHIFT)
    moved = length * 200 / timeline.box(".ruler-scale")["width"]
    lanes.await_range(timeline, lambda now, _: abs(now - start - moved) < length / 500)
    while lanes.shown_range(timeline) != (START, START + SECOND):
        timeline.driver.back()


def test_it_reaches_from_hours_to_a_nanosecond_and_lanes_keep_their_places(server, timeline):
    labels = timeline.texts(".label")
    timeline.point(*at(timeline, 500, "main", level=2)).double_click().perform()
    lanes.await_range(timeline, lambda _, length: length == 4000)
    timeline.await_text("4 events in view")
    assert timeline.texts(".label") == labels
    assert lanes.details(timeline)["time"].endswith(".500000001 UTC")
    assert any(tick.endswith(".500001") for tick in timeline.texts(".tick"))

    timeline.open(server, "timeline", from_="2026-09-21T12:00:00Z", to="2026-09-21T18:00:00Z")
    timeline.point(lanes.x_of(timeline, START + 300 * MS), lanes.y_of(timeline, "cpu"))
    timeline.await_text("40 samples within", ".tooltip")


def test_the_keyboard_alone_selects_events(timeline):
    timeline.find(".lanes").send_keys(Keys.ARROW_DOWN)
    for key, name in [(None, "outer"), (Keys.ARROW_DOWN, "render"), (Keys.ARROW_LEFT, "parse"),
                      (Keys.ARROW_UP, "outer")]:
        if key:
            timeline.press(key)
        timeline.find(".inspector h2", name)
    timeline.press("m")
    timeline.find(".samples .choices", "cpu 60 ms")


def test_of_a_large_fleet_a_few_open_and_a_selected_thread_is_brought_into_view(server, page):
    server.import_events([
        event("work", START + MS, dur=MS, host=f"host-{host:03}", service="shop", pid=1, tid=tid)
        for host in range(1020) for tid in range(20)])
    whole = {"from_": seconds(START), "to": seconds(START + 10 * MS)}
    page.open(server, "timeline", **whole)
    page.await_text("20 quieter lanes are left out")
    assert len(page.texts(".label")) < 80
    page.open(server, "timeline", lane='["host-300","shop",1,17]', at=seconds(START + MS),
              dur=MS, kind="span", **whole)
    room = page.box(".lanes")
    page.find(".label", "thread 17")
    assert room["top"] < lanes.y_of(page, "thread 17") < room["bottom"]
    assert lanes.details(page)["host"] == "host-300"


def test_live_it_follows_new_events_until_something_is_selected(server, collector, page):
    collector.emit([{"name": "first", "service": "early"}])
    page.open(server, "timeline", from_="1m")
    page.find(".label", "early")
    collector.emit([{"name": "second", "service": "late"}])
    page.find(".label", "late")
    page.press("m")
    page.find(".live-switch[aria-pressed=false]")


def test_a_selection_takes_only_its_own_part_of_a_wait_and_gains_late_samples(server, page):
    start = time.time_ns() - 2 * SECOND
    server.import_events([
        event("call", start + 100 * MS, dur=200 * MS, **MAIN),
        event("blocked", start, kind="sample", dur=SECOND, value=SECOND, unit="nanoseconds",
              stack=["read"], **MAIN)])
    page.open(server, "timeline", from_="1m", lane='["web1","shop",7,8]', kind="span",
              at=seconds(start + 100 * MS), dur=200 * MS)
    assert page.texts(".samples .choices") == ["blocked 200 ms"]
    server.import_events([{**sample(0, "late"), "time": seconds(start + 150 * MS)}])
    page.find(".box", "late")
    page.click("Open in Profiles")
    page.find(".choices button", "blocked 200 ms")


def test_a_counter_holds_its_reading_in_a_range_that_has_none(timeline):
    timeline.drag(at(timeline, 900, "main"), at(timeline, 960, "main"))
    timeline.press("f")
    timeline.await_text("0 events in view")
    timeline.settle()
    timeline.point(*at(timeline, 930, "depth"))
    timeline.await_text("depth 9", ".tooltip")


def test_a_click_does_not_scroll_deep_spans_and_a_double_click_zooms_to_its_own(server, page):
    server.import_events([event(f"d{n}", START + n * MS, dur=(200 - 2 * n) * MS, **MAIN)
                          for n in range(60)])
    for level in [5, 27]:
        page.open(server, "timeline", from_="2026-09-21T14:13:19Z", to="2026-09-21T14:13:21Z")
        page.point(*at(page, 100, "main", level=level)).double_click().perform()
        lanes.await_range(page, lambda _, length: length == 2 * (200 - 2 * level) * MS)
        assert page.settings()["event"] == f"d{level}"
        room = page.box(".lanes")
        assert room["top"] < lanes.y_of(page, "main", level=level) < room["bottom"]


def test_a_linked_thread_is_shown_even_if_it_is_among_those_left_out(server, page):
    server.import_events([event("work", START + MS, dur=MS, host="a", pid=1, tid=tid)
                          for tid in range(1100)])
    page.open(server, "timeline", lane='["a",null,1,1099]', at=seconds(START + MS), dur=MS,
              kind="span", from_=seconds(START), to=seconds(START + 10 * MS))
    page.find(".label", "thread 1099")
    page.await_text("99 quieter lanes")


def test_a_view_is_as_it_was_left_until_the_range_changes(timeline):
    timeline.click_at(*at(timeline, 200, "main", level=1))
    timeline.click("Profiles", "nav a")
    timeline.click("Timeline", "nav a")
    timeline.find(".inspector h2", "parse")
    timeline.click("Profiles", "nav a")
    timeline.click("Later")
    timeline.click("Timeline", "nav a")
    assert timeline.texts(".inspector") == []


def test_back_and_a_copied_url_have_the_same_lanes_open(server, page):
    server.import_events([
        event("work", START + MS, dur=MS, host=f"h{host}", service=f"s{host}", pid=pid, tid=tid)
        for host in range(3) for pid in range(2) for tid in range(14)])
    page.resize(1280, 1600)
    page.open(server, "timeline", from_=seconds(START), to=seconds(START + 10 * MS))
    first = page.texts(".label")
    page.click("h1")
    second = page.texts(".label")
    assert (len(first), len(second)) == (3 + 30, 3 + 60)
    page.driver.back()
    page.settle()
    assert page.texts(".label") == first
    page.driver.forward()
    page.visit(page.driver.current_url)
    assert page.texts(".label") == second


def test_the_panel_is_dragged_to_a_height_that_it_keeps(timeline):
    timeline.click_at(*at(timeline, 200, "main", level=1))
    before, grip = timeline.box(".inspector")["height"], timeline.box(".splitter")
    timeline.drag((600, grip["top"] + 4), (600, grip["top"] + 104))
    timeline.click("Clear the selection")
    timeline.press("m")
    assert timeline.box(".inspector")["height"] == pytest.approx(before - 100, abs=2)

"""What all views share: the filter, the range, downloads, themes, signing in, and a new server."""

import csv
import gzip
import json
import signal

import pytest
from selenium.webdriver import Keys

from harness import wait_for
from pki import TOKENS, write_tokens
from scene import MS, SECOND, event, seconds

START = 1_790_000_000 * SECOND
VIEWS = ["Live", "Timeline", "Latency", "Profiles", "Fleet"]


@pytest.fixture
def shop(server, page):
    server.import_events([
        {"name": "GET /cart", "service": "shop", "dur": "5ms", "attrs": {"status": 200}},
        {"name": "GET /cart", "service": "shop", "dur": "9ms", "attrs": {"status": 500}},
        {"name": "sweep", "service": "cron", "dur": "1ms"},
        event("ancient", START, dur=MS),
    ])
    page.open(server)
    page.await_rows("Events")
    return page


def test_the_filter_completes_fields_and_values_and_is_shared(shop):
    shop.press("/", "nam")
    shop.find("[role=option]", "name")
    shop.press(Keys.TAB, "cart")
    wait_for(lambda: shop.texts("[role=option]") == ["GET /cart 2"], "the value")
    shop.press(Keys.ARROW_DOWN, Keys.ENTER)
    shop.await_rows("Events", lambda rows: len(rows) == 2)
    shop.press("sta")
    shop.click("status attribute", "[role=option]")
    shop.click("500", "[role=option]")
    assert shop.await_rows("Events", lambda rows: len(rows) == 1)[0]["Duration or value"] == "9 ms"
    for view in VIEWS:
        shop.click(view, "nav a")
        assert shop.settings() == {"q": 'name="GET /cart" status=500'}


def test_completion_keeps_up_with_fast_typing_and_keeps_the_next_term(shop):
    shop.press("/", "service=")
    shop.find("[role=option]", "shop")
    shop.press("cr", Keys.TAB)
    wait_for(lambda: shop.settings() == {"q": "service=cron"}, "the filter")
    shop.press(Keys.HOME, "name=sw")
    shop.find("[role=option]", "sweep")
    shop.press(Keys.TAB)
    wait_for(lambda: shop.settings() == {"q": "name=sweep service=cron"}, "the filter")


def test_a_wrong_filter_is_marked_in_place_and_changes_nothing(shop):
    shop.fill("#filter", "name=é dur>5 host=a", Keys.ENTER)
    shop.await_text("Column 12 of the filter", ".filter-fault")
    assert shop.texts(".filter-fault mark") == ["5"]
    assert shop.settings() == {} and len(shop.rows("Events")) == 3
    shop.fill("#filter", "statsu=200", Keys.ENTER)
    shop.await_text("No event in the range has the field 'statsu'")
    shop.await_none(".filter-fault")


@pytest.mark.parametrize("typed", [
    "2026-09-21 14:00", "2026-09-21t14:00:00.0z", " 2026-09-21 16:00+02:00 ", "1789999200"])
def test_a_time_is_taken_as_people_type_it(shop, typed):
    shop.click("Last 5 min")
    shop.fill("[name=from]", typed)
    shop.fill("[name=to]", "2026-09-22", Keys.ENTER)
    assert shop.settings() == {"from": "2026-09-21T14:00:00Z", "to": "2026-09-22T00:00:00Z"}
    shop.await_rows("Events", lambda rows: [row["Name"] for row in rows] == ["ancient"])


@pytest.mark.parametrize("typed, cause", [
    ("01/02/2026", "is not a time"), ("2026-02-30", "is not a time"), ("5", "is not a time"),
    ("5M", "is not a time"), ("now+1h", "must be before the end")])
def test_a_doubtful_time_is_refused_with_its_cause(shop, typed, cause):
    shop.click("Last 5 min")
    shop.fill("[name=from]", typed, Keys.ENTER)
    shop.await_text(cause, ".range-panel")
    assert shop.settings() == {}


def test_live_goes_off_and_on_and_times_are_in_the_chosen_zone(server, shop):
    shop.click("Last 5 min")
    shop.click("Last 1 h")
    assert shop.settings() == {"from": "1h"}
    shop.press("l")
    wait_for(lambda: "to" in shop.settings(), "a fixed range")
    shop.press("l")
    wait_for(lambda: shop.settings() == {"from": "1h"}, "a live range")

    shop.set_zone("Asia/Kolkata")
    shop.open(server, "live", from_=seconds(START), to=seconds(START + 60 * SECOND))
    assert shop.rows("Events")[0]["Time"] == "19:43:20.000"
    shop.click("2026-09-21 19:43:20 – 19:44:20 +05:30")
    shop.click("Show times in UTC")
    shop.await_rows("Events", lambda rows: rows and rows[0]["Time"] == "14:13:20.000")


def test_a_browser_with_a_wrong_clock_still_shows_the_newest_events(server, shop):
    script = shop.command("Page.addScriptToEvaluateOnNewDocument",
                          source="{ const now = Date.now; Date.now = () => now() - 86400e3; }")
    try:
        shop.open(server, "latency")
        assert [row["Name"] for row in shop.rows("Spans by name")] == ["GET /cart", "sweep"]
    finally:
        shop.command("Page.removeScriptToEvaluateOnNewDocument", **script)


@pytest.mark.parametrize("place", [
    "nowhere?from=soon&to=later", "timeline?lane=[1&open=}&at=x&dur=-1&kind=z&from=9999-01-01",
    "timeline?at=0&dur=1e300&lane=[[]]", "latency?at=5m&dur=x&quantile=p0&sort=%00&name=%22",
    "profiles?type=none&focus=!&base=z&base_from=x", "fleet?tab=__proto__", "trace?id=../hosts",
    "live?from=1677-01-01&to=2300-01-01", "timeline?from=1677-01-01&to=2300-01-01",
    "latency?from=1790000000&to=1790000000.000000001", "live?from=99999999w"])
def test_any_url_gives_a_working_page(server, shop, place):
    shop.visit(f"{server.url}/#/{place}")
    assert shop.texts(".notice.bad") == []
    shop.click("Fleet")
    shop.await_text("Events stored")


def test_a_range_without_events_offers_the_newest(server, page):
    server.import_events([event("ancient", START, dur=MS)])
    page.open(server, "latency")
    page.click("Go to the newest events")
    assert page.rows("Spans by name")[0]["Name"] == "ancient"


def test_downloads_hold_the_filter_and_range_or_the_selection(world, server, page):
    where = {"host": "web1", "tid": 1}
    server.import_events([
        event("kept", START, dur=10 * MS, **where), event("later", START + 50 * MS, **where),
        event("hidden", START, service="other"),
        *[event("cpu", START + at, kind="sample", stack=[leaf], value=7, unit="count", **where)
          for at, leaf in [(MS, "inside"), (60 * MS, "outside")]]])

    def download(title):
        folder = world.path / f"download-{len(list(world.path.glob('download-*')))}"
        folder.mkdir()
        page.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        page.click("Download")
        page.click(title)
        return wait_for(lambda: list(folder.glob("tailrace*[!d]")) + list(folder.glob("*.folded")),
                        "the file")[0].read_bytes()

    shown = {"q": "host=web1", "from_": seconds(START), "to": seconds(START + SECOND)}
    page.open(server, "timeline", **shown)
    rows = csv.DictReader(download("CSV").decode("utf-8-sig").splitlines())
    assert [row["name"] for row in rows] == ["kept", "later", "cpu", "cpu"]
    assert b"outside" in gzip.decompress(download("pprof"))
    page.find(".lanes").send_keys(Keys.ARROW_DOWN)
    page.find(".box", "inside")
    assert download("Folded stacks") == b"inside 7\n"
    assert [json.loads(line)["name"] for line in download("NDJSON").splitlines()] == ["kept", "cpu"]
    assert "kept" in [each["name"] for each in json.loads(download("Chrome trace"))["traceEvents"]]


def test_the_theme_follows_the_system_until_one_is_chosen(server, shop):
    def is_dark():
        color = shop.script("return getComputedStyle(document.body).backgroundColor")
        return int(color[len("rgb("):].split(",")[0]) < 128

    assert not is_dark()
    shop.prefer("dark")
    wait_for(is_dark, "the dark theme")
    shop.click("Use the light theme")
    shop.open(server)
    assert not is_dark()


def test_the_keyboard_alone_reaches_each_view_a_row_and_a_chart(shop):
    def tab_to(selector):
        for _ in range(60):
            shop.press(Keys.TAB)
            if shop.script("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    for number, view in enumerate(VIEWS, 1):
        shop.press(str(number))
        shop.find("nav [aria-current]", view)
    shop.press("?")
    shop.await_text("Edit the filter", "dialog")
    shop.press(Keys.ESCAPE, "3")
    shop.await_rows("Spans by name")
    tab_to(".names tbody tr")
    shop.press(Keys.ARROW_DOWN, Keys.ENTER)
    shop.find(".charts h2", "sweep")
    tab_to(".plot")
    shop.press(Keys.HOME, Keys.ENTER)
    shop.await_text("No span began at this time")
    shop.press(Keys.ESCAPE)
    shop.await_rows("Slowest examples")
    tab_to(".examples tbody tr")
    shop.press(Keys.ENTER)
    shop.find(".inspector h2", "sweep")


def test_a_new_server_says_how_to_send_an_event_and_that_works(world, server, page):
    page.open(server)
    page.await_text("No events yet")
    world.run(["sh", "-c", page.script("return document.querySelector('pre').textContent")],
              env={"no_proxy": "*"})
    assert page.await_rows("Events")[0]["Name"] == "hello"


def test_signing_in_keeps_the_link_and_ends_with_the_token(world, page):
    tokens = write_tokens(world.path / "tokens")
    server = world.server(tokens=tokens)
    server.token = TOKENS["admin"]
    server.import_events([{"name": "secret", "dur": "1ms"}])
    page.open(server, "latency", q="name=secret")
    assert page.console() == []
    for token, cause in [("nonsense", "is wrong"), (TOKENS["ingest"], "lacks the role read"),
                         (f"read {TOKENS['read']}", "leave out the role")]:
        page.fill("[name=token]", token, Keys.ENTER)
        page.await_text(cause)
    assert len(page.console()) == 2

    page.fill("[name=token]", f" {TOKENS['read']} ", Keys.ENTER)
    page.await_rows("Spans by name")
    page.open(server, "fleet", tab="recordings")
    page.await_text("This takes an admin token")
    page.click("Live", "nav a")
    server.import_events([{"name": "arrived"}])
    page.await_text("arrived", "td")
    kept = page.script("return document.cookie + JSON.stringify([localStorage, sessionStorage])")
    assert kept == "[{},{}]" and page.console() == []

    page.click("Sign out")
    page.open(server)
    page.fill("[name=token]", TOKENS["read"], Keys.ENTER)
    page.await_rows("Events")
    write_tokens(tokens, {"admin": TOKENS["admin"]})
    server.reload("tokens")
    page.find("[name=token]")
    assert "secret" not in page.texts("body")[0]
    page.console()


@pytest.mark.parametrize("view, sign", [
    ("timeline", ".label"), ("latency", ".names tbody tr"), ("fleet", ".tile")])
def test_a_failed_server_is_told_and_the_view_recovers_by_itself(server, shop, view, sign):
    shop.open(server, view)
    server.kill()
    shop.await_text("The server cannot be reached")
    shop.find(sign)
    shop.click("Widen the range")
    server.start()
    shop.await_none(".notice.bad")
    shop.find(sign)
    assert all("net::ERR_" in line for line in shop.console())


def test_a_server_that_stalls_is_told_too(server, shop):
    shop.open(server, "timeline")
    server.process.send_signal(signal.SIGSTOP)
    shop.await_text("The server cannot be reached")
    server.process.send_signal(signal.SIGCONT)
    shop.await_none(".notice.bad")
    server.import_events([{"name": "after", "service": "recovered"}])
    shop.find(".label", "recovered")

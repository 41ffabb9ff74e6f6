"""The Live view."""

import shutil

from selenium.webdriver import Keys

import flying
import lanes
from harness import wait_for


def numbered(first, count):
    return [{"name": f"n{number}"} for number in range(first, first + count)]


def await_names(page, count):
    """Oldest first."""
    rows = page.await_rows("Events", lambda rows: len(rows) >= count)
    return [row["Name"] for row in rows][::-1]


def names(first, count):
    return [event["name"] for event in numbered(first, count)]


def send(server, first, count):
    for event in numbered(first, count):
        server.import_events([event])


def test_it_shows_earlier_events_then_arriving_ones_and_their_rate(server, page):
    send(server, 0, 3)
    page.open(server)
    assert await_names(page, 3) == names(0, 3)
    send(server, 3, 4)
    assert await_names(page, 7) == names(0, 7)
    page.await_text("7 events in the range", ".chart")


def test_pause_holds_the_table_and_loses_nothing(server, page):
    send(server, 0, 1)
    page.open(server)
    page.click("Pause")
    send(server, 1, 5)
    page.await_text("paused, 5 new")
    assert await_names(page, 1) == names(0, 1)
    page.press("p")
    assert await_names(page, 6) == names(0, 6)


def test_the_keyboard_in_the_table_pauses_it(server, page):
    send(server, 0, 2)
    page.open(server)
    await_names(page, 2)
    page.find("header button", "Pause").send_keys(Keys.TAB)
    page.await_text("paused, 0 new")


def test_details_are_exact_and_a_value_becomes_a_filter(server, page):
    attrs = {"big": 2**63 - 1, "user agent": 'say "hi"', "ok": True}
    server.import_events([{"name": "other"},
                          {"name": "wanted", "value": 2**53 + 1, "attrs": attrs}])
    page.open(server)
    page.click("wanted", "td .name")
    details = lanes.details(page)
    assert (details["big"], details["value"]) == (str(2**63 - 1), str(2**53 + 1))
    for key in attrs:
        page.click(f"Filter by \u2068{key}\u2069")
    assert page.settings()["q"] == (
        f'attrs.big={2**63 - 1} attrs.`user agent`="say \\"hi\\"" attrs.ok=true')
    assert await_names(page, 1) == ["wanted"]


def test_after_a_lost_connection_it_resumes_with_each_event_once(world, server, collector, page):
    collector.emit(numbered(0, 5))
    collector.flush()
    page.open(server, "live", q="name=~^n")
    await_names(page, 5)
    server.kill()
    page.await_text("The server cannot be reached")
    page.await_text("reconnecting")
    # On another port, so that only the cursor can bring these to the page.
    listen = server.options["listen"]
    send(server.start(listen="127.0.0.1:0"), 5, 20)
    server.stop()
    server.start(listen=listen)
    assert await_names(page, 25) == names(0, 25)
    collector.emit(numbered(25, 5))
    assert sorted(await_names(page, 30)) == sorted(names(0, 30))
    page.await_none(".notice.bad, .badge.bad")
    assert all("net::ERR_" in line or "WebSocket" in line for line in page.console())


def test_a_server_that_lost_its_data_is_followed_too_and_the_gap_is_told(server, page):
    send(server, 0, 1)
    page.open(server)
    await_names(page, 1)
    listen = server.options["listen"]
    server.kill()
    shutil.rmtree(server.data)
    send(server.start(listen="127.0.0.1:0"), 1, 1)
    server.stop()
    server.start(listen=listen)
    page.await_text("no longer has some events")
    wait_for(lambda: not page.texts(".badge.bad"), "the new subscription")
    send(server, 2, 1)
    assert await_names(page, 2)[-1] == "n2"
    page.console()


def test_of_a_flood_it_shows_a_part_says_so_and_counts_all(server, collector, page):
    send(server, 0, 1)
    page.open(server, "live", q="name=numbered")
    page.await_text("New ones appear here")
    flying.program(collector, "on_demand", 100_000).finish()
    page.await_text("Showing a part")
    page.await_text("100,000 arrived", ".arrived")
    assert page.find("table").get_attribute("aria-rowcount") == "201"
    page.find("tbody tr").send_keys(Keys.END)
    page.await_rows("Events", lambda rows: len(rows) > 50)

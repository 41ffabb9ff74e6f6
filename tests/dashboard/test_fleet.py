"""The Fleet view, with real collectors."""

import re

from selenium.webdriver import Keys

import flying
import lanes
import scene
from harness import wait_for


def test_it_lists_hosts_processes_profilers_losses_and_storage(world, server, page):
    web1, web2 = (flying.host(world, server, name, mode=None, labels="zone=a")
                  for name in ["web1", "web2"])
    example = scene.start_example(world, web1)
    try:
        web2.emit([{"name": "pool_full", "kind": "loss", "value": 4200, "service": "cart"}])
        web2.flush()
        web2.stop()
        page.open(server, "fleet")
        away, busy = page.await_rows(
            "Hosts", lambda rows: rows and "–" not in (rows[1]["Lag"], rows[1]["Clock offset"]))
        assert (away["Host"], away["State"], away["Lost"]) == ("web2", "away", "4,200")
        assert (busy["State"], busy["Labels"]) == ("connected", "\u2068zone\u2069=\u2068a\u2069")
        assert re.fullmatch(r"0|[\d.]+ [nµm]?s", busy["Lag"])
        page.click("Processes")
        page.await_rows("Processes", lambda rows: any(
            row["Service"] == "indexer" and "contention" in row["Profilers running now"]
            for row in rows))
    finally:
        scene.stop_example(example)
    page.click("Losses")
    assert [(row["Cause"], row["Service"], row["Events lost"]) for row in page.rows("Losses")] == [
        ("pool_full", "cart", "4,200")]
    page.click("Storage", ".choices button")
    assert [row["Segment"] for row in page.rows("Segments")] == [server.segments()[0]["name"]]
    page.click("Hosts")
    page.fill("#filter", "service=cart", Keys.ENTER)
    page.await_rows("Hosts", lambda rows: [row["Host"] for row in rows] == ["web2"])


def test_a_recording_is_started_and_stopped(server, collector, page):
    page.open(server, "fleet", tab="recordings")
    page.fill("[name=name]", "locks")
    page.fill("[name=where]", "dur>5ms", Keys.ENTER)
    page.await_text("dur", "form .notice.bad")
    assert len(page.console()) == 1
    page.fill("[name=where]", "service=shop")
    page.fill("[name=categories]", " db , http,")
    page.fill("[name=providers]", "Shop:1:4")
    page.click("contention")
    page.click("Start")
    [row] = page.await_rows("Recordings")
    assert (row["Profilers"], row["Ends"][:3]) == ("cpu every 10ms, contention, Shop:1:4", "in ")
    assert server.get("/api/v1/recordings")["recordings"] == [{
        "name": "locks", "where": "service=shop", "profile": ["cpu", "contention"],
        "categories": ["db", "http"], "providers": ["Shop:1:4"], "for": "10m", "mode": "stream"}]
    wait_for(lambda: "locks" in str(collector.status()["recordings"]), "the host to have it")
    page.click("Stop")
    assert server.get("/api/v1/recordings")["recordings"]
    page.click("Yes, stop")
    page.await_text("No recording is running")


def test_a_trigger_is_added_and_its_snapshot_opens_in_the_timeline(world, server, page):
    collector = flying.host(world, server)
    page.open(server, "fleet", tab="triggers")
    page.fill("[name=name]", "lag")
    page.fill("[name=after]", "0")
    page.fill("[name=when]", "name=slow dur>20ms", Keys.ENTER)
    assert page.await_rows("Triggers")[0]["Last fired"] == "never"
    wait_for(lambda: "lag" in collector.status()["triggers"], "the host to have it")
    program = flying.program(collector, "slow", 50)
    program.step()
    page.await_rows("Triggers", lambda rows: rows[0]["Last fired"] != "never")
    page.click("Remove")
    page.click("Yes, remove")
    page.await_text("There are no triggers")

    page.click("Snapshots")
    page.await_rows("Snapshots", lambda rows: rows and rows[0]["State"] == "complete")
    page.click(selector="td a")
    assert (lanes.details(page)["name"], lanes.details(page)["flight"]) == ("slow", "true")
    page.find(".label", "shop")
    page.await_text("Snapshot trigger lag on slow complete")

    # The link that a webhook gets.
    page.open(server, "timeline", snapshot=flying.listed(server)[0]["id"])
    assert lanes.details(page)["name"] == "slow"

    program.step()
    page.open(server, "fleet", tab="snapshots")
    page.click("Take it now")
    rows = page.await_rows("Snapshots", lambda rows: [r["State"] for r in rows] == ["complete"] * 2)
    assert (rows[0]["Cause"], rows[0]["Events"]) == ("request", "1")

"""The quickstart's example: from a spike of p99 to the lock behind it, by clicks alone."""

import flying
import lanes
import scene
from harness import wait_for
from scenarios import nanoseconds


def click_highest_point(page):
    """Where the eye would: at the top of what is drawn in the colour of p99."""
    x, y = page.script("""const canvas = document.querySelector(".plot canvas");
        const swatch = [...document.querySelectorAll(".legend .swatch")].at(-1);
        const rgb = getComputedStyle(swatch).backgroundColor.match(/\\d+/g).map(Number);
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
        const box = canvas.getBoundingClientRect();
        for (let i = 0; i < data.length; i += 4) {
            if (data[i + 3] > 100 && rgb.every((part, k) => Math.abs(data[i + k] - part) < 12)) {
                return [box.left + (i / 4) % canvas.width, box.top + i / 4 / canvas.width];
            }
        }""")
    page.click_at(x, y)


def state_of(page):
    """All that a copied URL must bring back."""
    return {part: page.texts(part) for part in [
        "nav [aria-current]", ".scope .clock", ".inspector > header", ".details dd", ".box",
        ".samples [aria-pressed=true]"]}


def test_from_a_spike_of_p99_to_the_slow_span_to_the_stack_of_the_lock(
        world, server, collector, page):
    example = scene.start_example(world, collector, 16)
    try:
        wait_for(lambda: flying.count(server, "name=merge") >= 150, "the example's work")
    finally:
        scene.stop_example(example)
    collector.flush()
    slowest = server.get("/api/v1/events", q="name=merge", sort="-dur", limit=1)["events"][0]

    page.open(server)
    page.find("nav [aria-current]", "Live")
    page.click("Live", ".scope button")
    page.click("Latency")
    page.click("merge", "tbody .name")
    click_highest_point(page)
    bucket = page.settings()
    assert 0 <= nanoseconds(slowest) - lanes.time_of(bucket["at"]) < int(bucket["dur"])

    # The slowest may have been slow for want of a CPU. The others of its burst waited for it.
    examples = server.get("/api/v1/events", q="name=merge", sort="-dur", from_=bucket["at"],
                          to=scene.seconds(lanes.time_of(bucket["at"]) + int(bucket["dur"])))
    assert examples["events"][0] == slowest
    row, span, wait = next(
        (row, span, wait) for row, span in enumerate(examples["events"])
        for wait in server.events(f"name=contention spans=merge trace={span['trace']}")
        if wait["dur"] > span["dur"] / 2 and wait["tid"] == span["tid"]
        and 0 <= nanoseconds(wait) - nanoseconds(span) < span["dur"] / 2)
    page.click(selector=f".examples tbody tr:nth-child({row + 1}) td")
    page.find("nav [aria-current]", "Timeline")
    assert lanes.details(page)["id"] == span["id"]
    page.find(".samples [aria-pressed=true]", "contention")
    assert page.texts(".box")[-3:] == ["work", "index_file", "merge"]

    middle = nanoseconds(wait) + wait["dur"] // 2
    page.click_at(lanes.x_of(page, middle), lanes.y_of(page, span["thread"], "contention"))
    assert lanes.details(page)["lock"] == wait["attrs"]["lock"]
    assert page.texts(".stack li")[0].startswith("merge indexer.c:")

    before = state_of(page)
    page.visit(page.driver.current_url)
    assert state_of(page) == before and all(before.values())

    page.click("What the holder did")
    page.await_text(f"thread \u2068{wait['attrs']['holder']}", ".inspector > header")
    page.driver.back()
    page.click("Show the trace")
    names = [row["Name"] for row in page.await_rows("Waterfall")]
    assert names[:2] == ["job", "file"] and {"read", "count", "merge", "rank"} <= set(names)

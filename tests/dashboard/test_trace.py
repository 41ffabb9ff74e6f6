"""A trace's waterfall."""

import time

import lanes
from scene import MS, event

TRACE = "ab" * 16
ROOT = "1" * 16


def span(name, start, number, **fields):
    return event(name, start, trace=TRACE, id=f"{number:016x}", **{"dur": MS, **fields})


def test_twins_are_told_apart_and_a_root_that_ends_later_joins_them(server, page):
    start = time.time_ns()
    server.import_events([span("shard", start + MS, 10 + n, parent=ROOT, attrs={"n": n})
                          for n in range(3)])
    page.open(server, "trace", id=TRACE.upper())
    page.click(selector="tbody tr:nth-child(3) td")
    assert lanes.details(page)["n"] == "2" and len(page.texts("[aria-selected=true]")) == 1
    server.import_events([span("root", start, int(ROOT, 16), dur=4 * MS)])
    starts = ["0", "1 ms", "1 ms", "1 ms"]
    page.await_rows("Waterfall", lambda rows: [row["Start"] for row in rows] == starts)
    whole, part = page.box(".bar"), page.box("tr:nth-child(2) .bar")
    assert round(whole["width"] / part["width"]) == 4
    assert page.texts(".axis-tick") == ["0", "1 ms", "2 ms", "3 ms"]


def test_spans_that_are_each_others_parents_are_listed_once(server, page):
    start = time.time_ns()
    server.import_events([span("a", start, 1, parent=f"{2:016x}"),
                          span("b", start + 1, 2, parent=f"{1:016x}"),
                          span("c", start + 2, 3, parent=f"{3:016x}")])
    page.open(server, "trace", id=TRACE)
    assert [row["Name"] for row in page.rows("Waterfall")] == ["a", "b", "c"]

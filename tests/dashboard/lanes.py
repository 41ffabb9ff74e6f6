"""Finds things in the timeline, whose lanes are a canvas."""

from harness import wait_for
from scenarios import nanoseconds

LEVEL_PX = 18
ROWS = """return [...document.querySelectorAll(".label")].map((label) =>
    [label.innerText.trim().replace(/\\s+/g, " "), label.getBoundingClientRect().top])"""


def time_of(text):
    """The URL leaves out a time's last zeros."""
    whole, _, decimals = text.rstrip("Z").partition(".")
    return nanoseconds({"time": f"{whole}.{decimals:0<9}Z"})


def shown_range(page):
    settings = page.settings()
    return time_of(settings["from"]), time_of(settings["to"])


def await_range(page, condition):
    """Of the start and the length. The URL follows a moment after the view."""
    def reached():
        start, end = shown_range(page)
        return condition(start, end - start) and (start, end - start)

    return wait_for(reached, "the range")


def x_of(page, time_ns):
    start, end = shown_range(page)
    scale = page.box(".ruler-scale")
    return scale["left"] + scale["width"] * (time_ns - start) / (end - start)


def y_of(page, *labels, level=0):
    """The row whose label starts with the last of `labels`, under those that start with the
    others."""
    rows = iter(page.script(ROWS))
    for label in labels:
        top = next(top for text, top in rows if text.startswith(label))
    return top + 2 + LEVEL_PX * (level + 0.5)


def color_at(page, x, y):
    """Red, green, blue and opacity."""
    return page.script("""const canvas = document.querySelector(".lanes-room canvas");
        const box = canvas.getBoundingClientRect();
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, arguments[0] - box.left, arguments[1] - box.top, 1, 1, 0, 0, 1, 1);
        return [...copy.getImageData(0, 0, 1, 1).data];""", round(x), round(y))


def details(page):
    page.find(".details dl")
    return dict(zip(page.texts(".details dt"), page.texts(".details dd")))

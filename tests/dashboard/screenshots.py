"""Saves pictures of every view, with data, without any, and with the server gone:

    PYTHONPATH=tests/system /usr/bin/python3 tests/dashboard/screenshots.py DIRECTORY

The README's picture is its `timeline-span-1280.png`.
"""

import pathlib
import random
import sys
import tempfile

import scene
from browser import Browser
from fake_fleet import post
from harness import World

SIZES = [(1280, 800, "light"), (1920, 1080, "dark")]
VIEWS = ["live", "timeline", "latency", "profiles", "fleet"]
TABS = ["Processes", "Losses", "Recordings", "Triggers", "Snapshots", "Storage"]


def tour(page, server, save):
    for view in VIEWS:
        page.open(server, view, from_="5m" if view in ("live", "latency") else "1m")
        save(view)
    for tab in TABS:
        page.click(tab)
        save(f"fleet-{tab.lower()}")
    page.open(server, "live", q="name=contention")
    page.click(selector="tbody tr")
    save("live-details")
    page.open(server, "profiles", from_="10s", search="merge")
    page.click("Compare")
    save("profiles-compare")
    page.open(server, "latency", name="POST /checkout")
    save("latency-name")
    page.click("Trace")
    save("trace")
    page.open(server, "latency", name="merge", from_="1m")
    page.click("Timeline", "td a")
    save("timeline-span")


def tour_without_server(page, server, save):
    for view in VIEWS:
        page.open(server, view)
        server.kill()
        page.await_text("The server cannot be reached")
        save(f"failed-{view}")
        page.click("Earlier")
        save(f"failed-{view}-moved")
        server.start()


def at_each_size(page, directory, walk):
    for width, height, scheme in SIZES:
        page.resize(width, height)
        page.prefer(scheme)
        walk(lambda name: page.screenshot(directory / f"{name}-{width}.png"))


def main(directory, world, page):
    server = world.server()

    def tour_empty(save, prefix, **settings):
        for view in VIEWS:
            page.open(server, view, **settings)
            save(f"{prefix}-{view}")

    at_each_size(page, directory, lambda save: tour_empty(save, "empty"))
    examples = scene.build(world, server, random.Random(1), example_s=30)
    try:
        post(server, "recordings", name="locks", where="service=indexer", profile=["contention"])
        at_each_size(page, directory, lambda save: tour(page, server, save))
        at_each_size(page, directory, lambda save: tour_empty(save, "no-match", q="name=nothing"))
        assert page.console() == []
        at_each_size(page, directory, lambda save: tour_without_server(page, server, save))
    finally:
        for example in examples:
            scene.stop_example(example)


if __name__ == "__main__":
    pictures = pathlib.Path(sys.argv[1])
    pictures.mkdir(parents=True, exist_ok=True)
    with (tempfile.TemporaryDirectory() as path,
          tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir):
        own_world = World(pathlib.Path(path), pathlib.Path(run_dir))
        browser = Browser()
        try:
            main(pictures, own_world, browser)
        finally:
            browser.close()
            own_world.close(shows_logs=False)

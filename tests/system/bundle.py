"""Checks that a server, however it was built and installed, has the dashboard."""

import re


def check(run, url):
    """`run` takes the words of a command, runs it where `url` is in reach, and returns its
    output."""
    def fetch(path):
        return run(["curl", "--silent", "--show-error", "--fail", "--noproxy", "*",
                    f"{url}/{path}"])

    page = fetch("")
    assert "<title>Tailrace</title>" in page, page
    assets = re.findall(r'(?:src|href)="(assets/[^"]+)"', page)
    assert "assets/app.js" in assets and all(fetch(path) for path in assets)
    assert "preact" in fetch("assets/licences.txt")

"""The manual's links lead somewhere, as do its names of files."""

import os
import pathlib
import re

from harness import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
README = ROOT / "README.md"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    """Each as its file and its anchor, but for those to other sites."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_has_its_file_and_its_heading():
    assert [(page.name, target.name, anchor)
            for page in [README, *PAGES] for target, anchor in links(page)
            if not target.exists() or (anchor and anchor not in anchors(target))] == []


def test_the_readme_links_every_page():
    assert PAGES and set(PAGES) <= {target for target, _ in links(README)}


def test_every_file_that_the_map_of_the_code_names_is_there():
    folders = ["clients", "collector", "common", "proto", "server", "tests"]
    paths = [f"/{pathlib.Path(top, name).relative_to(ROOT)}"
             for folder in folders for top, subfolders, files in os.walk(ROOT / folder)
             if "node_modules" not in top for name in subfolders + files]
    named = re.findall(r"`(\w[\w-]*(?:/[\w.-]+)+|\w+\.(?:c|h|proto))`",
                       prose(ROOT / "docs" / "architecture.md"))
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []

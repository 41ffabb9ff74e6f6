"""The README's main job, for an installed Tailrace: build a program with the SDK, both ways, run
it, and find its events. Then profile one that has no SDK."""

import json
import re

from harness import ROOT

CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.18)
project(till C)
find_package(tailrace REQUIRED)
add_executable(till shop.c)
target_link_libraries(till tailrace::tailrace)
"""
BUILD = """
cc shop.c -o shop $(pkg-config --cflags --libs tailrace)
cmake -S . -B build
cmake --build build
"""


def write_project(directory):
    directory.mkdir()
    [program] = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "README.md").read_text())
    (directory / "shop.c").write_text(program)
    (directory / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    return directory


def check(sh):
    """`sh` runs a script in the built project, with a server and a collector at hand."""
    sh("./shop && build/till && tailrace flush")
    for service in ["shop", "till"]:
        found = sh(f"tailrace query --json --sort time 'service={service} (rows>10 or name=miss)'")
        assert [json.loads(line)["name"] for line in found.splitlines()] == ["query", "miss"]
    assert "rows=42" in sh("tailrace tail --from 10m --for 2s service=shop")
    assert json.loads(sh("tailrace stats name=query --by name --json"))["count"] == 2
    trace = json.loads(sh("tailrace export --from 10m -o trace.json >&2 && cat trace.json"))
    assert {"query", "miss"} <= {event["name"] for event in trace["traceEvents"]}
    sh("tailrace run --service=loop -- sh -c 'i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done'")
    samples = sh("tailrace flush && tailrace stats service=loop kind=sample name=cpu --json")
    assert json.loads(samples)["count"] > 0

"""Public files of other tools give the figures that were worked out without Tailrace."""

import collections
import json
import os
import pathlib

import pytest

from harness import ROOT
from importing import WHOLE_SPANS, post, profile, stored_spans, totals
from skips import missing

SAMPLES = pathlib.Path(os.environ.get("TAILRACE_SAMPLES", ROOT.parent / "shared" / "samples"))


def check_chrome(server, q, expected):
    assert totals(server, f"{q} {WHOLE_SPANS}") == (
        expected["spans"], expected["total_duration_ns"])
    spans = stored_spans(server, q)
    assert [[name, spans[name][0]] for name, _ in expected["top_names"]] == expected["top_names"]


def check_pprof(server, q, expected):
    for quantity, total in expected["totals"].items():
        merged = profile(server, quantity.split("/")[0], q)
        assert (f"{merged['type']}/{merged['unit']}", merged["total"]) == (quantity, total)
        hottest = max(merged["functions"], key=lambda function: function["self"])
        assert [[hottest["name"], hottest["self"]]] == expected["top_flat"][quantity]


def check_folded(server, q, expected):
    assert profile(server, "samples", q)["total"] == pytest.approx(expected["total"], abs=1e-9)


def check_otlp(server, q, expected):
    assert totals(server, f"{q} kind=span")[0] == expected["spans"] and totals(server, q)[0] > 0


def check_nettrace(server, q, expected):
    for name, key in [("wall", "samples"), ("cpu", "managed_samples"), ("exception", "exceptions"),
                      ("alloc", "allocation_ticks")]:
        assert totals(server, f"{q} kind=sample name={name}")[0] == expected[key]
    assert totals(server, f"{q} kind=sample name=contention") == (
        expected["contention_stops"], expected["contention_ns"])
    leaves = collections.Counter(e["stack"][0] for e in server.events(f"{q} kind=sample name=wall"))
    assert [list(leaf) for leaf in leaves.most_common(1)] == expected["top_leaf"]


CHECKS = {"chrome": check_chrome, "pprof": check_pprof, "folded": check_folded, "otlp": check_otlp,
          "nettrace": check_nettrace}
WITHOUT_EVENTS = {"net6-win-checkpoints.nettrace"}
CAUSES = {"legacy-text-contention.txt": "legacy formats", "inferno-differential.txt":
          "two counts", "speedscope-simple-utf16-le.txt": "UTF-16"}


@pytest.mark.parametrize("format", CHECKS)
def test_each_sample_gives_its_figures(server, format):
    if not SAMPLES.is_dir():
        missing(f"the public sample files in {SAMPLES}, or in TAILRACE_SAMPLES")
    figures = json.loads((SAMPLES / "expected.json").read_text())
    paths = sorted((SAMPLES / format).iterdir())
    assert paths
    for path in paths:
        print(path.name)
        expected = figures[f"{format}/{path.name}"]
        status, answer = post(server, path.read_bytes(), service=path.name)
        if status == 400 and expected.get("may_refuse"):
            assert CAUSES[path.name] in answer["error"]["message"]
            continue
        read_as = None if path.name in WITHOUT_EVENTS else format
        assert (status, answer.get("format")) == (200, read_as), answer
        CHECKS[format](server, f'service="{path.name}"', expected)

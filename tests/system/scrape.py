"""Reads pages in Prometheus's text format, strictly."""

import re
import subprocess
import urllib.error
import urllib.request

from harness import PATIENCE_S

_SERIES = re.compile(r'([a-z][a-z0-9_]*)(?:\{(.*)\})?')
_LABEL = re.compile(r'([a-z_][a-z0-9_]*)="((?:[^"\\]|\\["\\n])*)"(?:,|$)')
_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def collector_url(collector):
    """Of the port that its last start opened."""
    return re.findall(r"metrics are at (\S+)/metrics", collector.log())[-1]


def fetch(url):
    """Returns the status and the text."""
    try:
        with _opener.open(url, timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def samples(page):
    """From `name{labels}`, as written, to the value."""
    pairs = [line.rsplit(" ", 1) for line in page.split("\n")[:-1] if not line.startswith("#")]
    assert len(pairs) == len(dict(pairs)), "a series is there twice"
    return {series: float(value) for series, value in pairs}


def _unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


def _labels(text):
    pairs = _LABEL.findall(text)
    assert ",".join(f'{key}="{value}"' for key, value in pairs) == text
    assert len(dict(pairs)) == len(pairs)
    # To Prometheus, an empty label is none.
    return {key: _unescape(value) for key, value in pairs if value}


class Page:
    """A server's /metrics."""

    def __init__(self, server):
        status, body = server.request("/metrics")
        assert status == 200, body
        self.text = body.decode()
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", self.text)
        self.families = {}
        seen = set()
        for written, value in samples(self.text).items():
            name, text = _SERIES.fullmatch(written).groups()
            labels = _labels(text or "")
            series = (name, frozenset(labels.items()))
            assert series not in seen, written
            seen.add(series)
            self.families.setdefault(name, []).append((labels, value))

    def series(self, metric, /, **wanted):
        """The (labels, value) of those that have the labels."""
        return [(labels, value) for labels, value in self.families.get(metric, [])
                if wanted.items() <= labels.items()]

    def total(self, metric, /, **wanted):
        found = self.series(metric, **wanted)
        assert found, f"no series of {metric} has {wanted}"
        return sum(value for _, value in found)

    def check(self):
        result = subprocess.run(["promtool", "check", "metrics"], input=self.text, text=True,
                                capture_output=True, check=False)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")
        return self

"""Reads a server's /metrics strictly, for the tests of metrics and rules."""

import re
import subprocess

_LINE = re.compile(r'([a-z][a-z0-9_]*)(?:\{(.*)\})? (\S+)')
_LABEL = re.compile(r'([a-z_][a-z0-9_]*)="((?:[^"\\]|\\["\\n])*)"(?:,|$)')


def _unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


def _labels(text):
    pairs = _LABEL.findall(text)
    assert ",".join(f'{key}="{value}"' for key, value in pairs) == text
    assert len(dict(pairs)) == len(pairs)
    # To Prometheus, an empty label is none.
    return {key: _unescape(value) for key, value in pairs if value}


class Page:
    def __init__(self, server):
        status, body = server.request("/metrics")
        assert status == 200, body
        self.text = body.decode()
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", self.text)
        self.families = {}
        seen = set()
        for line in self.text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, text, value = _LINE.fullmatch(line).groups()
                labels = _labels(text or "")
                series = (name, frozenset(labels.items()))
                assert series not in seen, line
                seen.add(series)
                self.families.setdefault(name, []).append((labels, float(value)))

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


def fill(directory):
    """Leaves no room on the file system, and returns the file that takes it."""
    ballast = directory / "ballast"
    with open(ballast, "wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(65536))
        except OSError:
            return ballast

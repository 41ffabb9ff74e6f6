"""Reads pages in Prometheus's text format."""

import re
import urllib.error
import urllib.request

from harness import PATIENCE_S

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
    pairs = [line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#")]
    assert len(pairs) == len(dict(pairs)), "a series is there twice"
    return {series: float(value) for series, value in pairs}

"""`tailrace rule`."""

import functools
import json

import pytest

from pki import TOKENS
from wire import store


@pytest.fixture
def rule(world, server):
    return functools.partial(world.tailrace, "rule", "--url", server.url)


def test_a_rule_is_added_listed_counted_and_removed(server, rule):
    assert "no rules" in rule("list").stderr
    rule("add", "shop", "kind=span", 'name!="a\nb\x1b[2J"', "--by", "name,`a,b`", "--by", "status")
    rule("add", "slo", "--q", "dur>1ms", "--buckets", "5ms, 1s", "--max-series", "7")
    rule("add", "size", "--of", "value", "--buckets", "-1,.5,1e3,9007199254740993")
    assert [json.loads(line) for line in rule("list", "--json").stdout.splitlines()] == [
        {"name": "shop", "q": 'kind=span name!="a\\nb\x1b[2J"', "by": ["name", "`a,b`", "status"]},
        {"name": "size", "of": "value", "buckets": [-1, 0.5, 1000, 9007199254740993]},
        {"name": "slo", "q": "dur>1ms", "buckets": ["5ms", "1s"], "max_series": 7}]
    table = rule("list").stdout
    assert "\x1b" not in table
    assert table.splitlines()[3].split() == ["slo", "dur", "-", "5ms,1s", "dur>1ms"]

    store(server, [{"kind": "span", "dur": dur} for dur in (10**5, 10**7, 10**8)])
    assert b'tailrace_rule_duration_seconds_count{rule="slo"} 2\n' in server.request("/metrics")[1]
    rule("remove", "slo")
    assert b'rule="slo"' not in server.request("/metrics")[1]


@pytest.mark.parametrize("words, status, message", [
    (["add"], 2, "rule add NAME"),
    (["drop", "a"], 2, "rule add NAME"),
    (["list", "--by", "name"], 2, "only for 'rule add'"),
    (["add", "a", "dur>5"], 2, "^"),
    (["add", "a", "name=a", "--q", "name=b"], 2, "once"),
    (["add", "a b"], 2, "name"),
    (["add", "a", "--by", "`x"], 2, "--by"),
    (["add", "a", "--buckets", "5"], 2, "unit"),
    (["remove", "none"], 1, "none"),
    (["remove", "../import"], 2, "name"),
])
def test_a_wrong_rule_is_refused_with_the_cause(server, rule, words, status, message):
    result = rule(*words, check=False)
    assert result.returncode == status and message in result.stderr and "older" not in result.stderr
    assert server.get("/api/v1/rules")["rules"] == []


def test_only_an_admin_changes_rules(world, secure_server, authority):
    def rule(role, *words):
        return world.tailrace("rule", *words, "--url", secure_server.url, "--ca", authority.path,
                              "--token", TOKENS[role], check=False)

    assert "role admin" in rule("read", "add", "a").stderr
    assert rule("admin", "add", "a").returncode == 0
    assert "role admin" in rule("ingest", "remove", "a").stderr
    assert rule("read", "list", "--json").stdout == '{"name":"a"}\n'

"""Samples to import, and a plain model of the profile that they make."""

import collections
import datetime
import json

PROFILE = "/api/v1/profile"
START_S = 1_700_000_000
SHOP = {"host": "web1", "service": "shop", "pid": 812}


def at(seconds):
    """A time so long after the tests' start of things."""
    return datetime.datetime.fromtimestamp(START_S + seconds, datetime.timezone.utc).isoformat()


def sample(stack, value, seconds=0, **fields):
    """`stack` is root first: a list, or names with `;` between them."""
    names = stack.split(";") if isinstance(stack, str) else stack
    return {"time": at(seconds), "kind": "sample", "name": "cpu", "unit": "nanoseconds",
            "value": value, **({"stack": names[::-1]} if stack else {}), **SHOP, **fields}


def mark(name, seconds, attrs=None, **fields):
    return {"time": at(seconds), "kind": "mark", "category": "tailrace", "name": name,
            "attrs": attrs or {}, **SHOP, **fields}


def loss(count, seconds=0, **place):
    return {"time": at(seconds), "kind": "loss", "name": "pool_full", "value": count, **place}


def sums_of(samples):
    """{path from the root: sum}, without the stacks that weigh nothing."""
    sums = collections.Counter()
    for one in samples:
        sums[tuple(one.get("stack", ["[no stack]"])[::-1])] += one["value"]
    return {path: value for path, value in sums.items() if value}


def paths_of(profile):
    """{path from the root: node}"""
    paths = []
    for node in profile["nodes"]:
        paths.append(paths[node["parent"]] + (node["name"],) if "parent" in node else ())
        assert node["depth"] == len(paths[-1])
    assert paths == sorted(set(paths))
    return dict(zip(paths, profile["nodes"]))


def functions_of(profile, *members):
    return {function["name"]: tuple(function[member] for member in members or ("self", "total"))
            for function in profile["functions"]}


def folded(server, **parameters):
    status, body = server.request(PROFILE, format="folded", **parameters)
    assert status == 200, body
    return body.decode().split("\n")[:-1]


def refusal(server, **parameters):
    status, body = server.request(PROFILE, **parameters)
    assert status == 400, body[:200]
    return json.loads(body)["error"]

"""/api/v1/filter says whether a filter is valid, and where not."""

import json

import pytest

PATH = "/api/v1/filter"


def test_a_valid_filter_needs_no_events_and_an_empty_one_is_valid(server):
    assert server.get(PATH) == {"valid": True}
    for q in ["", " ", 'dur>5ms (name=~"^GET " or unheard_of=é)', "time>5m", "a=" + "x" * 16382]:
        assert server.get(PATH, q=q) == {"valid": True}


@pytest.mark.parametrize("q, column, words", [
    ("name==x", 5, "in place of '=='"),
    ("dur>", 5, ""),
    ("name=x)", 7, "no opening"),
    ('name="é😀" kind==x', 15, "in place of '=='"),
    ("name=é".encode() + b"\xff", 7, "not UTF-8"),
    (b"name=\xc3", 6, "not UTF-8"),
    ("a=" + "x" * 16383, 16385, "16384"),
    ("a=x" + "é" * 8191, 8194, "16384"),
    ("a=1 " * 513, 2049, "512"),
    ("(" * 33 + "a=1" + ")" * 33, 33, "32"),
    ('é=~"é("', 7, "regex"),
    ("dur>" + "é" * 1000, 5, ""),
    ("dur>x" + "é" * 1000, 5, ""),
], ids=lambda value: ascii(value)[:24])
def test_a_wrong_filter_gets_its_column_and_the_message_of_a_query(server, q, column, words):
    answer = server.get(PATH, q=q)
    status, body = server.request("/api/v1/events", q=q)
    message = json.loads(body)["error"]["message"]
    assert status == 400 and words in message and f"column {column} " in message
    assert answer == {"valid": False, "column": column, "message": message}

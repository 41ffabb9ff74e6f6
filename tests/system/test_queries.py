"""What docs/queries.md shows and promises, case by case."""

import collections
import json
import math

import pytest

from wire import T0, numbered, numbers, store

STATS = "/api/v1/stats"
SECOND = 10**9
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(params=["active", "sealed"])
def stocked(request, server):
    """A function that stores events and returns the server."""
    def stock(*batches):
        store(server, *batches)
        if request.param == "sealed":
            server.stop()
            server.start().await_sealing()
        return server

    return stock


def span(dur, name="GET /cart", **fields):
    return {"kind": "span", "name": name, "dur": dur, **fields}


def test_an_empty_store_answers_every_route(server):
    assert server.get("/api/v1/events") == {"events": [], "lost": 0}
    assert server.get(STATS) == {"groups": [{"key": {}, "count": 0, "measured": 0}], "lost": 0}
    assert server.get(STATS, by="name")["groups"] == server.get(STATS, step="1s")["groups"] == []
    assert server.get("/api/v1/values", field="host")["values"] == []
    assert {field["source"] for field in server.get("/api/v1/fields")["fields"]} == {"event"}
    assert server.request(f"/api/v1/traces/{TRACE}")[0] == 404


def test_a_group_has_its_key_and_exact_figures(stocked):
    server = stocked([span(dur, attrs={"status": 200}) for dur in range(100, 0, -1)],
                     [{"name": "GET /cart", "attrs": {"status": 200}}, {"name": "tick"}])
    assert server.get(STATS, by="name,status") == {"lost": 0, "groups": [
        {"key": {"name": "GET /cart", "status": 200}, "count": 101, "measured": 100, "sum": 5050,
         "min": 1, "max": 100, "p50": 50, "p90": 90, "p99": 99},
        {"key": {"name": "tick", "status": None}, "count": 1, "measured": 0}]}


@pytest.mark.parametrize("groups", [3, 100])
def test_without_measuring_a_group_has_only_its_count(stocked, groups):
    server = stocked([span(1 + n, name=f"n{n * n % groups}", attrs={"n": n}) for n in range(1003)])
    for q, first in [("", 0), ("n>=500", 500)]:
        counts = collections.Counter(f"n{n * n % groups}" for n in range(first, 1003))
        answer = server.get(STATS, q=q, by="name", measure="false")
        assert answer == {"lost": 0, "groups": [
            {"key": {"name": name}, "count": counts[name], "measured": 0}
            for name in sorted(counts, key=lambda name: (-counts[name], name))]}


def test_values_of_different_types_are_different_keys_in_the_order_of_their_json(stocked):
    server = stocked([{"attrs": {"status": status}} for status in [200, 200.0, "200", True]], [{}])
    keys = [json.dumps(g["key"]["status"]) for g in server.get(STATS, by="status")["groups"]]
    assert keys == ['"200"', "200", "200.0", "null", "true"]


def test_sums_of_integers_stay_exact_past_64_bits_and_only_finite_numbers_are_measured(stocked):
    values = [2**63 - 1] * 3 + [math.nan, math.inf, "7", True]
    server = stocked([{"attrs": {"n": value}} for value in values])
    [group] = server.get(STATS, of="n")["groups"]
    assert (group["count"], group["measured"], group["sum"]) == (7, 3, 3 * (2**63 - 1))


def test_a_sum_past_the_largest_double_is_still_json(stocked):
    server = stocked([{"kind": "counter", "value": 1.5e308}] * 300)
    status, body = server.request(STATS, of="value")
    [group] = json.loads(body, parse_constant=pytest.fail)["groups"]
    assert (status, group["sum"], group["p50"]) == (200, "Infinity", 1.5e308)


def test_buckets_start_at_multiples_of_the_step_before_1970_too(stocked):
    server = stocked([{"time": ns} for ns in [-1, 0, 60 * SECOND - 1, 180 * SECOND]])
    assert [(g["time"], g["count"]) for g in server.get(STATS, step="1m")["groups"]] == [
        ("1970-01-01T00:00:00.000000000Z", 2), ("1969-12-31T23:59:00.000000000Z", 1),
        ("1970-01-01T00:03:00.000000000Z", 1)]


def test_a_unit_is_given_only_if_all_values_have_it(stocked):
    server = stocked([{"kind": "counter", "name": unit, "value": 1, "unit": unit}
                      for unit in ["bytes", "ms"]])
    apart = server.get(STATS, of="value", by="name")
    assert [group["unit"] for group in apart["groups"]] == ["bytes", "ms"]
    assert "warnings" not in apart
    mixed = server.get(STATS, of="value")
    assert "unit" not in mixed["groups"][0] and "unit" in mixed["warnings"][0]


def test_an_attribute_hides_a_label_and_keys_are_named_as_typed(stocked):
    server = stocked([{"labels": {"zone": "a"}, "attrs": {"zone": "b", "a,b": 1},
                       "stack": ["leaf", "main"]}])
    [group] = server.get(STATS, by="zone,labels.zone,`a,b`,stack")["groups"]
    assert group["key"] == {"zone": "b", "labels.zone": "a", "`a,b`": 1, "stack": ["leaf", "main"]}


def test_fields_say_how_to_write_them_and_values_come_commonest_first(stocked):
    server = stocked([{"host": "web2", "attrs": {"status": 200, "user agent": "x", "not": 1}},
                      *[{"labels": {"host": "rack"}, "attrs": {"status": "ok"}}] * 2])
    fields = server.get("/api/v1/fields")["fields"]
    assert fields[0] == {"name": "time", "field": "time", "source": "event", "types": ["time"]}
    assert {"name": "status", "field": "status", "source": "attrs",
            "types": ["int", "string"]} in fields
    assert {"name": "host", "field": "labels.host", "source": "labels",
            "types": ["string"]} in fields
    for field in (field["field"] for field in fields if field["source"] != "event"):
        assert server.events(f'{field}=~""') and server.get("/api/v1/values", field=field)["values"]
    assert server.get("/api/v1/values", field="host") == {
        "values": [{"value": "web1", "count": 2}, {"value": "web2", "count": 1}], "lost": 0}
    assert server.get("/api/v1/values", field="host", limit=1)["more"] == 1


def test_a_trace_comes_whole_from_all_hosts_the_earliest_first(stocked):
    server = stocked(numbered(300, 300, trace=TRACE, host="db"), numbered(0, 5, trace="1" * 32),
                     numbered(0, 300, trace=TRACE))
    answer = server.get(f"/api/v1/traces/{TRACE}")
    assert numbers(answer["events"]) == list(range(600)) and "next" not in answer
    status, body = server.request(f"/api/v1/traces/{TRACE}", to="2020-01-01")
    assert (status, json.loads(body)["error"]["code"]) == (404, "not_found")


def test_every_answer_counts_the_losses_in_its_range_whatever_the_filter(stocked):
    server = stocked([span(5, trace=TRACE), {"kind": "loss", "value": 7},
                      {"kind": "loss", "value": 30, "time": T0 + SECOND}])
    for route, parameters in [("events", {}), ("stats", {}), ("fields", {}),
                              ("values", {"field": "name"}), (f"traces/{TRACE}", {})]:
        for bounds, lost in [({}, 37), ({"to": T0 // SECOND + 1}, 7)]:
            answer = server.get(f"/api/v1/{route}", q="kind=span", **parameters, **bounds)
            assert answer["lost"] == lost, route


def test_a_misspelt_field_draws_a_warning_wherever_it_is_named(stocked):
    server = stocked([span(5, attrs={"status": 200}), span(6, name="other")])
    for route, name in [("stats", "by"), ("stats", "of"), ("values", "field")]:
        [warning] = server.get(f"/api/v1/{route}", **{name: "statsu"})["warnings"]
        assert "'statsu'" in warning
        assert "warnings" not in server.get(f"/api/v1/{route}", **{name: "status"})


def test_a_bad_parameter_is_a_400_that_names_it(server):
    for route, parameters, words in [
        ("stats", {"by": "a,b,c,d,e,f,g,h,i"}, "8"),
        ("stats", {"by": "name,,host"}, "by"),
        ("stats", {"by": "`open"}, "by"),
        ("stats", {"of": "name"}, "dur"),
        ("stats", {"of": "dur,value"}, "of"),
        ("stats", {"of": "dur", "measure": "false"}, "only counts"),
        ("stats", {"measure": "dur"}, "true or false"),
        ("stats", {"step": "5"}, "unit"),
        ("stats", {"step": "0"}, "step"),
        ("stats", {"step": "-1s"}, "step"),
        ("stats", {"limit": "0"}, "limit"),
        ("stats", {"limit": "250001"}, "limit"),
        ("stats", {"limit": "ten"}, "limit"),
        ("stats", {"group": "name"}, "group"),
        ("stats", {"q": "dur>5"}, "unit"),
        ("stats", {"from": "yesterday"}, "from"),
        ("values", {}, "field"),
        ("values", {"field": "a,b"}, "field"),
        ("values", {"field": "name", "limit": "250001"}, "limit"),
        ("fields", {"field": "name"}, "field"),
        ("fields", {"q": "name=="}, "column"),
        ("events", {"limit": "100001"}, "limit"),
        ("traces/4bf9", {}, "32"),
        ("traces/" + "g" * 32, {}, "hex"),
        (f"traces/{TRACE}", {"sort": "name"}, "time, dur or value"),
    ]:
        status, body = server.request(f"/api/v1/{route}", **parameters)
        assert status == 400, (route, parameters, body)
        error = json.loads(body)["error"]
        assert error["code"] in ("invalid", "limit") and words in error["message"], error

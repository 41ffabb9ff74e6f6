"""Draws random queries, and checks a server's answers against the model's."""

import functools
import json
import math
import re

from query_data import SECOND, as_json, time_text
from query_model import (BUILT_IN, FLAG_FIELDS, ID_FIELDS, LIST_FIELDS, ORDERS, TEXT_FIELDS,
                         Junction, Term, is_number, resolve, to_json)

CUSTOM = ["status", "status", "size", "ratio", "odd", "user", "version", "attrs.version",
          "labels.version", "zone", "cached", "attrs.host", "labels.host", "`user agent`",
          "http.rare", "nowhere"]
# A sealed segment's summaries answer statistics that name no other field.
SUMMARISED = ["name", "name", "kind", "category", "unit", *FLAG_FIELDS]
MEASURES = ["dur", "dur", "value", "value", "size", "ratio", "odd", "status", "version", "nowhere"]
SORTS = ["time", "-time", "dur", "-dur", "value", "-value"]
STEPS_NS = [1, 1000, 10**6, 7 * 10**7, SECOND, 60 * SECOND, 86400 * SECOND]
REGEXES = ["", "^GET ", "^5", "0$", "(?i)WEB[12]", r"\.\d", "^true$", "r.e", "^user-.*77$", "^0+1"]
# More events than this are followed for a few pages only.
PAGED_EVENTS_MAX = 1500


def canonical(event):
    """Unlike Python's own comparison, this tells 1, 1.0 and true apart."""
    return json.dumps(event, sort_keys=True)


def assert_same_events(got, expected, with_frames):
    for number, (ours, event) in enumerate(zip(got, expected)):
        assert canonical(ours) == canonical(as_json(event, with_frames)), f"at {number}"
    assert len(got) == len(expected)


def assert_figures(group, expected):
    assert (group["count"], group["measured"]) == (expected["count"], expected["measured"])
    numbers = expected.get("numbers")
    if not numbers:
        assert not group.keys() & {"sum", "min", "max", "p50", "p90", "p99", "unit"}
        return
    assert (group["min"], group["max"]) == (expected["min"], expected["max"])
    assert isinstance(group["sum"], type(expected["sum"]))
    if len(types := set(map(type, numbers))) == 1:
        assert {type(group["min"]), type(group["max"])} == types
    # A sum of doubles depends on the order of adding.
    slack = 0 if type(group["sum"]) is int else 1e-11 * math.fsum(map(abs, numbers))
    assert abs(group["sum"] - expected["sum"]) <= slack
    # Among doubles, a large integer counts as the nearest double.
    as_given = type(expected["sum"])
    for quantile in ["p50", "p90", "p99"]:
        exact = as_given(expected[quantile])
        assert isinstance(group[quantile], as_given)
        assert abs(group[quantile] - exact) <= (0.008 * abs(exact) if len(numbers) > 256 else 0)
        assert as_given(group["min"]) <= group[quantile] <= as_given(group["max"])
    units = expected.get("units", set())
    assert group.get("unit") == (min(units) if len(units) == 1 else None)


class Scope:
    """A filter and a range, and what they select."""

    def __init__(self, model, filter_, start, end):
        self.filter = filter_
        self.in_range = model.within(start, end)
        self.positions = filter_.select(model) & self.in_range
        self.lost = model.lost(start, end)
        bounds = {"from": start, "to": end}
        self.parameters = {"q": str(filter_), **{
            name: time_text(ns) for name, ns in bounds.items() if math.isfinite(ns)}}


class Examiner:
    """Each `draw_*` returns a check, which can be run on the server again and again."""

    def __init__(self, chance, model, edges):
        """`edges` are the times at which segments start and end."""
        self.chance = chance
        self.model = model
        self.edges = edges

    def any_value(self, field):
        """Mostly one that an event has, and often an extreme, where blocks are skipped wrongly."""
        values = [value for value, _, _ in self.chance.choices(
            self.model.distinct(field) or [("x", None, None)], k=self.chance.choice([1, 1, 3000]))]
        numbers = [value for value in values if is_number(value) and math.isfinite(value)]
        if numbers and (len(values) > 1 or field in ["value", "odd"]):
            return self.chance.choice([min, max])(numbers)
        return 7 if is_number(values[0]) and not numbers else values[0]

    def term(self, field):
        chance = self.chance
        value = self.any_value(field)
        comparison = chance.choice([*ORDERS, "=", "!="])
        equality = chance.choice(["=", "=", "!="])
        if field in FLAG_FIELDS:
            return Term(field, equality, chance.choice(["true", "false", "TRUE"]))
        if field in ["time", "dur"]:
            return Term(field, comparison, f"{value}ns")
        if chance.random() < 0.2:
            return Term(field, chance.choice(["=~", "=~", "!~"]), chance.choice(REGEXES), True)
        if field in ["kind", *ID_FIELDS]:
            value = value if value != "x" else "1" * (32 if field == "trace" else 16)
            return Term(field, equality, chance.choice([value, value.upper()]))
        if field in ["value", "size"] and chance.random() < 0.2:
            return Term(field, comparison, chance.choice(["1KiB", "2000KiB", "10ms", "500ms"]))
        text = value if type(value) is str else to_json(value)
        may_quote = field not in BUILT_IN or field in TEXT_FIELDS + LIST_FIELDS
        is_plain = re.fullmatch(r"[\w.+-]+", text, re.ASCII)
        return Term(field, comparison, text, not is_plain or may_quote and chance.random() < 0.3)

    def filter(self, fields, depth=2):
        chance = self.chance
        if depth == 0 or chance.random() < 0.5:
            return self.term(chance.choice(fields))
        word = chance.choice(["and", "and", "or", "not"])
        count = 1 if word == "not" else chance.randint(2, 3)
        return Junction(word, [self.filter(fields, depth - 1) for _ in range(count)])

    def range(self, unbounded_share):
        chance = self.chance
        if chance.random() < unbounded_share:
            return -math.inf, math.inf
        start, end = sorted(chance.choice(chance.choice([self.edges, self.model.times])) +
                            chance.choice([0, 1]) for _ in range(2))
        return (start if chance.random() < 0.8 else -math.inf,
                end + (start == end) if chance.random() < 0.8 else math.inf)

    def scope(self, fields=(*BUILT_IN, "name", "dur", "dur", *CUSTOM), unbounded_share=0.3):
        """One that selects nothing says little, so most of those are drawn again."""
        while True:
            filter_ = Junction("and", []) if self.chance.random() < 0.2 else self.filter(fields)
            scope = Scope(self.model, filter_, *self.range(unbounded_share))
            if scope.positions or self.chance.random() < 0.2:
                return scope

    def asker(self, route, scope, parameters, fields=()):
        """Returns a function that asks, and checks what every answer has."""
        filtered = scope.filter.fields()
        absent = self.model.absent(filtered | set(fields), scope.in_range) - set(BUILT_IN)
        present = filtered - self.model.absent(filtered, scope.in_range) | set(fields)
        present -= self.model.absent(fields, scope.positions)

        def ask(server, **more):
            print(server.address(route, **scope.parameters, **parameters, **more))
            answer = server.get(route, **scope.parameters, **parameters, **more)
            assert answer["lost"] == scope.lost
            warnings = " ".join(answer.get("warnings", []))
            assert not present.intersection(re.findall(r"has the field '(.*?)'", warnings))
            if scope.positions and "page" not in more:
                assert all(f"field '{field}'" in warnings for field in absent), warnings
            return answer

        return ask

    def pager(self, route, scope, positions, parameters):
        """The check of a route that gives pages of events. `sort` is its default, if not set."""
        chance = self.chance
        order = self.model.ordered(positions, parameters.get("sort", "time"))
        pages = chance.randint(1, 6)
        limit = chance.choice([1, 10, 100] if len(order) > PAGED_EVENTS_MAX else
                              [max(1, len(order) // pages)])
        with_frames = chance.random() < 0.3
        ask = self.asker(route, scope, {**parameters, "limit": limit,
                                        "frames": to_json(with_frames)})

        def check(server):
            page = {}
            for first in range(0, len(order) or 1, limit)[:12]:
                answer = ask(server, **page)
                expected = [self.model.events[p] for p in order[first:first + limit]]
                assert_same_events(answer["events"], expected, with_frames)
                assert ("next" in answer) == (first + limit < len(order))
                page = {"page": answer.get("next")}
                if len(order) > PAGED_EVENTS_MAX and first >= 2 * limit:
                    break

        return check

    def draw_events(self):
        scope = self.scope()
        return self.pager("/api/v1/events", scope, scope.positions,
                          {"sort": self.chance.choice(SORTS)})

    def draw_trace(self):
        scope = self.scope(unbounded_share=0.7)
        if self.chance.random() < 0.7:
            scope = Scope(self.model, Junction("and", []), *self.range(0.7))
        traces = self.model.column("trace")
        [trace] = self.chance.choice([traces[p] for p in sorted(scope.positions) if traces[p]] or
                                     [["f00d" * 8]])
        positions = Term("trace", "=", trace).select(self.model) & scope.positions
        route = f"/api/v1/traces/{self.chance.choice([trace, trace.upper()])}"

        def check_unknown(server):
            assert server.request(route, **scope.parameters)[0] == 404

        sort = {"sort": self.chance.choice(SORTS)} if self.chance.random() < 0.3 else {}
        if positions or scope.parameters["q"]:
            return self.pager(route, scope, positions, sort)
        return check_unknown

    def stats_check(self, scope, by, of, step):
        groups = self.model.groups(scope.positions, by, step)
        limit = self.chance.choice([1, 5, 300, 300])
        figures = [self.model.figures(members, of) for _, _, members in groups[:limit]]
        parameters = {"by": ",".join(by), "of": of, "step": f"{step}ns" if step else "",
                      "limit": limit}
        ask = self.asker("/api/v1/stats", scope, parameters, [*by, of])

        def check(server):
            answer = ask(server)
            assert [(g.get("time"), to_json(g["key"]), g["count"]) for g in answer["groups"]] == [
                (time_text(bucket) if step else None, key, len(members))
                for bucket, key, members in groups[:limit]]
            assert answer.get("more") == (len(groups) - limit if len(groups) > limit else None)
            for group, expected in zip(answer["groups"], figures):
                assert_figures(group, expected)
            if any(len(expected.get("units", set()) - {None}) > 1 for expected in figures):
                assert any("unit" in warning for warning in answer["warnings"])

        return check

    def draw_by(self, fields):
        count = self.chance.choice([0, 1, 1, 2, 3])
        return list(dict.fromkeys(self.chance.choices(fields, k=count)))

    def draw_stats(self):
        step = self.chance.choice(STEPS_NS) if self.chance.random() < 0.3 else None
        return self.stats_check(self.scope(), self.draw_by(BUILT_IN + CUSTOM),
                                self.chance.choice(MEASURES), step)

    def draw_summarised_stats(self):
        step = self.chance.choice(STEPS_NS[-3:]) if self.chance.random() < 0.3 else None
        return self.stats_check(self.scope(SUMMARISED, 0.5), self.draw_by(SUMMARISED), "dur", step)

    def draw_values(self):
        scope, field = self.scope(), self.chance.choice(BUILT_IN + CUSTOM)
        counts = self.model.value_counts(scope.positions, field)
        limit = self.chance.choice([1, 4, 1000])
        ask = self.asker("/api/v1/values", scope, {"field": field, "limit": limit}, [field])

        def check(server):
            answer = ask(server)
            got = {to_json(entry["value"]): entry["count"] for entry in answer["values"]}
            assert got == {value: counts[value] for value in got}
            assert list(got.values()) == sorted(counts.values(), reverse=True)[:limit]
            assert len(got) == len(answer["values"])
            assert answer.get("more") == (len(counts) - limit if len(counts) > limit else None)

        return check

    def draw_fields(self):
        scope = self.scope()
        expected = self.model.custom_fields(scope.positions)
        ask = self.asker("/api/v1/fields", scope, {})

        def check(server):
            fields = ask(server)["fields"]
            built_in, custom = fields[:len(BUILT_IN)], fields[len(BUILT_IN):]
            assert {(f["source"], f["field"]) for f in built_in} == {("event", f) for f in BUILT_IN}
            assert {(f["source"], f["name"]): set(f["types"]) for f in custom} == expected
            assert len(custom) == len(expected)
            for entry in custom:
                sources, key = resolve(entry["field"])
                assert entry["source"] in sources and key == entry["name"]

        return check

    def export_check(self, scope):
        expected = [self.model.events[position] for position in sorted(scope.positions)]

        def check(server):
            print(server.address("/api/v1/export", format="ndjson", **scope.parameters))
            status, body = server.request("/api/v1/export", format="ndjson", **scope.parameters)
            assert status == 200, body
            assert_same_events([json.loads(line) for line in body.splitlines()], expected, True)

        return check

    def draw_export(self):
        scopes = iter(functools.partial(self.scope, unbounded_share=0.1), None)
        return self.export_check(next(s for s in scopes if len(s.positions) < 3 * PAGED_EVENTS_MAX))

    def draw(self, rounds):
        draws = [*[self.draw_events] * 3, *[self.draw_stats] * 3, *[self.draw_summarised_stats] * 2,
                 self.draw_values, self.draw_fields, self.draw_trace, self.draw_export]
        whole = Scope(self.model, Junction("and", []), -math.inf, math.inf)
        return [self.export_check(whole), self.stats_check(whole, ["name"], "dur", None),
                self.stats_check(whole, ["kind", "flight"], "dur", STEPS_NS[-1]),
                self.stats_check(whole, ["user"], "size", None),
                *[draw() for _ in range(rounds) for draw in draws]]

"""What queries must answer, worked out naively from docs/filters.md and docs/queries.md.

A field is written as in a filter. A set of events is a set of positions in the log."""

import collections
import dataclasses
import fractions
import functools
import json
import math
import operator
import re

from query_data import shown, time_text

TEXT_FIELDS = ["name", "category", "unit", "host", "service", "thread"]
LIST_FIELDS = ["stack", "spans"]
ID_FIELDS = ["trace", "id", "parent"]
FLAG_FIELDS = ["unfinished", "flight"]
BUILT_IN = ["time", "kind", "dur", "value", "pid", "tid",
            *TEXT_FIELDS, *LIST_FIELDS, *ID_FIELDS, *FLAG_FIELDS]
ORDERS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt,
          ">=": operator.ge}
# What a quantity measures, and how many bytes or nanoseconds it is.
UNITS = {"bytes": ("size", 1), "KiB": ("size", 1024), "nanoseconds": ("duration", 1),
         "ms": ("duration", 10**6)}
TYPE_NAMES = {int: "int", float: "double", bool: "bool", str: "string"}


def to_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_number(value):
    return type(value) in (int, float)


def number_in(text):
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text) else None


def resolve(field):
    """Returns where a field may be, of None (built in), "attrs" and "labels", and its key."""
    if field in BUILT_IN:
        return (None,), field
    source, key = re.fullmatch(r"(?:(attrs|labels)\.)?`?(.*?)`?", field).groups()
    return (source,) if source else ("attrs", "labels"), key


@dataclasses.dataclass
class Term:
    field: str
    operator: str
    text: str
    is_quoted: bool = False

    def __post_init__(self):
        self.number = number_in(self.text)
        self.quantity = re.fullmatch(r"(\d+)(KiB|ms)", self.text)
        if self.field in ("time", "dur"):
            self.number = int(self.text.removesuffix("ns"))

    def __str__(self):
        text = time_text(self.number) if self.field == "time" else self.text
        return self.field + self.operator + (to_json(text) if self.is_quoted else text)

    def operand_for(self, unit):
        if not self.quantity:
            return self.number
        measures, scale = UNITS[self.quantity[2]]
        unit_measures, unit_scale = UNITS.get(unit, (None, 1)) if unit else (measures, 1)
        amount = fractions.Fraction(int(self.quantity[1]) * scale, unit_scale)
        return amount if measures == unit_measures else None

    def holds_for(self, value, unit):
        """For `!=` and `!~`, whether `=` and `=~` hold."""
        if "~" in self.operator:
            return re.search(self.text, value if type(value) is str else to_json(shown(value)))
        compare = ORDERS.get(self.operator, operator.eq)
        if is_number(value):
            operand = self.operand_for(unit)
            return operand is not None and compare(value, operand)
        if type(value) is bool:
            return compare is operator.eq and self.text.lower() == to_json(value)
        if self.field in ["kind", *ID_FIELDS]:
            return value == self.text.lower()
        if compare is not operator.eq and self.number is not None and not self.is_quoted:
            return number_in(value) is not None and compare(number_in(value), self.number)
        return compare(value.encode(), self.text.encode())

    def fields(self):
        return {self.field}

    def select(self, model):
        found = set()
        for value, unit, positions in model.distinct(self.field):
            if self.holds_for(value, unit):
                found.update(positions)
        return model.everything - found if self.operator[0] == "!" else found


@dataclasses.dataclass
class Junction:
    """`and` of no parts is the empty filter."""
    word: str
    parts: list

    def __str__(self):
        texts = [str(part) if isinstance(part, Term) else f"({part})" for part in self.parts]
        return f"not {texts[0]}" if self.word == "not" else f" {self.word} ".join(texts)

    def fields(self):
        return set().union(*(part.fields() for part in self.parts))

    def select(self, model):
        sets = [part.select(model) for part in self.parts]
        if self.word == "not":
            return model.everything - sets[0]
        return set().union(*sets) if self.word == "or" else model.everything.intersection(*sets)


def figures_of(values):
    numbers = sorted(value for value in values if is_number(value) and math.isfinite(value))
    if not numbers:
        return {"measured": 0}
    is_whole = all(type(number) is int for number in numbers)
    return {"measured": len(numbers), "sum": sum(numbers) if is_whole else math.fsum(numbers),
            "min": numbers[0], "max": numbers[-1], "numbers": numbers,
            **{f"p{p}": numbers[-(-p * len(numbers) // 100) - 1] for p in (50, 90, 99)}}


class Model:
    def __init__(self, events):
        """`events` is the whole log, in the order of arrival."""
        self.events = events
        self.everything = set(range(len(events)))
        self.losses = [event for event in events if event["kind"] == "loss"]
        self.times = [event["time"] for event in events]
        # Each field is looked up once, which is all that keeps the tests quick.
        self.column = functools.cache(self.column)
        self.distinct = functools.cache(self.distinct)
        self.keys = functools.cache(self.keys)

    def column(self, field):
        """Each event's values of the field: an attribute, then a label of the same name."""
        sources, key = resolve(field)
        column = [()] * len(self.events)
        for source in sources:
            for position, event in enumerate(self.events):
                holder = event if source is None else event.get(source, ())
                if key in holder:
                    column[position] += (holder[key],)
        return column

    def distinct(self, field):
        """Each (value, unit, positions) that a filter sees in the field."""
        found = collections.defaultdict(list)
        for position, values in enumerate(self.column(field)):
            if field in LIST_FIELDS:
                values = values and values[0]
            elif field in FLAG_FIELDS:
                values = values or [False]
            unit = self.events[position].get("unit") if field == "value" else None
            for value in values:
                # By type and sign, since Python takes 0, 0.0, -0.0 and False for equal.
                found[value, unit, repr(value)].append(position)
        return [(value, unit, tuple(positions)) for (value, unit, _), positions in found.items()]

    def keys(self, field):
        """Each event's key, as JSON."""
        @functools.cache
        def key_of(value, _):
            return to_json(time_text(value) if field == "time" else shown(value))

        missing = "false" if field in FLAG_FIELDS else "null"
        return [missing if not values else to_json(values[0]) if field in LIST_FIELDS else
                key_of(values[0], repr(values[0])) for values in self.column(field)]

    def within(self, start, end):
        if (start, end) == (-math.inf, math.inf):
            return self.everything
        return {position for position, time in enumerate(self.times) if start <= time < end}

    def lost(self, start, end):
        return sum(loss["value"] for loss in self.losses if start <= loss["time"] < end)

    def absent(self, fields, positions):
        return {field for field in fields if not any(self.column(field)[p] for p in positions)}

    def ordered(self, positions, sort):
        field, is_descending = sort.lstrip("-"), sort[0] == "-"
        having, lacking = [], []
        for position in sorted(positions, reverse=is_descending):
            lacks = math.isnan(self.events[position].get(field, math.nan))
            (lacking if lacks else having).append(position)
        return sorted(having, key=lambda p: self.events[p][field], reverse=is_descending) + lacking

    def groups(self, positions, by, step):
        """Each (bucket, key as JSON, positions), in the order of the answer."""
        columns = [self.keys(field) for field in by]
        found = collections.defaultdict(list, {} if by or step else {(None,): []})
        for position in positions:
            bucket = self.times[position] // step * step if step else None
            found[(bucket, *[column[position] for column in columns])].append(position)
        names = [to_json(field) + ":" for field in by]
        return [(key[0], "{" + ",".join(map(operator.add, names, key[1:])) + "}", found[key])
                for key in sorted(found, key=lambda key: (-len(found[key]), key))]

    def figures(self, positions, of):
        column = self.column(of)
        figures = figures_of(column[position][0] for position in positions if column[position])
        if of == "value":
            figures["units"] = {self.events[p].get("unit") for p in positions
                                if column[p] and math.isfinite(column[p][0])}
        return {"count": len(positions), **figures}

    def value_counts(self, positions, field):
        """Each value's JSON, to the number of events that have it."""
        if field in LIST_FIELDS:
            return collections.Counter(to_json(entry) for position in positions
                                       for entry in set(self.events[position].get(field, [])))
        keys = self.keys(field)
        return collections.Counter(keys[p] for p in positions if keys[p] != "null")

    def custom_fields(self, positions):
        """Each (source, name), to the names of its types."""
        found = collections.defaultdict(set)
        for position in positions:
            for source in ["attrs", "labels"]:
                for key, value in self.events[position].get(source, {}).items():
                    found[source, key].add(TYPE_NAMES[type(value)])
        return found

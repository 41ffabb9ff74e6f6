"""What docs/timeline.md says, as plainly as Python can. Events are those of wire.batch()."""

import collections
import math

from query_data import time_text

INT64_MAX = 2**63 - 1
ROWS_MAX = 64
TITLES_MAX = 32
PLACE = ["host", "service", "pid", "tid", "thread"]
NESTING = ("span", "async")
COLUMNS = {
    "span": ["dur", "name", "depth"], "wait": ["dur", "name"], "mark": ["name"], "sample": [],
    "async": ["dur", "name", "depth"],
    "counter": ["min", "max", "last"], "other": [], "activity": ["dur"],
    "unfinished": ["dur", "name"], "loss": ["name", "lost"],
}


def cut(text):
    return text.encode()[:1024].decode(errors="ignore")


def dur(event):
    return event.get("dur", 0)


def is_unfinished(event):
    return event["kind"] == "span" and event.get("unfinished", False)


def by_length(event):
    return -dur(event), event["time"], cut(event["name"]), not is_unfinished(event)


def grouped(events, key):
    groups = collections.defaultdict(list)
    for event in events:
        groups[key(event)].append(event)
    return groups


def place_of(event, by):
    host, service, pid, tid, thread = (None if event.get(f) == "" else event.get(f) for f in PLACE)
    if by == "host":
        return host, None, None, None, None
    if by == "process" or event["kind"] == "counter":
        return host, service, pid, None, None
    return host, service, pid, tid, thread if tid is None else None


def track_kind_of(event):
    if event["kind"] == "span" and event.get("attrs", {}).get("async") is True:
        return "async"
    return "wait" if event["kind"] == "sample" and "dur" in event else event["kind"]


def place_order(place):
    return [(part is not None, part) for part in place]


class Item:
    """It stands for `events`."""

    def __init__(self, events, is_own=False):
        self.events = events
        self.is_own = is_own
        self.shown = min(events, key=by_length)
        self.start = self.shown["time"]
        self.end = self.start + dur(self.shown)
        self.depth = None

    def order(self):
        return self.start, by_length(self.shown), not self.is_own

    def figures(self):
        readings = [(event["time"], event["value"]) for event in self.events
                    if math.isfinite(event.get("value", math.nan))]
        values = [value for _, value in readings]
        return {"min": min(values, default=None), "max": max(values, default=None),
                "last": max(readings, default=[None])[-1]}

    def entry(self, kind, start):
        time = max(event["time"] for event in self.events) if kind == "counter" else self.start
        return {"at": time - start, "dur": dur(self.shown), "count": len(self.events),
                "name": cut(self.shown["name"]), "depth": self.depth, **self.figures(),
                "lost": total_lost(self.events)}


def total_lost(events):
    return min(sum(event["value"] for event in events if event["kind"] == "loss"), INT64_MAX)


def find_rows(items):
    """Returns the own items that have none."""
    open_, rowless = [], []
    for item in items:
        open_ = [other for other in open_ if other.end > item.start]
        first = max((other.depth + 1 for other in open_ if other.end >= item.end), default=0)
        taken = {other.depth for other in open_}
        last = None if item.is_own else ROWS_MAX - 1
        item.depth = next((row for row in range(first, ROWS_MAX) if row not in taken), last)
        (rowless if item.depth is None else open_).append(item)
    return rowless


class Drawing:
    def __init__(self, start, end, width):
        self.start = start
        self.width = width
        self.pixel = max(-((start - end) // width), 1)

    def pixel_of(self, event):
        return min(max(event["time"] - self.start, 0) // self.pixel, self.width - 1)

    def split(self, kind, events):
        """Returns the events that are items of their own, and the others."""
        def may_be_own(event):
            is_sparse = kind in NESTING and len(events) <= self.width
            is_long = dur(event) >= self.pixel or is_unfinished(event)
            return kind in (*NESTING, "wait") and (is_sparse or is_long)

        own = sorted(filter(may_be_own, events), key=lambda e: (not is_unfinished(e), by_length(e)))
        most = max(8 * self.width, 4096)
        return own[:most], own[most:] + [event for event in events if not may_be_own(event)]

    def items(self, kind, events):
        own, rest = self.split(kind, events)
        own = [Item([event], is_own=True) for event in own]
        while True:
            summaries = map(Item, grouped(rest, self.pixel_of).values())
            items = sorted([*own, *summaries], key=Item.order)
            rowless = find_rows(items) if kind in NESTING else []
            if not rowless:
                return items
            first = self.pixel_of(rowless[0].shown)
            moved = {item for item in rowless if self.pixel_of(item.shown) == first}
            own = [item for item in own if item not in moved]
            rest += [item.shown for item in moved]

    def track(self, kind, events, title=None):
        items = self.items(kind, events)
        entries = [item.entry(kind, self.start) for item in items]
        track = {column: [entry[column] for entry in entries]
                 for column in ["at", "count", *COLUMNS[kind]]}
        if title is not None:
            track["title"] = cut(title)
        units = [event["unit"] for event in events if event.get("unit")]
        if kind == "counter" and units:
            track["unit"] = min(units)
        if kind in NESTING:
            track["unfinished"] = [i for i, item in enumerate(items) if is_unfinished(item.shown)]
        return {"kind": kind, **track}

    def thread_tracks(self, events):
        kinds = grouped(events, track_kind_of)
        for kind in COLUMNS:
            if kind in ("wait", "sample", "counter"):
                titles = grouped(kinds[kind], lambda event: event["name"])
                ranked = sorted(titles, key=lambda title: (-len(titles[title]), title))
                for title in sorted(ranked[:TITLES_MAX]):
                    yield self.track(kind, titles[title], title)
                for title in ranked[TITLES_MAX:]:
                    kinds["other"] += titles[title]
            elif kinds[kind]:
                yield self.track(kind, kinds[kind])

    def lane(self, place, events, by):
        lane = {**dict(zip(PLACE, place)), "events": len(events)}
        if by == "thread":
            lane["tracks"] = list(self.thread_tracks(events))
            if lane["tid"] is not None:
                lane["thread"] = min((e["thread"] for e in events if e.get("thread")), default=None)
        else:
            kinds = {"activity": events, "unfinished": list(filter(is_unfinished, events)),
                     "loss": [event for event in events if event["kind"] == "loss"]}
            lane["tracks"] = [self.track(kind, some) for kind, some in kinds.items() if some]
            lane["threads"] = len({place_of(event, "thread") for event in events})
        if by == "host":
            lane["processes"] = len({place_of(event, "process") for event in events})
        return {member: value for member, value in lane.items() if value is not None}


def timeline(events, start=None, end=None, width=1000, by="thread", limit=200, matches=bool):
    """The answer, with names in place of their indexes."""
    def starts_within(event):
        return (start is None or event["time"] >= start) and (end is None or event["time"] < end)

    def reaches_in(event):
        return (start is not None and event["time"] < start < event["time"] + dur(event)
                and (end is None or start < end))

    def claim(place):
        is_troubled = any(e["kind"] == "loss" or is_unfinished(e) for e in lanes[place])
        return not is_troubled, -len(lanes[place]), place_order(place)

    lost = total_lost(filter(starts_within, events))
    events = [e for e in events if matches(e) and (starts_within(e) or reaches_in(e))]
    if not events and None in (start, end):
        return {"pixel": 1, "events": 0, "lanes": [], "lost": lost}
    if start is None:
        start = min(event["time"] for event in events)
    if end is None:
        end = min(max(event["time"] + dur(event) for event in events) + 1, INT64_MAX)
    drawing = Drawing(start, end, width)
    lanes = grouped(events, lambda event: place_of(event, by))
    kept = sorted(sorted(lanes, key=claim)[:limit], key=place_order)
    more = {"more": len(lanes) - limit} if len(lanes) > limit else {}
    return {"from": time_text(start), "to": time_text(end), "pixel": drawing.pixel,
            "events": len(events), "lost": lost, **more,
            "lanes": [drawing.lane(place, lanes[place], by) for place in kept]}

"""Random events with every field, for checking queries. Their `time` is in nanoseconds."""

import datetime
import json
import math

from wire import T0

SECOND = 10**9
NAMES = ["GET /cart", "GET /", "POST /pay", "query", "render", "gc", "naïve \"名\"", "200", "1.5"]
FUNCTIONS = ["main", "serve", "parse", "walk", "std::sort<int>", "malloc"]
INTEGERS = [0, 1, -1, 200, -2**63, 2**63 - 1, 2**53, 2**53 + 1, -2**53 - 1]
DOUBLES = [0.0, -0.0, 1.0, 200.0, 0.1, -2.5, 1e-300, 1e300, -1e300, 2.0**53, 2.0**63]
NOT_FINITE = [math.nan, math.inf, -math.inf]
STATUSES = [200, 200, 200, 404, 503, 200.0, 0.5, "200", "503", "timeout", "", "true", True, False]
DISTANT_TIMES = [-9 * 10**18, -SECOND - 1, -1, 0, 1, T0 - 400 * 86400 * SECOND, 9 * 10**18]


def time_text(ns):
    second = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=ns // SECOND)
    return f"{second.isoformat()}.{ns % SECOND:09}Z"


def shown(value):
    """As an answer has it, where JSON has no such number."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def as_json(event, with_frames=True):
    """The object of docs/events.md."""
    out = {**event, "time": time_text(event["time"])}
    if "value" in out:
        out["value"] = shown(out["value"])
    if "attrs" in out:
        out["attrs"] = {key: shown(value) for key, value in out["attrs"].items()}
    if not with_frames:
        out.pop("frames", None)
    return out


class Story:
    """Events come in episodes, each with its own kinds, places, attributes and magnitudes. So
    blocks and segments differ, and a query can rightly skip some of them, or wrongly."""

    def __init__(self, chance):
        self.chance = chance
        self.now = T0
        self.count = 0
        self.traces = [f"{bits:032x}" for bits in [1, 1 << 64, 2**128 - 1]]

    def tell(self, count, is_plain=False, is_for_import=False):
        """NDJSON cannot spell NaN in an attribute, so events for an import have none."""
        events = []
        while len(events) < count:
            length = min(count - len(events), self.chance.randint(1, 30 + count // 4))
            self.begin_episode(is_for_import)
            if is_plain:
                self.make_plain(is_first=not events)
            events += [self.event() for _ in range(length)]
        return events

    def some(self, choices):
        return self.chance.sample(choices, self.chance.randint(1, len(choices)))

    def share(self):
        return self.chance.choice([0, 0, 0.01, 0.5, 1])

    def begin_episode(self, is_for_import):
        chance = self.chance
        self.kinds = [self.span] * 4 + self.some([self.mark, self.counter, self.sample])
        self.names = self.some(NAMES)
        self.places = [self.place() for _ in range(chance.randint(1, 6))]
        self.gap_ns = chance.choice([1, 3, 1000, 10**6])
        self.lateness_ns = chance.choice([1, 5000, 30 * SECOND])
        self.distant_share = chance.choice([0, 0, 0.02])
        self.loss_share = 0.004
        self.median_ns = 10**chance.uniform(1, 9)
        self.oddities = INTEGERS + DOUBLES + NOT_FINITE
        self.attr_oddities = INTEGERS + DOUBLES + ([] if is_for_import else NOT_FINITE)
        self.shares = {key: self.share() for key in [
            "status", "size", "ratio", "odd", "user", "version", "cached", "host", "user agent",
            "trace", "flight", "oddity"]}
        self.traces.append(f"{chance.getrandbits(128):032x}")

    def make_plain(self, is_first):
        """Few types, so that a summary is worth its bytes; times that fit in one step; columns
        without holes; and more distinct strings than a shared dictionary takes."""
        self.names = self.some(NAMES[:3])
        self.kinds = [self.span] * 4 + [self.mark] * is_first
        self.loss_share *= is_first
        self.median_ns = 10**self.chance.uniform(4, 5)
        self.lateness_ns = min(self.lateness_ns, SECOND)
        self.distant_share = 0
        self.shares.update(user=1, size=1, trace=1, flight=0.01 * is_first)

    def place(self):
        chance = self.chance
        labels = {"version": chance.choice(["1.4", "1.10", "2"]), "zone": chance.choice("abc"),
                  "host": "rack-7"}
        place = {"host": f"web{chance.randint(1, 4)}", "service": chance.choice(["shop", "db"]),
                 "pid": chance.choice([0, 1, 812, 2**40]), "tid": chance.randint(0, 9),
                 "thread": f"worker-{chance.randint(1, 3)}",
                 "labels": {key: labels[key] for key in self.some(list(labels))}}
        return {field: value for field, value in place.items() if chance.random() < 0.85}

    def has(self, what):
        return self.chance.random() < self.shares[what]

    def dur(self):
        if self.chance.random() < 0.002:
            return self.chance.choice([0, 1, 2**53 + 1, 2**63 - 1])
        return round(self.median_ns * self.chance.lognormvariate(0, 1))

    def span(self):
        event = {"kind": "span", "name": self.chance.choice(self.names), "dur": self.dur()}
        if self.chance.random() < 0.7:
            event["category"] = self.chance.choice(["http", "db"])
        if self.chance.random() < 0.02:
            event["unfinished"] = True
        return event

    def mark(self):
        return {"kind": "mark", "name": self.chance.choice(self.names)}

    def counter(self):
        chance = self.chance
        name, unit = chance.choice([("depth", None), ("heap", "bytes"), ("lag", "ms"),
                                    ("lag", "nanoseconds")])
        value = (chance.choice(self.oddities) if self.has("oddity") and name != "heap" else
                 chance.randint(-800, 8000) / 8 if unit == "ms" else chance.randint(-99, 10**7))
        return {"kind": "counter", "name": name, "value": value, **({"unit": unit} if unit else {})}

    def sample(self):
        chance = self.chance
        stack = chance.choices(FUNCTIONS, k=chance.randint(1, 3))
        frames = [{"function": function} for function in stack]
        if chance.random() < 0.5:
            frames[0].update(file="a.c", line=chance.randint(1, 2), module="shop",
                             build_id="ab12", address="0xffffffff81000010")
        event = {"kind": "sample", "name": "cpu", "value": 10**7, "unit": "nanoseconds",
                 "stack": stack, "frames": frames}
        if chance.random() < 0.5:
            event["spans"] = chance.choices(NAMES, k=chance.randint(1, 2))
        if chance.random() < 0.2:
            event.update(name="contention", dur=self.dur())
        return event

    def loss(self):
        return {"kind": "loss", "name": self.chance.choice(["pool_full", "spool_full"]),
                "category": "tailrace", "value": self.chance.randint(0, 5000), "unit": "events"}

    def attrs(self):
        chance = self.chance
        makers = {
            "status": lambda: chance.choice(STATUSES),
            "size": lambda: round(1000 * chance.lognormvariate(0, 1)),
            "ratio": lambda: round(chance.gauss(0, 3), 3),
            "odd": lambda: chance.choice(self.attr_oddities),
            "user": lambda: f"user-{self.count}",
            "version": lambda: chance.choice(["1.4", "3", 2, 1.4]),
            "cached": lambda: chance.random() < 0.5,
            "host": lambda: chance.choice(["web1", "db.example"]),
            "user agent": lambda: chance.choice(["curl/8", "a\tb\\c", "é"]),
        }
        attrs = {key: make() for key, make in makers.items() if self.has(key)}
        if chance.random() < 0.0005:
            attrs["http.rare"] = self.count
        return attrs

    def time(self):
        chance = self.chance
        self.now += chance.randrange(self.gap_ns + 1)
        if chance.random() < self.distant_share:
            return chance.choice(DISTANT_TIMES)
        return self.now - (chance.randrange(self.lateness_ns) if chance.random() < 0.1 else 0)

    def event(self):
        chance = self.chance
        self.count += 1
        make = self.loss if chance.random() < self.loss_share else chance.choice(self.kinds)
        event = {"time": self.time(), **make(), **chance.choice(self.places)}
        if attrs := self.attrs():
            event["attrs"] = attrs
        if self.has("flight"):
            event["flight"] = True
        if self.has("trace"):
            is_shared = chance.random() < 0.05
            event["trace"] = (chance.choice(self.traces) if is_shared else
                              f"{self.traces[-1][:24]}{self.count // 8:08x}")
            event["id"] = f"{chance.getrandbits(64) | 1:016x}"
            if chance.random() < 0.5:
                event["parent"] = f"{chance.randint(1, 5) << 60:016x}"
        return event

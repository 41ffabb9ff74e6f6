"""What was put into the fixtures of 0.1.0. It describes bytes that exist, so never change it."""

from query_data import as_json

START_NS = 1_577_836_800 * 10**9  # 2020-01-01T00:00:00Z
MS = 10**6
LABELS = {"zone": "a"}


def job(n):
    return {"time": START_NS + n * MS, "kind": "span", "name": f"job {n % 3}", "category": "job",
            "dur": (n % 7 + 1) * MS, "host": "web1", "service": "jobs", "pid": 7, "tid": 8,
            "labels": LABELS, "attrs": {"status": [200, 200, 404][n % 3], "cost": n % 4 / 2}}


def jobs(first, end, **fields):
    return [as_json({**job(n), **fields}) for n in range(first, end)]


def one_of_each_kind(first):
    place = {"host": "web1", "service": "jobs", "pid": 7, "tid": 9, "thread": "worker"}
    events = [
        {"kind": "span", "name": "hang", "dur": 2**40, "unfinished": True, "trace": "ab" * 16,
         "id": "cd" * 8, "parent": "ef" * 8},
        {"kind": "mark", "name": "naïve", "attrs": {"text": "名", "yes": True, "least": -2**63}},
        {"kind": "counter", "name": "load", "value": 0.1, "unit": "cores"},
        {"kind": "sample", "name": "cpu", "value": MS, "unit": "nanoseconds", "spans": ["hang"],
         "stack": ["leaf", "main"],
         "frames": [{"function": "leaf", "file": "leaf.c", "line": 3, "module": "jobs",
                     "build_id": "0123", "address": "0x1040"}, {"function": "main"}]},
        {"kind": "loss", "name": "pool_full", "value": 12}]
    return [as_json({"time": START_NS + (first + n) * MS, **event, **place})
            for n, event in enumerate(events)]


# ---- data.tar.gz, in the order of arrival ----

BEFORE_CURSOR = jobs(0, 100)
SEALED = jobs(100, 16500) + one_of_each_kind(16500)  # Enough for a summary.
LARGE_IMPORT = [as_json({**job(n), "attrs": {"status": 200, "request": f"{n:04000}"}})
                for n in range(20000, 20300)]
SMALL_IMPORT = jobs(30000, 30010, host="laptop")
LEFT_OPEN = jobs(40000, 40020) + one_of_each_kind(40020)
AFTER_CURSOR = SEALED + LARGE_IMPORT + SMALL_IMPORT + LEFT_OPEN
PAGE_EVENTS = 7

# They were made at the cursor.
RULES = [
    {"name": "costs", "q": "category=job", "by": ["name"], "of": "cost", "buckets": [1],
     "max_series": 1},
    {"name": "jobs", "q": "category=job", "by": ["status"], "buckets": ["2ms", "5ms"]}]
RECORDINGS = [
    {"name": "cart", "where": "service=cart", "categories": ["db", "http"],
     "profile": ["cpu", "heap"], "providers": ["Shop-Orders:0x1:4"], "sample_every": "1ms",
     "mode": "flight"},
    {"name": "search", "where": "service=search", "categories": ["all", "-cache"]}]
ENDED = {"name": "ended", "where": "service=cart", "for": "1h"}
TRIGGER = {"name": "slow", "when": "name=checkout dur>2s", "where": "service=till",
           "before": "20s", "after": "0", "cooldown": "100ms"}
CHECKOUT = {"name": "checkout", "dur": 3000 * MS, "service": "till"}

# ---- host.tar.gz: two starts of a collector whose server was away ----

FIRST_SPOOLED = jobs(0, 50) + one_of_each_kind(50)
LAST_EMITTED = jobs(100, 103)
SPOOLED = FIRST_SPOOLED + LAST_EMITTED

# ---- program.cc: its events without their times, ids and place ----

TRACE = {"trace": "0af7651916cd43dd8448eb211c80319c", "parent": "00f067aa0ba902b7"}


def _event(kind, category, name, **fields):
    return {"kind": kind, "category": category, "name": name, "thread": "main", **fields}


PROGRAM = [
    _event("span", "db", "query",
           attrs={"rows": -42, "share": 0.25, "cached": True, "table": "café"}),
    _event("span", "detail", "parse", attrs={"text": "select"}),
    _event("mark", "clock", "timed"),
    _event("mark", "cache", "miss"),
    _event("counter", "queue", "depth", value=2**63 - 1),
    _event("counter", "queue", "load", value=0.5),
    _event("mark", "cache", "hit", attrs={"key": "k", "warm": False, "age": 1.5}),
    _event("counter", "queue", "waiting", value=-3),
    _event("counter", "queue", "share", value=0.125),
    _event("span", "http", "GET /cart", **TRACE),
    _event("span", "http", "reply", attrs={"async": True}, **TRACE),
    _event("mark", "limit", "n" * 1024, attrs={"tailrace.truncated": True}),
    *[_event("span", "limit", "n" * 1000)] * 7,
    _event("span", "job", "abandoned", thread="worker", unfinished=True),
    _event("span", "job", "outer", unfinished=True),
    _event("span", "job", "inner", unfinished=True, attrs={"step": 2}),
    {"kind": "span", "category": "job", "name": "crossing", "unfinished": True,
     "attrs": {"async": True}}]
TOO_DEEP = 3

"""Fills flight rings, and takes and reads snapshots."""

import codecs
import json
import time

from fake_fleet import ns, post
from harness import wait_for
from scenarios import Paused

# Of the scenario `noisy`: the least that an event takes of a ring.
NOISE_BYTES = 960
MIB = 1 << 20


def host(world, server, name="web1", **options):
    """A connected collector in flight mode, with directories of its own."""
    options = {"mode": "flight", "state": world.path / name, "run_dir": world.run_dir / name,
               **options}
    collector = world.collector(server, host=name, **options)
    wait_for(lambda: any(known["host"] == name and "flight" in known
                         for known in server.get("/api/v1/hosts")["hosts"]), f"{name}'s ring")
    return collector


def program(collector, *arguments, service="shop", **env):
    return Paused(collector.world, *arguments, TAILRACE_RUN_DIR=str(collector.run_dir),
                  TAILRACE_SERVICE=service, **env)


def fill(collector, total_bytes):
    """Writes at least so much to its ring, and returns how many events that took."""
    step = min(total_bytes, 4 * MIB) // NOISE_BYTES + 1
    steps = -(-total_bytes // (step * NOISE_BYTES))
    noisy = program(collector, "noisy", step)
    for _ in range(steps):
        noisy.step()
        collector.flush()
    noisy.finish()
    collector.flush()
    return steps * step


def add_trigger(server, collectors, name="slow", **settings):
    post(server, "triggers", name=name, **settings)
    for collector in collectors:
        wait_for(lambda: name in collector.status()["triggers"], "the trigger")


def listed(server):
    """Oldest first."""
    return server.get("/api/v1/snapshots")["snapshots"][::-1]


def await_state(server, snapshot, state="complete", **keywords):
    def reached():
        now = server.get(f"/api/v1/snapshots/{snapshot['id']}")
        return now["state"] == state and now

    return wait_for(reached, f"the snapshot to be {state}", **keywords)


def await_only(server, state="complete"):
    """The one snapshot that something has caused."""
    [snapshot] = wait_for(lambda: listed(server), "a snapshot")
    return await_state(server, snapshot, state)


def take(server, **body):
    return await_state(server, post(server, "snapshots", **body))


def parts(snapshot):
    return {part["host"]: part for part in snapshot["hosts"]}


def seconds_since(text):
    return time.time() - ns(text) / 1e9


def count(server, q):
    return sum(group["count"] for group in server.get("/api/v1/stats", q=q)["groups"])


def chrome_events(server, snapshot):
    """Yields the entries of its Chrome trace, which may be larger than memory, and requires that
    the whole is one JSON object."""
    address = server.address("/api/v1/export", format="chrome", from_=snapshot["from"],
                             to=snapshot["to"])
    decoder = json.JSONDecoder()
    with server.open(address) as response:
        pieces = codecs.iterdecode(iter(lambda: response.read(MIB), b""), "utf-8")
        head, opening, text = next(pieces).partition('"traceEvents":[')
        at = 0
        mark = ","
        while mark == ",":
            if len(text) - at < MIB // 2:
                text, at = text[at:] + next(pieces, ""), 0
            entry, at = decoder.raw_decode(text, json.decoder.WHITESPACE.match(text, at).end())
            yield entry
            at = json.decoder.WHITESPACE.match(text, at).end() + 1
            mark = text[at - 1]
        assert json.loads(head + opening + text[at - 1:] + "".join(pieces))["traceEvents"] == []


def check_export(server, snapshot, written):
    """The trace has the newest of `fill`'s events, each once and with no gap. Returns how many."""
    [part] = snapshot["hosts"]
    seen = bytearray(written)
    for entry in chrome_events(server, snapshot):
        assert {"name", "ph", "pid", "tid", "ts"} <= entry.keys()
        if entry["name"] == "numbered":
            seen[entry["args"]["n"]] += 1
    assert seen == bytes(written - part["events"]) + b"\1" * part["events"]
    return part["events"]

"""Drives the `scenario` program, and reads back what it wrote."""

import collections
import datetime
import json
import re
import subprocess
import time
import uuid

from harness import BUILD, PATIENCE_S

SCENARIO = BUILD / "bin" / "scenario"
SCENARIO_STATIC = BUILD / "bin" / "scenario_static"


def run(world, *arguments, program=SCENARIO, **env):
    """Runs a scenario to its end and returns its output. The SDK never prints."""
    result = world.run([program, *arguments], env=env, input="")
    assert result.stderr == ""
    return result.stdout


def run_many(world, count, *arguments):
    """Runs a scenario that many times, one after another."""
    script = f'for i in $(seq {count}); do "$@" || exit; done'
    world.run(["sh", "-c", script, "sh", SCENARIO_STATIC, *arguments],
              env={"ASAN_OPTIONS": "detect_leaks=0"})


class Paused:
    """A scenario that has reached its first pause."""

    def __init__(self, world, *arguments, prefix=(), **env):
        self.process = world.spawn([*prefix, SCENARIO, *arguments], env=env, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def release(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def step(self):
        """Lets it run to its next pause."""
        self.release()
        assert self.process.stdout.readline() == "ready\n"

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


def messages(server, collector, q):
    """The JSON text of all stored events that match, a message at a time. Parsing millions of them
    would be slow, so callers search the text."""
    end = uuid.uuid4().hex
    collector.flush()
    collector.emit([{"name": end}])
    stream = server.subscribe(q=f"({q}) or name={end}", from_=0)
    for line in stream.response:
        yield line
        if end.encode() in line:
            stream.close()
            return
    raise EOFError("the subscription ended")


def numbers(server, collector, q="name=numbered"):
    """The attribute `n` of each event, in the order stored."""
    pattern = re.compile(rb'"n":(-?\d+)')
    found = []
    for text in messages(server, collector, q):
        found += map(int, pattern.findall(text))
    return found


def count(server, collector, q):
    return sum(text.count(b'"kind":') for text in messages(server, collector, q)) - 1


def assert_each_once(got, total):
    """Says it briefly: pytest's comparison of two huge lists would take minutes."""
    distinct = set(got)
    missing = total - sum(map(distinct.__contains__, range(total)))
    assert (missing, len(got) - len(distinct), len(got)) == (0, 0, total), "missing, repeated, all"


def losses(server):
    lost = collections.Counter()
    for event in server.events("kind=loss"):
        lost[event["name"]] += event["value"]
    return dict(lost)


def by_name(server, collector, q="not category=tailrace"):
    collector.flush()
    events = server.events(q)
    named = {event["name"]: event for event in events}
    assert len(named) == len(events), json.dumps(events, indent=1)
    return named


def pools(run_dir):
    return sorted(run_dir.glob("*.pool"))


def nanoseconds(event):
    whole, fraction = event["time"].rstrip("Z").split(".")
    moment = datetime.datetime.fromisoformat(whole).replace(tzinfo=datetime.timezone.utc)
    return int(moment.timestamp()) * 10**9 + int(fraction)


def lone_event_delays_s(world, server, events):
    """From the program to a subscriber. Each event is written just after a drain, as soon as the
    one before it has arrived, and so waits the longest that any can."""
    stream = server.subscribe(q="name=lone")
    stream.message()
    program = Paused(world, "lone")
    delays = []
    for _ in range(1 + events):
        program.step()
        [event] = stream.take(1)
        delays.append(time.time() - nanoseconds(event) / 1e9)
    program.finish()
    stream.close()
    return delays[1:]

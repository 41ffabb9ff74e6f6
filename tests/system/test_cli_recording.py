"""`tailrace recording`, `trigger` and `snapshot`, and what `status` says of them."""

import functools
import json
import re
import shlex
import signal
import subprocess

import pytest

from fake_fleet import post
from harness import PATIENCE_S, TAILRACE, wait_for


@pytest.fixture
def ask(world, server):
    return functools.partial(world.tailrace, "--url", server.url)


@pytest.fixture
def flight(world, server):
    """A collector whose ring holds one event."""
    collector = world.collector(server, mode="flight", flight_size="1MiB")
    collector.emit([{"name": "kept", "service": "it's"}])
    collector.flush()
    wait_for(lambda: server.get("/api/v1/hosts")["hosts"])
    return collector


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def rows(result):
    return [re.split(r"  +", line.strip()) for line in result.stdout.splitlines()]


def test_a_recording_is_listed_with_exactly_the_settings_given(ask):
    assert "no recordings" in ask("recording", "list").stderr
    assert "recording stop bare" in ask("recording", "start", "bare").stderr
    ask("recording", "start", "full", "--where", "service=shop", "--categories", "db, cache",
        "--profile", "cpu", "--profile", "heap", "--providers", "A-B:0x1:5", "--sample-every",
        "1000us", "--mode", "flight", "--for", "90m")
    assert lines(ask("recording", "list", "--json")) == [
        {"name": "bare"},
        {"name": "full", "where": "service=shop", "categories": ["db", "cache"],
         "profile": ["cpu", "heap"], "providers": ["A-B:0x1:5"], "sample_every": "1000us",
         "mode": "flight", "for": "90m"}]
    _, bare, full = rows(ask("recording", "list"))
    assert bare == ["bare", "stream", "all", "none", "10ms", "-", "never", "all"]
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", full.pop(6))
    assert full == ["full", "flight", "db,cache", "cpu,heap", "1000us", "A-B:0x1:5", "service=shop"]
    ask("recording", "stop", "full")
    assert lines(ask("recording", "list", "--json")) == [{"name": "bare"}]


def test_a_null_is_listed_as_the_default_that_it_stands_for(server, ask):
    post(server, "recordings", name="nulls", where=None, categories=None, profile=None, mode=None)
    assert rows(ask("recording", "list"))[1] == [
        "nulls", "stream", "all", "none", "10ms", "-", "never", "all"]


def test_the_hosts_settings_stay_out_of_a_recording(world, ask):
    (world.path / "ini").write_text("categories = db\nmode = flight\n")
    ask("recording", "start", "bare", "--config", world.path / "ini",
        env={"TAILRACE_PROFILE": "heap", "TAILRACE_SAMPLE_EVERY": "1ms"})
    assert lines(ask("recording", "list", "--json")) == [{"name": "bare"}]


def test_a_trigger_is_added_listed_and_removed(ask):
    ask("trigger", "add", "bare", "name=a", "dur>1s")
    full = {"when": 'name="\x1b[2J"', "where": "all", "before": "1m", "after": "0",
            "cooldown": "5m", "webhook": "http://127.0.0.1:9/hook"}
    ask("trigger", "add", "full", *[f"--{key}={value}" for key, value in full.items()])
    assert lines(ask("trigger", "list", "--json")) == [
        {"name": "bare", "when": "name=a dur>1s"}, {"name": "full", **full}]
    table = ask("trigger", "list")
    assert rows(table)[1] == ["bare", "30s", "5s", "1m", "never", "name=a dur>1s", "all", "-"]
    assert "\x1b" not in table.stdout
    ask("trigger", "remove", "bare")
    assert [trigger["name"] for trigger in lines(ask("trigger", "list", "--json"))] == ["full"]


def test_what_is_wrong_is_refused_with_the_cause(ask):
    for line, status, message in [
        ("recording add a", 2, "recording start NAME"),
        ("recording start a service=shop", 2, "recording start NAME"),
        ("recording list --mode flight", 2, "only for 'recording start'"),
        ("recording start a --where service=", 2, "^"),
        ("recording start a --where name=x", 2, "name"),
        ("recording start a --profile cpus", 2, "cpus"),
        ("recording start a --mode fast", 2, "flight"),
        ("recording start a --for 10", 2, "unit"),
        ("recording stop none", 1, "none"),
        ("trigger add a", 2, "--when"),
        ("trigger add a dur>5", 2, "^"),
        ("trigger add a name=a --when name=b", 2, "once"),
        ("trigger add a name=a --webhook nowhere", 2, "webhook"),
        ("trigger remove ../rules", 2, "name"),
        ("snapshot service=shop", 2, "--where"),
        ("snapshot --where (", 2, "^"),
        ("snapshot list --before 1s", 2, "only for taking"),
        ("snapshot show ../rules", 2, "hex"),
        ("snapshot show 0123456789abcdef", 1, "0123456789abcdef"),
    ]:
        result = ask(*line.split(), check=False)
        assert result.returncode == status and message in result.stderr, (line, result.stderr)
    for command in ["recording", "trigger", "snapshot"]:
        assert ask(command, "list", "--json").stdout == ""


def test_a_snapshot_prints_each_part_and_a_command_that_exports_it(world, ask, flight):
    result = ask("snapshot", "--where", "service=\"it's\"", "--before", "5m")
    [snapshot] = lines(ask("snapshot", "list", "--json"))
    assert rows(result)[:4] == [["Snapshot", snapshot["id"]], ["State", "complete"],
                                ["Cause", "request"],
                                ["Window", f"{snapshot['from']} to {snapshot['to']}"]]
    assert ["web1", "complete", "1", snapshot["hosts"][0]["complete_from"]] in rows(result)
    world.tailrace(*shlex.split(result.stdout.split("To export it: tailrace")[1]), cwd=world.path)
    trace = json.loads((world.path / f"snapshot-{snapshot['id']}.json").read_text())
    assert "kept" in [event["name"] for event in trace["traceEvents"]]

    assert ask("snapshot", "show", f" {snapshot['id'].upper()}").stdout == result.stdout
    [second] = lines(ask("snapshot", "--json"))
    assert second["state"] == "complete" and "where" not in second
    assert [row[0] for row in rows(ask("snapshot", "list"))] == ["ID", second["id"], snapshot["id"]]


def test_a_silent_host_keeps_a_snapshot_pending_and_then_is_named(world, server, ask, flight):
    flight.process.send_signal(signal.SIGSTOP)
    hasty = ask("snapshot", "--json", "--timeout", "200ms", check=False)
    [snapshot] = lines(hasty)
    assert (hasty.returncode, snapshot["state"]) == (1, "pending")
    assert f"snapshot show {snapshot['id']}" in hasty.stderr

    patient = world.spawn([TAILRACE, "snapshot", "--url", server.url], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_for(lambda: len(lines(ask("snapshot", "list", "--json"))) == 2)
    server.stop()
    server.start()
    out, said = patient.communicate(timeout=PATIENCE_S)
    assert patient.returncode == 0 and "warning" in said, said
    assert re.search(r"State +partial", out) and re.search(r"No answer +web1", out)


def test_status_shows_the_ring_the_recordings_and_the_triggers(ask, flight):
    ask("recording", "start", "hot", "--where", "service=shop", "--profile", "cpu,heap",
        "--sample-every", "2ms", "--for", "1h")
    ask("trigger", "add", "slow", "dur>1s")
    wait_for(lambda: flight.status()["triggers"] == ["slow"])
    status = flight.status()
    standing, hot = status["recordings"]
    assert (standing["name"], standing["mode"], standing["categories"]) == ("", "flight", "all")
    assert hot.pop("ends") > status["flight"]["since"]
    assert hot == {"name": "hot", "where": "service=shop", "categories": "none", "providers": [],
                   "profile": ["cpu", "heap"], "sample_every": 2_000_000, "mode": "stream"}
    assert (status["flight"]["blocks"], status["flight"]["events"]) == (16, 1)
    text = flight.ask("status").stdout
    assert re.search(r"Flight ring +\S+ of 1MiB, 1 event, reaching back \d", text)
    assert re.search(r"Triggers +slow\n", text)
    assert re.search(r"hot +stream +none +cpu,heap +2ms +in \w+ +service=shop\n", text)

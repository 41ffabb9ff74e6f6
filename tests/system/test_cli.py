"""The client commands, as a person or a script uses them."""

import contextlib
import http.server
import json
import os
import pty
import re
import resource
import signal
import socket
import subprocess
import threading
import unicodedata

import pytest

from harness import PATIENCE_S, TAILRACE, Server, wait_for


class Running:
    """A command in the background, with its output in files."""

    def __init__(self, world, *arguments, **keywords):
        self.out_path = world.path / f"out-{len(world.processes)}"
        self.err_path = world.path / f"err-{len(world.processes)}"
        with open(self.out_path, "wb") as out, open(self.err_path, "wb") as err:
            self.process = world.spawn(
                [TAILRACE, *arguments], **{"stdout": out, "stderr": err, **keywords})

    def errors(self):
        return self.err_path.read_text()

    def names(self):
        return [json.loads(line)["name"] for line in self.out_path.read_text().split("\n")[:-1]]

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def interrupt(self):
        """Returns the cursor that it tells."""
        self.process.send_signal(signal.SIGINT)
        assert self.wait() == 0, self.errors()
        return re.search(r"--cursor (\S+)", self.errors()).group(1)


@contextlib.contextmanager
def scripted_server(*answers):
    """Gives each request the next (status, body), and yields its URL and the paths asked for."""
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[min(len(paths), len(answers) - 1)]
            paths.append(self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_POST(self):
            while self.rfile.readline() not in [b"\r\n", b""]:
                pass
            self.do_GET()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        thread = threading.Thread(target=mock.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{mock.server_port}", paths
        finally:
            mock.shutdown()
            thread.join()


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def host(world, server, collector):
    """A collector, with the clients pointed at its server."""
    world.env["TAILRACE_URL"] = server.url
    return collector


def store(host, events):
    host.emit(events)
    host.flush()


def marks(*names):
    return [{"name": str(name)} for name in names]


def query(world, *arguments):
    lines = world.tailrace("query", "--json", *arguments).stdout.split("\n")[:-1]
    return [json.loads(line) for line in lines]


def stored_names(world, host):
    host.flush()
    return [event["name"] for event in query(world, "--sort", "time", "--limit", "0")]


def on_terminal(world, *arguments, env):
    ours, theirs = pty.openpty()
    process = world.spawn([TAILRACE, *arguments], env=env, stdout=theirs)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert process.wait(PATIENCE_S) == 0
    return shown.decode()


def columns(text):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else not unicodedata.combining(c)
               for c in text)


# Usage


@pytest.mark.parametrize("words, message", [
    ([], "Usage: tailrace COMMAND"),
    (["tial"], "did you mean 'tail'?"),
    (["query", "--limt", "5"], "did you mean --limit?"),
    (["query", "--from", "yesterdayish"], "--from: "),
    (["query", "--from", "1m", "--to", "5m"], "--from 1m is later than --to 5m"),
    (["query", "--sort", "name"], "not time, dur or value"),
    (["query", "--url", "file:///x"], "not a URL like"),
    (["tail", "--from", "1m", "--cursor", "c"], "not both"),
    (["emit", "--labels", "zone"], "'zone' is not KEY=VALUE"),
    (["flush", "--timeout", "5"], "--timeout: "),
    (["verify"], "needs DIR"),
])
def test_wrong_usage_exits_with_2_and_names_the_cause(world, dead_url, words, message):
    result = world.tailrace(*words, env={"TAILRACE_URL": dead_url}, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_version_is_printed(world):
    assert re.fullmatch(r"tailrace \d+\.\d+\.\d+\n", world.tailrace("--version").stdout)


@pytest.mark.parametrize("command", ["tail", "query"])
def test_a_bad_filter_gets_a_caret_under_the_place(world, dead_url, command):
    result = world.tailrace(command, 'name="日本\t"', ")", "--url", dead_url, check=False)
    assert result.returncode == 2
    shown, caret = result.stderr.splitlines()[1:]
    assert shown == '  name="日本\\t" )'
    assert caret == " " * (columns(shown) - 1) + "^"


# Daemons


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_up_delivers_what_it_holds_when_it_is_stopped(world, number):
    up = Server(world, "up", {"listen": "127.0.0.1:0", "data": world.path / "data"})
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    up.launch("collecting from")
    signal.signal(signal.SIGHUP, inherited)
    wait_for(lambda: json.loads(world.tailrace("status", "--json").stdout)["link"]["connected"])
    world.tailrace("emit", input='{"name":"last"}')
    process, up.process = up.process, None
    process.send_signal(number)
    assert process.wait(PATIENCE_S) == 0
    assert len(world.server().events("name=last")) == 1


def test_a_daemon_raises_its_limit_on_open_files(world):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    server = Running(world, "server", "--listen", "127.0.0.1:0",
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)))
    wait_for(lambda: "listening on" in server.errors())
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_a_directory_in_use_is_a_failure_not_wrong_usage(world, server):
    result = world.tailrace("up", "--listen", "127.0.0.1:0", "--data", server.data, check=False)
    assert result.returncode == 1
    assert "in use" in result.stderr


# emit, flush, status


@pytest.mark.parametrize("command", ["emit", "flush", "status"])
def test_without_a_collector_it_says_how_to_start_one(world, command):
    stale = world.run_dir / "stale"
    stale.mkdir()
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(stale / "collector.sock"))
    for run_dir in [world.run_dir / "missing", world.run_dir, stale]:
        result = world.tailrace(command, "--run-dir", run_dir, input="", check=False)
        assert result.returncode == 1
        assert f"no collector is running in '{run_dir}'; start one" in result.stderr


def test_a_stopped_collector_is_a_time_out(world, host):
    host.process.send_signal(signal.SIGSTOP)
    commands = [Running(world, *words, stdin=subprocess.DEVNULL)
                for words in [["status"], ["emit"], ["flush", "--timeout", "1s"]]]
    for command in commands:
        assert command.wait() == 1
        assert "did not answer within" in command.errors()


def test_emit_sends_each_line_while_its_input_stays_open(world, server, host):
    stream = server.subscribe()
    stream.message()
    emit = Running(world, "emit", stdin=subprocess.PIPE, bufsize=0)
    emit.process.stdin.write(b'{"name":"one"}\n{"name":')
    assert [event["name"] for event in stream.take(1)] == ["one"]
    emit.process.stdin.write(b'"two"}\n')
    assert [event["name"] for event in stream.take(1)] == ["two"]
    emit.process.stdin.close()
    assert (emit.wait(), emit.errors()) == (0, "")


def test_emit_reports_bad_lines_and_sends_the_rest(world, host):
    lines = ['\ufeff{"name":"a"}\r', "", "{oops", '{"name":"' + "x" * 3_000_000 + '"}',
             '{"name":"b"}', json.dumps({"name": "big", "attrs": {"x": "x" * 300_000}}),
             '{"name":"c"}']
    result = world.tailrace("emit", input="\n".join(lines), check=False)
    assert result.returncode == 1
    assert re.findall(r"^tailrace: line (\d+): ", result.stderr, re.MULTILINE) == ["3", "4", "6"]
    assert "line 4: it is longer than 1MiB" in result.stderr
    assert "sent 3 events and skipped 3 bad lines" in result.stderr
    assert stored_names(world, host) == ["a", "b", "c"]


def test_emit_fits_events_of_any_size_and_shape_into_requests(world, host):
    wide = {"kind": "span", "dur": 1, "value": 1, "trace": "ab" * 16, "id": "cd" * 8,
            "parent": "ef" * 8, "stack": ["f"], "spans": ["s"]}
    events = []
    for run in [1, 3000, 20000]:
        events += marks(*["small"] * run) + [{"name": "wide", **wide}]
        events += [{"name": "large", "attrs": {"x": "x" * 255_000}}]
    host.emit(events)
    assert stored_names(world, host) == [event["name"] for event in events]


def test_emit_fills_in_only_what_an_event_lacks(world, host):
    lines = '{"name":"a"}\n{"name":"b","service":"own","labels":{"zone":"us"}}\n'
    world.tailrace("emit", "--service", "job", "--labels", "zone=eu, tier=1", input=lines)
    host.flush()
    assert [(e["service"], e["labels"]) for e in query(world, "--sort", "time")] == [
        ("job", {"zone": "eu", "tier": "1"}), ("own", {"zone": "us", "tier": "1"})]


def test_a_refused_emit_says_exactly_where_to_go_on(world, server):
    server.stop()
    host = world.collector(server, spool_size="4MiB")
    events = [{"name": str(i), "attrs": {"x": os.urandom(5000).hex()}} for i in range(1500)]
    source = world.path / "events.ndjson"
    source.write_text("".join(json.dumps(event) + "\n" for event in events))
    with source.open() as lines:
        result = world.tailrace("emit", stdin=lines, check=False)
    assert result.returncode == 1
    line = int(re.search(r"nothing was sent from line (\d+) on: .*spool", result.stderr).group(1))
    world.env["TAILRACE_URL"] = server.start().url
    assert stored_names(world, host) == [str(i) for i in range(line - 1)]


def test_flush_names_the_obstacle_and_outlasts_restarts(world, server, host):
    server.stop()
    host.emit(marks("held"))
    result = world.tailrace("flush", "--timeout", "200ms", check=False)
    assert result.returncode == 1
    assert "timed out after 200ms: the server has yet to acknowledge 1 frame" in result.stderr

    flush = Running(world, "flush", "--timeout", "0")
    wait_for(lambda: "still waiting" in flush.errors())
    host.kill()
    host.start()
    server.start()
    assert flush.wait() == 0
    assert len(server.events("name=held")) == 1


def test_status_shows_the_link_and_the_counts(world, server, host):
    store(host, marks(1, 2, 3))
    wait_for(lambda: "clock_offset" in host.status())
    status = host.status()
    assert list(status) == [
        "host", "version", "categories", "events", "frames", "losses", "link", "spool",
        "clock_offset", "clock_error", "flight", "recordings", "triggers", "processes"]
    assert (status["host"], status["events"], status["losses"]) == ("web1", 3, {})
    assert status["link"] == {"url": server.url, "connected": True, "error": ""}
    assert (status["spool"]["frames"], status["spool"]["full"]) == (0, False)
    assert f"connected to {server.url}" in world.tailrace("status").stdout
    server.stop()
    wait_for(lambda: "NOT CONNECTED" in world.tailrace("status").stdout)


# query


def test_json_keeps_numbers_and_text_exact(world, server, host):
    attrs = {"max": 2**63 - 1, "min": -2**63, "tenth": 0.1, "whole": 2.0, "text": '}],"\\\n\0é'}
    store(host, [{"name": "exact", "attrs": attrs}])
    line = world.tailrace("query", "--json").stdout
    assert repr(sorted(json.loads(line)["attrs"].items())) == repr(sorted(attrs.items()))
    assert line.rstrip("\n").encode() in server.request("/api/v1/events")[1]


def test_query_filters_bounds_and_sorts(world, host):
    store(host, [{"name": "a&b=c +;", "kind": "span", "time": f"2020-01-0{day}", "dur": dur}
                 for day, dur in [(1, 10), (2, 40), (3, 20), (4, 30)]])

    def durations(*arguments):
        return [event["dur"] for event in query(world, *arguments)]

    assert durations() == [30, 20, 40, 10]
    assert durations("--sort", "-dur", "--limit", "2") == [40, 30]
    assert durations("--from", "2020-01-02", "--to=2020-01-04 00:00:00") == [20, 40]
    assert durations('name="a&b=c +;"', "--sort", "DUR", "dur", ">", "20ns") == [30, 40]


def test_a_filter_of_several_lines_counts_whole(world, host):
    store(host, marks("a", "b", 'x"\r\n\\\ny'))
    assert [event["name"] for event in query(world, "name!=a\r\nname!=b\n")] == ['x"\r\n\\\ny']
    assert len(query(world, 'name="x\\"\r\n\\\ny"\nor\nname=a', "--limit", "5")) == 2


def test_the_longest_filter_reaches_the_server_and_a_longer_one_is_refused(world, host):
    name = "é" * 8188
    store(host, marks(name, "other"))
    assert [event["name"] for event in query(world, f'name="{name}"')] == [name]
    result = world.tailrace("query", f'name="{name * 2}"', check=False)
    assert result.returncode == 2
    assert len(result.stderr) < 1000


def test_query_pages_and_says_when_there_is_more_or_nothing(world, host):
    store(host, marks(*range(60000)))
    assert stored_names(world, host) == [str(i) for i in range(60000)]
    result = world.tailrace("query", "--limit", "50001")
    assert result.stdout.count("\n") == 50001
    assert "more events match than these 50,001" in result.stderr
    result = world.tailrace("query", "colour=red")
    assert result.stdout == ""
    assert re.search(r"warning: .*colour.*\n.*no events match", result.stderr)


def test_columns_line_up_and_trouble_stands_out(world, host):
    store(host, [
        {"name": "日本語", "category": "db", "kind": "span", "dur": 1843000, "attrs": {"at": "a b"}},
        {"name": "cafe\u0301", "kind": "counter", "value": 3 << 20, "unit": "bytes",
         "service": "倉庫", "attrs": {"at": 1}},
        {"name": "open", "kind": "span", "dur": 5, "unfinished": True},
        {"name": "pool_full", "kind": "loss", "value": 3, "unit": "events"},
    ])
    lines = world.tailrace("query", "--sort", "time").stdout.splitlines()
    assert re.search(r'span +db/日本語 +1.84ms  at="a b"$', lines[0])
    assert re.search(r"倉庫 +counter .* 3MiB  at=1$", lines[1])
    assert re.search(r">=5ns  UNFINISHED$", lines[2])
    assert re.search(r"LOSS +pool_full +3 events$", lines[3])
    assert len({columns(re.split("at=|UNFINISHED", line)[0]) for line in lines[:3]}) == 1


def test_colour_is_for_terminals_and_events_cannot_steer_them(world, host):
    evil = "\x1b]0;x\x07\r\n\x9b\u202e\0end"
    store(host, [{"name": evil, "host": evil, "service": evil, "thread": evil, "value": 1,
                  "unit": evil, "attrs": {evil: evil}, "stack": [evil]}])
    plain = world.tailrace("query").stdout
    assert plain.rstrip("\n").isprintable()
    assert plain.count("\\u0000end") == 8
    coloured = on_terminal(world, "query", env={"TERM": "xterm", "NO_COLOR": ""})
    assert "\x1b[1m" in coloured
    for env in [{"TERM": "dumb"}, {"TERM": "xterm", "NO_COLOR": "1"}]:
        shown = on_terminal(world, "query", env=env)
        assert shown == re.sub(r"\x1b\[[0-9;]*m", "", coloured)
        assert shown.replace("\r\n", "").isprintable()


def test_a_proxy_does_not_capture_loopback(world, server, dead_url):
    env = {"http_proxy": dead_url, "ALL_PROXY": dead_url, "no_proxy": "", "NO_PROXY": ""}
    for url in [server.url, server.url.replace("http://127.0.0.1", "LocalHost")]:
        assert "no events match" in world.tailrace("query", "--url", url, env=env).stderr


def test_output_that_cannot_be_written_is_a_failure(world, host):
    store(host, marks("a"))
    for words in [["query"], ["tail", "--from", "1h"], ["status"]]:
        with open(world.path / "read-only", "w+") as file, open(file.name) as read_only:
            command = Running(world, *words, stdout=read_only)
        assert command.wait() == 1
        assert "cannot write the output" in command.errors()


@pytest.mark.parametrize("command", ["tail", "query"])
def test_a_missing_or_foreign_server_is_named(world, dead_url, command):
    with_password = dead_url.replace("//", "//me:secret@")
    result = world.tailrace(command, "--url", with_password, check=False)
    assert result.returncode == 1
    assert f"cannot connect to {dead_url}; start a server" in result.stderr
    for answer in [(200, "<html>"), (200, "data: {}\n\n"), (404, "Not here")]:
        with scripted_server(answer) as (url, _):
            result = world.tailrace(command, "--url", url, check=False)
        assert result.returncode == 1
        assert "does --url name a Tailrace server?" in result.stderr


# tail


def test_tail_prints_each_event_once_across_restarts_of_either_end(world, server, host):
    store(host, marks("a"))
    tail = Running(world, "tail", "--json", "--from", "1h", "name!=hidden")
    wait_for(lambda: tail.names() == ["a"])
    server.kill()
    host.emit(marks("b", "hidden"))
    wait_for(lambda: "reconnecting" in tail.errors())
    server.start()
    wait_for(lambda: "b" in tail.names())
    cursor = tail.interrupt()
    assert tail.names() == ["a", "b"]
    assert tail.errors().count("reconnecting") == 1

    store(host, marks("c"))
    tail = Running(world, "tail", "--json", "--cursor", cursor)
    wait_for(tail.names)
    tail.interrupt()
    assert tail.names() == ["c"]


def test_tail_keeps_its_start_time_across_a_lost_connection(world, server, host):
    store(host, marks("a"))
    tail = Running(world, "tail", "--json", "--from", "1h")
    wait_for(tail.names)
    server.kill()
    server.start()
    store(host, [{"name": "too old", "time": "2020-01-01"}, {"name": "b"}])
    wait_for(lambda: "b" in tail.names())
    assert tail.names() == ["a", "b"]


def test_tail_drops_a_cut_message_and_reports_gaps_and_refusals(world):
    def message(cursor, name, **more):
        return "data: " + json.dumps({"cursor": cursor, "events": marks(name), **more})

    with scripted_server(
        (200, f": hi\r\n\r\nid: 1\r\n{message('1', 'a')}\r\n\r\n{message('2', 'b')}\n"),
        (503, "busy"),
        (200, message("2", "b", gap=True, later={"events": marks("no")}) + "\n\n"),
        (400, json.dumps({"error": {"message": "another store"}})),
    ) as (url, paths):
        tail = Running(world, "tail", "--json", "--url", url)
        assert tail.wait() == 1
    assert tail.names() == ["a", "b"]
    assert [path.partition("?")[2] for path in paths] == ["", "cursor=1", "cursor=1", "cursor=2"]
    assert "there is a gap" in tail.errors()
    assert "the server says: another store" in tail.errors()


def test_tail_refuses_a_cursor_that_is_none(world, host):
    result = world.tailrace("tail", "--cursor", "nonsense", check=False)
    assert result.returncode == 2
    assert "cursor" in result.stderr


def test_tail_starts_from_now_and_ends_after_its_time(world, host):
    store(host, marks("before"))
    result = world.tailrace("tail", "--for", "300ms")
    assert result.stdout == ""
    assert "--cursor" in result.stderr


@pytest.mark.parametrize("count", [1, 5000])
def test_a_closed_pipe_ends_it_quietly(world, host, count):
    store(host, marks(*range(count)))
    for words in [["tail", "--from", "1h"], ["query", "--limit", "0"]]:
        command = Running(world, *words, stdout=subprocess.PIPE)
        assert b"mark" in command.process.stdout.readline()
        command.process.stdout.close()
        assert (command.wait(), command.errors()) == (0, "")


def test_tail_can_be_stopped_while_its_reader_is_stuck(world, host):
    store(host, marks(*range(5000)))
    tail = Running(world, "tail", "--json", "--from", "1h", stdout=subprocess.PIPE)
    tail.process.stdout.readline()
    tail.process.terminate()
    assert tail.wait() == 0
    tail.process.stdout.close()


# verify


def test_verify_tells_a_sound_store_from_a_damaged_one(world, server, host):
    store(host, marks(*range(500)))
    store(host, marks("later"))
    assert "No damage: 501 events" in world.tailrace("verify", server.data).stdout
    server.stop()
    segment = max(server.data.rglob("*"), key=lambda path: path.is_file() * path.stat().st_size)
    content = bytearray(segment.read_bytes())
    content[len(content) // 2] ^= 1
    segment.write_bytes(content)

    result = world.tailrace("verify", server.data, check=False)
    assert result.returncode == 1
    assert re.search(rf"{segment.name} .* DAMAGED\n    \S", result.stdout)
    result = world.tailrace("verify", server.data, "--json", check=False)
    assert result.returncode == 1
    [damaged] = [file for file in map(json.loads, result.stdout.splitlines()) if not file["ok"]]
    assert server.data / damaged["name"] == segment
    assert damaged["problems"]
    assert world.tailrace("verify", world.path / "missing", check=False).returncode == 1

"""The commands `stats`, `export` and `import`, as a person or a script uses them."""

import contextlib
import csv
import gzip
import json
import os
import pty
import re
import resource
import select
import shlex
import signal
import socket
import subprocess
import termios

import pytest

from harness import PATIENCE_S, SANITIZED, memory_kib, wait_for
from test_cli import Running, columns, on_terminal, scripted_server
from wire import T0, numbered, store

EVIL = "\x1b]0;x\x07\r\x9b\u202eend"
LOSS = {"kind": "loss", "name": "pool_full", "value": 1234}
EXPORT_HEAD = (b"HTTP/1.1 200 OK\r\nTailrace-Lost: 0\r\nTailrace-Events-Most: 4\r\n"
               b"Transfer-Encoding: chunked\r\n\r\n")
TWO_LINES = b"6\r\n{}\n{}\n\r\n"


@pytest.fixture(autouse=True)
def in_an_empty_directory(world, monkeypatch):
    (world.path / "cwd").mkdir()
    monkeypatch.chdir(world.path / "cwd")


@pytest.fixture
def server(world):
    server = world.server()
    world.env["TAILRACE_URL"] = server.url
    return server


@pytest.fixture
def accept(world):
    """The test is the server. Gives a function that takes a connection and reads its request."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        world.env["TAILRACE_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"

        def take(until=b"\r\n\r\n"):
            client, _ = listener.accept()
            client.settimeout(PATIENCE_S)
            world.streams.append(client)
            request = b""
            while until not in request:
                piece = client.recv(65536)
                assert piece, request
                request += piece
            return client

        yield take


class Terminal:
    """A pty for a command's standard error."""

    def __init__(self, world, *arguments, width=80, **keywords):
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, width))
        self.command = Running(world, *arguments, stderr=theirs, **keywords)
        os.close(theirs)
        self.shown = b""

    def read(self):
        with contextlib.suppress(OSError):
            while select.select([self.fd], [], [], 0)[0]:
                self.shown += os.read(self.fd, 4096)
        return self.shown.decode(errors="replace")

    def final_screen(self):
        """What stays visible once the command has succeeded."""
        assert self.command.wait() == 0
        screen = []
        for line in self.read().split("\n"):
            visible = ""
            for part in line.split("\r"):
                visible = part + visible[len(part):]
            screen.append(visible.rstrip())
        os.close(self.fd)
        return "\n".join(screen)


def write(name, text):
    with open(name, "wb") as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return name


def read(name):
    with open(name, "rb") as file:
        return file.read()


def cells(table):
    return [re.split(r"  +", line.strip()) for line in table.splitlines()]


def spans(name, *durations, **fields):
    return [{"kind": "span", "name": name, "dur": dur, **fields} for dur in durations]


@pytest.mark.parametrize("words, message", [
    (["stats", "--step", "5"], "--step: "),
    (["stats", "--from", "1m", "--to", "5m"], "is later than"),
    (["stats", "--of", "name"], "name"),
    (["stats", "dur>"], "^"),
    (["export"], "--format is missing; it must be chrome, pprof, folded, ndjson or csv"),
    (["export", "-o", "x.txt"], "--format is missing"),
    (["export", "--format", "csv", "-o", "x.csv.GZ"], "'| gzip > FILE'"),
    (["stats", "--of", "dur,value"], "at most 1 field"),
    (["export", "--type", "heap", "-o", "x.csv"], "--type is for pprof and folded"),
    (["export", "--format", "csv", "-o"], "-o needs a value"),
    (["export", "-o", "x.csv", "--from", "1m", "--to", "5m"], "is later than"),
    (["import"], "needs FILE..."),
    (["import", "-", "--format", "xml"], "--format: "),
    (["import", "-", "--at", "noon"], "--at: "),
])
def test_wrong_usage_exits_with_2_and_leaves_no_file(world, server, words, message):
    result = world.tailrace(*words, input="", check=False)
    assert (result.returncode, result.stdout, os.listdir()) == (2, "", [])
    assert message in result.stderr


@pytest.mark.parametrize("words", [["stats"], ["export", "-o", "x.csv"], ["import", "-"]])
def test_a_missing_or_foreign_server_is_named(world, words):
    for answer in [(200, "<html>"), (200, "{}"), (200, ""), (404, "Not here")]:
        with scripted_server(answer) as (url, _):
            result = world.tailrace(*words, "--url", url, input="", check=False)
        assert (result.returncode, result.stdout, os.listdir()) == (1, "", [])
        assert "does --url name a Tailrace server?" in result.stderr


@pytest.mark.parametrize("words", [["query", "--json"], ["stats"], ["export", "--format", "csv"]])
def test_losses_and_warnings_go_to_standard_error(world, server, words):
    store(server, [{"name": "a"}, LOSS])
    result = world.tailrace(*words, "name=a `colour,é`!=red")
    assert re.search("warning: .*colour,é", result.stderr)
    assert result.stderr.count("warning: 1,234 events were lost in this range") == 1
    assert "warning" not in result.stdout
    assert world.tailrace(*words, "--to", "2020-01-01").stderr == "tailrace: no events match\n"


# stats


def test_stats_prints_an_aligned_table_with_units(world, server):
    store(server, spans("日本語", *[1843000] * 1200) + spans("cafe\u0301", 500, 90 * 10**9)
          + [{"name": "cafe\u0301"}, {"name": "mark"}])
    result = world.tailrace("stats", "--by", "name")
    assert cells(result.stdout) == [
        ["name", "COUNT", "MEASURED", "SUM", "MIN", "P50", "P90", "P99", "MAX"],
        ["日本語", "1,200", "1,200", "2.21s", *["1.84ms"] * 5],
        ["cafe\u0301", "3", "2", "1m30s", "500ns", "500ns", "1m30s", "1m30s", "1m30s"],
        ["mark", "1", "0", *["-"] * 6],
    ]
    assert len({columns(line) for line in result.stdout.splitlines()}) == 1
    assert result.stderr == ""
    result = world.tailrace("stats", "kind=mark")
    assert (cells(result.stdout), result.stderr) == ([["COUNT"], ["2"]], "")


def test_each_group_is_shown_in_its_own_unit(world, server):
    store(server, [{"kind": "counter", "name": name, "value": value, "unit": unit}
                   for name, value, unit in [("a", -3 << 20, "bytes"), ("b", 2500, "nanoseconds"),
                                             ("c", -2**63, "jobs"), ("d", 1234.5678, None),
                                             ("e", 2.5e6, None), ("f", 1e30, "bytes")]])
    table = cells(world.tailrace("stats", "--by", "name", "--of", "value").stdout)
    assert table[0][-1] == "UNIT"
    assert [row[7:] for row in table[1:]] == [
        ["-3MiB"], ["2.5us"], ["-9,223,372,036,854,775,808", "jobs"], ["1,234.57"], ["2,500,000"],
        ["1e+30B"]]


def test_keys_that_differ_look_different_and_cannot_steer_a_terminal(world, server):
    values = [200, 200.0, "200", "", "-", True, "true", "ok", "ok ", EVIL]
    store(server, [{"attrs": {"k": value}} for value in values] + [{"stack": [EVIL, "main"]}])
    assert sorted(row[0] for row in cells(world.tailrace("stats", "--by", "k").stdout)[1:]) == (
        sorted(["200", "200.0", '"200"', '""', '"-"', "true", '"true"', "ok", '"ok "', "-",
                "\\u001b]0;x\\u0007\\u000d\\u009b\\u202eend"]))
    shown = on_terminal(world, "stats", "--by", "k,stack", env={"NO_COLOR": "1"})
    assert shown.replace("\r\n", "").isprintable()


def test_buckets_are_shown_in_order_of_time(world, server):
    store(server, [{"time": T0 + n * 10**8} for n in [0, 5, 5, 600]])
    assert cells(world.tailrace("stats", "--step", "1m").stdout) == [
        ["TIME", "COUNT"], ["2027-01-15T08:00:00Z", "3"], ["2027-01-15T08:01:00Z", "1"]]
    assert cells(world.tailrace("stats", "--step", "0.5s").stdout)[1:3] == [
        ["2027-01-15T08:00:00.000Z", "1"], ["2027-01-15T08:00:00.500Z", "2"]]


def test_stats_json_is_the_servers_groups_up_to_the_limit(world, server):
    store(server, [{"kind": "span", "name": str(n), "dur": 2**53 + 1} for n in range(10002)])

    def groups(*words):
        result = world.tailrace("stats", "--by", "name", "--by", "host", "--json", *words)
        return [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    everything = server.get("/api/v1/stats", by="name,host", limit=20000)["groups"]
    assert groups("--limit", "0") == (everything, "")
    assert groups("--limit", "2")[0] == everything[:2]
    assert "2 more groups are left out; raise --limit" in groups()[1]


def test_a_series_has_all_its_buckets_unless_a_limit_is_given(world, server):
    store(server, [{"kind": "span", "time": T0 + 1000 * n, "dur": n} for n in range(60000)])
    assert len(world.tailrace("stats", "--step", "1us").stdout.splitlines()) == 1 + 60000
    assert "has holes" in world.tailrace("stats", "--step", "1us", "--limit", "5").stderr


def test_a_query_past_a_limit_is_a_failure_not_wrong_usage(world):
    refusal = json.dumps({"error": {"code": "limit", "message": "too many groups; narrow it"}})
    with scripted_server((400, refusal)) as (url, _):
        result = world.tailrace("stats", "--url", url, check=False)
    assert result.returncode == 1
    assert "narrow it" in result.stderr


# export


@pytest.mark.parametrize("name, format", [
    ("a.json", "chrome"), ("a.ndjson", "ndjson"), ("a.JSONL", "ndjson"), ("é b.csv", "csv")])
def test_export_writes_what_the_server_sends_in_the_format_of_the_extension(
        world, server, name, format):
    store(server, numbered(0, 3000, name='"two\r\nlines"'))
    result = world.tailrace("export", "value>=1000", "-o", name)
    sent = server.request("/api/v1/export", format=format, q="value>=1000")[1]
    assert (read(name), result.stdout, os.listdir()) == (sent, "", [name])
    assert re.fullmatch(rf"tailrace: wrote 2,000 events \(\S+\) to '{name}'\n", result.stderr)
    result = world.tailrace("export", "value>=1000", "--format", format, text=False)
    assert (result.stdout, result.stderr) == (sent, b"")


def test_a_replaced_file_keeps_its_mode_and_its_links(world, server):
    store(server, numbered(0, 1))
    os.mkdir("deep")
    os.chmod(write("deep/old", "old"), 0o660)
    os.symlink("old", "deep/link.csv")
    os.symlink("deep/new", "dangling.csv")
    for link in ["deep/link.csv", "dangling.csv"]:
        world.tailrace("export", "-o", link, umask=0o027)
        assert os.path.islink(link)
        with open(link, encoding="utf-8-sig", newline="") as file:
            assert [row["value"] for row in csv.DictReader(file)] == ["0"]
    assert {name: os.stat("deep/" + name).st_mode & 0o777 for name in os.listdir("deep")} == {
        "old": 0o660, "link.csv": 0o660, "new": 0o640}


def test_export_writes_straight_to_descriptors_and_fifos(world, server):
    store(server, numbered(0, 1))
    words = ["export", "--format", "ndjson", "-o"]
    line = world.tailrace(*words, "/dev/stdout").stdout
    assert json.loads(line)["value"] == 0
    with open(write("log", "first\n"), "a") as log:
        for path in ["-", "/dev/stdout", "/dev/fd/1"]:
            assert Running(world, *words, path, stdout=log).wait() == 0
    assert read("log").decode() == "first\n" + 3 * line
    os.mkfifo("fifo")
    command = Running(world, *words, "fifo")
    assert (read("fifo").decode(), command.wait()) == (line, 0)
    assert sorted(os.listdir()) == ["fifo", "log"]


def test_a_file_that_cannot_be_written_is_a_failure_and_the_old_one_stays(world, server):
    store(server, numbered(0, 3000))
    os.symlink("loop", "loop")
    for path in ["missing/a", ".", "missing/", "loop", write("old", "old")]:
        result = world.tailrace(
            "export", "--format", "csv", "-o", path, check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
        assert result.returncode == 1
        assert f"cannot write '{path}': " in result.stderr
    assert (sorted(os.listdir()), read("old")) == (["loop", "old"], b"old")


@pytest.mark.parametrize("sent", [b"", TWO_LINES])
@pytest.mark.parametrize("path", ["old", "new", "-"])
def test_a_cut_export_is_a_failure_and_leaves_no_part(world, accept, path, sent):
    write("old", "old")
    command = Running(world, "export", "--format", "ndjson", "-o", path)
    with accept() as client:
        client.sendall(EXPORT_HEAD + sent)
    assert command.wait() == 1
    assert "the export was cut short" in command.errors()
    assert (os.listdir(), read("old")) == (["old"], b"old")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_export_leaves_no_part(world, accept, number):
    command = Running(world, "export", "-o", write("old.ndjson", "old"),
                      preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    accept().sendall(EXPORT_HEAD + TWO_LINES)
    wait_for(lambda: sorted(map(read, os.listdir())) == [b"old", b"{}\n{}\n"])
    command.process.send_signal(number)
    assert command.wait() == -number
    assert (os.listdir(), read("old.ndjson")) == (["old.ndjson"], b"old")


def test_a_closed_pipe_ends_export_quietly_even_while_it_waits(world, accept):
    command = Running(world, "export", "--format", "ndjson", stdout=subprocess.PIPE)
    accept().sendall(EXPORT_HEAD + TWO_LINES)
    assert command.process.stdout.readline() == b"{}\n"
    command.process.stdout.close()
    assert (command.wait(), command.errors()) == (0, "")


def test_an_export_to_a_terminal_cannot_steer_it(world, server):
    store(server, [{"name": EVIL + "日本"}] * 5000)
    shown = on_terminal(world, "export", "--format", "csv", env={})
    assert shown.count("\\u202eend日本") == 5000
    assert shown.lstrip("\ufeff").replace("\r\n", "").isprintable()


# Progress


def test_a_long_export_shows_a_bar_on_a_terminal_only_and_wipes_it(world, accept):
    plain = Running(world, "export", "-o", "plain.ndjson")
    clients = [accept()]
    terminal = Terminal(world, "export", "-o", "a.ndjson")
    clients.append(accept())
    wait_for(lambda: "waiting for the server" in terminal.read())
    for client in clients:
        client.sendall(EXPORT_HEAD + TWO_LINES)
    bar = r"\r\[#{10}\.{10}\]  50%  after \w+  2 events, 6B"
    wait_for(lambda: re.search(bar, terminal.read()))
    for client in clients:
        client.sendall(TWO_LINES + b"0\r\n\r\n")
    assert terminal.final_screen() == "tailrace: wrote 4 events (12B) to 'a.ndjson'\n"
    assert (plain.wait(), read(plain.err_path).count(b"\r")) == (0, 0)


def test_a_long_import_shows_a_bar_that_fits_the_terminal(world, accept):
    terminal = Terminal(world, "import", write("\x1b" + "日" * 50, "{}\n"), width=66)
    client = accept(until=b"{}\n")
    bar = r"\[#{20}\] 100%  after \w+  3B, storing  \\u001b日"
    wait_for(lambda: re.search(bar, terminal.read()))
    client.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n{"events":1}')
    assert terminal.final_screen() == ""
    assert max(map(columns, terminal.shown.decode().split("\r"))) < 66


# import


def test_import_takes_files_and_pipes_and_says_where_to_look(world, server):
    def lines(day):
        return f'{{"name":"{day}","time":"2020-01-0{day}","service":"own"}}\n' * day

    store(server, numbered(0, 1))
    os.mkfifo("fifo")
    command = Running(world, "import", write("a", lines(1)), "-", "fifo", write("empty", ""),
                      write("z", gzip.compress(lines(4).encode())), stdin=subprocess.PIPE,
                      env={"TAILRACE_SERVICE": "other"})
    with command.process.stdin as pipe:
        pipe.write(lines(2).encode())
    write("fifo", lines(3))
    assert (command.wait(), command.errors()) == (
        0, "tailrace: empty: warning: the file has no events\n")
    *said, advice = command.out_path.read_text().splitlines()
    links = [line for line in said if line.startswith(f"  Dashboard: {server.url}/#/timeline?")]
    said = [line for line in said if line not in links]
    assert len(links) == 4
    assert said == ["a: stored 1 event", "standard input: stored 2 events",
                    "fifo: stored 3 events", "empty: stored 0 events", "z: stored 4 events",
                    "Stored 10 events from 5 of 5 files."]
    words = shlex.split(advice.removeprefix("To see them: tailrace "))
    del world.env["TAILRACE_URL"]
    assert server.url in words
    shown = map(json.loads, world.tailrace(*words, "--json").stdout.splitlines())
    assert "".join(e["name"] for e in shown if e["service"] == "own") == "4444333221"


def test_import_passes_its_flags_on_and_can_answer_in_json(world, server):
    with open(write("a", 'header\n{"name":"a","service":"own"}\n'), "rb", buffering=0) as file:
        file.readline()
        result = world.tailrace("import", "-", "--service", "é&", "--at", "2020-01-01", "--format",
                                "NDJSON", "--json", stdin=file)
    time = "2020-01-01T00:00:00.000000000Z"
    assert json.loads(result.stdout) == {
        "file": "-", "events": 1, "skipped": 0, "format": "ndjson", "first_time": time,
        "last_time": time, "dashboard": f"/#/timeline?from={time}&to=2020-01-01T00:00:00.001000000Z"
        "&q=service%3D%22%C3%A9%26%22"}
    assert [(e["service"], e["time"]) for e in server.events()] == [("é&", time)]


def test_a_bad_file_is_named_and_the_others_are_stored(world, server):
    good = '{"name":"good"}\n'
    bad = write("bad\x1b", good + "{\n" + good * 10**6)
    result = world.tailrace("import", write("a", good), bad, write("b", good), check=False)
    assert result.returncode == 1
    assert re.fullmatch(r"tailrace: bad\\u001b: .*line 2.*\n"
                        r"tailrace: bad\\u001b: nothing of it was stored\n", result.stderr)
    assert "Stored 2 events from 2 of 3 files." in result.stdout
    assert len(server.events()) == 2


def test_a_mistyped_name_stops_import_before_it_stores_anything(world, server):
    result = world.tailrace("import", write("a", '{"name":"a"}'), "missing", ".", check=False)
    assert (result.returncode, server.events()) == (1, [])
    assert re.search(r"missing: .*No such file.*\n.* \.: .*directory", result.stderr)


def test_a_refusal_is_heard_while_the_pipe_is_silent(world, server):
    command = Running(world, "import", "-", stdin=subprocess.PIPE, bufsize=0)
    command.process.stdin.write(b"{\n" + b"\n" * 20000)
    assert command.wait() == 1
    assert "standard input: the server says: line 1" in command.errors()


def test_an_interrupted_import_stores_nothing_and_never_held_the_file(world, server):
    command = Running(world, "import", "-", write("next", '{"name":"next"}'),
                      stdin=subprocess.PIPE)
    for _ in range(100):
        command.process.stdin.write((b'{"name":"' + b"x" * 1000 + b'"}\n') * 1000)
    command.process.stdin.flush()
    assert SANITIZED or memory_kib(command.process.pid) < 20 << 10
    command.process.terminate()
    assert command.wait() == -signal.SIGTERM
    assert re.search("nothing of it was stored\n.*next: not sent", command.errors())
    server.stop()
    assert server.start().events() == []


def test_a_lost_answer_is_not_taken_for_a_refusal(world, accept):
    command = Running(world, "import", write("a", "{}\n"), write("b", ""))
    accept(until=b"{}\n").close()
    assert command.wait() == 1
    assert re.search("a: all of it may have been stored.*\n.*b: not sent", command.errors())


def test_an_export_piped_into_an_import_copies_a_server(world, server):
    store(server, numbered(0, 20000, frames=[{"function": "f", "line": 3}]), [LOSS])
    other = world.server(data=world.path / "other")
    source = Running(world, "export", "--format", "ndjson", stdout=subprocess.PIPE)
    world.tailrace("import", "-", "--url", other.url, stdin=source.process.stdout)
    assert source.wait() == 0
    assert other.events(frames="true") == server.events(frames="true")

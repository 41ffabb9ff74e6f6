"""Tokens and their roles, on every route; and what a server needs to listen beyond loopback."""

import base64
import contextlib
import http.client
import json
import os
import re
import subprocess
import threading

import pytest
import websockets

from harness import PATIENCE_S, TAILRACE, wait_for
from pki import TOKENS, write_tokens
from wire import Link, Socket, numbered, numbers

OPEN_PATHS = {"/healthz", "/readyz"}
VISITORS_WAYS = {("get", "/"), ("get", "/assets/{name}"), ("get", "/api/v1/session"),
                 ("delete", "/api/v1/session")}
TOKENLESS_ROLES = ("anyone", "visitor")
WRONG = "wrong-0c5e7a91d3b2f846aa"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
           "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(token):
    return {"Authorization": "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()}


def ask(server, method, target, headers, body=None):
    """Returns the response, and the error in it if it is one."""
    with contextlib.closing(server.connection()) as connection:
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        has_error = response.status >= 400 and method != "HEAD"
        return response, json.load(response)["error"] if has_error else None


def every_way(server):
    """(method, target, headers, body, role) for each operation in the server's description."""
    for path, methods in server.get("/api/v1/openapi.json")["paths"].items():
        target = re.sub(r"{\w+}", "app.js" if path.startswith("/assets/") else "1", path)
        for method, operation in methods.items():
            role = operation["x-role"]
            assert (role == "anyone") == (path in OPEN_PATHS)
            assert (role == "visitor") == ((method, path) in VISITORS_WAYS)
            assert (role in TOKENLESS_ROLES) == (operation.get("security") == [])
            is_harmless = method == "get" or path == "/api/v1/session"
            assert role != "read" or is_harmless, f"a reader may {method} {path}"
            body = b"{}" if method == "post" else None
            yield method.upper(), target, {"Content-Type": "application/json"}, body, role
            if method == "get":
                yield "HEAD", target, {}, None, role
            if "101" in operation["responses"]:
                yield "GET", target, UPGRADE, None, role


def test_every_described_route_asks_for_its_role(secure_server):
    ways = list(every_way(secure_server))
    assert {way[-1] for way in ways} == {*TOKENLESS_ROLES, *TOKENS}
    for method, target, headers, body, role in ways:
        def status(credentials):
            return ask(secure_server, method, target, {**headers, **credentials}, body)[0].status

        for credentials in [{}, bearer(WRONG), basic(WRONG)]:
            assert status(credentials) == (200 if role in TOKENLESS_ROLES else 401), target
        for held, token in TOKENS.items():
            for got in (status(bearer(token)), status(basic(token))):
                if role in (*TOKENLESS_ROLES, held) or held == "admin":
                    assert got in (101, 200, 400, 404), (method, target, held, got)
                else:
                    assert got == 403, (method, target, held, got)
    assert not any(token in secure_server.log() for token in [WRONG, *TOKENS.values()])


def test_every_described_route_refuses_another_site_even_without_tokens(server):
    for method, target, headers, body, role in every_way(server):
        for foreign in [{"Origin": "https://example.com"},
                        {"Origin": "http://example.com", "Host": "example.com"}]:
            response, _ = ask(server, method, target, {**headers, **foreign}, body)
            assert response.status == (200 if role == "anyone" else 403), (method, target)
            assert response.getheader("Access-Control-Allow-Origin") is None


def test_a_refusal_says_why_and_a_stranger_learns_of_no_route(secure_server):
    for target, headers, status, words in [
        ("/api/v1/events", {}, 401, "token is needed"),
        ("/nope", {}, 401, "token is needed"),
        ("/api/v1/events?token=" + TOKENS["read"], {}, 401, "token is needed"),
        ("/api/v1/events", {"Authorization": TOKENS["read"]}, 401, "token is needed"),
        ("/api/v1/events", {"Authorization": "Basic !"}, 401, "token is needed"),
        ("/api/v1/events", {"Authorization": "Bearer "}, 401, "token is needed"),
        ("/api/v1/events", basic(""), 401, "wrong"),
        ("/api/v1/events", basic(TOKENS["read"] + "\0"), 401, "wrong"),
        ("/api/v1/events", bearer(TOKENS["read"][:-1]), 401, "wrong"),
        ("/api/v1/events", bearer(TOKENS["read"].upper()), 401, "wrong"),
        ("/api/v1/events", bearer(TOKENS["ingest"]), 403, "role read"),
        ("/healthz/../api/v1/events", {}, 401, "token is needed"),
        ("/nope", bearer(TOKENS["ingest"]), 404, "no route"),
    ]:
        response, error = ask(secure_server, "GET", target, headers)
        assert response.status == status and words in error["message"], (target, headers)
        assert ("Basic" in response.getheader("WWW-Authenticate", "")) == (status == 401)
    lower = {"Authorization": f"bearer  {TOKENS['read']}"}
    assert ask(secure_server, "GET", "/api/v1", lower)[0].status == 200
    assert "wrong token from 127.0.0.1" in secure_server.log()


def test_a_reload_ends_only_what_a_withdrawn_token_had_open(secure_server):
    server = secure_server
    kept = server.subscribe()
    server.token = TOKENS["ingest"]
    demoted = Link(server)
    server.token = TOKENS["read"]
    stream = server.subscribe()
    stream.message()
    socket = Socket(server.ws_url + "/api/v1/subscribe", ssl=server.context,
                    extra_headers=server.headers())
    socket.receive()

    server.options["tokens"].write_text("oops " + TOKENS["admin"])
    server.reload("cannot reload the tokens.*line 1")
    demoted.store(numbered(0, 1))
    assert numbers(stream.take(1)) == [0]

    write_tokens(server.options["tokens"],
                 {"admin": TOKENS["admin"], "read": TOKENS["ingest"], "ingest": WRONG})
    server.reload("want of one: 3")
    assert server.request("/api/v1")[0] == 401
    server.token = WRONG
    with Link(server) as link:
        link.store(numbered(1, 1))
    assert numbers(kept.take(2)) == [0, 1]
    with pytest.raises((EOFError, http.client.IncompleteRead)):
        stream.take(1)
    for closed in (socket, demoted):
        with pytest.raises(websockets.ConnectionClosed):
            for _ in range(3):
                closed.receive()
    assert not any(token in server.log() for token in [WRONG, *TOKENS.values()])


def test_a_collector_names_a_wrong_token_and_spools_until_it_is_mended(world):
    server = world.server(tokens=write_tokens(world.path / "tokens"))
    server.token = TOKENS["read"]
    path = world.path / "token"
    collector = world.collector(server, token_file=path)
    wait_for(lambda: "cannot open the --token-file" in collector.log())
    collector.emit([{"name": "kept"}])
    for token, words in [(WRONG, "refuses the token"), (TOKENS["read"], "role ingest"),
                         ("", "has no token")]:
        path.write_text(token)
        collector.reload("reloading")
        flush = wait_for(lambda: words in (said := collector.ask(
            "flush", "--timeout", "300ms", check=False).stderr) and said, words)
        assert words in collector.log()
        assert not any(secret in flush + collector.log() for secret in (WRONG, TOKENS["read"]))
    assert server.events() == []
    path.write_bytes(f"\ufeff# For web1\r\n\r\n  {TOKENS['ingest']}\r\n".encode())
    collector.flush()
    assert len(server.events("name=kept")) == 1
    collector.stop()
    collector.start(token_file=None)
    wait_for(lambda: "needs a token" in collector.status()["link"]["error"])


def test_commands_take_the_token_from_its_earliest_source_and_never_print_it(world):
    server = world.server(tokens=write_tokens(world.path / "tokens"))
    (world.path / "token").write_text(TOKENS["read"] + "\n")
    (world.path / "c.ini").write_text(f"url = {server.url}\ntoken = {WRONG}\n")
    file, config = ["--token-file", world.path / "token"], ["--config", world.path / "c.ini"]
    with_password = server.url.replace("://", f"://me:{TOKENS['read']}@")
    for arguments, env, status, words in [
        ([*config, *file], {}, 0, ""),
        (config, {"TAILRACE_TOKEN": TOKENS["read"] + "\r"}, 0, ""),
        ([*config, "--token", TOKENS["read"]], {"TAILRACE_TOKEN_FILE": "/nonexistent"}, 0, ""),
        (["--url", with_password], {}, 0, ""),
        (config, {}, 1, "token is wrong"),
        (["--url", server.url], {}, 1, "needs a token"),
        ([*config, "--token", TOKENS["ingest"]], {}, 1, "role read"),
        ([*config, "--token", f"{WRONG}\r\nX: y"], {}, 2, "control character"),
        ([*config, "--token", f"{WRONG}\udcff"], {}, 2, "not ASCII"),
        ([*config, "--token-file", world.path / "tokens"], {}, 2, "one token"),
        (["--url", f"{server.url}?token={WRONG}"], {}, 2, "--token"),
    ]:
        result = world.tailrace("query", *arguments, env=env, check=False)
        assert result.returncode == status and words in result.stderr, arguments
        assert not any(token in result.stderr for token in [WRONG, *TOKENS.values()])
    refused = world.tailrace("collector", "--url", with_password, check=False)
    assert refused.returncode == 2 and TOKENS["read"] not in refused.stderr
    tail = world.tailrace("tail", *config, check=False)
    assert tail.returncode == 1 and "token is wrong" in tail.stderr


def test_a_tokens_file_may_be_as_people_save_it(world):
    path = world.path / "tokens"
    path.write_bytes("\ufeffREAD\tone # for Grafana\r\n\r\n# admin three\r\n  Ingest\u00a0one \r"
                     "read a:b=#c".encode())
    path.chmod(0o644)
    server = world.server(tokens=path)
    for token, method, target, status in [
            ("one", "GET", "/api/v1", 200), ("one", "POST", "/api/v1/import", 200),
            ("one", "DELETE", "/api/v1/rules/x", 403), ("a:b=#c", "GET", "/api/v1", 200),
            ("three", "GET", "/api/v1", 401)]:
        body = b'{"name":"a"}' if method == "POST" else None
        assert ask(server, method, target, basic(token), body)[0].status == status
    assert "any user read" in server.log() and "line 1: a token of under 16" in server.log()


def test_a_wrong_tokens_file_is_refused_by_its_line_without_quoting_it(world):
    path = world.path / "tokens"
    for content, words in [
        (f"read a\n{WRONG} admin", "line 2: it must start with a role"),
        (f"admin={WRONG}", "line 1: it must start with a role"),
        (f"\r\nadmin {WRONG} for me", "line 2: one token must follow"),
        (f"admin #{WRONG}", "one token must follow"),
        (f'admin "{WRONG}"', "in quotes"),
        (f"admin \u201c{WRONG}\u201d", "not ASCII"),
        (f"admin {WRONG * 50}", "longer than 1024"),
        ("# admin a\n", "has no line"),
        (f"admin {WRONG}".encode("utf-16"), "UTF-16"),
        ("#" * 2**20 + "\n", "larger than 1MiB"),
    ]:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = world.tailrace("server", "--listen", "127.0.0.1:0", "--tokens", path, check=False)
        assert result.returncode == 2 and words in result.stderr and WRONG not in result.stderr
    both = world.tailrace("server", "--tokens", path, "--no-auth", check=False)
    assert both.returncode == 2 and "not both" in both.stderr


@pytest.mark.root
@pytest.mark.parametrize("listen, has_tokens", [(":7717", True), ("[::]:7717", False)])
def test_beyond_loopback_tokens_stand_in_for_the_check_of_host(world, listen, has_tokens):
    """In a network namespace of its own, so that nothing else can reach it."""
    entry = ["--tokens", write_tokens(world.path / "tokens")] if has_tokens else ["--no-auth"]
    log = world.path / "log"
    with open(log, "w") as errors:
        up = world.spawn(["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                          TAILRACE, "up", "--listen", listen, *entry], stderr=errors)
    wait_for(lambda: "connected to http://127.0.0.1:7717" in log.read_text(), "its own collector")
    assert ("in the clear" if has_tokens else "lets in anyone") in log.read_text()

    def status(*headers):
        return world.run(["nsenter", f"--net=/proc/{up.pid}/ns/net", "curl", "--silent",
                          "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}",
                          "--oauth2-bearer", TOKENS["read"], "http://127.0.0.1:7717/api/v1",
                          *(word for header in headers for word in ("--header", header))]).stdout

    assert status("Host: tailrace:7717") == "200"
    assert status("Host: traces.example") == ("200" if has_tokens else "403")
    assert status("Host: traces.example", "Origin: http://other.example") == "403"
    up.terminate()
    assert up.wait(PATIENCE_S) == 0


def test_tail_follows_a_change_of_token_and_gives_its_cursor_when_it_has_none_left(world):
    server = world.server(tokens=write_tokens(world.path / "tokens"))
    server.token = TOKENS["admin"]
    path = world.path / "token"
    path.write_text(TOKENS["read"])
    tail = world.spawn([TAILRACE, "tail", "--from", "0", "--url", server.url, "--token-file", path],
                       stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    server.import_events([{"name": "before"}])
    assert "before" in tail.stdout.readline()
    path.write_text(WRONG)
    write_tokens(server.options["tokens"], {**TOKENS, "read": WRONG})
    server.reload("want of one: 1")
    server.import_events([{"name": "after"}])
    assert "after" in tail.stdout.readline()
    write_tokens(server.options["tokens"])
    server.reload("want of one: 1")
    assert tail.wait(PATIENCE_S) == 1 and "add --cursor" in tail.stderr.read()


def test_secrets_may_come_through_pipes_which_are_read_once(world, authority):
    def pipe(name, content):
        path = world.path / name
        os.mkfifo(path)
        threading.Thread(target=path.write_text, args=[content], daemon=True).start()
        return path

    server = world.server(tokens=pipe("tokens", f"admin {TOKENS['admin']}"), **authority.issue())
    collector = world.collector(server, token_file=pipe("token", TOKENS["admin"]),
                                ca=pipe("trusted", authority.path.read_text()))
    wait_for(lambda: "connected to" in collector.log())
    server.reload("reloaded the certificate")
    (world.path / "token").unlink()
    server.stop()
    server.start(tokens=write_tokens(world.path / "file"))
    collector.emit([{"name": "again"}])
    collector.flush()
    assert collector.log().count("connected to") == 2


def test_slips_with_tokens_are_named_without_quoting_one(world):
    config = world.path / "c.ini"
    config.write_text(f"token {WRONG}==\n")
    result = world.tailrace("query", "--config", config, check=False)
    assert result.returncode == 2 and "put = after 'token'" in result.stderr
    assert WRONG not in result.stderr
    result = world.tailrace("collector", "--tokens", config, "--url", "http://127.0.0.1:1",
                            check=False)
    assert result.returncode == 2 and "--token-file" in result.stderr

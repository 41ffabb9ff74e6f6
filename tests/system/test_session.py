"""Signing in for a cookie, and what that cookie is good for."""

import collections
import contextlib
import datetime
import hashlib
import hmac
import json
import time

import pytest
import websockets

from harness import PATIENCE_S
from pki import TOKENS, write_tokens
from test_access import UPGRADE, WRONG, bearer
from wire import Socket

SESSION = "/api/v1/session"
ALL_ROLES = ["read", "admin", "ingest"]
WEEK_S = 7 * 24 * 3600

Answer = collections.namedtuple("Answer", "status headers body")


@pytest.fixture
def server(world):
    return world.server(tokens=write_tokens(world.path / "tokens"),
                        allow_origin="https://ui.example")


def ask(server, method, target, *headers):
    """`headers` are dictionaries, which may repeat a name."""
    with contextlib.closing(server.connection()) as connection:
        connection.putrequest(method, target, skip_host=any("Host" in some for some in headers))
        for name, value in (pair for some in headers for pair in some.items()):
            connection.putheader(name, value)
        connection.endheaders()
        response = connection.getresponse()
        is_json = response.getheader("Content-Type") == "application/json"
        return Answer(response.status, response.headers, json.load(response) if is_json else None)


def cookie_of(answer):
    return {"Cookie": answer.headers["Set-Cookie"].split(";")[0]}


def attributes_of(answer):
    return set(answer.headers["Set-Cookie"].split("; ")[1:])


def sign_in(server, role="read", *headers):
    return cookie_of(ask(server, "POST", SESSION, bearer(TOKENS[role]), *headers))


def roles(server, *headers):
    answer = ask(server, "GET", SESSION, *headers)
    assert answer.status == 200
    return answer.body["roles"]


def written_cookie(server, token, expiry, version=1):
    """By the format in common/http/cookie.h."""
    digest = hashlib.sha256(token.encode()).hexdigest().encode()
    claim = f"{version}.{hashlib.sha256(digest).hexdigest()}.{expiry}"
    signature = hmac.new(digest, claim.encode(), "sha256").hexdigest()
    return {"Cookie": f"tailrace_session_{server.url.split(':')[-1]}={claim}.{signature}"}


def test_without_tokens_all_may_be_done_and_no_cookie_is_set(world):
    server = world.server()
    version = world.tailrace("--version").stdout.split()[1]
    for method in ["GET", "POST", "DELETE"]:
        answer = ask(server, method, SESSION, bearer(WRONG), {"Cookie": "tailrace_session=x"})
        now = datetime.datetime.fromisoformat(answer.body.pop("now"))
        assert answer.body == {"tokens": False, "roles": ALL_ROLES, "version": version}
        assert abs(now.timestamp() - time.time()) < PATIENCE_S
        assert method == "DELETE" or "Set-Cookie" not in answer.headers


def test_anyone_is_told_what_they_may_do(server):
    assert ask(server, "GET", SESSION).body["tokens"] is True
    assert roles(server) == roles(server, bearer(WRONG)) == []
    assert "wrong token from 127.0.0.1" in server.log()
    assert [roles(server, bearer(TOKENS[role])) for role in ALL_ROLES] == [
        ["read"], ALL_ROLES, ["ingest"]]
    for method in ["GET", "POST", "DELETE"]:
        for foreign in [{"Origin": "https://example.com"}, {"Host": "example.com"}]:
            assert ask(server, method, SESSION, bearer(TOKENS["read"]), foreign).status == 403


def test_signing_in_takes_a_token_that_may_read(server):
    cookie = sign_in(server)
    for headers, status in [([], 401), ([bearer(WRONG)], 401), ([bearer(TOKENS["ingest"])], 403),
                            ([cookie], 401), ([cookie, bearer(WRONG)], 401),
                            ([cookie, {"Authorization": "Bearer"}], 401),
                            ([bearer(TOKENS["read"]), {"Origin": "https://ui.example"}], 403)]:
        answer = ask(server, "POST", SESSION, *headers)
        assert answer.status == status and "Set-Cookie" not in answer.headers, headers
    answer = ask(server, "POST", SESSION, cookie, bearer(TOKENS["admin"]))
    assert answer.body["roles"] == roles(server, cookie_of(answer)) == ALL_ROLES


def test_the_cookie_lasts_a_week_and_has_its_documented_format(server):
    answer = ask(server, "POST", SESSION, bearer(TOKENS["read"]), {"Origin": server.url})
    assert attributes_of(answer) == {"Path=/", f"Max-Age={WEEK_S}", "HttpOnly", "SameSite=Strict"}
    expiry = int(cookie_of(answer)["Cookie"].split(".")[2])
    assert abs(expiry - time.time() - WEEK_S) < PATIENCE_S
    assert cookie_of(answer) == written_cookie(server, TOKENS["read"], expiry)


def test_the_cookie_is_secure_over_tls_and_behind_a_proxy_that_has_it(world, server, authority):
    reader = bearer(TOKENS["read"])
    proxied = ask(server, "POST", SESSION, reader, {"Host": "web1", "Origin": "https://web1"})
    assert "Secure" in attributes_of(proxied)
    server.stop()
    server.start(**authority.issue())
    server.context = authority.context()
    assert "Secure" in attributes_of(ask(server, "POST", SESSION, reader))


def test_the_cookie_is_named_after_the_port_that_the_browser_sees(server):
    for host, name in [("web1:8000", "tailrace_session_8000"), ("[::1]:81", "tailrace_session_81"),
                       ("web1", "tailrace_session"), ("[::1]", "tailrace_session")]:
        cookie = sign_in(server, "read", {"Host": host})
        assert cookie["Cookie"].split("=")[0] == name
        assert roles(server, cookie, {"Host": host}) == ["read"]
        assert roles(server, cookie) == []


def test_the_cookie_has_its_tokens_roles_unless_a_header_names_another(server):
    reader, admin = sign_in(server, "read"), sign_in(server, "admin")
    for target in ["/metrics", "/api/v1/events", "/api/v1/export?format=csv", "/api/v1/subscribe"]:
        assert ask(server, "GET", target, reader).status == 200
    assert ask(server, "GET", "/api/v1/subscribe", reader, UPGRADE).status == 101
    assert ask(server, "DELETE", "/api/v1/rules/x", reader).status == 403
    assert ask(server, "DELETE", "/api/v1/rules/x", admin).status == 404
    assert ask(server, "DELETE", "/api/v1/rules/x", admin, bearer(TOKENS["read"])).status == 403
    assert ask(server, "GET", "/api/v1/events", admin, bearer(WRONG)).status == 401


def test_an_expired_or_altered_cookie_is_nobodys(server):
    now = int(time.time())
    good = written_cookie(server, TOKENS["read"], now + 600)
    name, value = good["Cookie"].split("=")
    version, identity, expiry, signature = value.split(".")
    admin = written_cookie(server, TOKENS["admin"], now + 600)["Cookie"].split(".")[1]
    altered = ["", "...", value[:-1], value + "0", value + ".", value.upper(), TOKENS["read"],
               f"{version}.{admin}.{expiry}.{signature}",
               f"{version}.{identity}.{now + 601}.{signature}",
               f"{version}.{identity}.{'9' * 40}.{signature}", f"{version}.{identity}.{expiry}."]
    assert roles(server, good) == ["read"]
    assert roles(server, written_cookie(server, TOKENS["read"], now - 1)) == []
    assert "wrong cookie" not in server.log()
    for cookie in [written_cookie(server, TOKENS["read"], now - 1),
                   written_cookie(server, TOKENS["read"], now + 600, version=2),
                   written_cookie(server, WRONG, now + 600),
                   *({"Cookie": f"{name}={value}"} for value in altered)]:
        assert roles(server, cookie) == [], cookie
        answer = ask(server, "GET", "/api/v1/events", cookie)
        assert answer.status == 401 and "sign in again" in answer.body["error"]["message"]
    assert "wrong cookie from 127.0.0.1" in server.log()


def test_other_cookies_do_no_harm(server):
    ours = sign_in(server)["Cookie"]
    name = ours.split("=")[0]
    many = "; ".join(f"c{n}={'x' * 4000}" for n in range(15))
    for headers in [[f"{many}; {ours}"], [f"{ours};{many}"], ["a=b", ours, "c=d"],
                    [f'bare; =; ;; j={{"a": 1, "b": "\xe9"}}; {ours}; '],
                    [f"{name}=stale; " * 1000 + ours]]:
        assert roles(server, *({"Cookie": header} for header in headers)) == ["read"]
    for header in [many, "x" + ours, "x=" + ours, ours.replace("=", "0=")]:
        assert roles(server, {"Cookie": header}) == []
        assert roles(server, {"Cookie": header}, bearer(TOKENS["read"])) == ["read"]


def test_the_cookie_counts_only_from_the_servers_own_pages(server):
    cookie = sign_in(server)
    for headers, status in [
        ({"Origin": server.url}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Sec-Fetch-Dest": "empty"}, 200),
        ({"Sec-Fetch-Site": "none", "Sec-Fetch-Dest": "document"}, 200),
        ({"Referer": server.url + "/prefix/?q=a"}, 200),
        ({"Origin": "https://ui.example"}, 401),
        ({"Origin": "https://ui.example", **UPGRADE}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, 401),
        ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Referer": "http://127.0.0.1:1/"}, 401),
        ({"Referer": server.url + "0/"}, 401),
        ({"Referer": "about:blank"}, 401),
    ]:
        assert ask(server, "GET", "/api/v1/subscribe", cookie, headers).status == status, headers
    answer = ask(server, "GET", "/api/v1/events", cookie)
    assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_signing_out_clears_the_cookie(server):
    cookie = sign_in(server)
    name = cookie["Cookie"].split("=")[0]
    for headers, left in [([cookie], []), ([], []), ([cookie, bearer(TOKENS["read"])], ["read"])]:
        answer = ask(server, "DELETE", SESSION, *headers)
        assert (answer.status, answer.body["roles"]) == (200, left)
        assert cookie_of(answer) == {"Cookie": f"{name}="}
        assert {"Max-Age=0", "Path=/"} < attributes_of(answer)


def test_the_cookie_outlives_a_restart_and_ends_with_its_token(server):
    reader, admin = sign_in(server, "read"), sign_in(server, "admin")
    server.stop()
    server.start()
    url = server.ws_url + "/api/v1/subscribe"
    with Socket(url, extra_headers=reader) as ended, Socket(url, extra_headers=admin) as kept:
        ended.receive()
        kept.receive()
        write_tokens(server.options["tokens"], {**TOKENS, "read": WRONG})
        server.reload("want of one: 1")
        assert (roles(server, reader), roles(server, admin)) == ([], ALL_ROLES)
        with pytest.raises(websockets.ConnectionClosed):
            for _ in range(3):
                ended.receive()
        server.token = TOKENS["admin"]
        server.import_events([{"name": "after"}])
        assert any("after" in kept.receive() for _ in range(3))
    assert reader["Cookie"].split(".")[-1] not in server.log()


def test_only_a_page_is_spared_the_challenge_that_brings_up_a_prompt(server):
    fetch = {"X-Requested-With": "fetch"}
    for headers, schemes in [
        ([], ["Bearer", "Basic"]),
        ([{"Cookie": "other=1"}], ["Bearer", "Basic"]),
        ([UPGRADE], ["Bearer", "Basic"]),
        ([fetch], ["Bearer"]),
        ([fetch, bearer(WRONG)], ["Bearer"]),
        ([written_cookie(server, TOKENS["read"], 1)], ["Bearer"]),
        ([UPGRADE, {"Origin": server.url}], ["Bearer"]),
    ]:
        answer = ask(server, "GET", "/api/v1/subscribe", *headers)
        challenges = answer.headers.get_all("WWW-Authenticate")
        assert answer.status == 401 and [one.split()[0] for one in challenges] == schemes, headers
    # libwebsockets drops the header that follows some names.
    assert roles(server, fetch, bearer(TOKENS["read"])) == ["read"]

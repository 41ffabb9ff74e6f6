"""What a web page can do with a server on its own machine."""

import contextlib
import http.client
import http.server
import json
import os
import queue
import signal
import socket
import subprocess
import threading

import pytest
import websockets

from chromium import chromium_flags
from harness import PATIENCE_S
from pki import TOKENS, write_tokens
from wire import Socket

PAGE = """<script>
const server = %s;
const headers = %s;
const listen = (source) => new Promise((resolve, reject) => {
  source.onmessage = resolve;
  source.onerror = reject;
});
const check = (answer) => answer.ok || Promise.reject();
const tries = {
  read: () => fetch(server + "/api/v1/events", {headers}).then(check),
  write: () => fetch(server + "/api/v1/import",
                     {method: "POST", headers, body: '{"name":"page"}'}).then(check),
  sse: () => listen(new EventSource(server + "/api/v1/subscribe")),
  socket: () => listen(new WebSocket(server.replace("http", "ws") + "/api/v1/subscribe")),
  link: () => new Promise((resolve, reject) => Object.assign(
      new WebSocket(server.replace("http", "ws") + "/api/v1/ingest"),
      {onopen: resolve, onerror: reject})),
};
(async () => {
  const done = [];
  for (const [name, attempt] of Object.entries(tries)) {
    await attempt().then(() => done.push(name), () => {});
  }
  await fetch(server + "/api/v1/stats", {mode: "no-cors"}).catch(() => {});
  await fetch("/", {method: "POST", body: JSON.stringify(done)});
})();
</script>"""


class Site(http.server.ThreadingHTTPServer):
    """Another site, whose page tries everything and reports what worked."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(self.server.page.encode())

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.reports.put(json.loads(body))

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.reports = queue.Queue()

    def visit(self, world, server):
        self.page = PAGE % (json.dumps(server.url), json.dumps(server.headers()))
        browser = world.spawn(
            ["chromium", *chromium_flags(), "--remote-debugging-port=0",
             f"--user-data-dir={world.path / 'browser'}", self.origin],
            env={"TMPDIR": str(world.run_dir)}, stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            return self.reports.get(timeout=2 * PATIENCE_S)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


def test_in_a_real_browser_a_page_of_another_site_can_do_nothing(world, server, site):
    assert site.visit(world, server) == []
    metrics = server.request("/metrics")[1].decode()
    assert 'tailrace_http_responses_total{code="403"} 6\n' in metrics
    assert server.events() == []


def test_an_allowed_page_can_do_all(world, site):
    server = world.server(allow_origin=f"https://a.example, {site.origin.upper()}/")
    assert site.visit(world, server) == ["read", "write", "sse", "socket", "link"]
    assert len(server.events("name=page")) == 1


def test_an_allowed_page_still_needs_a_token(world, site):
    server = world.server(allow_origin=site.origin, tokens=write_tokens(world.path / "tokens"))
    server.token = TOKENS["read"]
    assert site.visit(world, server) == ["read"]


def ask(server, **headers):
    with contextlib.closing(server.connection()) as connection:
        connection.request("GET", "/api/v1/hosts",
                           headers={k.replace("_", "-"): v for k, v in headers.items()})
        return connection.getresponse().status


def test_only_names_that_no_outsider_controls_are_the_servers_own(world):
    server = world.server(allow_host="Traces.Example.com:443", allow_origin="https://ui.example")
    for host in ["localhost", "LOCALHOST.:7717", "a.localhost:1", "10.1.2.3", "[::1]:7717", "web1",
                 socket.gethostname(), "traces.example.COM.", "ui.example"]:
        assert ask(server, Host=host) == 200, host
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "a.example.com.",
                 "x.traces.example.com", "example.com#@localhost", "localhost@example.com",
                 "example%2Ecom", "localhost,example.com", "localhost:x"]:
        assert ask(server, Host=host) == 403, host


def test_an_origin_is_the_servers_own_only_if_it_is_just_that(world):
    server = world.server(allow_origin="https://ui.example:443")
    for origin in [server.url, server.url.replace("http", "https"), "https://ui.example"]:
        assert ask(server, Origin=origin) == 200, origin
    for origin in ["null", server.url + "0", server.url.replace("127.0.0.1", "localhost"),
                   "http://ui.example", "https://ui.example:444", "https://ui.example.com"]:
        assert ask(server, Origin=origin) == 403, origin
    assert ask(server, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    assert ask(server, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="iframe") == 403


def test_a_collector_may_use_any_name_for_the_server_but_a_subscriber_may_not(server):
    host, port = server.options["listen"].split(":")
    Socket("ws://alias.example/api/v1/ingest", host=host, port=int(port)).close()
    with pytest.raises(websockets.InvalidStatusCode, match="403"):
        Socket("ws://alias.example/api/v1/subscribe", host=host, port=int(port))


@pytest.mark.parametrize("flag, value", [
    ("--allow-origin", "*"), ("--allow-origin", "null"), ("--allow-origin", "a.example"),
    ("--allow-origin", "https://*.example"), ("--allow-origin", "https://a.example/page"),
    ("--allow-host", "*"), ("--allow-host", "https://a.example")])
def test_a_site_that_could_never_match_is_refused_at_the_start(world, flag, value):
    result = world.tailrace("server", "--listen", "127.0.0.1:0", flag, value, check=False)
    assert result.returncode == 2 and flag in result.stderr and "such as" in result.stderr

"""The dashboard's files, as the server hands them out."""

import re

from harness import BUILD
from pki import TOKENS
from test_access import ask, bearer

BUNDLE = BUILD / "clients" / "dashboard" / "staged" / "dist"
TYPES = {"index.html": "text/html; charset=utf-8", "app.js": "text/javascript; charset=utf-8",
         "app.css": "text/css; charset=utf-8", "icon.svg": "image/svg+xml",
         "licences.txt": "text/plain; charset=utf-8"}
POLICY = {"default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'",
          "connect-src 'self'", "base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'",
          "require-trusted-types-for 'script'"}


def test_each_file_comes_whole_under_a_strict_policy_and_needs_no_token(secure_server):
    secure_server.token = None
    assert {path.name for path in BUNDLE.iterdir()} == set(TYPES)
    for name, content_type in TYPES.items():
        path = "/" if name == "index.html" else f"/assets/{name}"
        with secure_server.open(secure_server.address(path, any="thing")) as response:
            assert response.read() == (BUNDLE / name).read_bytes()
            assert response.headers["Content-Type"] == content_type
            assert set(response.headers["Content-Security-Policy"].split("; ")) == POLICY
            assert response.headers["Referrer-Policy"] == "same-origin"
            assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_the_pages_urls_are_relative_and_lead_somewhere(server):
    urls = re.findall(r'(?:src|href)="([^"]*)"', server.request("/")[1].decode())
    assert urls and [server.request("/" + url)[0] for url in urls] == [200] * len(urls)
    assert not any(url.startswith("/") for url in urls)


def test_there_are_no_other_assets(server):
    for name in ["index.html", "App.js", "app.js.map", "app", "", "a/app.js", "%2e%2e%2fbuild.js"]:
        response, error = ask(server, "GET", f"/assets/{name}", {})
        assert (response.status, error["code"]) == (404, "not_found"), name


def test_another_site_can_link_to_the_page_but_not_embed_it_or_borrow_its_name(secure_server):
    for path in ["/", "/assets/app.js"]:
        for headers, status in [
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
            ({"Origin": "https://example.com"}, 403),
            ({"Host": "example.com"}, 403),
        ]:
            assert ask(secure_server, "GET", path, headers)[0].status == status, headers


def test_the_list_of_routes_needs_a_reader_and_a_404_points_to_it(secure_server):
    statuses = [ask(secure_server, "GET", "/api/v1", headers)[0].status
                for headers in [{}, bearer(TOKENS["ingest"]), bearer(TOKENS["read"])]]
    assert statuses == [401, 403, 200]
    error = ask(secure_server, "GET", "/nope", secure_server.headers())[1]
    assert error["message"].endswith("GET /api/v1 lists them")


def test_a_404_on_a_collectors_port_names_its_routes(world, server):
    collector = world.collector(server, metrics_listen="127.0.0.1:0")
    url = re.search(r"metrics.* (http://127\.0\.0\.1:\d+)", collector.log())[1]
    answer = world.run(["curl", "--silent", "--noproxy", "*", url + "/"]).stdout
    assert "no route '/'; this port has /metrics, /healthz, /readyz" in answer

"""The cookie and the page's policy in a real browser, whatever the page itself does."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from chromium import chromium_flags
from harness import PATIENCE_S, wait_for
from pki import TOKENS, write_tokens
from ports import free_port

# Browsers send Sec-Fetch-Site to the first and not to the second, which also leads to loopback.
HOSTS = ["127.0.0.1", "web1"]
FETCH = """
const [method, url, headers] = arguments;
return fetch(url, {method, headers: {"X-Requested-With": "fetch", ...headers}})
    .then((answer) => answer.status);
"""
SUBSCRIBE = """
const socket = new WebSocket(new URL(arguments[0], location).href.replace("http", "ws"));
return new Promise((resolve) => {
  socket.onmessage = () => resolve(true);
  socket.onerror = () => resolve(false);
});
"""
EMBED = """
const [url, referrerPolicy] = arguments;
return fetch(url, {mode: "no-cors", credentials: "include", referrerPolicy})
    .then(() => true, () => false);
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port};
    location /traces/ {{
      proxy_pass {url}/;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $http_connection;
    }}
  }}
}}
"""


@pytest.fixture
def server(world):
    return world.server(tokens=write_tokens(world.path / "tokens"))


@pytest.fixture
def browser(world):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*chromium_flags("web1"), f"--user-data-dir={world.path / 'browser'}"]:
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        driver.set_script_timeout(PATIENCE_S)
        yield driver


def fetch(browser, method, url, **headers):
    return browser.execute_script(FETCH, method, url, headers)


def sign_in(browser):
    assert fetch(browser, "POST", "api/v1/session", Authorization=f"Bearer {TOKENS['read']}") == 200


def check_signing_in_and_out(browser):
    def access():
        return (fetch(browser, "GET", "api/v1/events"),
                browser.execute_script(SUBSCRIBE, "api/v1/subscribe"))

    assert browser.execute_script("return document.styleSheets[0].cssRules.length") > 0
    assert access() == (401, False)
    sign_in(browser)
    assert access() == (200, True)
    assert browser.execute_script("return document.cookie") == ""
    assert fetch(browser, "DELETE", "api/v1/session") == 200
    assert access() == (401, False) and browser.get_cookies() == []


def test_the_page_signs_in_subscribes_and_signs_out(server, browser):
    for host in HOSTS:
        browser.get(server.url.replace("127.0.0.1", host))
        check_signing_in_and_out(browser)


def test_it_does_so_under_a_proxys_prefix(world, server, browser):
    port = free_port()
    (world.path / "nginx.conf").write_text(NGINX.format(port=port, url=server.url))
    world.spawn(["/usr/sbin/nginx", "-p", world.path, "-c", "nginx.conf", "-e", "stderr"])
    # It writes that once it listens.
    wait_for((world.path / "nginx.pid").exists, "nginx")
    browser.get(f"http://127.0.0.1:{port}/traces/")
    check_signing_in_and_out(browser)


def test_two_servers_of_a_host_keep_their_own_sign_ins(world, server, browser):
    other = world.server(data=world.path / "other", tokens=server.options["tokens"])
    browser.get(server.url)
    sign_in(browser)
    browser.get(other.url)
    assert fetch(browser, "GET", "api/v1/events") == 401
    sign_in(browser)
    assert fetch(browser, "DELETE", "api/v1/session") == 200
    browser.get(server.url)
    assert fetch(browser, "GET", "api/v1/events") == 200


def test_a_page_on_another_port_gets_nothing_with_the_cookie(world, server, browser):
    other = world.server(data=world.path / "other")
    url = server.url.replace("127.0.0.1", "web1")
    browser.get(url)
    sign_in(browser)
    # A document without a policy of its own.
    browser.get(other.url.replace("127.0.0.1", "web1") + "/api/v1")
    assert not browser.execute_script(SUBSCRIBE, url + "/api/v1/subscribe")
    assert browser.execute_script(EMBED, url + "/healthz", "origin")
    for policy in ["origin", "no-referrer"]:
        assert not browser.execute_script(EMBED, url + "/api/v1/events", policy)

"""TLS: what is verified, what is said when that fails, and that HTTP works the same inside it."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import ssl
import struct

import pytest

from harness import PATIENCE_S, Server, descriptors, wait_for
from pki import TOKENS, Authority, openssl, write_tokens
from wire import Link, Socket, numbered, numbers, store

ADMIN = f"Authorization: Bearer {TOKENS['admin']}\r\n"


def address(server):
    host, port = server.options["listen"].rsplit(":", 1)
    return host, int(port)


def connect(server, **keywords):
    client = server.context.wrap_socket(server.connect(), server_hostname="127.0.0.1", **keywords)
    server.world.streams.append(client)
    return client


def link_error(collector, words):
    return wait_for(lambda: words in collector.status()["link"]["error"], words)


def test_every_command_and_the_collector_work_over_tls(world, secure_server, authority):
    collector = world.collector(secure_server, ca=authority.path, token=TOKENS["ingest"])
    collector.emit([{"name": "emitted"}])
    collector.flush()
    world.env.update(TAILRACE_URL=secure_server.url, TAILRACE_CA=str(authority.path),
                     TAILRACE_TOKEN=TOKENS["admin"])
    lines = "".join(json.dumps({"name": os.urandom(500).hex()}) + "\n" for _ in range(20_000))
    assert "20,000" in world.tailrace("import", "-", input=lines).stdout
    exported = world.tailrace("export", "not name=emitted", "--format", "ndjson").stdout
    assert ([json.loads(line)["name"] for line in exported.splitlines()]
            == [json.loads(line)["name"] for line in lines.splitlines()])
    assert json.loads(world.tailrace("stats", "--json").stdout)["count"] == 20_001
    assert "emitted" in world.tailrace("query", "name=emitted").stdout
    assert "emitted" in world.tailrace("tail", "name=emitted", "--from", "0", "--for", "2s").stdout


@pytest.mark.parametrize("fault, words", [
    ("stranger", "unable to get local issuer"), ("name", "mismatch"), ("expired", "expired")])
def test_a_wrong_certificate_is_named_and_the_collector_spools_until_it_is_mended(
        world, authority, fault, words):
    wrong = {"stranger": lambda: Authority(world.path, "stranger").issue(),
             "name": lambda: authority.issue("DNS:elsewhere.example"),
             "expired": lambda: authority.issue(days=-1)}[fault]()
    server = world.server(**wrong)
    server.context = authority.context()
    query = world.tailrace("query", "--url", server.url, "--ca", authority.path, check=False)
    assert query.returncode == 1 and "certificate" in query.stderr and "trusted" in query.stderr
    collector = world.collector(server, ca=authority.path)
    collector.emit([{"name": "kept"}])
    link_error(collector, words)
    assert "certificate" in collector.log() and collector.status()["spool"]["frames"] == 1
    assert ("expired at" in server.log()) == (fault == "expired")

    for name, path in authority.issue().items():
        shutil.copy(path, wrong[name])
    server.reload("reloaded the certificate")
    collector.flush()
    assert len(server.events("name=kept")) == 1


def test_mending_the_ca_file_needs_no_restart_and_the_system_is_the_default(world, authority):
    server = world.server(**authority.issue())
    trusted = shutil.copy(Authority(world.path, "stranger").path, world.path / "trusted.pem")
    world.env["SSL_CERT_FILE"] = str(authority.path)
    collector = world.collector(server, ca=trusted)
    link_error(collector, "certificate is not trusted")
    trusted.write_text("")
    link_error(collector, "cannot read --ca")
    trusted.write_bytes(b"\xef\xbb\xbf" + authority.path.read_bytes().replace(b"\n", b"\r\n"))
    collector.reload("connected to")
    collector.stop()
    collector.start(ca=None)
    wait_for(lambda: collector.status()["link"]["connected"], "the system's CA to serve")


def test_a_certificate_may_be_its_own_ca_and_name_an_ipv6_address(world):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    certificate, key = world.path / "self.pem", world.path / "self.key"
    openssl("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=tailrace",
            "-addext", "subjectAltName=IP:::1", "-keyout", key, "-out", certificate)
    server = world.server(listen="[::1]:0", tls_cert=certificate, tls_key=key)
    collector = world.collector(server, ca=certificate)
    collector.emit([{"name": "six"}])
    collector.flush()
    assert "six" in world.tailrace("query", "--url", server.url, "--ca", certificate).stdout


def test_the_wrong_scheme_gets_a_message_that_names_the_right_one(world, secure_server):
    plain = world.server(data=world.path / "plain")
    for url, words in [(secure_server.url.replace("https", "http"), "https://"),
                       (plain.url.replace("http", "https"), "serve TLS")]:
        query = world.tailrace("query", "--url", url, check=False)
        assert query.returncode != 0 and words in query.stderr
        collector = world.collector(plain, url=url)
        link_error(collector, words)
        collector.stop()


def test_wrong_files_are_refused_before_anything_is_stored(world, authority):
    good, other = authority.issue(), authority.issue()
    locked = world.path / "locked.key"
    openssl("pkey", "-in", good["tls_key"], "-aes128", "-passout", "pass:secret", "-out", locked)
    for certificate, key, words in [
        (good["tls_cert"], None, "both --tls-cert and --tls-key"),
        (good["tls_cert"], other["tls_key"], "is not the key of"),
        (good["tls_cert"], locked, "without a passphrase"),
        (good["tls_key"], good["tls_key"], "cannot read --tls-cert"),
        (good["tls_cert"], world.path / "none", "No such file"),
    ]:
        result = world.tailrace("server", "--data", world.path / "d", "--listen", "127.0.0.1:0",
                                "--tls-cert", certificate, *(["--tls-key", key] if key else []),
                                check=False)
        assert result.returncode == 2 and words in result.stderr
        assert not (world.path / "d").exists()


def test_a_reload_changes_the_certificate_for_new_connections_and_a_bad_one_changes_nothing(
        secure_server, authority):
    server = secure_server
    stream = server.subscribe()
    old = connect(server).getpeercert()["serialNumber"]
    fresh = authority.issue()
    shutil.copy(fresh["tls_cert"], server.options["tls_cert"])
    server.reload("cannot reload the certificate.*not the key(?s:.*)reloaded the tokens")
    assert connect(server).getpeercert()["serialNumber"] == old
    assert b"tailrace_reload_successful 0" in server.request("/metrics")[1]
    shutil.copy(fresh["tls_key"], server.options["tls_key"])
    server.reload("reloaded the certificate")
    assert connect(server).getpeercert()["serialNumber"] != old
    assert b"tailrace_reload_successful 1" in server.request("/metrics")[1]
    store(server, numbered(0, 3))
    assert numbers(stream.take(3)) == [0, 1, 2]


def test_up_reaches_its_own_server_whatever_the_certificate_and_tokens(world, authority):
    options = {"listen": "127.0.0.1:0", "data": world.path / "data",
               "tokens": write_tokens(world.path / "tokens", {"read": TOKENS["read"]}),
               **authority.issue("DNS:traces.example")}
    up = Server(world, "up", options).start()
    wait_for(lambda: "connected to" in up.log())
    up.reload("reloaded the tokens.*: 0")
    world.tailrace("emit", input='{"name":"own"}')
    world.tailrace("flush")
    port = address(up)[1]
    answer = world.run(["curl", "--silent", "--fail", "--noproxy", "*", "--cacert", authority.path,
                        "--resolve", f"traces.example:{port}:127.0.0.1", "--user",
                        f":{TOKENS['read']}", f"https://traces.example:{port}/api/v1/events"])
    assert json.loads(answer.stdout)["events"][0]["name"] == "own"
    up.token, up.context = TOKENS["read"], authority.context()
    up.context.check_hostname = False
    assert b"tailrace_collector_link_up 1" in up.request("/metrics")[1]


@pytest.mark.parametrize("version, is_taken", [("-tls1_1", False), ("-tls1_2", True),
                                               ("-tls1_3", True)])
def test_only_current_versions_of_tls_are_taken(world, secure_server, version, is_taken):
    result = world.run(["openssl", "s_client", version, "-cipher", "ALL:@SECLEVEL=0", "-quiet",
                        "-connect", secure_server.options["listen"]],
                       input="GET /healthz HTTP/1.0\r\n\r\n", check=False)
    assert ('"ok"' in result.stdout) == is_taken


def test_one_session_serves_queries_and_then_an_upload(secure_server):
    server = secure_server
    store(server, numbered(0, 20_000))
    connection = http.client.HTTPSConnection(*address(server), context=server.context)
    with contextlib.closing(connection):
        ports = set()
        for method, path, body in [("GET", "/api/v1/events?limit=20000", None)] * 3 + [
                ("POST", "/api/v1/import", iter([b'{"name":"a"}\n'] * 1000))]:
            connection.request(method, path, body, server.headers())
            ports.add(connection.sock.getsockname())
            answer = json.load(connection.getresponse())
    assert answer["events"] == 1000 and len(ports) == 1


def test_a_body_sent_before_the_previous_answer_is_taken(secure_server):
    client = connect(secure_server)
    client.sendall(f"GET /healthz HTTP/1.1\r\n\r\nPOST /api/v1/import HTTP/1.1\r\n{ADMIN}"
                   'Content-Length: 12\r\n\r\n{"name":"a"}'.encode())
    assert client.makefile("rb").read().count(b"HTTP/1.1 200 ") == 2
    assert [event["name"] for event in secure_server.events()] == ["a"]


def test_a_refusal_reaches_a_client_that_sends_all_first(secure_server):
    connection = http.client.HTTPSConnection(*address(secure_server), context=secure_server.context)
    with contextlib.closing(connection):
        connection.request("POST", "/api/v1/import", bytes(30 << 20))
        assert connection.getresponse().status == 401


def test_a_download_over_http_1_0_ends_cleanly_only_if_it_is_whole(secure_server):
    def download():
        client = connect(secure_server, suppress_ragged_eofs=False)
        client.sendall(f"GET /api/v1/export?format=ndjson HTTP/1.0\r\n{ADMIN}\r\n".encode())
        reader = client.makefile("rb")
        assert b" 200 " in reader.readline()
        return reader

    secure_server.context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    store(secure_server, [{"name": "x" * 100_000}] * 400)
    assert download().read().count(b'"}\n') == 400
    cut = download()
    write_tokens(secure_server.options["tokens"], {"read": TOKENS["read"]})
    secure_server.reload("want of one: 1")
    with pytest.raises((ConnectionResetError, ssl.SSLEOFError)):
        cut.read()


def test_a_stalled_subscriber_misses_nothing(secure_server):
    server = secure_server
    with Socket(server.ws_url + "/api/v1/subscribe", ssl=server.context,
                extra_headers=server.headers()) as stalled:
        stalled.receive()
        with Link(server) as link:
            link.store(*(numbered(100 * i, 100, padding=1000) for i in range(100)))
        got = []
        while len(got) < 10_000:
            got += numbers(json.loads(stalled.receive())["events"])
    assert got == list(range(10_000))


def test_clients_that_leave_at_any_moment_leave_nothing_open(secure_server, chance):
    server = secure_server
    store(server, [{"name": "x" * 100_000}] * 100)
    requests = [f"{line} HTTP/1.1\r\n{ADMIN}{more}\r\n".encode() for line, more in [
        ("GET /healthz", ""), ("GET /api/v1/events", ""), ("GET /api/v1/subscribe?from=0", ""),
        ("GET /api/v1/export?format=csv", ""), ("POST /api/v1/import", "Content-Length: 99\r\n")]]

    def leave():
        client = server.connect()
        if chance.random() < 0.3:
            client.sendall(chance.choice([b"", b"\x16\x03\x01\x02\x00\x01", chance.randbytes(99)]))
        else:
            client = server.context.wrap_socket(client, server_hostname="localhost")
            request = chance.choice(requests)
            client.sendall(request[:chance.choice([10, None, None, None])])
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                          struct.pack("ii", chance.random() < 0.5, 0))
        client.close()

    server.events()
    before = descriptors(server.pid)
    for _ in range(300):
        leave()
    wait_for(lambda: descriptors(server.pid) <= before, "the sockets to close")
    assert b"tailrace_http_connections 1\n" in server.request("/metrics")[1]


@pytest.mark.parametrize("host, name", [("localhost", "localhost"), ("127.0.0.1", None)])
def test_a_collector_asks_for_a_name_but_never_for_an_address(world, server, authority, host, name):
    asked = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue().values())
    context.sni_callback = lambda _, wanted, __: asked.append(wanted)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(PATIENCE_S)
        world.collector(server, url=f"https://{host}:{proxy.getsockname()[1]}", ca=authority.path)
        context.wrap_socket(proxy.accept()[0], server_side=True).close()
    assert asked == [name]

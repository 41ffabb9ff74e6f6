"""How a server gets into NATS, what it says when it cannot, and how it stays in."""

import contextlib
import json
import os
import shutil
import socket
import urllib.parse

import pytest

from harness import PATIENCE_S, wait_for
from nkeys import Key, Operator, base64url
from pki import Authority, openssl
from ports import free_port
from probe import BUSY, INVALID, MIB, Failure, fails, probes_fixture  # noqa: F401
from services import Service
from skips import missing

PASSWORD = "s3cret-9f1c04d2"
REFUSED = "Authorization Violation; check the credentials in --nats or --nats-creds"


class Node(Service):
    """A nats-server on its own and without JetStream, which starts at once."""

    def __init__(self, world, settings):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        if program is None:
            missing("nats-server")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        super().__init__(world.path / f"nats-{self.port}", [program, "--config", "nats.conf"])
        world.afterwards.callback(self.kill)
        self.start(settings)

    def start(self, settings=""):
        self.kill()
        (self.path / "nats.conf").write_text(f"listen: {self.address}\n{settings}\n")
        (self.path / "log").write_text("")
        self.launch()
        wait_for(lambda: self.check_running() or "Server is ready" in self.log(), "NATS to start")


@pytest.fixture
def probe(probes):
    return probes()


def with_user(password):
    return f"authorization {{ user: alice, password: '{password}' }}"


def with_tls(issued, more=""):
    return f'tls {{ cert_file: "{issued["tls_cert"]}", key_file: "{issued["tls_key"]}"\n{more} }}'


def gets_in(probe, *arguments, **keywords):
    probe.connect(*arguments, **keywords)
    probe.echo(1, 1, 10)


def await_node(probe, node):
    wait_for(lambda: probe.node()[0].endswith(node.address), "the connection")
    probe.echo(1, 1, 10)


def test_a_password_in_the_url_may_have_any_character(world, probe):
    password = 'p@ss,w/o:r"d\\%#? é'
    node = Node(world, with_user(password))
    gets_in(probe, f"nats://alice:{urllib.parse.quote(password, safe='')}@{node.address}")
    assert probe.node() == [f"nats://{node.address}"]
    for user in ["", "alice@", f"alice:{PASSWORD}@"]:
        message = fails(INVALID, f"NATS at {node.address}: {REFUSED}", probe.connect,
                        f"nats://{user}{node.address}")
        assert PASSWORD not in message + probe.log()


def test_a_token_in_the_url(world, probe):
    node = Node(world, f"authorization {{ token: '{PASSWORD}' }}")
    gets_in(probe, f"{PASSWORD}@{node.address}")
    assert PASSWORD not in fails(INVALID, REFUSED, probe.connect, f"{PASSWORD}x@{node.address}")


def test_the_first_credentials_serve_for_all_nodes_and_a_refusal_outweighs_a_dead_one(world, probe):
    node = Node(world, with_user(PASSWORD))
    dead = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    gets_in(probe, f"alice:{PASSWORD}@{dead[0]}, {node.address}/ ,")
    fails(INVALID, f"{node.address} or any other node: {REFUSED}", probe.connect,
          f"{dead[0]},{node.address},{dead[1]}")
    fails(BUSY, f"{dead[0]} or any other node: the connection was refused", probe.connect,
          ",".join(dead))


def test_a_port_that_is_silent_or_not_nats_is_told(probe):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        probe.send("connect", address, "", "", "", "")
        with listener.accept()[0] as peer:
            peer.sendall(b"SSH-2.0-Other\r\n")
            fails(INVALID, "does not speak NATS", probe.answer)
        fails(BUSY, "it does not answer", probe.connect, address)


def test_a_creds_file_as_people_save_it(world, probe):
    operator = Operator(world.path)
    node = Node(world, operator.settings)
    path = world.path / "user.creds"
    text = operator.creds()
    for saved in [text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", " \n  "),
                  text.replace("\n", "\r"), text.replace("\n", " "), text.strip()]:
        path.write_bytes(saved.encode())
        gets_in(probe, node.address, creds=path)


def test_a_wrong_creds_file_is_told_and_not_quoted(world, probe):
    operator = Operator(world.path)
    node = Node(world, operator.settings)
    path = world.path / "user.creds"
    fails(INVALID, "--nats-creds .* No such file", probe.connect, node.address, creds=path)
    text = operator.creds()
    jwt, seed = text.split("\n")[1], text.split("\n")[-3]
    mistyped = seed[:20] + ("B" if seed[20] == "A" else "A") + seed[21:]
    for content, cause in [(Operator(world.path).creds().encode(), REFUSED),
                           (jwt.encode(), "no user's seed"),
                           (seed.encode(), "neither a JWT"),
                           (text.replace(seed, mistyped).encode(), "the seed in --nats-creds"),
                           (text.encode("utf-16"), "save it as UTF-8")]:
        path.write_bytes(content)
        message = fails(INVALID, cause, probe.connect, node.address, creds=path)
        assert seed[24:] not in message + probe.log() + node.log()


def test_an_nkey(world, probe):
    user, stranger = Key(world.path, "U"), Key(world.path, "U")
    node = Node(world, f"authorization {{ users: [{{ nkey: {user.public} }}] }}")
    path = world.path / "user.nk"
    path.write_text(f"{user.seed}\n{user.public}\n")
    gets_in(probe, node.address, creds=path)
    path.write_text(f"{stranger.seed}\n{user.public}\n")
    fails(INVALID, REFUSED, probe.connect, node.address, creds=path)
    node.start(with_user(PASSWORD))
    fails(INVALID, REFUSED, probe.connect, node.address, creds=path)


def test_tls_verifies_the_certificate_and_its_name(world, authority, probe):
    node = Node(world, with_tls(authority.issue()))
    for url in [f"tls://{node.address}", f"tls://localhost:{node.port}", node.address]:
        gets_in(probe, url, ca=authority.path)
    for url, ca in [(f"tls://{node.address}", ""), (node.address, ""),
                    (node.address, Authority(world.path, "other").path)]:
        fails(INVALID, "issuer.*check --nats-ca", probe.connect, url, ca=ca)
    node.start(with_tls(authority.issue("DNS:other.example.com")))
    for host in ["127.0.0.1", "localhost"]:
        fails(INVALID, "mismatch", probe.connect, f"tls://{host}:{node.port}", ca=authority.path)
    node.start(with_tls(authority.issue(days=-1)))
    fails(INVALID, "expired", probe.connect, node.address, ca=authority.path)


def test_tls_that_was_asked_for_is_never_left_out(world, authority, probe):
    node = Node(world, "")
    fails(INVALID, "it has no TLS", probe.connect, f"tls://{node.address}")
    fails(INVALID, "it has no TLS", probe.connect, node.address, ca=authority.path)


def test_a_client_certificate(world, authority, probe):
    node = Node(world, with_tls(authority.issue(), f'ca_file: "{authority.path}", verify: true'))
    own = {"ca": authority.path, **authority.issue()}
    gets_in(probe, node.address, **own)
    locked = world.path / "locked.key"
    openssl("pkey", "-in", own["tls_key"], "-aes128", "-passout", "pass:word", "-out", locked)
    for change, cause in [
            ({"tls_cert": "", "tls_key": ""}, "check --nats-cert"),
            (Authority(world.path, "other").issue(), "check --nats-cert"),
            ({"tls_key": authority.key}, "--nats-key.*mismatch"),
            ({"tls_key": locked}, "--nats-key .* has a passphrase"),
            ({"tls_cert": world.path / "none"}, "--nats-cert .* No such file"),
            ({"ca": world.path / "none"}, "--nats-ca .* No such file"),
            ({"ca": own["tls_key"]}, "--nats-ca.*no certificate")]:
        fails(INVALID, cause, probe.connect, node.address, **{**own, **change})


def test_tls_holds_while_both_sides_send(world, authority, probe):
    node = Node(world, with_tls(authority.issue()))
    probe.connect(node.address, ca=authority.path)
    probe.echo(20, 2000, 100)
    probe.echo(10, 50, 200000)
    assert probe.log() == ""


@pytest.mark.parametrize("is_flooded", [False, True])
def test_a_paused_node_is_left(world, probe, is_flooded):
    nodes = [Node(world, ""), Node(world, "")]
    probe.connect(",".join(node.address for node in nodes))
    nodes.sort(key=lambda node: not probe.node()[0].endswith(node.address))
    nodes[0].pause()
    if is_flooded:
        fails(BUSY, "Timeout", probe.publish, 1000, MIB // 2)
    await_node(probe, nodes[1])


def test_messages_do_not_pile_up_while_there_is_no_node(world, probe):
    node = Node(world, "")
    probe.connect(node.address)
    node.kill()
    wait_for(lambda: "lost the connection to NATS" in probe.log())
    with pytest.raises(Failure):
        probe.publish(2, 10)
    node.start()
    await_node(probe, node)


def test_a_refusal_is_waited_out(world, probe):
    node = Node(world, with_user(PASSWORD))
    probe.connect(f"alice:{PASSWORD}@{node.address}")
    node.start(with_user("another"))
    wait_for(lambda: node.log().count("authentication error") >= 3, "three refusals")
    assert REFUSED in probe.log()
    node.start(with_user(PASSWORD))
    await_node(probe, node)
    assert PASSWORD not in probe.log()


def test_a_signature_that_libnats_would_leave_out_is_tried_again(world, probe):
    """A real node's nonces are random, so this one is a mock."""
    user = Key(world.path, "U", raw=bytes(range(32)))
    unlucky, lucky = "nonce72", "other"
    assert user.sign(unlucky)[0] == 0
    path = world.path / "user.nk"
    path.write_text(f"{user.seed}\n{user.public}\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_S)
        probe.send("connect", f"127.0.0.1:{listener.getsockname()[1]}", path, "", "", "")
        for nonce in [unlucky, lucky] * 2:  # A trial comes before the connection that is kept.
            peer = world.afterwards.enter_context(listener.accept()[0])
            info = json.dumps({"nonce": nonce, "max_payload": MIB})
            peer.sendall(f"INFO {info}\r\n".encode())
            with peer.makefile("rb") as lines:
                if nonce == unlucky:
                    with contextlib.suppress(ConnectionResetError):
                        assert lines.readline() == b""
                    continue
                hello = json.loads(lines.readline().removeprefix(b"CONNECT "))
                assert hello["sig"] == base64url(user.sign(nonce))
                assert lines.readline() == b"PING\r\n"
            peer.sendall(b"PONG\r\n")
        probe.answer()


def test_a_new_creds_file_needs_no_restart(world, probe):
    first, second = Operator(world.path), Operator(world.path)
    node = Node(world, first.settings)
    path = world.path / "user.creds"
    path.write_text(first.creds())
    probe.connect(node.address, creds=path)
    node.start(second.settings)
    wait_for(lambda: REFUSED in probe.log(), "a refusal")
    path.write_text(second.creds())
    await_node(probe, node)

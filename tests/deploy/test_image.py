"""The container image: a fleet that sends to it, its entrypoint and its health check."""

import collections
import os
import re
import shutil
import signal
import stat

import pytest

import bundle
import scenarios
from containers import VOLUME, BuildahContainer, Container
from harness import wait_for
from pki import TOKENS, Authority, write_tokens

pytestmark = pytest.mark.root

LISTENING = "listening on"
ROLES = ["ingest", "read", "admin"]
HOSTS = ["web1", "web2"]
EVENTS = 1000


def make_secrets(host, **files):
    """A directory for /secrets, which the image's user can read."""
    directory = host.path / "secrets"
    directory.mkdir(exist_ok=True)
    for name, source in files.items():
        shutil.copy(source, directory / name)
        os.chown(directory / name, 7717, 7717)
    return directory


@pytest.fixture
def volume(host, image):
    return image.make_volume(host.path / "volume")


class Fleet:
    """The image under buildah on one host, and a collector on each of two others."""

    def __init__(self, network, host, image, volume, authority):
        self.host, self.image, self.volume, self.authority = host, image, volume, authority
        self.url = f"https://{host.address}:7717"
        self.secrets = make_secrets(host, **authority.issue(f"IP:{host.address}"))
        self.start_server()
        self.collectors = [self.add_collector(network.add_host(name)) for name in HOSTS]
        self.rounds = 0

    def start_server(self):
        self.server = BuildahContainer(
            self.host, self.image, {VOLUME: self.volume, "/secrets": self.secrets},
            {"TAILRACE_TLS_CERT": "/secrets/tls_cert", "TAILRACE_TLS_KEY": "/secrets/tls_key"},
        ).await_log("listening on https://0.0.0.0:7717")

    def add_collector(self, host):
        token = shutil.copy(self.volume / "tokens" / "ingest.token", host.path)
        return host.collector(self, host=host.path.name, ca=self.authority.path, token_file=token)

    def record(self):
        self.rounds += 1
        for collector in self.collectors:
            scenarios.run(collector.world, "numbered", 1, EVENTS)

    def stored(self, q):
        return self.collectors[1].world.query(
            q, "--url", self.url, "--ca", self.authority.path,
            "--token-file", self.volume / "tokens" / "read.token")

    def assert_all_is_stored_once(self):
        for collector in self.collectors:
            collector.flush()
        counts = collections.Counter(
            (event["host"], event["attrs"]["n"]) for event in self.stored("name=numbered"))
        assert counts == {(host, n): self.rounds for host in HOSTS for n in range(EVENTS)}
        assert self.stored("kind=loss") == []


@pytest.fixture
def fleet(network, host, image, volume, authority):
    return Fleet(network, host, image, volume, authority)


def test_two_hosts_deliver_over_tls_and_a_restart_keeps_their_events(fleet):
    fleet.record()
    fleet.assert_all_is_stored_once()
    before = fleet.stored("")
    assert os.stat(f"/proc/{fleet.server.pid}").st_uid == 7717
    assert fleet.server.stop() == 0

    fleet.start_server()
    assert fleet.stored("") == before
    fleet.record()
    fleet.assert_all_is_stored_once()


def assert_spools_because_of(collector, cause):
    def has_spooled():
        status = collector.status()
        return (cause in status["link"]["error"] and status["spool"]["frames"] > 0
                and not status["link"]["connected"] and not status["processes"])

    wait_for(has_spooled, f"a spool that waits for the {cause}")
    assert cause in collector.log()
    result = collector.ask("flush", "--timeout=200ms", check=False)
    assert result.returncode == 1 and cause in result.stderr


def test_a_wrong_certificate_is_named_and_collectors_spool_until_it_is_mended(fleet, world):
    assert fleet.server.stop() == 0
    make_secrets(fleet.host, **Authority(world.path, "other").issue(f"IP:{fleet.host.address}"))
    fleet.start_server()
    fleet.record()
    for collector in fleet.collectors:
        assert_spools_because_of(collector, "certificate")
    with pytest.raises(AssertionError, match="certificate"):
        fleet.stored("")

    make_secrets(fleet.host, **fleet.authority.issue(f"IP:{fleet.host.address}"))
    os.kill(fleet.server.pid, signal.SIGHUP)
    fleet.assert_all_is_stored_once()


def test_a_wrong_token_is_named_and_its_collector_spools_until_it_is_mended(fleet):
    wrong, right = fleet.collectors
    token = wrong.world.path / "ingest.token"
    wrong.stop()
    token.write_text(TOKENS["ingest"])
    wrong.start()
    fleet.record()
    assert_spools_because_of(wrong, "token")
    right.flush()
    assert {event["host"] for event in fleet.stored("name=numbered")} == {"web2"}

    shutil.copy(fleet.volume / "tokens" / "ingest.token", token)
    fleet.assert_all_is_stored_once()
    assert TOKENS["ingest"] not in wrong.log() + fleet.server.log()


def test_the_image_has_stripped_programs_and_no_build_tools(host, image):
    assert (image.config["User"], list(image.config["Volumes"])) == ("7717:7717", [VOLUME])
    for name in ["bin/tailrace", "lib/libtailrace.so.1", "lib/libtailrace-agent.so"]:
        sections = host.run(["readelf", "--sections", image.inside(f"usr/local/{name}")]).stdout
        assert ".text" in sections and ".symtab" not in sections and ".debug" not in sections
    packages = host.run(["dpkg-query", "--root", image.root, "--show", "--showformat",
                         "${Package}\n"]).stdout.split()
    tools = ("gcc", "cmake", "nodejs", "npm")
    assert [name for name in packages if name.endswith("-dev") or name in tools] == []
    assert list(image.root.rglob("node_modules")) == []
    assert image.inside("etc/ssl/certs/ca-certificates.crt").stat().st_size > 0


def test_the_image_serves_the_dashboard_that_debians_own_node_built(host, image, volume):
    assert re.search(r"dashboard is included, built with Node 18\.", image.build_log)
    Container(host, image, volumes={VOLUME: volume}).await_log(LISTENING)
    bundle.check(lambda curl: host.run(curl).stdout, "http://127.0.0.1:7717")


def test_the_image_profiles_its_example_and_can_reach_debuginfod(host, image, volume):
    script = ("cd; tailrace run --type contention -o waits.folded -- "
              "timeout 3 indexer /usr/share/doc 100; cat waits.folded")
    container = Container(host, image, entrypoint=["sh", "-c", f"export TMPDIR=~; {script}"],
                          volumes={VOLUME: volume})
    assert container.wait() == 0 and ";merge" in container.log()
    assert list(image.root.glob("usr/lib/*/libdebuginfod.so.1"))


def test_the_first_start_makes_private_tokens_and_later_ones_keep_them(host, image, volume):
    server = Container(host, image, volumes={VOLUME: volume}).await_log(LISTENING)
    assert f"Made tokens for the roles ingest, read and admin in {VOLUME}/tokens" in server.log()
    tokens = {role: (volume / "tokens" / f"{role}.token").read_text().strip() for role in ROLES}
    assert len(set(tokens.values())) == 3 and {len(token) for token in tokens.values()} == {48}
    hint = server.log().split("docker exec CONTAINER ")[1].splitlines()[0]
    assert server.execute(*hint.split()).stdout.strip() == tokens["read"]
    assert server.stop() == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in volume.rglob("*")} == {0o600, 0o700}

    again = Container(host, image, volumes={VOLUME: volume}).await_log(LISTENING)
    assert "Using the tokens" in again.log()
    url = "http://127.0.0.1:7717/api/v1/hosts"
    assert host.fetch(url) == 401
    assert [host.fetch(url, "--oauth2-bearer", tokens[role]) for role in ROLES] == [403, 200, 200]
    assert not any(token in server.log() + again.log() for token in tokens.values())


@pytest.mark.parametrize("arguments, env, config, makes_tokens", [
    (["--keep-for", "1d"], {}, "", True),
    (["up"], {}, "", True),
    (["server", "--no-auth=false"], {"TAILRACE_NO_AUTH": "1"}, "", True),
    (["server"], {"TAILRACE_TOKENS": " \r"}, "", True),
    (["server"], {}, "# tokens = tokens\nno-auth = no\n[collector]\ntokens = tokens\n", True),
    (["--no-auth"], {}, "", False),
    (["server"], {"TAILRACE_NO_AUTH": "Yes\r"}, "", False),
    (["server", "--tokens", "/secrets/tokens"], {}, "", False),
    (["--tokens=/secrets/tokens"], {}, "", False),
    (["server"], {"TAILRACE_TOKENS": "/secrets/tokens"}, "", False),
    (["server"], {}, "\ufeffTokens = tokens\r\n", False),
    (["up"], {}, "[Server]\r\n  no_auth = \"on\"  ; behind a proxy\r\n", False),
])
def test_tokens_are_made_only_if_nothing_is_said_of_access(host, image, volume, arguments, env,
                                                           config, makes_tokens):
    secrets = make_secrets(host, tokens=write_tokens(host.path / "tokens"))
    (secrets / "tailrace.ini").write_text(config)
    server = Container(host, image, arguments, volumes={VOLUME: volume, "/secrets": secrets},
                       env={"TAILRACE_CONFIG": "/secrets/tailrace.ini", **env})
    assert server.await_log(LISTENING).is_healthy()
    assert (volume / "tokens").exists() == makes_tokens


def test_a_volume_that_it_cannot_write_is_named(host, image, volume):
    os.chown(volume, 0, 0)
    server = Container(host, image, volumes={VOLUME: volume})
    assert server.wait() == 1 and "Let user 7717 write to the volume" in server.log()


@pytest.mark.parametrize("arguments, status, words", [
    (["--version"], 0, "tailrace 0."),
    (["server", "--help"], 0, "--keep-for"),
    (["tail"], 1, "127.0.0.1:7717"),
    (["sever"], 2, "did you mean 'server'"),
])
def test_other_commands_pass_through_the_entrypoint(host, image, volume, arguments, status, words):
    container = Container(host, image, arguments, volumes={VOLUME: volume})
    assert container.wait() == status and words in container.log()
    assert list(volume.iterdir()) == []


def test_as_process_1_it_reloads_on_sighup_and_stops_on_sigterm(host, image, volume):
    server = Container(host, image, volumes={VOLUME: volume}).await_log(LISTENING)
    assert server.execute("cat", "/proc/1/comm").stdout == "tailrace\n"
    (volume / "tokens" / "tokens").write_text(f"read {TOKENS['read']}\n")
    os.kill(server.pid, signal.SIGHUP)
    wait_for(lambda: host.fetch("http://127.0.0.1:7717/api/v1/hosts", "--oauth2-bearer",
                                TOKENS["read"]) == 200, "the new token")
    assert server.stop() == 0 and "stopping on SIGTERM" in server.log()


TLS_FLAGS = ["--tls-cert", "/secrets/tls_cert", "--tls-key=/secrets/tls_key"]


@pytest.mark.parametrize("arguments, init", [
    ([], False),
    (["server", "--listen", "[::]:8443", *TLS_FLAGS], False),
    (["--listen=192.0.2.1:8443", *TLS_FLAGS], True),
    (["server", "--listen=[::1]:8080"], False),
    (["collector", "--run-dir", "/dev/shm/other"], False),
])
def test_the_health_check_tells_whether_it_answers(host, image, volume, authority, arguments, init):
    secrets = make_secrets(host, **authority.issue("DNS:traces.example.com"))
    container = Container(host, image, arguments, init=init,
                          volumes={VOLUME: volume, "/secrets": secrets})
    assert container.await_log("listening on|collecting from").is_healthy()
    assert "handshake" not in container.log()
    # Cut off from the port and from the socket.
    container.execute("rm", "-f", "/dev/shm/other/collector.sock")
    assert not container.is_healthy(prefix=["unshare", "--net"])

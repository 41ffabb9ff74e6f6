"""Whole servers, with TLS to both sides and no more rights than the docs ask for."""

import re
import secrets

from harness import ROOT, Server, wait_for
from jetstream import Nats
from seaweed import BUCKET, SECRET_KEY

PASSWORD = "s3cret-9f1c04d2"


def documented_permissions():
    return re.search(r"(?ms)^permissions: \{.*?^\}", (ROOT / "docs/security.md").read_text())[0]


def test_the_documented_permissions_are_enough(world, authority, s3, chance):
    issued, own = authority.issue(), authority.issue()
    nats = world.afterwards.enter_context(Nats(world.path, 1, f"""
        tls {{ cert_file: "{issued['tls_cert']}", key_file: "{issued['tls_key']}"
               ca_file: "{authority.path}", verify: true }}
        authorization {{ users: [{{ user: alice, password: "{PASSWORD}"
                                    {documented_permissions()} }}] }}"""))
    [node] = nats.nodes
    prefix = f"a{secrets.token_hex(4)}"
    world.afterwards.callback(lambda: s3.delete(*s3.objects(prefix)))
    world.env.update(s3.env, AWS_CA_BUNDLE=str(s3.authority.path),
                     TAILRACE_NATS=f"tls://alice:{PASSWORD}@127.0.0.1:{node.port}")

    def start(name):
        return Server(world, "server", {"data": world.path / name, "listen": "127.0.0.1:0"}).start(
            s3=f"https://127.0.0.1:{s3.tls_port}/{BUCKET}/{prefix}", replicas=1, partitions=1,
            roll_every="1s", nats_ca=authority.path, nats_cert=own["tls_cert"],
            nats_key=own["tls_key"])

    first = start("first")
    # Enough for JetStream's flow control to ask for an answer.
    texts = [chance.randbytes(2000).hex() for _ in range(2000)]
    events = [{"name": "big", "attrs": {"text": text}} for text in texts]
    first.import_events(events[:10])
    collector = world.collector(first)
    collector.emit(events[10:])
    collector.flush()
    assert node.monitor("varz")["in_bytes"] > 3000000
    wait_for(lambda: node.monitor("jsz")["bytes"] < 100000, "the stream to be trimmed")
    second = start("second")
    assert sorted(event["attrs"]["text"] for event in second.events("name=big")) == sorted(texts)
    collector.stop()
    pages = b"".join(second.request(path)[1] for path in ["/metrics", "/readyz"]).decode()
    for server in [first, second]:
        server.stop()
        assert "NATS" not in server.log()
        for secret in [PASSWORD, SECRET_KEY]:
            assert secret not in server.log() + pages
    assert "Violation" not in node.log()


def test_a_server_that_is_refused_exits_with_the_cause(world, nats, s3):
    name = f"t{secrets.token_hex(4)}"
    world.afterwards.callback(nats.delete_stream, f"KV_{name}")
    for url, env, cause in [(nats.urls.replace("nats:", "tls:"), s3.env, "it has no TLS"),
                            (nats.urls, {**s3.env, "AWS_SECRET_ACCESS_KEY": PASSWORD},
                             "SignatureDoesNotMatch")]:
        result = world.tailrace("server", "--listen", "127.0.0.1:0", "--cluster", name, "--nats",
                                url, "--s3", s3.url(name), env=env, check=False)
        assert result.returncode == 2 and cause in result.stderr, result.stderr
        assert PASSWORD not in result.stderr

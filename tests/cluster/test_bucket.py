"""The bucket against a real S3."""

import secrets
import signal

import pytest

from probe import (BUSY, INVALID, LIMIT, MIB, NOT_FOUND, digest, fails,  # noqa: F401
                   probes_fixture)
from relay import Relay
from seaweed import BUCKET


@pytest.fixture
def prefix(s3):
    name = f"b{secrets.token_hex(4)}"
    yield name
    s3.delete(*s3.objects(name))


@pytest.fixture
def probe(probes, s3, prefix):
    probe = probes(**s3.env)
    probe.bucket(s3.url(prefix))
    return probe


def test_what_is_put_is_there_until_it_is_deleted(s3, prefix, probe):
    probe.check()
    assert s3.objects(prefix) == {}
    probe.put("a/b.seg", "0123456789")
    probe.put("empty", "")
    assert s3.get(f"{prefix}/a/b.seg") == b"0123456789"
    assert probe.get_all("a/b.seg", 10) == digest(b"0123456789")
    assert probe.get_all("empty", 10) == digest(b"")
    fails(LIMIT, "larger", probe.get_all, "a/b.seg", 9)
    for offset, size in [(0, 10), (0, 1), (9, 1), (3, 4), (5, 0)]:
        assert probe.get("a/b.seg", offset, size) == digest(b"0123456789"[offset:offset + size])
    for offset, size in [(0, 11), (9, 2), (10, 1), (500, 1)]:
        fails(NOT_FOUND, "a/b.seg' in S3", probe.get, "a/b.seg", offset, size)
    for _ in range(2):
        probe.delete("a/b.seg")
    assert s3.objects(prefix) == {f"{prefix}/empty": 0}
    fails(NOT_FOUND, "NoSuchKey", probe.get, "a/b.seg", 0, 1)
    fails(NOT_FOUND, "NoSuchKey", probe.get_all, "a/b.seg", 10)


def test_the_start_of_a_file_is_put(world, s3, prefix, probe, chance):
    content = chance.randbytes(20 * MIB)
    path = world.path / "file"
    path.write_bytes(content)
    probe.put_file("large", path, len(content) - 7)
    assert s3.get(f"{prefix}/large") == content[:-7]
    assert probe.get("large", 3 * MIB + 1, 9 * MIB) == digest(content[3 * MIB + 1:12 * MIB + 1])
    with pytest.raises(Exception, match="ends early"):
        probe.put_file("short", path, len(content) + 1)
    assert probe.list("") == ["large"]
    assert probe.metric("s3_written_bytes_total") == len(content) - 7


@pytest.mark.parametrize("typed, meant", [
    ("/", ""), ("//a//b//", "/a/b"), ("/a b", "/a b"), ("/a%20b+c", "/a b+c"),
    ("/é日本", "/é日本"), ("/k=v&l;m,n", "/k=v&l;m,n"), ("/<'\"$@:!*()~>", "/<'\"$@:!*()~>"),
    ("/100%25%3F%23", "/100%?#"), ("/%2541", "/%41")])
def test_a_prefix_may_have_odd_characters(s3, prefix, probe, typed, meant):
    assert probe.bucket(s3.url(prefix + typed)) == [f"{BUCKET}/{prefix}{meant}"]
    probe.check()
    probe.put("x/1", "text")
    assert s3.objects(prefix) == {f"{prefix}{meant}/x/1": 4}
    assert probe.list("x/") == ["x/1"]
    assert probe.get("x/1", 1, 2) == digest(b"ex")
    probe.delete("x/1")
    assert s3.objects(prefix) == {}


def test_a_listing_goes_past_one_page_and_keeps_to_its_prefix(s3, prefix, probe):
    keys = [f"p/{number % 3}/{number}.seg" for number in range(1003)]
    for key in keys:
        probe.put(key, "")
    probe.put("q", "")
    s3.put(f"{prefix}2/p/1", b"")
    asked = probe.metric("s3_requests_total")
    assert sorted(probe.list("p/")) == sorted(keys)
    assert probe.metric("s3_requests_total") == asked + 2
    assert sorted(probe.list("p/1/99")) == sorted(key for key in keys if key.startswith("p/1/99"))
    assert probe.list("r") == []


@pytest.mark.parametrize("region", ["", "eu-west-1"])
def test_a_missing_bucket_is_made(probes, s3, region):
    probe = probes(**s3.env, AWS_DEFAULT_REGION=region)
    name = f"made-{secrets.token_hex(4)}"
    assert probe.bucket(f"{s3.endpoint}/{name}/") == [name]
    fails(INVALID, "NoSuchBucket", probe.list, "")
    for _ in range(2):
        probe.check()
    probe.put("a", "text")
    assert s3.client.get_object(Bucket=name, Key="a")["Body"].read() == b"text"
    probe.delete("a")
    s3.client.delete_bucket(Bucket=name)


class Spoiler(Relay):
    """Changes the first `good` that a client sends."""

    has_spoiled = False

    def copy(self, source, sink, is_from_client):
        while is_from_client and not self.has_spoiled and (data := source.recv(1 << 16)):
            self.has_spoiled = b"good" in data
            sink.sendall(data.replace(b"good", b"evil"))
        super().copy(source, sink, is_from_client)


def test_an_upload_that_is_changed_on_its_way_is_sent_again(s3, prefix, probe):
    relay = Spoiler([s3.port])
    probe.bucket(s3.url(prefix, relay.port))
    probe.put("a", "good")
    assert s3.get(f"{prefix}/a") == b"good"
    assert probe.metric("s3_failures_total") == 1
    relay.close()


def test_one_connection_serves_until_it_is_lost(s3, prefix, probe):
    relay = Relay([s3.port])
    probe.bucket(s3.url(prefix, relay.port))
    probe.check()
    probe.put("a", "text")
    fails(NOT_FOUND, "NoSuchKey", probe.get, "b", 0, 1)
    assert probe.get("a", 0, 4) == digest(b"text")
    assert next(relay.turns) == 1
    relay.refuse()
    fails(BUSY, f"in S3 at http://127.0.0.1:{relay.port}: Failed to connect", probe.get, "a", 0, 4)
    relay.mend()
    probe.put("a", "more")
    assert probe.get("a", 0, 4) == digest(b"more")
    relay.close()


def test_cancelling_ends_a_request_and_all_later_ones(s3, prefix, probe):
    relay = Relay([s3.port])
    probe.bucket(s3.url(prefix, relay.port))
    sprung = relay.silence_at(rb"GET ")
    probe.send("get_until_signal", "a", 10)
    assert sprung.wait(60)
    probe.process.send_signal(signal.SIGUSR1)
    fails(BUSY, "stopping", probe.answer)
    relay.mend()
    fails(BUSY, "stopping", probe.put, "a", "text")
    fails(BUSY, "stopping", probe.list, "")
    relay.close()

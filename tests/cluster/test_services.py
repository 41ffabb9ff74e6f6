"""The other tests prove little unless NATS replicates, S3 checks signatures and a cut cuts."""

import urllib.error
import urllib.request

import pytest

from relay import Relay
from seaweed import BUCKET


def test_s3_refuses_a_request_that_is_not_signed(s3):
    s3.put("signed/a", b"text")
    assert s3.objects("signed/") == {"signed/a": 4}
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{s3.endpoint}/{BUCKET}/signed/a")
    s3.delete("signed/a")
    assert s3.objects("signed/") == {}


def test_a_stream_is_on_three_nodes(nats):
    nats.api("STREAM.CREATE.KV_plain", name="KV_plain", subjects=["$KV.plain.>"], num_replicas=3)
    leader = nats.leader("KV_plain")
    followers = [replica["name"] for replica in nats.stream("KV_plain")["cluster"]["replicas"]]
    assert sorted([leader.name, *followers]) == [node.name for node in nats.nodes]
    assert nats.publish("$KV.plain.a.b", b"text")["seq"] == 1
    assert nats.keys("plain") == ["a.b"]
    assert [nats.value("plain", key) for key in ("a.b", "c")] == [b"text", None]
    nats.delete_stream("KV_plain")


def test_a_relay_is_refusing_or_silent_until_it_is_mended(nats):
    relay = Relay([nats.meta_leader().monitor_port])
    url = f"http://127.0.0.1:{relay.port}/varz"
    relay.refuse()
    with pytest.raises(urllib.error.URLError, match="refused"):
        urllib.request.urlopen(url)
    relay.mend()
    sprung = relay.silence_at(rb"GET /varz")
    with pytest.raises(TimeoutError):
        urllib.request.urlopen(url, timeout=0.3)
    assert sprung.wait(60)
    relay.mend()
    assert urllib.request.urlopen(url).status == 200
    relay.close()

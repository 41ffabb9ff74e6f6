"""How a server gets into a real S3, and what it says when it cannot."""

import pytest

from pki import Authority
from probe import BUSY, INVALID, digest, fails, probes_fixture  # noqa: F401
from seaweed import ACCESS_KEY, BUCKET, SECRET_KEY

ID, SECRET = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"


def use(probe, url):
    probe.bucket(url)
    probe.check()
    probe.put("a", "text")
    assert probe.get("a", 0, 4) == digest(b"text")
    probe.delete("a")


def test_keys_from_a_file_saved_with_crlf_work(probes, s3):
    use(probes(**{ID: f"{ACCESS_KEY}\r", SECRET: f" {SECRET_KEY}\r\n", "AWS_REGION": "auto\r",
                  "AWS_SESSION_TOKEN": "\r"}), s3.url("access"))


@pytest.mark.parametrize("change, cause", [
    ({SECRET: SECRET_KEY + "x"}, "403 SignatureDoesNotMatch.*check the keys in AWS_"),
    ({ID: "AKIAUNKNOWN"}, "403 InvalidAccessKeyId"),
    ({ID: "", SECRET: ""}, f"403 AccessDenied.*set {ID}"),
    ({ID: "reader", SECRET: SECRET_KEY}, "cannot write .*403 AccessDenied"),
    ({"AWS_SESSION_TOKEN": SECRET_KEY[::-1]}, "it answered 40[03]"),
    ({SECRET: ""}, f"both {ID} and {SECRET}"),
    ({ID: ""}, f"both {ID} and {SECRET}"),
    ({ID: f'"{ACCESS_KEY}"'}, f"{ID} has a quote"),
    ({"AWS_SESSION_TOKEN": "two\nlines"}, "AWS_SESSION_TOKEN has"),
    ({"AWS_REGION": "EU (Ireland)"}, "AWS_REGION is .* not a region"),
    ({"AWS_CA_BUNDLE": "/none"}, "AWS_CA_BUNDLE '/none': No such file")])
def test_wrong_settings_are_told_at_the_first_try(probes, s3, change, cause):
    probe = probes(**{**s3.env, **change})
    said = fails(INVALID, cause, use, probe, s3.url("access")) + probe.log()
    assert SECRET_KEY not in said and SECRET_KEY[::-1] not in said


def test_a_bucket_that_cannot_be_made_is_told(probes, s3):
    fails(INVALID, "no bucket 'absent', and cannot make it.*AccessDenied", use,
          probes(**{ID: "reader", SECRET: SECRET_KEY}), f"{s3.endpoint}/absent")


def test_tls_verifies_the_certificate_and_its_name(world, probes, s3):
    url = f"https://127.0.0.1:{s3.tls_port}/{BUCKET}/access"
    probe = probes(**s3.env, AWS_CA_BUNDLE=s3.authority.path)
    use(probe, url)
    fails(INVALID, "no alternative certificate subject name", use, probe,
          url.replace("127.0.0.1", "localhost"))
    fails(INVALID, "answered 400", use, probe, url.replace("https", "http"))
    fails(BUSY, "wrong version number", use, probe, s3.url("access").replace("http", "https"))
    for bundle in ["", Authority(world.path).path, s3.authority.key]:
        doubter = probes(**s3.env, AWS_CA_BUNDLE=bundle)
        fails(INVALID, "certificate.*AWS_CA_BUNDLE", use, doubter, url)


def test_loopback_is_not_reached_through_a_proxy(probes, s3):
    probe = probes(**s3.env, http_proxy="http://127.0.0.1:1", no_proxy="", NO_PROXY="")
    use(probe, s3.url("access"))

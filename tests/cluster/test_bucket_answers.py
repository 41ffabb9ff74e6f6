"""What AWS and proxies may answer and SeaweedFS does not, from a script."""

import base64
import hashlib
import http.server
import re
import threading
import urllib.parse

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest

from probe import BUSY, INVALID, MIB, digest, fails, probes_fixture  # noqa: F401

KEYS = {"AWS_ACCESS_KEY_ID": "ASIAEXAMPLE", "AWS_SECRET_ACCESS_KEY": "se/cr+et:9f1c04d27be5",
        "AWS_SESSION_TOKEN": "to/k+en" * 200 + "==", "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "us-west-2"}
SILENCE = None
DONE = (200, b"")


def error(status, code, message="", more=""):
    return status, (f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code>'
                    f"<Message>{message}</Message>{more}</Error>").encode()


def listing(keys, token=None):
    entries = "".join(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>" for key in keys)
    more = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    return 200, ('<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
                 f"<IsTruncated>{'false' if token is None else 'true'}</IsTruncated>"
                 f"{entries}{more}</ListBucketResult>").encode()


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        step = self.server.script.pop(0)
        if step is not SILENCE:
            status, body, headers = (*step, {})[:3]
            self.send_response(status)
            for name, value in {"Content-Length": len(body), "Connection": "close",
                                **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        if step is SILENCE or "Stall" in headers:
            self.rfile.read(1)
        self.close_connection = True

    protocol_version = "HTTP/1.1"
    do_GET = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


class Endpoint(http.server.ThreadingHTTPServer):
    def __init__(self, probe, path="bucket/p"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.probe = probe
        self.play()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        probe.bucket(f"http://127.0.0.1:{self.server_port}/{path}")

    def play(self, *script):
        """Each step is (status, body[, headers]) or SILENCE. Returns the probe."""
        self.script = list(script)
        self.requests = []
        return self.probe

    def handle_error(self, *_):
        """The client hangs up on some answers."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def endpoint(probes):
    with Endpoint(probes(**KEYS)) as endpoint:
        yield endpoint


def signature_by_botocore(request):
    """From the path and the query as they are meant, not as they were spelled."""
    names = re.search(r"SignedHeaders=([^,]+)", request.headers["Authorization"])[1].split(";")
    assert {"host", *(name.lower() for name in request.headers
                      if name.lower().startswith("x-amz-"))} <= set(names)
    path, _, query = request.path.partition("?")
    again = botocore.awsrequest.AWSRequest(
        request.command, f"http://{request.headers['Host']}"
        + urllib.parse.quote(urllib.parse.unquote(path), safe="/~"),
        {name: request.headers[name] for name in names},
        params=dict(urllib.parse.parse_qsl(query, keep_blank_values=True)))
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = botocore.auth.S3SigV4Auth(
        botocore.credentials.Credentials("", KEYS["AWS_SECRET_ACCESS_KEY"]), "s3", "eu-west-1")
    return signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)


def test_each_request_is_signed_as_the_sdk_of_aws_would(probes):
    with Endpoint(probes(**KEYS), "bucket/a b+é&~") as endpoint:
        probe = endpoint.play(error(404, "NoSuchBucket"), DONE, DONE, DONE, (204, b""), DONE,
                              (200, b"text"), listing([], "1/a+b= &amp;"), listing([]))
        probe.check()
        probe.put("a/b.seg", "text")
        probe.get("a/b.seg", 1, 2)
        probe.list("a/")
    assert not endpoint.script
    assert b"<LocationConstraint>eu-west-1<" in endpoint.requests[1].body
    assert "continuation-token=1%2Fa%2Bb%3D%20%26&" in endpoint.requests[-1].path
    for request in endpoint.requests:
        assert request.headers["Authorization"].endswith(f"={signature_by_botocore(request)}")
        assert request.headers["x-amz-security-token"] == KEYS["AWS_SESSION_TOKEN"]
        assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
        if request.command == "PUT":
            assert (base64.b64decode(request.headers["Content-MD5"])
                    == hashlib.md5(request.body).digest())


def test_without_keys_nothing_is_signed_and_the_first_region_is_not_named(probes):
    with Endpoint(probes(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")) as endpoint:
        endpoint.play(error(404, "NoSuchBucket"), error(409, "BucketAlreadyOwnedByYou"), DONE,
                      error(404, "NoSuchKey"), (204, b"")).check()
    assert endpoint.requests[1].body == b""
    assert [request.headers["Authorization"] for request in endpoint.requests] == [None] * 5


def test_a_range_is_taken_from_the_whole_but_never_from_another_range(endpoint, chance):
    content = chance.randbytes(2 * MIB)
    for offset, size in [(0, 5), (MIB - 3, 600000), (2 * MIB - 1, 1)]:
        assert (endpoint.play((200, content)).get("a", offset, size)
                == digest(content[offset:offset + size]))
    other = (206, b"0123", {"Content-Range": "bytes 0-3/100"})
    fails(BUSY, "another range", endpoint.play(*[other] * 4).get, "a", 10, 4)
    longer = (206, b"01234", {"Content-Range": "bytes 0-4/100"})
    fails(BUSY, "larger", endpoint.play(longer).get, "a", 0, 4)


def test_what_may_pass_is_tried_again_from_its_start(endpoint):
    endpoint.play(error(503, "SlowDown"), error(400, "RequestTimeout"), (429, b""),
                  DONE).put("a", "text")
    assert [request.body for request in endpoint.requests] == [b"text"] * 4
    cut = (200, b"te", {"Content-Length": 4})
    assert endpoint.play(cut, (200, b"text")).get_all("a", 10) == digest(b"text")
    probe = endpoint.play(*[error(500, "InternalError", "Try again.")] * 5)
    fails(BUSY, "answered 500 InternalError: Try again$", probe.delete, "a")
    assert len(endpoint.requests) == 4


def test_another_region_is_named_and_not_followed(endpoint):
    elsewhere = {"Location": f"http://127.0.0.1:{endpoint.server_port}/elsewhere"}
    for answer, advice in [
            ((*error(301, "PermanentRedirect"), {"x-amz-bucket-region": "ap-south-1"}),
             "AWS_REGION.* ap-south-1"),
            (error(400, "AuthorizationHeaderMalformed", more="<Region>ap-south-1</Region>"),
             "AWS_REGION.* ap-south-1"),
            ((307, b"", elsewhere), "no redirect is followed")]:
        fails(INVALID, advice, endpoint.play(answer, DONE).check)
        assert len(endpoint.requests) == 1


def test_a_refusal_is_quoted_as_text_and_without_secrets(endpoint):
    token = KEYS["AWS_SESSION_TOKEN"]
    answer = error(400, "ExpiredToken", f"{token}\nhas expired", f"<Token-0>{token}</Token-0>")
    fails(INVALID, r"400 ExpiredToken: \*\*\*\\nhas expired$", endpoint.play(answer).check)
    fails(INVALID, "answered 403; check the keys", endpoint.play((403, b"\xff" * MIB)).check)


def test_a_proxy_without_a_route_does_not_mean_that_an_object_is_gone(endpoint):
    fails(BUSY, "answered 404", endpoint.play((404, b"no route")).get, "a", 0, 1)
    fails(BUSY, "answered 404", endpoint.play((404, b"no route")).delete, "a")


def test_a_part_of_a_listing_is_never_taken_for_the_whole(endpoint):
    assert endpoint.play(listing([], "1"), listing(["p/a"], "2"), listing(["p/b"])).list("") == [
        "a", "b"]
    for script, code, cause in [([(200, b"<html><p>Welcome</p></html>")], INVALID, "no listing"),
                                ([(200, listing(["p/a"])[1][:-5])], INVALID, "no listing"),
                                ([listing(["p/a"], "")], BUSY, "breaks off"),
                                ([listing(["p/a"], "1")] * 2, BUSY, "breaks off"),
                                ([listing(["q"])], BUSY, "not asked for")]:
        fails(code, cause, endpoint.play(*script).list, "")


def test_silence_and_a_stall_end_in_a_failure(probes):
    stall = (200, b"te", {"Content-Length": 4, "Stall": "yes"})
    with (Endpoint(probes()) as silent, Endpoint(probes()) as stalled,
          Endpoint(probes()) as recovering):
        silent.play(SILENCE).send("put", "a", "text")
        stalled.play(stall, stall).send("get_all", "a", 10)
        assert recovering.play(SILENCE, (200, b"text")).get_all("a", 10) == digest(b"text")
        fails(BUSY, "it does not answer", silent.probe.answer)
        fails(BUSY, "it does not answer", stalled.probe.answer)

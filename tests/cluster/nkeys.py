"""NATS's keys, and the JWTs that an operator hands out."""

import base64
import binascii
import json
import secrets
import time

from pki import openssl

# An Ed25519 key in PKCS #8 is this and the seed.
KEY_START = bytes.fromhex("302e020100300506032b657004220420")


def with_checksum(raw):
    checksum = binascii.crc_hqx(raw, 0).to_bytes(2, "little")
    return base64.b32encode(raw + checksum).decode().strip("=")


def base64url(raw):
    return base64.urlsafe_b64encode(raw).decode().strip("=")


class Key:
    """`kind` is O for an operator, A for an account and U for a user."""

    def __init__(self, directory, kind, raw=None):
        raw = raw or secrets.token_bytes(32)
        code = ord(kind) - ord("A")
        self.path = directory / f"{secrets.token_hex(4)}.der"
        self.path.write_bytes(KEY_START + raw)
        public = openssl("pkey", "-inform", "DER", "-in", self.path, "-pubout", "-outform", "DER")
        self.public = with_checksum(bytes([code << 3]) + public[-32:])
        letters = (ord("S") - ord("A")) << 11 | code << 6
        self.seed = with_checksum(letters.to_bytes(2, "big") + raw)

    def sign(self, text):
        self.path.with_suffix(".text").write_text(text)
        return openssl("pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.path,
                       "-in", self.path.with_suffix(".text"))

    def issue(self, subject, kind, **nats):
        claims = {"jti": secrets.token_hex(8), "iat": int(time.time()), "iss": self.public,
                  "sub": subject.public, "name": kind, "nats": {"type": kind, "version": 2, **nats}}
        text = ".".join(base64url(json.dumps(part).encode())
                        for part in [{"typ": "JWT", "alg": "ed25519-nkey"}, claims])
        return f"{text}.{base64url(self.sign(text))}"


class Operator:
    """With one account. `settings` makes a nats-server trust it."""

    NO_LIMITS = {"subs": -1, "data": -1, "payload": -1}

    def __init__(self, directory):
        self.directory = directory
        own = Key(directory, "O")
        self.account = Key(directory, "A")
        account_jwt = own.issue(self.account, "account",
                                limits={**self.NO_LIMITS, "conn": -1, "wildcards": True})
        self.settings = (f"operator: {own.issue(own, 'operator')}\nresolver: MEMORY\n"
                         f"resolver_preload: {{ {self.account.public}: {account_jwt} }}")

    def creds(self):
        """The text of a new user's file."""
        user = Key(self.directory, "U")
        jwt = self.account.issue(user, "user", **self.NO_LIMITS)
        return (f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n"
                "************************* IMPORTANT *************************\nKeep it secret.\n\n"
                f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n")

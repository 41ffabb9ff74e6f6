"""Certificates and tokens for the tests, made with the openssl command."""

import ssl
import subprocess

TOKENS = {role: f"{role}-9f1c04d27be5a6384d" for role in ("ingest", "read", "admin")}


def write_tokens(path, tokens=TOKENS):
    path.write_text("".join(f"{role} {token}\n" for role, token in tokens.items()))
    path.chmod(0o600)
    return path


def openssl(*arguments, **keywords):
    return subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True,
                          **keywords).stdout


class Authority:
    """`path` is its own certificate, for --ca."""

    NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")

    def __init__(self, directory, name="ca"):
        self.path = directory / f"{name}.pem"
        self.key = directory / f"{name}.key"
        self.issued = 0
        openssl("req", "-x509", *self.NEW_KEY, "-subj", f"/CN={name}", "-days", 2,
                "-keyout", self.key, "-out", self.path)

    def issue(self, names="IP:127.0.0.1,DNS:localhost", days=2):
        """Returns the server's options. A negative number of days makes an expired one."""
        self.issued += 1
        certificate = self.path.with_suffix(f".{self.issued}.pem")
        key = certificate.with_suffix(".key")
        request = openssl("req", "-new", *self.NEW_KEY, "-subj", "/O=tests", "-keyout", key,
                          "-addext", f"subjectAltName={names}")
        openssl("x509", "-req", "-CA", self.path, "-CAkey", self.key, "-days", days,
                "-copy_extensions", "copy", "-out", certificate, input=request)
        return {"tls_cert": certificate, "tls_key": key}

    def context(self):
        return ssl.create_default_context(cafile=self.path)

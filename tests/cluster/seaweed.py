"""A real S3, which checks signatures: SeaweedFS in one process."""

import contextlib
import json
import os
import pathlib
import shutil

import botocore.config
import botocore.exceptions
import botocore.session

from harness import ROOT, wait_for
from ports import free_port
from services import Healing, Service
from skips import missing

BUCKET = "tests"
ACCESS_KEY = "AKIATAILRACETESTS000"
SECRET_KEY = "only/for+the/tests/5c1d0e7a9b3f4c6d8e2a1b"


class Seaweed(Service, Healing):
    """`tls` is what Authority.issue() returns, and adds `tls_port`. `identities` are more of
    SeaweedFS's, beside the one that may do everything. `client` is botocore's."""

    def __init__(self, path, tls=None, identities=()):
        program = shutil.which("weed", path=f"{ROOT}/build/seaweedfs/bin:{os.environ['PATH']}")
        if program is None:
            missing("SeaweedFS; tests/run takes conda-forge's if micromamba is there")
        self.ports = {f"{part}.port{kind}": free_port()
                      for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")}
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        settings = {**self.ports, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": path,
                    "master.telemetry": "false", "master.volumeSizeLimitMB": 256,
                    "master.peers": "none",
                    "volume.max": 200, "volume.minFreeSpace": 0, "filer": "true", "s3": "true",
                    "s3.config": path / "s3.json", "s3.port.iceberg": 0}
        if tls is not None:
            self.tls_port = free_port()
            settings.update({"s3.port.https": self.tls_port, "s3.cert.file": tls["tls_cert"],
                             "s3.key.file": tls["tls_key"]})
        super().__init__(path, [program, "server",
                                *(f"-{name}={value}" for name, value in settings.items())])
        admin = {"name": "tests", "actions": ["Admin", "Read", "Write", "List"],
                 "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]}
        (path / "s3.json").write_text(json.dumps({"identities": [admin, *identities]}))
        (path / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")
        self.env = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        self.client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=self.endpoint, aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY, config=botocore.config.Config(
                proxies={}, retries={"max_attempts": 0}, s3={"addressing_style": "path"}))

    def close(self):
        self.kill()
        # It has no setting for where most of these go.
        for port in self.ports.values():
            for path in pathlib.Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink(missing_ok=True)

    def heal(self):
        """Starts or resumes it."""
        if self.process is None:
            self.launch()
            wait_for(self.takes_objects, "SeaweedFS to start", 120)
        self.resume()

    def takes_objects(self):
        self.check_running()
        with contextlib.suppress(botocore.exceptions.BotoCoreError,
                                 botocore.exceptions.ClientError):
            if BUCKET not in [bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]]:
                self.client.create_bucket(Bucket=BUCKET)
            # It takes the first object at once, and the next only when it has been up for 15 s.
            for _ in range(2):
                self.put("started", b"yes")
            return True
        return False

    def url(self, prefix, port=None):
        """For --s3."""
        return f"http://127.0.0.1:{port or self.port}/{BUCKET}/{prefix}"

    def objects(self, start=""):
        """The size of each, by key."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=start)
        return {entry["Key"]: entry["Size"] for page in pages for entry in page.get("Contents", [])}

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def put(self, key, body):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=body)

    def delete(self, *keys):
        for start in range(0, len(keys), 1000):
            batch = [{"Key": key} for key in keys[start:start + 1000]]
            answer = self.client.delete_objects(Bucket=BUCKET, Delete={"Objects": batch})
            assert not answer.get("Errors"), answer

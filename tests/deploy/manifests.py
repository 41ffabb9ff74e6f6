"""The Kubernetes manifests as kustomize builds them, and the Secrets that they take."""

import shutil

import yaml

from harness import ROOT
from pki import TOKENS
from pods import SERVER_NAME
from storage import S3_KEYS
from tools import conda_program, manual_commands, run

MANIFESTS = ROOT / "deploy" / "kubernetes"


def kustomize(directory):
    return list(yaml.safe_load_all(run(conda_program("kubectl"), "kustomize", directory)))


def copy_with(component, parent):
    """A copy of the manifests, with that component switched on."""
    directory = shutil.copytree(MANIFESTS, parent / "kubernetes")
    path = directory / "kustomization.yaml"
    line = f"components: [{component}]"
    path.write_text(path.read_text().replace(f"# {line}", line))
    return directory


def server_secrets(authority):
    pair = authority.issue(f"DNS:{SERVER_NAME},IP:127.0.0.1")
    return {
        "tailrace-tokens": {"tokens": "".join(f"{r} {t}\n" for r, t in TOKENS.items())},
        "tailrace-tls": {"tls.crt": pair["tls_cert"].read_text(),
                         "tls.key": pair["tls_key"].read_text()},
        "tailrace-ingest": {"ingest.token": TOKENS["ingest"], "ca.crt": authority.path.read_text()},
    }


def cluster_secrets(directory, s3_url):
    """Those that a cluster takes besides. The certificates are from the manual's first command."""
    command = manual_commands("A cluster on Kubernetes").split("\nkubectl")[0]
    run("sh", "-ec", f'secrets=$0\n{command}', directory, cwd=ROOT)
    secrets = {f"tailrace-{name}": {path.name: path.read_text()
                                    for path in (directory / name).iterdir()}
               for name in ["nats-node", "nats-client"]}
    return {**secrets, "tailrace-s3": {"TAILRACE_S3": s3_url, "AWS_REGION": "eu-west-1", **S3_KEYS}}

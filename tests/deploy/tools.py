"""The programs that the deployment tests lean on."""

import pathlib
import re
import shutil
import subprocess

from harness import ROOT
from skips import missing

BUILD_PATIENCE_S = 1800
# Debian 12's are too old for sidecars, and for the compose file.
CONDA_PACKAGES = ["docker-compose", "etcd", "kubernetes-client>=1.29", "kubernetes-server>=1.29"]
CONDA_PREFIX = ROOT / "build" / "deploy-tools"


def run(*arguments, **keywords):
    """For what outlives a test. Requires that it succeeds, and returns its output."""
    result = subprocess.run([str(word) for word in arguments], capture_output=True, text=True,
                            stdin=subprocess.DEVNULL, timeout=BUILD_PATIENCE_S, **keywords)
    assert result.returncode == 0, f"{arguments}\n{result.stdout[-6000:]}{result.stderr[-6000:]}"
    return result.stdout


def manual_commands(heading, language="sh"):
    """The first block under that heading of docs/deploy.md."""
    section = (ROOT / "docs" / "deploy.md").read_text().split(f"\n## {heading}\n")[1]
    return section.split(f"```{language}\n")[1].split("```")[0]


def conda_program(name):
    program = CONDA_PREFIX / "bin" / name
    if not program.exists():
        if not shutil.which("micromamba"):
            missing(f"micromamba, to install conda-forge's {name}")
        run("micromamba", "create", "--yes", "--quiet", "--prefix", CONDA_PREFIX,
            "--override-channels", "--channel", "conda-forge", *CONDA_PACKAGES)
    return program


def seaweedfs():
    """The prefix that it is installed in."""
    prefix = ROOT / "build" / "seaweedfs"
    if not prefix.exists():
        missing("SeaweedFS; tests/run takes conda-forge's if micromamba is there")
    return prefix.resolve()


def first_mirror(path):
    return re.search(r"^[a-z]\S+", pathlib.Path(path).read_text(), re.M)[0]


def apt_sources():
    lines = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main",
                "Origin: Debian", "Component: main", "Identifier: Packages")
    # Cloud images name a file of mirrors, which a new root would lack.
    lines = re.sub(r"mirror\+file:(\S+?)/? ", lambda found: first_mirror(found[1]) + " ", lines)
    return sorted(set(lines.splitlines()))


def npm_setting(name):
    """Of this machine's npm. It is empty if there is none."""
    value = run("npm", "config", "get", name).strip()
    return "" if value in ("null", "undefined") else value


def make_debian_root(path):
    """From the mirrors and through the proxies that this machine's apt uses."""
    if not apt_sources():
        run("apt-get", "update")
    proxies = run("apt-config", "dump", "Acquire::http::Proxy", "Acquire::https::Proxy")
    run("mmdebstrap", "--variant=apt", *(f"--aptopt={line}" for line in proxies.splitlines()),
        "--dpkgopt=force-unsafe-io", "bookworm", path, *apt_sources())
    return path

"""What the tests of `attach` and `--attach` share."""

import os
import pathlib
import re
import select
import shutil
import subprocess
import tempfile
import uuid

import pytest

from harness import PATIENCE_S, ROOT, TAILRACE, Collector, flags, wait_for

PROGRAMS = ROOT / "tests" / "system" / "programs"
MS = 1_000_000
# Runs a command with no privilege, whoever runs the tests. Only root's prefix is empty.
PLAIN = (["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0
         else ["env"])
EITHER = pytest.mark.parametrize("prefix", [PLAIN, pytest.param([], marks=pytest.mark.root)],
                                 ids=["by_thread", "by_cpu"])


class Shelf:
    """Programs in a directory that any user can reach, each built once."""

    def __init__(self, path):
        self.path = path
        self.tailrace = shutil.copy(TAILRACE, path)

    def c(self, name, *flags):
        if not (self.path / name).exists():
            subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", "-fomit-frame-pointer", "-pthread", "-w",
                            *flags, PROGRAMS / "attach_subject.c", "-o", self.path / name],
                           check=True, capture_output=True)
        return self.path / name

    def go(self, name, *flags):
        subprocess.run(["go", "build", *flags, "-o", self.path / name,
                        PROGRAMS / "attach_subject.go"], check=True,
                       env={**os.environ, "GOCACHE": str(self.path / "go"), "CGO_ENABLED": "0"})
        return self.path / name

    def named(self, name):
        """The usual subject under another name."""
        if not (self.path / name).exists():
            shutil.copy(self.c("subject"), self.path / name)
        return self.path / name


@pytest.fixture(scope="module", name="shelf")
def shelf_fixture():
    with tempfile.TemporaryDirectory(prefix="tailrace-attach-") as name:
        os.chmod(name, 0o755)
        yield Shelf(pathlib.Path(name))


@pytest.fixture(name="cgroup")
def cgroup_fixture():
    """Makes real cgroups, with no controllers."""
    mounts = [line.split() for line in pathlib.Path("/proc/mounts").read_text().splitlines()]
    root = pathlib.Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"))
    top = root / f"tailrace-test-{os.getpid()}"
    own = re.search(r"^0::/(.*)", pathlib.Path("/proc/self/cgroup").read_text(), re.M)[1]

    def enter(path):
        """The words that run a command there."""
        (top / path).mkdir(parents=True, exist_ok=True)
        return ["sh", "-c", f'echo $$ >{top / path}/cgroup.procs && exec "$@"', "sh"]

    yield enter
    for directory, _, _ in os.walk(top, topdown=False):
        for pid in pathlib.Path(directory, "cgroup.procs").read_text().split():
            (root / own / "cgroup.procs").write_text(pid)
        os.rmdir(directory)


class Subject:
    """attach_subject.c, or a program that answers as it does."""

    def __init__(self, world, *command, env=None):
        self.process = world.spawn(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   text=True)
        self.pid = self.process.pid
        self.cpu_ns = self.answer()

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "no answer"
        return int(self.process.stdout.readline())

    def do(self, line):
        """Returns the CPU time that it took."""
        print(line, file=self.process.stdin, flush=True)
        before, self.cpu_ns = self.cpu_ns, self.answer()
        return self.cpu_ns - before

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0


class Attached:
    """A running `tailrace attach`."""

    def __init__(self, world, shelf, pid, *flags, prefix=()):
        self.process = world.spawn([*prefix, shelf.tailrace, "attach", pid, *flags],
                                   stderr=subprocess.PIPE, text=True)
        self.said = self.process.stderr.readline()
        while "attached to" not in self.said:
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line

    def wait(self):
        self.said += self.process.stderr.read()
        assert self.process.wait(PATIENCE_S) == 0, self.said
        return self.said

    def stop(self):
        self.process.terminate()
        return self.wait()


def samples(server, collector, q=""):
    collector.flush()
    return server.events(f"kind=sample name=cpu {q}", frames="true")


@pytest.fixture(name="name")
def name_fixture():
    """Of a program that only this test runs."""
    return "t" + uuid.uuid4().hex[:20]


def start_collector(world, server, shelf, attach, prefix=(), **options):
    """`prefix` must end by becoming the collector."""
    collector = Collector(world, "collector", {})
    collector.run_dir = world.run_dir
    options = {"url": server.url, "state": world.run_dir / "state", "host": "web1",
               "attach": attach, "sample_every": "2ms", **options}
    with open(collector.log_path, "ab") as log:
        collector.process = world.spawn([*prefix, shelf.tailrace, "collector", *flags(options)],
                                        stdout=log, stderr=log)
    wait_for(lambda: "collecting from" in collector.log() or collector.process.poll())
    assert collector.process.poll() is None, collector.log()
    return collector


def work_until_seen(subject, server, collector, q):
    return wait_for(lambda: subject.do("split 50") and samples(server, collector, q), q)


def weight(events, function=None):
    return sum(event["value"] for event in events
               if function is None or function in event.get("stack", []))


def whole_share(events):
    return sum("tailrace.partial_stack" not in e.get("attrs", {}) for e in events) / len(events)

"""Drives probe.c, whose commands are the methods of a Probe."""

import functools
import hashlib
import select
import subprocess

import pytest

from harness import BUILD, PATIENCE_S

INVALID, LIMIT, NOT_FOUND, BUSY = 1, 2, 4, 5
MIB = 1 << 20


def digest(content):
    """What a command that reads this content returns."""
    return [hashlib.md5(content).hexdigest()]


class Failure(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def fails(code, pattern, call, *arguments, **keywords):
    """Returns the message."""
    with pytest.raises(Failure, match=pattern) as caught:
        call(*arguments, **keywords)
    assert caught.value.code == code, caught.value
    return str(caught.value)


class Probe:
    """Of the variables AWS_*, it has only those in `env`."""

    def __init__(self, world, **env):
        world.env = {name: value for name, value in world.env.items()
                     if not name.startswith("AWS_")}
        self.log_path = world.path / f"probe-{len(world.processes)}.log"
        with open(self.log_path, "wb") as log:
            self.process = world.spawn(
                [BUILD / "bin" / "cluster_probe"], {name: str(env[name]) for name in env},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8")

    def log(self):
        return self.log_path.read_text()

    def send(self, *words):
        print(*words, sep="\t", file=self.process.stdin, flush=True)

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "no answer"
        line = self.process.stdout.readline()
        assert line, self.log()
        code, *results = line.rstrip("\n").split("\t")
        if code != "0":
            raise Failure(int(code), results[0])
        return results

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def __getattr__(self, command):
        return functools.partial(self.ask, command)

    def connect(self, urls, creds="", ca="", tls_cert="", tls_key=""):
        self.ask("connect", urls, creds, ca, tls_cert, tls_key)

    def metric(self, name):
        samples = dict(line.split() for line in self.ask("metrics") if line[:1].isalpha())
        return float(samples[f"tailrace_{name}"])

    def close(self):
        """Ends it cleanly, which is when the sanitizers report leaks."""
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0, self.log()
        assert "CRITICAL" not in self.log()


@pytest.fixture(name="probes")
def probes_fixture(world):
    """probes(**env) starts one."""
    started = []

    def start(**env):
        started.append(Probe(world, **env))
        return started[-1]

    yield start
    for probe in started:
        probe.close()

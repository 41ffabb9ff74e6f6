"""Builds the C# scenario with the real SDK, and runs it."""

import contextlib
import hashlib
import os
import pathlib
import select
import shutil
import signal
import subprocess
import sys
import tempfile

from harness import PATIENCE_S, ROOT, TAILRACE, wait_for
from skips import missing

OWN_SDK = ROOT / "build" / "dotnet" / "lib" / "dotnet"
SOURCES = sorted((ROOT / "tests" / "system" / "programs" / "dotnet").glob("*.*"))
QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "DOTNET_LTTNG": "0",
         "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
         "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}


def find_dotnet():
    return shutil.which("dotnet", path=f"{OWN_SDK}:{os.environ['PATH']}")


def of_name(events, name):
    return [event for event in events if event["name"] == name]


def in_method(events, name, method):
    return [event for event in of_name(events, name) if event.get("stack", [])[:1] == [method]]


def weight(events):
    return sum(event["value"] for event in events)


def named_share(events):
    frames = [frame for event in events for frame in event.get("stack", [])]
    return sum(not frame.startswith("0x") for frame in frames) / len(frames)


def await_events(server, q, count=1, act=lambda: None):
    """Does `act` again and again, until so many match."""
    def look():
        act()
        events = server.events(q)
        return len(events) >= count and events

    return wait_for(look, f"{count} of {q}", longest_pause_s=0.02)


class Scenario:
    """The built program."""

    def __init__(self):
        self.dotnet = find_dotnet()
        if self.dotnet is None:
            missing("the .NET 10 SDK; tests/run takes conda-forge's if micromamba is there")
        self.env = {**QUIET, "DOTNET_ROOT": os.path.dirname(os.path.realpath(self.dotnet))}
        built = self.build()
        self.command = [self.dotnet, built / "Scenario.dll"]
        self.own_host = built / "Scenario"

    def build(self):
        """That takes ten seconds, so the result is kept until the sources or the SDK change."""
        version = subprocess.check_output([self.dotnet, "--list-sdks"], env=self.env)
        digest = hashlib.sha256(version + b"".join(map(pathlib.Path.read_bytes, SOURCES)))
        built = ROOT / "build" / "dotnet-scenario" / digest.hexdigest()
        if not built.exists():
            built.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=built.parent) as work:
                for source in SOURCES:
                    shutil.copy(source, work)
                subprocess.run(
                    [self.dotnet, "build", "-c", "Release", "-o", "out", "--disable-build-servers"],
                    cwd=work, env={**os.environ, **self.env, "DOTNET_CLI_HOME": work},
                    stdout=sys.stderr, check=True)
                os.rename(f"{work}/out", built)
        return built


class Program:
    """The scenario while it runs. `prefix` is a command that starts it."""

    def __init__(self, world, scenario, prefix=(), command=None, **env):
        self.world = world
        self.process = world.spawn(
            [*prefix, *(command or scenario.command)], {**scenario.env, **env}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        word, pid = self.read_line().split()
        assert word == "ready"
        self.pid = int(pid)

    def read_line(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "it does not go on"
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def begin(self, command):
        self.process.stdin.write(command + "\n")
        self.process.stdin.flush()

    def ask(self, command):
        self.begin(command)
        name, _, result = self.read_line().strip().partition(" ")
        assert name == command.split()[0]
        return result

    def do(self, command):
        return int(self.ask(command))

    def finish(self):
        """It works still, ends with the status that it chooses, and has printed nothing else."""
        assert self.do("throws 1") == 1
        assert self.process.communicate("exit 7\n", PATIENCE_S) == ("", "")
        assert self.process.returncode == 7

    def session_count(self):
        """Each has a thread, and so has the socket."""
        names = []
        for task in os.scandir(f"/proc/{self.process.pid}/task"):
            with contextlib.suppress(OSError), open(f"{task.path}/comm") as name:
                names.append(name.read())
        return names.count(".NET EventPipe\n") - 1

    def await_untraced(self):
        """A runtime learns that nobody reads when it next has something to write."""
        def is_untraced():
            for command in ["events 1", "activities", "collect 1", "throws 1", "stir"]:
                self.ask(command)
            return self.session_count() == 0

        wait_for(is_untraced, "its sessions to end")


class Attachment:
    """`tailrace attach`, once it has said that it is attached."""

    def __init__(self, world, pid, *arguments):
        self.process = world.spawn([TAILRACE, "attach", pid, *arguments], stderr=subprocess.PIPE,
                                   text=True)
        self.greeting = self.process.stderr.readline()
        assert f"(pid {pid}, .NET)" in self.greeting, self.greeting

    def wait(self):
        """Returns what it said at its end."""
        summary = self.process.communicate(timeout=PATIENCE_S)[1]
        assert self.process.returncode == 0, summary
        return summary

    def detach(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()

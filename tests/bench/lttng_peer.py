"""LTTng with its own session daemon and relay, on loopback, apart from any that the machine has."""

import contextlib
import os
import re
import shutil
import socket
import subprocess

from harness import BUILD, wait_for

NOBODY = 65534


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Lttng:
    def __init__(self, world):
        self.world = world
        self.home = world.path / "lttng"
        self.home.mkdir()
        self.program = shutil.copy(BUILD / "bin" / "bench_lttng", self.home)
        self.how = {"env": {"LTTNG_HOME": str(self.home), "LTTNG_UST_ALLOW_BLOCKING": "1"}}
        # As root, its daemon would be the machine's own.
        if os.geteuid() == 0:
            world.path.chmod(0o755)
            os.chown(self.home, NOBODY, NOBODY)
            self.how.update(user=NOBODY, group=NOBODY, cwd=self.home)
        self.control, self.data, live = [f"tcp://127.0.0.1:{free_port()}" for _ in range(3)]
        self.daemons = [
            world.spawn(command, stderr=subprocess.DEVNULL, **self.how) for command in [
                ["lttng-sessiond", "--no-kernel", "--quiet"],
                ["lttng-relayd", "-C", self.control, "-D", self.data, "-L", live,
                 "-o", self.home / "traces"],
            ]]
        wait_for(lambda: self.lttng("list", check=False).returncode == 0, "LTTng to start")

    def lttng(self, *arguments, **keywords):
        return self.world.run(["lttng", "--no-sessiond", *arguments], **self.how, **keywords)

    @contextlib.contextmanager
    def session(self):
        """Its channel makes the program wait rather than lose an event."""
        self.lttng("create", "bench", "--ctrl-url", self.control, "--data-url", self.data)
        self.lttng("enable-channel", "--userspace", "--num-subbuf", "8", "--subbuf-size", "1M",
                   "--blocking-timeout", "inf", "channel")
        self.lttng("enable-event", "--userspace", "--channel", "channel", "bench:two")
        self.lttng("start")
        yield
        assert re.search(r"Discarded events:\s+0\n", self.lttng("list", "bench").stdout)
        self.lttng("destroy")
        shutil.rmtree(self.home / "traces")

    def record(self, *arguments):
        return self.world.run([self.program, *arguments], **self.how).stdout

    def close(self):
        for daemon in self.daemons:
            daemon.terminate()
            daemon.wait()

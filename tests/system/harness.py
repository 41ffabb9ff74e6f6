"""Runs the real programs for the system tests, each on its own directories and port."""

import contextlib
import ctypes
import glob
import http.client
import json
import os
import pathlib
import re
import resource
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request

from ports import free_port

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("TAILRACE_BUILD", ROOT / "build" / "test")).resolve()
TAILRACE = BUILD / "bin" / "tailrace"
AGENT = BUILD / "lib" / "libtailrace-agent.so"
SANITIZED = bool(re.search(r"TAILRACE_SANITIZE:STRING=\w", (BUILD / "CMakeCache.txt").read_text()))
# Only a failing test waits this long.
PATIENCE_S = 60
# Lets a user's build take the objects of the test build, which tests/run keeps in ccache.
REUSE_OBJECTS = {"CMAKE_C_COMPILER_LAUNCHER": "ccache", "CCACHE_READONLY": "1"}


def wait_for(condition, what="the condition", timeout=PATIENCE_S, longest_pause_s=0.1):
    """Returns the first true result of `condition`. The longer it has waited, the less it asks."""
    start = time.monotonic()
    while True:
        result = condition()
        if result:
            return result
        waited_s = time.monotonic() - start
        assert waited_s < timeout, f"timed out waiting for {what}"
        time.sleep(min(0.01 + waited_s / 8, longest_pause_s))


def memory_kib(pid, field="RssAnon"):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status).group(1))


def open_files(pid):
    """What each descriptor of a process leads to. It may close one meanwhile."""
    targets = {}
    for path in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets[int(path.name)] = os.readlink(path)
    return targets


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def raise_file_limit():
    """This process's, as far as it may."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def cpu_seconds(pid):
    """All that a process has used, in threads that have ended too."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def cpu_seconds_in(pid, seconds):
    """What a process uses in the next so many."""
    before = cpu_seconds(pid)
    time.sleep(seconds)
    return cpu_seconds(pid) - before


# ASan's allocator must not read the clock: libfaketime allocates as it starts, and would deadlock.
ASAN_BESIDE_FAKETIME = "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1"


def faketime_library():
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    return library


def flags(options):
    """{"roll_size": "1MiB"} becomes ["--roll-size", "1MiB"]. True is a switch, None no flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        words += [] if value is None else [flag] if value is True else [flag, str(value)]
    return words


class Daemon:
    """A `tailrace` command that keeps running, and can be killed and started again."""

    def __init__(self, world, command, options):
        self.world = world
        self.command = command
        self.options = options
        self.log_path = world.path / f"{command}-{len(world.daemons)}.log"
        self.log_path.touch()
        self.process = None
        world.daemons.append(self)

    @property
    def pid(self):
        return self.process.pid

    def log(self):
        return self.log_path.read_text(errors="replace")

    def launch(self, ready):
        """Starts it and returns the match of the pattern `ready` in what it then logs."""
        logged = len(self.log())
        with open(self.log_path, "ab") as log:
            self.process = self.world.spawn(
                [TAILRACE, self.command, *flags(self.options)], stdout=log, stderr=log)

        def started():
            assert self.process.poll() is None, f"{self.command} exited:\n{self.log()}"
            return re.search(ready, self.log()[logged:])

        return wait_for(started, f"{self.command} to start")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def reload(self, outcome):
        """Sends SIGHUP, and waits until it logs the pattern `outcome`."""
        logged = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: re.search(outcome, self.log()[logged:]), outcome)

    def stop(self):
        """Ends it cleanly, which is when the sanitizers report leaks."""
        process, self.process = self.process, None
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert process.wait(PATIENCE_S) == 0, f"status {process.returncode}:\n{self.log()}"


class Stream:
    """A subscription over SSE."""

    def __init__(self, response):
        self.response = response
        self.cursor = None

    def message(self):
        for line in self.response:
            if line.startswith(b"data:"):
                message = json.loads(line[5:])
                self.cursor = message["cursor"]
                return message
        raise EOFError("the subscription ended")

    def take(self, count):
        """At least `count` events."""
        events = []
        deadline = time.monotonic() + PATIENCE_S
        while len(events) < count:
            assert time.monotonic() < deadline, f"got {len(events)} events of {count}"
            events += self.message()["events"]
        return events

    def close(self):
        self.response.close()


class Server(Daemon):
    # How its methods get in: a token, and an ssl.SSLContext.
    token = None
    context = None

    def start(self, **options):
        self.options.update(options)
        self.url = self.launch(r"listening on (https?://\S+:\d+)\s").group(1)
        # A restart keeps the port, so that collectors find it again.
        self.options["listen"] = self.url.split("://")[1]
        self.ws_url = self.url.replace("http", "ws", 1)
        self.data = pathlib.Path(self.options["data"])
        return self

    def address(self, path, **parameters):
        """`from_` stands for the parameter `from`."""
        named = {name.rstrip("_"): value for name, value in parameters.items()}
        return self.url + path + ("?" + urllib.parse.urlencode(named) if named else "")

    def headers(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def connect(self, data=b""):
        """A bare socket that has sent those bytes, and is closed with the world."""
        host, port = self.options["listen"].rsplit(":", 1)
        client = socket.create_connection((host, int(port)), PATIENCE_S)
        self.world.streams.append(client)
        client.sendall(data)
        return client

    def connection(self, **keywords):
        """One of http.client's, which is closed with the world."""
        kind = http.client.HTTPConnection
        if self.context is not None:
            kind, keywords["context"] = http.client.HTTPSConnection, self.context
        connection = kind(self.options["listen"], timeout=PATIENCE_S, **keywords)
        self.world.streams.append(connection)
        return connection

    def open(self, url, body=None, headers=()):
        opener = urllib.request.OpenerDirector()
        for handler in [urllib.request.HTTPHandler(), urllib.request.HTTPDefaultErrorHandler(),
                        urllib.request.HTTPSHandler(context=self.context),
                        urllib.request.HTTPErrorProcessor()]:
            opener.add_handler(handler)
        request = urllib.request.Request(url, body, {**self.headers(), **dict(headers)})
        return opener.open(request, timeout=PATIENCE_S)

    def request(self, path, **parameters):
        """Returns the status and the body."""
        try:
            with self.open(self.address(path, **parameters)) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def get(self, path, **parameters):
        status, body = self.request(path, **parameters)
        assert status == 200, body
        return json.loads(body)

    def events(self, q="", **parameters):
        """All matching events, oldest first."""
        parameters = {"q": q, "sort": "time", "limit": 50000, **parameters}
        events = []
        while True:
            answer = self.get("/api/v1/events", **parameters)
            events += answer["events"]
            if not answer.get("next"):
                return events
            parameters["page"] = answer["next"]

    def import_events(self, events):
        """Takes the JSON objects of docs/events.md, and returns the answer."""
        body = "".join(json.dumps(event) + "\n" for event in events).encode()
        with self.open(self.address("/api/v1/import", format="ndjson"), body,
                       {"Content-Type": "application/x-ndjson"}) as response:
            return json.load(response)

    def segments(self):
        return self.get("/api/v1/segments")["segments"]

    def await_sealing(self, timeout=PATIENCE_S):
        """Returns once every segment but the active one is sealed."""
        wait_for(lambda: all(s["sealed"] for s in self.segments() if s["state"] == "closed"),
                 "sealing", timeout)

    def subscribe(self, **parameters):
        stream = Stream(self.open(self.address("/api/v1/subscribe", **parameters)))
        self.world.streams.append(stream)
        return stream


class Collector(Daemon):
    def start(self, **options):
        self.options.update(options)
        self.run_dir = pathlib.Path(self.options["run_dir"])
        self.state = pathlib.Path(self.options["state"])
        self.launch(r"collecting from")
        return self

    def ask(self, *arguments, **keywords):
        return self.world.tailrace(*arguments, "--run-dir", self.run_dir, **keywords)

    def flush(self):
        self.ask("flush")

    def status(self):
        return json.loads(self.ask("status", "--json").stdout)

    def emit(self, events):
        self.ask("emit", input="".join(json.dumps(event) + "\n" for event in events))


class World:
    """One test's directories and processes. `close` ends whatever still runs."""

    def __init__(self, path, run_dir):
        self.path = path
        self.run_dir = run_dir
        self.daemons = []
        self.processes = []
        self.streams = []
        self.mounts = []
        # A command that starts each program of spawn().
        self.prefix = []
        # What must outlast the processes.
        self.afterwards = contextlib.ExitStack()
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("TAILRACE_")}
        self.env.update(
            DEBUGINFOD_URLS="",
            TAILRACE_RUN_DIR=str(run_dir),
            XDG_DATA_HOME=str(path / "xdg-data"),
            XDG_STATE_HOME=str(path / "xdg-state"),
            G_SLICE="always-malloc",
        )

    def spawn(self, arguments, env=None, **keywords):
        """Starts any program. `env` adds to the test's environment."""
        process = subprocess.Popen([str(word) for word in [*self.prefix, *arguments]],
                                   env={**self.env, **(env or {})}, **keywords)
        self.processes.append(process)
        return process

    @contextlib.contextmanager
    def limiting_files(self, count):
        """What is spawned meanwhile may open only so many."""
        self.prefix = ["prlimit", f"--nofile={count}"]
        try:
            yield
        finally:
            self.prefix = []

    def run(self, arguments, env=None, check=True, **keywords):
        """Runs any program to its end, and by default requires that it succeeds."""
        keywords = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE_S, **keywords}
        result = subprocess.run(
            [str(word) for word in arguments], env={**self.env, **(env or {})}, **keywords)
        assert not check or result.returncode == 0, (result.returncode, result.stderr)
        return result

    def tailrace(self, *arguments, **keywords):
        return self.run([TAILRACE, *arguments], **keywords)

    def server(self, **options):
        defaults = {"data": self.path / "data", "listen": f"127.0.0.1:{free_port()}"}
        return Server(self, "server", defaults).start(**options)

    def collector(self, server, **options):
        defaults = {
            "url": server.url,
            "state": self.path / "state",
            "run_dir": self.run_dir,
            "host": "web1",
        }
        return Collector(self, "collector", defaults).start(**options)

    def mount(self, name, *arguments):
        """Mounts a file system on a new directory, such as ("-t", "tmpfs", "tmpfs"). Needs root."""
        target = self.path / name
        target.mkdir(exist_ok=True)
        self.run(["mount", *arguments, target])
        self.mounts.append(target)
        return target

    def tmpfs(self, name, size):
        return self.mount(name, "-t", "tmpfs", "-o", f"size={size},mode=1777", "tmpfs")

    def close(self, shows_logs=True):
        try:
            for stream in self.streams:
                stream.close()
            for daemon in reversed(self.daemons):
                if daemon.process is not None:
                    daemon.stop()
        finally:
            for process in self.processes:
                process.kill()
                process.wait()
            for target in reversed(self.mounts):
                subprocess.run(["umount", "--lazy", "--quiet", target], check=False)
            for daemon in self.daemons if shows_logs else []:
                print(f"--- {daemon.log_path.name}\n{daemon.log()[-8000:]}")
            self.afterwards.close()
        for daemon in self.daemons:
            assert not re.search(r"Sanitizer|runtime error|CRITICAL", daemon.log())

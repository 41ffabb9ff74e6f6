"""Real nats-server processes with JetStream, and just enough of a client to ask them things."""

import base64
import contextlib
import itertools
import json
import os
import secrets
import shutil
import socket
import urllib.request

from harness import wait_for
from ports import free_port
from relay import Relay, Way
from services import Healing, Service
from skips import missing

ANSWER_S = 3
NO_MESSAGE = 10037
NO_STREAM = 10059


class Node(Service):
    def __init__(self, path, program):
        super().__init__(path, [program, "--config", path / "nats.conf"])
        self.name = path.name
        self.port = free_port()
        self.route_port = free_port()
        self.monitor_port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.is_paused = False

    def configure(self, route_ports, advertised_port, settings):
        lines = [f"server_name: {self.name}",
                 f"listen: 127.0.0.1:{self.port}",
                 f"http: 127.0.0.1:{self.monitor_port}",
                 # Streams reserve their limits, which together may be more than the disk has.
                 f'jetstream {{ store_dir: "{self.path}", max_file_store: 1TB }}']
        if route_ports:
            routes = ", ".join(f"nats://127.0.0.1:{port}" for port in route_ports)
            # A client that was told of the other nodes would find its way around a relay.
            lines.append(f"cluster {{ name: tests, listen: 127.0.0.1:{self.route_port}, "
                         f"advertise: 127.0.0.1:{advertised_port}, no_advertise: true, "
                         f"routes: [{routes}] }}")
        (self.path / "nats.conf").write_text("\n".join([*lines, settings, ""]))

    def monitor(self, page):
        """A page of the monitoring port, such as "varz" or "jsz?streams=1"."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.monitor_port}/{page}", timeout=10) as response:
            return json.load(response)

    def is_healthy(self):
        """Whether it knows the leaders, and has caught up with every stream."""
        self.check_running()
        with contextlib.suppress(OSError):
            return self.monitor("healthz")["status"] == "ok"
        return False

    def start(self):
        self.launch()
        wait_for(self.is_healthy, f"{self.name} to catch up")

    def pause(self):
        super().pause()
        self.is_paused = True

    def resume(self):
        super().resume()
        self.is_paused = False

    def kill(self):
        super().kill()
        self.is_paused = False


class Nats(Healing):
    """`settings` is more text for each node's configuration. If that asks for them, `login` has
    the fields for this client's CONNECT, and `context` is its ssl.SSLContext. If `is_relayed`, each
    node's `to_peers` is its way to the others and back."""

    def __init__(self, path, count=3, settings="", login=None, context=None, is_relayed=False):
        program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        if program is None:
            missing("nats-server")
        self.nodes = [Node(path / f"nats{number}", program) for number in range(count)]
        self.urls = ",".join(node.url for node in self.nodes)
        self.login = login or {}
        self.context = context
        pairs = list(itertools.permutations(self.nodes, 2))
        self.relays = {pair: Relay([pair[1].route_port]) for pair in pairs if is_relayed}
        for node in self.nodes:
            node.to_peers = Way([relay for pair, relay in self.relays.items() if node in pair])
            ports = [self.relays[pair].port if is_relayed else pair[1].route_port
                     for pair in pairs if pair[0] is node]
            # Nodes tell each other of ways around the relays, so those must lead nowhere.
            node.configure(ports, free_port() if is_relayed else node.route_port, settings)

    def close(self):
        for node in self.nodes:
            node.kill()
            node.to_peers.refuse()

    def heal(self):
        """Starts or resumes the nodes that need it, and waits until all are well."""
        for node in self.nodes:
            if node.process is None:
                node.launch()
            node.resume()
            node.to_peers.mend()
        for node in self.nodes:
            wait_for(node.is_healthy, f"{node.name} to catch up")

    def running(self):
        return [node for node in self.nodes if node.process is not None and not node.is_paused]

    def node(self, name):
        return next((node for node in self.running() if node.name == name), None)

    def exchange(self, subject, body, node=None):
        """One request's answer, on a connection of its own. Raises OSError if there is none."""
        port = (node or secrets.choice(self.running())).port
        with contextlib.ExitStack() as stack:
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port), ANSWER_S))
            with link.makefile("rb") as greeting:
                greeting.readline()
            if self.context is not None:
                link = stack.enter_context(
                    self.context.wrap_socket(link, server_hostname="127.0.0.1"))
            inbox = f"_INBOX.{secrets.token_hex(8)}"
            link.sendall(f"CONNECT {json.dumps({'verbose': False, **self.login})}\r\n"
                         f"SUB {inbox} 1\r\nPUB {subject} {inbox} {len(body)}\r\n".encode()
                         + body + b"\r\n")
            lines = stack.enter_context(link.makefile("rb"))
            for line in lines:
                assert not line.startswith(b"-ERR"), line
                if line.startswith(b"MSG "):
                    return lines.read(int(line.split()[-1]))
        raise ConnectionResetError

    def api(self, what, **request):
        """Asks $JS.API.`what` until JetStream is there to answer."""
        body = json.dumps(request).encode() if request else b""

        def ask():
            with contextlib.suppress(OSError):
                answer = json.loads(self.exchange(f"$JS.API.{what}", body))
                return answer.get("error", {}).get("code") != 503 and answer
            return None

        return wait_for(ask, f"JetStream to answer {what}")

    def publish(self, subject, body):
        """To a stream, once. Returns JetStream's answer."""
        return json.loads(self.exchange(subject, body))

    def streams(self):
        return self.api("STREAM.NAMES")["streams"] or []

    def stream(self, name):
        """Its "config", "state" (messages, bytes, first_seq, last_seq) and "cluster"."""
        answer = self.api(f"STREAM.INFO.{name}")
        assert "error" not in answer, answer
        return answer

    def delete_stream(self, name):
        answer = self.api(f"STREAM.DELETE.{name}")
        assert answer.get("success") or answer["error"]["err_code"] == NO_STREAM, answer

    def leader(self, stream):
        return wait_for(lambda: self.node(self.stream(stream)["cluster"].get("leader")),
                        f"a leader of {stream}")

    def meta_leader(self):
        return wait_for(
            lambda: self.node(self.running()[0].monitor("jsz")["meta_cluster"].get("leader")),
            "a leader of JetStream")

    def value(self, bucket, key):
        """From the key-value store. None if it has none, or it was removed."""
        answer = self.api(f"STREAM.MSG.GET.KV_{bucket}", last_by_subj=f"$KV.{bucket}.{key}")
        if "error" in answer:
            assert answer["error"]["err_code"] == NO_MESSAGE, answer
            return None
        if b"KV-Operation" in base64.b64decode(answer["message"].get("hdrs", "")):
            return None
        return base64.b64decode(answer["message"].get("data", ""))

    def keys(self, bucket):
        """Those that take room, which a removed one may."""
        state = self.api(f"STREAM.INFO.KV_{bucket}", subjects_filter=">")["state"]
        return sorted(subject.split(".", 2)[2] for subject in state.get("subjects", {}))

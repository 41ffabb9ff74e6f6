"""A subscriber that outlasts every fault, by its cursor."""

import collections
import contextlib
import http.client
import json
import threading
import urllib.parse

# Far less than a real client's, so that it also resumes when nothing is wrong.
SILENCE_S = 1

Event = collections.namedtuple("Event", "time kind name host service value n at_least")


def brief(event):
    attrs = event.get("attrs", {})
    return Event(event["time"], event["kind"], event["name"], event.get("host"),
                 event.get("service"), event.get("value"), attrs.get("n"), "at_least" in attrs)


class Subscriber:
    def __init__(self, address):
        self.address = address
        self.events = []
        self.highest = collections.defaultdict(lambda: -1)
        self.place = {"from": 0}
        self.connections = 0
        self.failure = None
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self.follow)
        self.thread.start()

    def follow(self):
        try:
            while not self.stopping.wait(0.1):
                connection = http.client.HTTPConnection(self.address, timeout=SILENCE_S)
                with contextlib.closing(connection):
                    with contextlib.suppress(OSError, http.client.HTTPException):
                        self.read(connection)
        except Exception as failure:
            self.failure = failure

    def read(self, connection):
        connection.request("GET", "/api/v1/subscribe?" + urllib.parse.urlencode(self.place))
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            self.connections += 1
            for line in response:
                if self.stopping.is_set():
                    return
                # A kill may cut the last line short.
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    self.take(json.loads(line[5:]))

    def take(self, message):
        assert not message.get("gap") and not message.get("skipped"), message
        for event in map(brief, message["events"]):
            self.events.append(event)
            if event.n is not None:
                self.highest[event.service] = max(self.highest[event.service], event.n)
        self.place = {"cursor": message["cursor"]}

    def stop(self):
        self.stopping.set()
        self.thread.join()

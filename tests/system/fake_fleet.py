"""Collectors that take orders as a test tells them to, and the requests that cause orders."""

import datetime
import json
import random
import time
import urllib.error
import urllib.request

from harness import PATIENCE_S
from wire import Link, batch

MS = 10**6
SECOND = 10**9


def ns(text):
    whole = datetime.datetime.fromisoformat(text[:19] + "+00:00")
    return int(whole.timestamp()) * SECOND + int(text[20:29])


def send(server, method, path, body=None):
    """Returns the status and the answer."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{server.url}/api/v1/{path}", data, server.headers(),
                                     method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=server.context))
    try:
        with opener.open(request, timeout=PATIENCE_S) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def post(server, path, **body):
    """`for_` stands for the member `for`."""
    status, answer = send(server, "POST", path, {k.rstrip("_"): v for k, v in body.items()})
    assert status == 200, answer
    return answer


class Host(Link):
    """Its clock is `ahead_ns` ahead; with None, it answers no probe."""

    def __init__(self, server, name="web1", labels=(), ahead_ns=0, takes_orders=True, waits=True):
        super().__init__(server, hello=False)
        self.name = name
        self.ahead_ns = ahead_ns
        self.plans, self.orders, self.receipts = [], [], []
        pairs = [{"key": key, "value": value} for key, value in dict(labels).items()]
        self.up(hello={"host": name, "labels": pairs, "takes_orders": takes_orders})
        if waits:
            self.down()
            self.plan = self.take(self.plans) if takes_orders else None

    def now(self):
        return time.time_ns() + (self.ahead_ns or 0)

    def down(self):
        down = super().down()
        if down.clock_probe and self.ahead_ns is not None:
            self.up(clock={"probe": down.clock_probe, "wall_ns": self.now()})
        self.plans += [down.orders.plan] if down.orders.HasField("plan") else []
        self.orders += down.orders.snapshots
        self.receipts += down.orders.receipts
        return down

    def take(self, arrived):
        deadline = time.monotonic() + PATIENCE_S
        while not arrived:
            assert time.monotonic() < deadline
            self.down()
        return arrived.pop(0)

    def catch_up(self):
        """Reads all that the server had for it before this call."""
        self.store([{"name": "ping", "host": self.name}])

    def firing(self, trigger=None, ago_ns=0, **fields):
        """Of a program's death, without a trigger."""
        fired_ns = self.now() - ago_ns
        event = {"kind": "span", "name": "GET /cart", "time": fired_ns - 3 * SECOND,
                 "dur": 3 * SECOND, "host": self.name, "service": "shop", "pid": 812}
        named = {"trigger": trigger.name, "trigger_id": trigger.id} if trigger else {}
        return {"snapshot": random.SystemRandom().getrandbits(63) + 1, "fired_ns": fired_ns,
                "from_ns": fired_ns - 10 * SECOND, "to_ns": fired_ns, "event": batch([event]),
                **named, **fields}

    def fire(self, firing):
        self.up(notices={"firings": [firing]})
        receipt = self.take(self.receipts)
        assert (receipt.snapshot, receipt.is_for_part) == (firing["snapshot"], False)
        return receipt

    def answer(self, order, **fields):
        self.up(notices={"parts": [
            {"snapshot": order.id, "complete_from_ns": order.from_ns, **fields}]})
        receipt = self.take(self.receipts)
        assert (receipt.snapshot, receipt.is_for_part) == (order.id, True)

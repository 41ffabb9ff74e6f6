"""A server, three hosts and a subscriber, each in a network namespace, through rounds of faults."""

import collections
import contextlib
import time

from campaign_books import audit
from campaign_machines import Host, ServerMachine
from campaign_network import Router
from campaign_schedule import HOSTS, SERVER, is_outage
from campaign_subscriber import Subscriber, brief
from harness import wait_for

TICK_S = 0.05


class Campaign(contextlib.ExitStack):
    """The thread that makes it is in the subscriber's namespace until it is closed."""

    def __init__(self, world):
        super().__init__()
        self.world = world
        # Counts only pauses, so that it runs slow on a loaded machine.
        self.now_s = 0
        self.audited = 0
        self.totals = collections.Counter()

    def start(self, store_mebibytes=32):
        router = Router(self.world)
        self.callback(router.close)
        self.enter_context(router.add_port().namespace.entered())
        self.server = ServerMachine(self.world, SERVER, router.add_port(), store_mebibytes,
                                    roll_size="32KiB")
        url = self.server.daemon.url
        self.hosts = [Host(self.world, name, router.add_port(), url, is_cramped=name == HOSTS[0])
                      for name in HOSTS]
        self.clone = Host(self.world, "clone", router.add_port(), url)
        self.machines = {machine.name: machine for machine in [self.server, *self.hosts]}
        self.callback(self.kill_all)
        self.subscriber = Subscriber(self.server.address)
        self.callback(self.subscriber.stop)
        return self

    def kill_all(self):
        for machine in {self.clone, *self.machines.values()}:
            machine.abandon()

    def tick(self):
        assert self.subscriber.failure is None, self.subscriber.failure
        for machine in self.machines.values():
            machine.tick(self.now_s)

    def wait_for(self, condition, what):
        wait_for(lambda: self.tick() or condition(), what)

    def pass_time(self, until_s):
        while self.now_s < until_s:
            pause_s = min(TICK_S, until_s - self.now_s)
            time.sleep(pause_s)
            self.now_s += pause_s
            self.tick()
            for host in self.hosts:
                host.flush_now_and_then(self.now_s)

    def begin(self, fault):
        machine = self.machines[fault.machine]
        if fault.kind == "clone":
            self.clone.copy_state(machine)
            self.clone.open_account()
            self.clone.account.original = machine.account
            self.machines[self.clone.name] = self.clone
        else:
            machine.begin(fault)

    def end(self, fault):
        if fault.kind == "clone":
            self.clone.stop_work()
            return
        machine = self.machines[fault.machine]
        if is_outage(fault):
            self.wait_for(lambda: not machine.has_link(), f"{machine.name} to give its link up")
            self.totals["outages"] += 1
        machine.end(fault)

    def open_books(self):
        for host in self.hosts:
            host.open_account()
        self.await_recovery()

    def strike(self, faults):
        origin_s = self.now_s
        steps = [(fault.start_s, self.begin, fault) for fault in faults]
        steps += [(fault.end_s, self.end, fault) for fault in faults]
        for at_s, act, fault in sorted(steps, key=lambda step: step[0]):
            self.pass_time(origin_s + at_s)
            act(fault)
        self.totals["faults"] += len(faults)

    def await_recovery(self):
        """With no help, not even a flush, each host must deliver an event that it writes now."""
        for host in self.hosts:
            host.stop_flush()
        self.tick()
        for host in self.hosts:
            host.program.count()
            run, count = host.program.run, host.program.run.begun
            self.wait_for(lambda: self.subscriber.highest[run.service] >= count,
                          f"{host.name} to deliver again")
            host.note_recovery(host.past_faults())

    def close_books(self):
        """Returns the accounts, and the events that were stored since the last time."""
        hosts = [machine for machine in self.machines.values() if machine is not self.server]
        for host in hosts:
            host.stop_work()
            self.wait_for(host.is_ready, f"{host.name} to start")
            host.start_flush()
        for host in hosts:
            self.wait_for(host.has_flushed, f"{host.name} to flush")
        if self.machines.pop(self.clone.name, None):
            self.clone.daemon.stop()
        self.wait_for(self.server.is_ready, "the server")
        self.server.daemon.import_events([{"name": "end of round"}])
        events = self.subscriber.events
        self.wait_for(lambda: any(event.name == "end of round" for event in events[self.audited:]),
                      "the subscriber to catch up")
        stored = [event for event in events[self.audited:] if event.name != "end of round"]
        self.audited = len(events)
        return [host.account for host in hosts], stored

    def audit(self):
        accounts, events = self.close_books()
        audit(accounts, events)
        for run in (run for account in accounts for run in account.runs):
            self.totals["written"] += run.written
        for event in events:
            if event.name == "numbered":
                self.totals["stored"] += 1
            elif event.kind == "loss":
                self.totals[event.name + " at least" * event.at_least] += event.value

    def play(self, faults):
        self.open_books()
        self.strike(faults)
        self.await_recovery()
        self.audit()

    def check_store(self):
        """After one more power cut, the store is sound and holds what the subscriber was sent."""
        self.subscriber.stop()
        self.server.power_off()
        self.server.match_faults()
        self.wait_for(self.server.is_ready, "the server")
        self.server.daemon.await_sealing()
        stored = collections.Counter(map(brief, self.server.daemon.events()))
        sent = collections.Counter(self.subscriber.events)
        differences = [list(sent - stored)[:5], list(stored - sent)[:5]]
        assert differences == [[], []], "only sent, only stored"
        self.totals["segments"] = len(self.server.daemon.segments())
        self.totals["subscriptions"] = self.subscriber.connections
        for machine in [*self.hosts, self.server]:
            machine.daemon.stop()
        self.world.tailrace("verify", self.server.data)

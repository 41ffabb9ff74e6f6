"""Which fault strikes which machine when: a pure function of the seed."""

import collections
import random

SERVER = "server"
HOSTS = ["web1", "web2", "web3"]

# Each kind, with the forms that it takes.
FORMS = {
    "kill": [None],
    "kill_program": [None],
    "power_cut": [None],
    "partition": [None],
    "half_open": ["to", "from"],
    "full_disk": [None],
    "failed_writes": ["files", "directories", "files and directories"],
    "failed_syncs": ["pages kept", "pages dropped"],
    "clock_step": [-86400, -3600, -2, 2, 3600, 86400],
    "clone": [None],
}
ONLY_ON_HOSTS = ["kill_program", "clone"]
# A round has each kind once on each side.
DECK = [(kind, machines) for kind in FORMS for machines in [[SERVER], HOSTS]
        if machines == HOSTS or kind not in ONLY_ON_HOSTS]
# Past the 15 s after which a link is given up.
LONG_S = 17
OUTAGES = ["partition", "half_open"]

Fault = collections.namedtuple("Fault", "start_s end_s kind machine form")


def deal(chance, count, gap_s, long_share):
    # Faults of one machine meet more often if a round favours one host.
    favourite = chance.choice(HOSTS)
    faults = []
    start_s = 0.5
    for kind, machines in chance.sample(DECK, count):
        machine = chance.choice(machines + [favourite] * 3 * (favourite in machines))
        length_s = LONG_S if chance.random() < long_share else chance.uniform(0.1, 3)
        faults.append(Fault(round(start_s, 2), round(start_s + length_s, 2), kind, machine,
                            chance.choice(FORMS[kind])))
        start_s += chance.uniform(0, gap_s)
    return faults


def with_outage(chance, faults, kind):
    """Makes the hosts' fault of that kind last until the collector gives its link up. So it comes
    first, while the link is sure to be up, and strikes a collector that no other fault ends."""
    ended = {fault.machine for fault in faults if fault.kind in ["kill", "power_cut"]}
    host = chance.choice([host for host in HOSTS if host not in ended])
    return sorted((fault._replace(start_s=0, end_s=LONG_S, machine=host)
                   if fault.kind == kind and fault.machine != SERVER else fault
                   for fault in faults), key=lambda fault: fault.start_s)


def is_outage(fault):
    return fault.kind in OUTAGES and fault.start_s == 0


def rounds(seed, count):
    """Lists of faults, `count` in all. Every other one is crowded, and the rest have an outage.
    The first has no other long fault, so that it is quick."""
    chance = random.Random(seed)
    dealt = []
    for number, done in enumerate(range(0, count, len(DECK))):
        is_crowded = number % 2 == 1
        faults = deal(chance, min(len(DECK), count - done), 0.7 if is_crowded else 2,
                      0.06 if number else 0)
        if not is_crowded:
            faults = with_outage(chance, faults, OUTAGES[number // 2 % len(OUTAGES)])
        dealt.append(faults)
    return dealt


def describe(faults):
    return "\n".join(f"{fault.start_s:6.2f} to {fault.end_s:5.2f} s  {fault.machine:6}  "
                     f"{fault.kind} {fault.form or ''}" for fault in faults)

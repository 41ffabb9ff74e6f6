"""A small fleet to look at: the example program on real hosts, and a shop's imported traces."""

import time

import flying
from harness import BUILD, TAILRACE, wait_for

SECOND = 10**9
MS = 10**6


def seconds(ns):
    return f"{ns // SECOND}.{ns % SECOND:09}"


def event(name, at_ns, **fields):
    return {"name": name, "time": seconds(at_ns), **fields}


def start_example(world, collector, files_a_second=4):
    """As deploy/quickstart does."""
    return world.spawn([TAILRACE, "run", "--run-dir", collector.run_dir, "--",
                        BUILD / "bin" / "indexer", "/usr/include", files_a_second])


def stop_example(process):
    process.terminate()
    process.wait()


def request(chance, start, slowness):
    """One trace over three hosts."""
    trace = f"{chance.getrandbits(128):032x}"
    ids = [f"{chance.getrandbits(64):016x}" for _ in range(4)]
    route = chance.choice(["GET /cart", "GET /product", "GET /product", "POST /checkout"])
    query = int(chance.lognormvariate(0, 0.35) * 4 * MS * slowness)
    render = int(chance.lognormvariate(0, 0.25) * 3 * MS)
    worker = chance.randrange(3)
    shop = {"host": chance.choice(["shop-1", "shop-2"]), "service": "shop", "pid": 812,
            "tid": 815 + worker, "thread": f"http-{worker}", "trace": trace,
            "labels": {"version": "1.4"}}
    database = {"host": "db-1", "service": "orders", "pid": 77, "tid": 80 + worker,
                "thread": f"conn-{worker}", "trace": trace}
    return [
        event(route, start, dur=query + render + 2 * MS, id=ids[0], attrs={"status": 200}, **shop),
        event("db.call", start + MS // 2, dur=query + MS, id=ids[1], parent=ids[0], **shop),
        event("SELECT orders", start + MS, dur=query, id=ids[2], parent=ids[1], **database),
        event("render", start + query + 3 * MS // 2, dur=render, id=ids[3], parent=ids[0], **shop),
    ]


def shop_events(chance, end_ns, length_s=300):
    """Twenty requests a second, with a slow spell two thirds of the way."""
    events = []
    for step in range(20 * length_s):
        start = end_ns - length_s * SECOND + step * 50 * MS + chance.randrange(20 * MS)
        is_slow = abs(step / (20 * length_s) - 0.66) < 0.02
        events += request(chance, start, chance.uniform(1, 9) if is_slow else 1)
    return events


def cause_trouble(collector):
    """A program that overruns its pool, and one that is killed inside its spans."""
    flying.program(collector, "on_demand", 20_000, service="burst",
                   TAILRACE_POOL_SIZE="128KiB").finish()
    doomed = flying.program(collector, "open_spans", service="billing")
    time.sleep(2)
    doomed.kill()


def build(world, server, chance, example_s):
    """Returns the example's processes, which go on running."""
    collectors = [flying.host(world, server, name, mode=None, labels=f"zone={zone}")
                  for name, zone in [("index-1", "eu-1a"), ("index-2", "eu-1b")]]
    examples = [start_example(world, collector, 12) for collector in collectors]
    flying.add_trigger(server, collectors, "slow-job", when="name=job dur>20ms", after="1s")
    time.sleep(example_s / 2)
    cause_trouble(collectors[1])
    time.sleep(example_s / 2)
    server.import_events(shop_events(chance, time.time_ns()))
    wait_for(lambda: flying.count(server, "unfinished=true"), "the killed program's spans")
    return examples

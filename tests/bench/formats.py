"""How fast Chrome traces are imported, and OTLP is taken."""

import argparse
import concurrent.futures
import gzip
import json
import pathlib
import random
import socket
import statistics
import tempfile
import time

from harness import World, cpu_seconds, memory_kib
from importing import Fixed, message, totals
from report import machine, row

NAMES = [f"Scheduler::RunTask{n}" for n in range(200)]
WEIGHTS = [1 / (n + 1) for n in range(200)]
SPANS_A_REQUEST = 512


def chromium_entries(rng, name, tid, ts, dur):
    """As Chromium writes them: mostly whole spans, with a few args."""
    place = f'"pid":{tid // 8},"tid":{tid},"cat":"toplevel","name":"{name}"'
    id = rng.randrange(9999)
    args = f'{{"src_file":"../../base/{name[-8:]}.cc","src_func":"Post","id":{id}}}'
    if rng.random() < 0.8:
        return f'{{{place},"ph":"X","ts":{ts},"dur":{dur},"tts":{ts // 9},"args":{args}}},\n'
    return (f'{{{place},"ph":"B","ts":{ts},"tts":{ts // 9},"args":{args}}},\n'
            f'{{{place},"ph":"E","ts":{ts + dur},"tts":{ts // 9},"args":{{}}}},\n')


def bare_entries(rng, name, tid, ts, dur):
    """The most entries for their bytes, and all to be paired."""
    place = f'"pid":1,"tid":{tid},"name":"{name[-8:]}"'
    return (f'{{{place},"ph":"E","ts":{ts + dur}.{rng.randrange(1000):03}}},\n'
            f'{{{place},"ph":"B","ts":{ts}.000}},\n')


def write_trace(path, size, entries):
    """Each thread's spans come in runs, as its buffers are flushed. Returns how many there are."""
    rng = random.Random(1)
    clocks = [10**9] * 32
    spans = 0
    with open(path, "w") as file:
        file.write('{"traceEvents":[\n')
        while file.tell() < size:
            tid = rng.randrange(len(clocks))
            run = []
            for name in rng.choices(NAMES, WEIGHTS, k=1000):
                dur = 1 + int(rng.expovariate(1 / 200))
                run.append(entries(rng, name, tid, clocks[tid], dur))
                clocks[tid] += dur + 1 + rng.randrange(50)
            file.write("".join(run))
            spans += len(run)
        file.write('{"ph":"M","name":"process_name","pid":1,"args":{"name":"Browser"}}]}')
    return spans


def measure_trace(world, title, entries, options):
    path = world.path / "trace.json"
    spans = write_trace(path, options.bytes, entries)
    size = path.stat().st_size
    rates, peaks = [], []
    for run in range(options.runs):
        server = world.server(data=world.path / f"{entries.__name__}{run}")
        start = time.monotonic()
        world.tailrace("import", path, "--url", server.url)
        rates.append(size / (time.monotonic() - start) / 1e6)
        peaks.append(memory_kib(server.pid, "VmHWM") / 1024)
        assert totals(server, "kind=span not unfinished=true")[0] == spans
        server.stop()
    start = time.monotonic()
    with open(path) as file:
        world.run(["json_verify", "-q"], stdin=file)
    floor = size / (time.monotonic() - start) / 1e6
    print(f"{title}: {size / 1e9:.2f} GB, {spans:,} spans")
    rate = statistics.median(rates)
    row("import: median (slowest)", f"{rate:.0f} ({min(rates):.0f}) MB/s", "target 100 MB/s",
        rate >= 100)
    row("the server's peak memory", f"{max(peaks):.0f} MiB", "target 512 MiB", max(peaks) < 512)
    row("yajl's json_verify, which only parses", f"{floor:.0f} MB/s")


def make_requests(count):
    """An HTTP server's spans, from 20 processes. Gives each as protobuf and as JSON."""
    rng = random.Random(1)

    def attributes(values):
        return ([{1: key, 2: {1 if isinstance(value, str) else 3: value}}
                 for key, value in values.items()],
                [{"key": key, "value": {"stringValue" if isinstance(value, str) else "intValue":
                                        value}} for key, value in values.items()])

    def span(name):
        start = time.time_ns()
        end = start + int(rng.lognormvariate(14, 1))
        trace, own, parent = rng.randbytes(16), rng.randbytes(8), rng.randbytes(8)
        packed, plain = attributes({
            "http.request.method": "GET", "http.route": f"/api/{name[-8:]}", "url.scheme": "https",
            "http.response.status_code": rng.choice([200] * 20 + [404, 500]),
            "client.address": f"10.0.{rng.randrange(4)}.{rng.randrange(250)}",
            "http.response.body.size": rng.randrange(10**5)})
        return ({1: trace, 2: own, 4: parent, 5: name, 6: 2, 7: Fixed(start), 8: Fixed(end),
                 9: packed, 15: {}},
                {"traceId": trace.hex(), "spanId": own.hex(), "parentSpanId": parent.hex(),
                 "name": name, "kind": 2, "startTimeUnixNano": str(start),
                 "endTimeUnixNano": str(end), "attributes": plain, "status": {}})

    for n in range(count):
        packed, plain = attributes({"service.name": "shop", "host.name": f"web{n % 20}",
                                    **{f"k8s.label{k}": f"value{k}" for k in range(10)}})
        spans = [span(name) for name in rng.choices(NAMES, WEIGHTS, k=SPANS_A_REQUEST)]
        yield (message({1: {1: {1: packed}, 2: {1: {1: "http"}, 2: [s[0] for s in spans]}}}),
               json.dumps({"resourceSpans": [{"resource": {"attributes": plain}, "scopeSpans": [
                   {"scope": {"name": "http"}, "spans": [s[1] for s in spans]}]}]},
                   separators=(",", ":")).encode())


def measure_pushes(world, title, bodies, content_type, seconds, target=None):
    server = world.server(data=world.path / title)
    host, port = server.options["listen"].split(":")
    requests = [f"POST /v1/traces HTTP/1.1\r\nHost: {host}\r\nContent-Type: {content_type}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]
    start = time.monotonic()

    def client(sent):
        first = sent
        while time.monotonic() < start + seconds:
            # An HTTP library would take a sixth of the cores that it shares with the server.
            with socket.socket() as link:
                link.connect((host, int(port)))
                link.sendall(requests[sent % len(requests)])
                assert link.recv(1000).startswith(b"HTTP/1.1 200 ")
            sent += 1
        return sent - first

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        spans = SPANS_A_REQUEST * sum(pool.map(client, range(0, len(bodies), len(bodies) // 8)[:8]))
    rate = spans / (time.monotonic() - start)
    assert totals(server, "kind=span")[0] == spans
    row(title, f"{rate:,.0f} spans/s", f"target {target:,}" if target else "",
        rate >= target if target else None)
    row("  the server's CPU a span; its peak memory",
        f"{cpu_seconds(server.pid) / spans * 1e6:.2f} µs; "
        f"{memory_kib(server.pid, 'VmHWM') / 1024:.0f} MiB")
    server.stop()


def measure_otlp(world, seconds):
    packed, plain = zip(*make_requests(400))
    print(f"OTLP from 8 clients, {SPANS_A_REQUEST} spans a request, "
          f"{len(packed[0]) / SPANS_A_REQUEST:.0f} bytes a span")
    measure_pushes(world, "protobuf", packed, "application/x-protobuf", seconds, 500_000)
    measure_pushes(world, "protobuf, gzipped", [gzip.compress(body) for body in packed],
                   "application/x-protobuf", seconds)
    measure_pushes(world, "JSON", plain, "application/json", seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=10**9, help="of a trace; 0 skips that part")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=15, help="of OTLP; 0 skips that part")
    options = parser.parse_args()
    machine()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as path:
        world = World(pathlib.Path(path), pathlib.Path(path))
        try:
            if options.bytes > 0:
                measure_trace(world, "A trace like Chromium's", chromium_entries, options)
                measure_trace(world, "A trace of bare B and E, each E first", bare_entries, options)
            if options.seconds > 0:
                measure_otlp(world, options.seconds)
        finally:
            world.close(shows_logs=False)


if __name__ == "__main__":
    main()

"""Made the fixtures in 0.1.0/, with that release's programs. They are never made again.

It shows where their bytes came from, and is the pattern for a later release's. As root, in
tests/system, with the .NET SDK on the path:

    unshare --mount /usr/bin/python3 -m stored.make

It mounts over the boot's id and the clock source, and runs the program from /srv, so that the files
say nothing of the machine. The daemons' clocks are set back to 2020, so that their files are
long past every timeout, for the first test as for the last.
"""

import asyncio
import contextlib
import http.server
import json
import os
import pathlib
import re
import shutil
import tempfile
import threading
import time

import websockets

import dotnet
import flying
import wire
from fake_fleet import post
from harness import AGENT, World, faketime_library, wait_for
from stored import story, surface, wires
from stored.kept import RELEASE, Program, compile_program

PROGRAM = pathlib.Path("/srv/shop")
CLOCK_SOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
FAKER = faketime_library()
PAST = {"LD_PRELOAD": FAKER, "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME": f"{story.START_NS // 10**9 + 3600 - int(time.time()):+}"}


@contextlib.contextmanager
def new_world(env):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as path:
        world = World(pathlib.Path(path), pathlib.Path(path) / "run")
        world.run_dir.mkdir()
        world.env.update(env)
        try:
            yield world
        finally:
            world.close(shows_logs=False)


@contextlib.contextmanager
def covered(world, path, text):
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        world.run(["mount", "--bind", file.name, path])
        try:
            yield
        finally:
            world.run(["umount", path])


def pack(world, name, directory, notes):
    (directory / "notes.json").write_text(json.dumps(notes, indent=1))
    world.run(["tar", "--create", "--sparse", "--hole-detection=raw", "--sort=name",
               "--owner=0", "--group=0", "--numeric-owner", "--mtime=2020-01-01 00:00Z",
               "--exclude=*.draft", "--exclude=*.sock", "--use-compress-program=gzip -9n",
               "--file", RELEASE / f"{name}.tar.gz", "--directory", directory, "."])


def stream(collector, events):
    collector.emit(events)
    collector.flush()


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def take_snapshots(world, server):
    # So many that the list is saved whole. The two after them are then its recent ones.
    for _ in range(36):
        post(server, "snapshots", where="host=" + "x" * 2000)
    web2 = flying.host(world, server, "web2")
    with http.server.HTTPServer(("127.0.0.1", 0), Webhook) as receiver:
        threading.Thread(target=receiver.handle_request).start()
        flying.add_trigger(server, [web2], **story.TRIGGER,
                           webhook=f"http://127.0.0.1:{receiver.server_port}/hook")
        web2.emit([story.CHECKOUT])
        wait_for(lambda: flying.listed(server)[-1].get("webhook") == {"state": "delivered"})
    flying.await_state(server, flying.listed(server)[-1])
    web2.emit([{"name": "asked for"}])
    flying.take(server, where="host=web2")
    web2.stop()


def make_data(world):
    kept = world.path / "kept"
    server = world.server(data=kept / "data")
    web1 = world.collector(server, labels="zone=a")
    stream(web1, story.BEFORE_CURSOR)
    notes = {"cursor": server.subscribe().message()["cursor"]}
    for rule in story.RULES:
        post(server, "rules", **rule)
    for recording in [*story.RECORDINGS, story.ENDED]:
        post(server, "recordings", **recording)
    stream(web1, story.SEALED)
    take_snapshots(world, server)
    server.stop()
    server.start().import_events(story.LARGE_IMPORT)
    server.import_events(story.SMALL_IMPORT)
    server.await_sealing()
    # A scrape saves the counts, so they lack only what follows.
    server.request("/metrics")
    stream(web1, story.LEFT_OPEN)
    web1.stop()

    notes["page"] = server.get("/api/v1/events", q="service=jobs", sort="-dur",
                               limit=story.PAGE_EVENTS)["next"]
    notes["cursor_from"] = server.subscribe(from_=story.LEFT_OPEN[0]["time"]).message()["cursor"]
    notes["others"] = server.events("not service=jobs")
    for route in ["hosts", "recordings", "rules", "segments", "snapshots", "triggers"]:
        notes[route] = server.get(f"/api/v1/{route}")
    server.kill()
    [first, *_] = sorted(server.data.glob("segments/*.seg"))
    assert wire.RECORD_SUMMARY in [kind for _, _, kind in wire.records(first.read_bytes())]
    pack(world, "data", kept, notes)


def tap_local(world, collector, *command, **keywords):
    """Runs a client's command, and returns what it printed, asked and was told."""
    exchanges = []
    real = wires.Local.to(collector.run_dir)

    def answer(request):
        reply = real.ask(request)
        exchanges.append({"request": request.hex(), "reply": reply.hex()})
        return reply

    with contextlib.closing(real), wires.answering(world.path / "tap", answer):
        output = world.tailrace(*command, "--run-dir", world.path / "tap", **keywords).stdout
    return {"output": output, "exchanges": exchanges}


def tap_link(server, capture):
    async def pass_on(way, source, target):
        with contextlib.suppress(websockets.ConnectionClosed):
            async for message in source:
                capture["messages"].append({way: message.hex()})
                await target.send(message)
        await target.close()

    async def relay(collector):
        capture.update(path=collector.path, messages=[],
                       subprotocol=collector.request_headers["Sec-WebSocket-Protocol"])
        async with websockets.connect(server.ws_url + collector.path,
                                      subprotocols=[capture["subprotocol"]]) as upstream:
            await asyncio.gather(pass_on("up", collector, upstream),
                                 pass_on("down", upstream, collector))

    return wires.serving(relay, "tailrace.v1")


def make_host(world):
    """A host whose server is away. The link is then captured as it catches up."""
    kept = world.path / "kept"
    server = world.server()
    collector = world.collector(server, labels="zone=a", flush_every="10ms", state=kept / "state",
                                run_dir=kept / "run")
    post(server, "recordings", **story.RECORDINGS[0])
    post(server, "recordings", **story.ENDED)
    flying.add_trigger(server, [collector], **story.TRIGGER)
    server.stop()
    collector.emit(story.FIRST_SPOOLED)
    collector.kill()

    collector.start()
    program = Program(world, PROGRAM, TAILRACE_RUN_DIR=str(collector.run_dir))
    wait_for(lambda: [process["events"] for process in collector.status()["processes"]] == [6])
    collector.emit([story.CHECKOUT])
    # It waits 2 s for the server, and then saves its own part.
    time.sleep(4)
    lines = "".join(json.dumps(event) + "\n" for event in story.LAST_EMITTED)
    local = {"emit": tap_local(world, collector, "emit", input=lines)}
    notes = {"pid": program.process.pid, "frames": collector.status()["spool"]["frames"]}
    collector.kill()
    program.kill_at_its_end()
    pack(world, "host", kept, notes)

    capture = {}
    server.start()
    post(server, "recordings", **story.RECORDINGS[1])
    with tap_link(server, capture) as url:
        collector.start(url=url, flush_every="1s")
        Program(world, PROGRAM, TAILRACE_RUN_DIR=str(collector.run_dir), TAILRACE_PROFILE="heap",
                LD_PRELOAD=str(AGENT))
        wait_for(lambda: server.get("/api/v1/hosts")["hosts"][0]["processes"])
        wait_for(lambda: [each["state"] for each in flying.listed(server)] == ["complete"])
        capture["snapshot"] = flying.take(server)
        local["flush"] = tap_local(world, collector, "flush")
        local["status"] = tap_local(world, collector, "status", "--json")
        capture["hosts"] = server.get("/api/v1/hosts")
        collector.stop()
    capture["others"] = server.events("not service=jobs")
    (world.path / "wires").mkdir()
    pack(world, "wires", world.path / "wires", {"link": capture, "local": local})


def make_profiled_pool(world):
    """With the clock whose ticks are nanoseconds, so that its times are the same everywhere."""
    agent = shutil.copy(AGENT, PROGRAM.parent)
    shutil.copy(AGENT.parent / "libtailrace.so.1", PROGRAM.parent)
    with covered(world, CLOCK_SOURCE, "hpet"):
        program = Program(world, PROGRAM, "profiled", LD_PRELOAD=agent, TAILRACE_PROFILE="all",
                          TAILRACE_SAMPLE_EVERY="5ms", LD_LIBRARY_PATH=str(PROGRAM.parent))
    program.kill_at_its_end()
    symbols = world.run(["nm", "--print-size", PROGRAM]).stdout
    start, size = (int(n, 16) for n in re.search(r"(\w+) (\w+) T throw_from", symbols).groups())
    [build_id] = re.findall(r"Build ID: (\w+)", world.run(["readelf", "-n", PROGRAM]).stdout)
    pack(world, "profiled", world.run_dir,
         {"pid": program.process.pid, "build_id": build_id, "throw_from": [start, start + size]})


def make_dotnet_pool(world):
    collector = world.collector(world.server())
    program = dotnet.Program(world, dotnet.Scenario(world.path), TMPDIR=str(world.path))
    world.env["TMPDIR"] = str(world.path)
    attachment = dotnet.Attachment(world, program.pid, "--profile", "exception")
    collector.stop()
    program.do("throws 3")
    program.finish()
    attachment.process.wait()
    pack(world, "dotnet", world.run_dir, {"pid": program.pid})


def write_lists(world):
    for name, lines in [("symbols", surface.symbols()), ("layout", surface.layout(world.path)),
                        ("fields", surface.fields())]:
        (RELEASE / f"{name}.txt").write_text("".join(line + "\n" for line in lines))


def main():
    assert not list(RELEASE.glob("*.tar.gz")), "a release's fixtures are made only once"
    assert os.readlink("/proc/self/ns/mnt") != os.readlink(f"/proc/{os.getppid()}/ns/mnt"), __doc__
    with new_world({}) as outer, covered(outer, "/proc/sys/kernel/random/boot_id",
                                         "00000000-0000-4000-8000-000000000000"):
        outer.run(["mount", "-t", "tmpfs", "tmpfs", PROGRAM.parent])
        compile_program(outer, PROGRAM)
        write_lists(outer)
        for make, env in [(make_data, PAST), (make_host, PAST), (make_profiled_pool, {}),
                          (make_dotnet_pool, {})]:
            with new_world(env) as world:
                make(world)


if __name__ == "__main__":
    main()

"""Opens the fixtures of 0.1.0, runs its program, and compares answers with its own."""

import json
import subprocess
import tarfile

from harness import BUILD, ROOT, SANITIZED
from stored import story

RELEASE = ROOT / "tests/system/stored/0.1.0"
FOREVER = "36500d"


def unpack(name, directory):
    """Returns what was noted when it was made."""
    with tarfile.open(RELEASE / f"{name}.tar.gz") as archive:
        for member in archive:
            archive.extract(member, directory, set_attrs=False)
    return json.loads((directory / "notes.json").read_text())


def like(old, new):
    """`new` without the members that answers have gained since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(like, old, new))
    return new


def compile_program(world, path):
    """With the header of its release, and the library of this build."""
    sanitizers = ["-fsanitize=address,undefined"] if SANITIZED else []
    world.run(["g++", *sanitizers, RELEASE / "program.cc", "-o", path, "-pthread",
               "-L", BUILD / "lib", "-ltailrace"])
    return path


class Program:
    """It has reached its first pause."""

    def __init__(self, world, *command, **env):
        self.process = world.spawn(command, {"LD_LIBRARY_PATH": str(BUILD / "lib"), **env},
                                   text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == "ready\n"

    def kill_at_its_end(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "ready\n"
        self.process.kill()
        self.process.wait()


def check_program(server, pid, expected=story.PROGRAM):
    """The server has all that the program recorded before it was killed, each once."""
    events = server.events(f"pid={pid} service=shop not kind=sample not category=profile "
                           "not category=process not name=profilers")
    own = [(e["name"], e.get("value"), e.get("attrs", {}).get("clean"))
           for e in events if e["category"] == "tailrace"]
    assert sorted(own) == [("process.exit", None, False), ("process.start", None, None),
                           ("too_deep", story.TOO_DEEP, None)]
    recorded = [_without_what_varies(e, pid) for e in events if e["category"] != "tailrace"]
    assert sorted(recorded, key=_name) == sorted(expected, key=_name)


def _name(event):
    return event["name"]


def _without_what_varies(event, pid):
    assert event["labels"]["version"] == "1.4"
    assert (event["tid"] == pid) == (event.get("thread") != "worker")
    assert ("dur" in event) == (event["kind"] == "span")
    attrs = event.get("attrs", {})
    if "trace" in event:
        assert attrs.pop("header") == f"00-{event['trace']}-{event['id']}-01"
    varying = {"time", "dur", "host", "service", "pid", "tid", "labels", "id"}
    if event["name"] == "timed" or not attrs:
        varying.add("attrs")
    return {key: value for key, value in event.items() if key not in varying}

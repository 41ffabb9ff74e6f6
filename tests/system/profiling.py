"""Runs programs under the agent, and reads back their samples."""

from harness import AGENT, BUILD

SUBJECT = BUILD / "bin" / "subject"
MS = 10**6
MIB = 1 << 20


def preloading(profile, **env):
    return {"LD_PRELOAD": str(AGENT), "TAILRACE_PROFILE": profile, **env}


def measurements(output):
    return {name: int(number) for name, number in map(str.split, output.splitlines())}


class Profiler:
    """A server and a collector, and the subjects that are run beside them."""

    def __init__(self, world, server, collector):
        self.world = world
        self.server = server
        self.collector = collector

    def run_command(self, command, env):
        """Returns what the subject measured. The agent never prints."""
        result = self.world.run(command, env=env)
        assert result.stderr == ""
        self.collector.flush()
        return measurements(result.stdout)

    def run(self, profile, *arguments, program=SUBJECT, **env):
        return self.run_command([program, *arguments], preloading(profile, **env))

    def run_filtered(self, profile, *arguments, kind=0):
        """Under a seccomp filter from the start. The scenario `filtered` has the kinds."""
        words = " ".join(map(str, arguments))
        env = {"AGENT": str(AGENT), "SUBJECT": str(SUBJECT), "TAILRACE_PROFILE": profile,
               "COMMAND": f'LD_PRELOAD="$AGENT" exec "$SUBJECT" {words}'}
        return self.run_command([SUBJECT, "filtered", kind], env)

    def samples(self, name, q=""):
        return self.server.events(f"kind=sample name={name} {q}")

    def sums(self, name, q=""):
        """How many samples match, and their weight."""
        groups = self.server.get("/api/v1/stats", q=f"kind=sample name={name} {q}",
                                 of="value")["groups"]
        return (groups[0]["count"], groups[0].get("sum", 0)) if groups else (0, 0)

    def count(self, name, q=""):
        return self.sums(name, q)[0]

    def weight(self, name, q=""):
        return self.sums(name, q)[1]

    def report(self, q=""):
        """The attributes of the last `profilers` mark."""
        return self.server.events(f"kind=mark name=profilers {q}")[-1]["attrs"]

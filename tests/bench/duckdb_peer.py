"""DuckDB's own shell, as one long-lived process on its own file."""

import json
import os
import shutil
import subprocess
import sys
import time

from harness import ROOT

END = "-- end"
COLUMNS = ("{time: 'BIGINT', name: 'VARCHAR', dur: 'BIGINT', host: 'VARCHAR', tid: 'INTEGER', "
           "bytes: 'BIGINT', region: 'VARCHAR'}")


def find_program():
    prefix = ROOT / "build" / "duckdb"
    program = os.environ.get("DUCKDB") or prefix / "bin" / "duckdb"
    if not os.environ.get("DUCKDB") and not program.exists() and shutil.which("micromamba"):
        print(f"Installing conda-forge's duckdb-cli in {prefix}", flush=True)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                        "--channel", "conda-forge", "duckdb-cli=1.5"], check=False)
    if not shutil.which(program):
        sys.exit(f"There is no DuckDB at {program}. Set DUCKDB to the path of its shell, version "
                 "1.5, or leave that unset and install micromamba, which will fetch it.")
    return program


def create(world, program, path, csv_command):
    """Loads what the command prints into the table `spans`."""
    partial = path.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    source = world.spawn(csv_command, stdout=subprocess.PIPE)
    world.run([program, "-init", os.devnull, "-bail", partial,
               "CREATE TABLE spans AS FROM read_csv('/dev/stdin', header = false, "
               f"auto_detect = false, columns = {COLUMNS}); CHECKPOINT;"],
              stdin=source.stdout, timeout=None)
    assert source.wait() == 0
    partial.rename(path)


class DuckDb:
    def __init__(self, world, program, path):
        self.profile = world.path / "duckdb-profile.txt"
        self.process = world.spawn(
            [program, "-init", os.devnull, "-batch", "-bail", "-readonly", "-jsonlines", path],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def lines(self, sql):
        self.process.stdin.write(f"{sql};\n.print {END}\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != END + "\n":
            assert line, f"DuckDB exited at: {sql}"
            lines.append(line)
        return lines

    def rows(self, sql):
        return [json.loads(line) for line in self.lines(sql)]

    def round_trip_s(self, sql):
        start = time.perf_counter()
        self.lines(sql)
        return time.perf_counter() - start

    def latency_s(self, sql):
        self.lines(sql)
        return json.loads(self.profile.read_text())["latency"]

    def times_s(self, sql, runs):
        """Its profiler leaves out printing but has a cost of its own, so the better way counts."""
        self.lines(sql)
        plain = [self.round_trip_s(sql) for _ in range(runs)]
        self.lines("""SET custom_profiling_settings = '{"LATENCY": "true"}'; """
                   f"SET profiling_output = '{self.profile}'; SET enable_profiling = 'json'")
        profiled = [self.latency_s(sql) for _ in range(runs)]
        self.lines("PRAGMA disable_profiling")
        return min(plain, profiled, key=min)

"""How the benchmarks print."""

import os
import pathlib
import re


def machine():
    cpu = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    print(f"{cpu.group(1) if cpu else os.uname().machine}, {os.cpu_count()} cores, "
          f"Linux {os.uname().release}", flush=True)


def row(what, figure, target="", is_met=None):
    verdict = {None: "", True: "met", False: "MISSED"}[is_met]
    print(f"  {what:<44}{figure:>20}   {target:<46}{verdict}".rstrip(), flush=True)

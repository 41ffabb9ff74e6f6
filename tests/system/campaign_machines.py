"""The machines of a campaign. Each is told which faults it has, and makes itself match them."""

import collections
import contextlib
import mmap
import os
import pathlib
import shutil
import signal
import struct
import subprocess

from campaign_books import Account, Exposure, Run
from disks import FaultyDisk
from harness import ASAN_BESIDE_FAKETIME, TAILRACE, Collector, Server, faketime_library, flags
from scenarios import SCENARIO

PORT = 7717
DISK_FAULTS = {"full_disk", "failed_writes", "failed_syncs"}
# A spooled frame is synced within 2 s. The rest is for a loaded machine.
SYNCED_AFTER_S = 5
FLUSH_EVERY_S = 1.5


def end(process):
    process.kill()
    process.wait()
    # libfaketime removes these only at a clean exit.
    for name in [f"faketime_shm_{process.pid}", f"sem.faketime_sem_{process.pid}"]:
        pathlib.Path("/dev/shm", name).unlink(missing_ok=True)


class Machine:
    """A network namespace, a disk, a clock, and a daemon that is started again after a fault."""

    def __init__(self, world, name, port, mebibytes):
        self.world = world
        self.name = name
        self.port = port
        self.disk = FaultyDisk(world, name, mebibytes)
        self.clock = world.path / f"{name}.clock"
        self.faults = []
        self.is_on = True
        self.has_failing_syncs = False
        self.may_refuse_to_start = False
        self.set_clock()

    def has(self, *kinds):
        return any(fault.kind in kinds for fault in self.faults)

    def forms(self, kind):
        return [fault.form for fault in self.faults if fault.kind == kind]

    def begin(self, fault):
        self.faults.append(fault)
        self.may_refuse_to_start |= self.has("failed_writes", "failed_syncs")
        self.match_faults()

    def end(self, fault):
        self.faults.remove(fault)
        if fault.form == "pages dropped" and self.is_on:
            with self.unless_disk_gives_up():
                self.disk.forget_clean_pages()
        self.match_faults()

    def match_faults(self):
        self.port.drop({"to", "from"} if self.has("partition") else set(self.forms("half_open")))
        self.set_clock()
        if self.is_on and self.has("power_cut"):
            self.power_off()
        if not self.is_on and not self.has("power_cut"):
            self.power_on()
        if self.is_on:
            self.match_disk()
            self.match_processes()

    def set_clock(self):
        draft = self.clock.with_suffix(".new")
        draft.write_text(f"{sum(self.forms('clock_step')):+}\n")
        draft.replace(self.clock)

    def power_off(self):
        self.port.unplug()
        for process in self.processes():
            process.send_signal(signal.SIGSTOP)
        self.disk.shut_down()
        self.kill_all()
        self.set_failing_syncs(False)
        self.disk.mount_again()
        self.is_on = False

    def power_on(self):
        self.port.plug_in()
        self.is_on = True

    @contextlib.contextmanager
    def unless_disk_gives_up(self):
        try:
            yield
        except (OSError, AssertionError):
            if not self.disk.has_given_up():
                raise

    def set_failing_syncs(self, are_failing):
        if are_failing and not self.has_failing_syncs:
            self.disk.fail_syncs()
        if self.has_failing_syncs and not are_failing:
            self.disk.mend_syncs()
        self.has_failing_syncs = are_failing

    def match_disk(self):
        refusing = " ".join(self.forms("failed_writes"))
        with self.unless_disk_gives_up():
            self.set_failing_syncs(self.has("failed_syncs"))
            self.disk.refuse_writes("directories" in refusing, "files" in refusing)
            if self.has("full_disk"):
                self.disk.fill()
            else:
                self.disk.make_room()

    def spawn(self, arguments, env=None, **keywords):
        library = faketime_library()
        env = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": str(self.clock),
               "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1",
               "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1",
               "ASAN_OPTIONS": ASAN_BESIDE_FAKETIME, **(env or {})}
        with self.port.namespace.entered():
            return self.world.spawn(arguments, env=env, **keywords)

    def start_daemon(self):
        """It does not wait, so that the next fault may strike during recovery."""
        daemon = self.daemon
        self.logged = daemon.log_path.stat().st_size
        self.may_refuse_to_start = self.has("failed_writes", "failed_syncs")
        with open(daemon.log_path, "ab") as log:
            daemon.process = self.spawn([TAILRACE, daemon.command, *flags(daemon.options)],
                                        stdout=log, stderr=log)

    def recent_log(self):
        return self.daemon.log_path.read_bytes()[self.logged:].decode(errors="replace")

    def is_ready(self):
        return self.daemon.process is not None and self.READY in self.recent_log()

    def kill_daemon(self):
        if self.daemon.process is not None:
            self.check_daemon()
        if self.daemon.process is not None:
            end(self.daemon.process)
            self.daemon.process = None

    def check_daemon(self):
        """It may end by itself only in refusing to start on a disk that fails."""
        process = self.daemon.process
        if process.poll() is not None:
            was_ready = self.is_ready()
            self.daemon.process = None
            end(process)
            assert process.returncode == 1 and self.may_refuse_to_start and not was_ready, (
                f"{self.name} ended with {process.returncode}:\n{self.recent_log()}")

    def processes(self):
        return [self.daemon.process] if self.daemon.process is not None else []

    def kill_all(self):
        self.may_refuse_to_start = True
        self.kill_daemon()

    def abandon(self):
        """After a failure, a daemon may be in no state to stop cleanly."""
        for process in self.processes():
            end(process)
        self.daemon.process = None

    def match_processes(self):
        if self.has("kill"):
            self.kill_daemon()
        elif self.daemon.process is None:
            self.start_daemon()

    def tick(self, now_s):
        if not self.is_on:
            return
        if self.disk.has_given_up():
            if not self.has("failed_syncs"):
                print(f"{self.name}'s file system has given up, so the machine is restarted")
                self.power_off()
                self.match_faults()
            return
        if self.has("full_disk"):
            with self.unless_disk_gives_up():
                self.disk.fill()
        if self.daemon.process is not None:
            self.check_daemon()
        self.match_processes()


class ServerMachine(Machine):
    READY = "listening on"

    def __init__(self, world, name, port, mebibytes, **options):
        super().__init__(world, name, port, mebibytes)
        self.address = f"{port.address}:{PORT}"
        self.data = self.disk.path / "data"
        self.daemon = Server(world, "server", {"data": self.data, "listen": self.address,
                                               "no_auth": True, **options})
        self.daemon.url = f"http://{self.address}"
        self.start_daemon()


class Program:
    """Writes numbered events under a service name of its own, until it is killed."""

    def __init__(self, host):
        self.run = Run(f"{host.name}-{len(host.world.processes)}")
        host.account.runs.append(self.run)
        env = {"TAILRACE_SERVICE": self.run.service, "TAILRACE_RUN_DIR": str(host.run_dir),
               "TAILRACE_POOL_SIZE": "64KiB" if host.is_cramped else "16MiB"}
        with open(os.memfd_create("counts"), "wb") as file:
            file.truncate(16)
            self.counts = mmap.mmap(file.fileno(), 16)
            self.process = host.spawn([SCENARIO, "steady", 4, 10000, file.fileno()], env=env,
                                      pass_fds=[file.fileno()])

    def count(self):
        self.run.begun, self.run.written = struct.unpack("qq", self.counts)

    def kill(self):
        assert self.process.poll() is None, f"{self.run.service} has ended by itself"
        end(self.process)
        self.count()


class Host(Machine):
    """A collector and a program. A cramped one overflows its spool and its pool within seconds."""

    READY = "collecting from"

    def __init__(self, world, name, port, url, is_cramped=False):
        super().__init__(world, name, port, 16)
        self.is_cramped = is_cramped
        self.state = self.disk.path / "state"
        self.run_dir = world.run_dir / name
        self.run_dir.mkdir()
        self.daemon = Collector(world, "collector", {
            "url": url, "state": self.state, "run_dir": self.run_dir, "host": name,
            "flush_every": "20ms" if is_cramped else "50ms",
            "spool_size": "64KiB" if is_cramped else "2MiB"})
        self.daemon.run_dir = self.run_dir
        self.is_working = False
        self.program = None
        self.flush = None
        self.flush_due_s = 0
        self.history = collections.deque()

    def open_account(self):
        self.account = Account(self.name, may_overflow=self.is_cramped)
        self.history.clear()
        # The counts that the last confirmed flush left out of the reach of any fault.
        self.settled = {}
        # Each fault of the disk that the host has not yet recovered from, with its exposure.
        self.exposures = {}
        self.is_working = True
        self.match_processes()

    def stop_work(self):
        self.is_working = False
        self.match_processes()

    def begin(self, fault):
        if fault.kind in DISK_FAULTS:
            self.has_flushed()
            self.exposures[fault] = Exposure(fault.kind, self.settled)
            self.account.exposures.append(self.exposures[fault])
        self.account.had_failed_syncs |= fault.kind == "failed_syncs"
        super().begin(fault)

    def past_faults(self):
        return [fault for fault in self.exposures if fault not in self.faults]

    def note_recovery(self, faults):
        if self.program is not None:
            self.program.count()
        for fault in faults:
            self.exposures.pop(fault).end = {run.service: run.begun for run in self.account.runs}

    def processes(self):
        return super().processes() + ([self.program.process] if self.program else [])

    def kill_program(self):
        if self.program is not None:
            self.program.kill()
            self.program = None

    def kill_all(self):
        super().kill_all()
        self.kill_program()
        self.stop_flush()
        self.history.clear()
        self.account.note_power_cut()
        shutil.rmtree(self.run_dir)
        self.run_dir.mkdir()

    def match_processes(self):
        super().match_processes()
        if self.has("kill_program") or not self.is_working:
            self.kill_program()
        elif self.program is None:
            self.program = Program(self)

    def written(self):
        if self.program is not None:
            self.program.count()
        return [(run, run.written) for run in self.account.runs if not run.is_cut]

    def start_flush(self):
        self.flushed = self.written()
        self.settling = {run.service: run.written for run in self.account.runs}
        self.outlasted = self.past_faults()
        self.flush = self.world.spawn(
            [TAILRACE, "flush", "--timeout", 0, "--run-dir", self.run_dir],
            stderr=subprocess.DEVNULL)

    def stop_flush(self):
        if self.flush is not None:
            end(self.flush)
            self.flush = None

    def has_flushed(self):
        """Takes the result of the flush, if that has ended."""
        if self.flush is None or self.flush.poll() is None:
            return False
        has_succeeded = self.flush.returncode == 0
        self.flush = None
        if has_succeeded:
            for run, count in self.flushed:
                run.confirmed = max(run.confirmed, count)
            self.settled = self.settling
            self.note_recovery(self.outlasted)
        return has_succeeded

    def flush_now_and_then(self, now_s):
        self.has_flushed()
        if self.is_on and self.flush is None and now_s >= self.flush_due_s:
            self.flush_due_s = now_s + FLUSH_EVERY_S
            self.start_flush()

    def tick(self, now_s):
        super().tick(now_s)
        if self.is_cramped or not self.is_on or self.has("kill", *DISK_FAULTS):
            self.history.clear()
            return
        self.history.append((now_s, self.written()))
        while self.history[0][0] <= now_s - SYNCED_AFTER_S:
            for run, count in self.history.popleft()[1]:
                run.synced = count

    def has_link(self):
        return self.is_ready() and self.daemon.status()["link"]["connected"]

    def copy_state(self, other):
        """As a snapshot of the other's disk would."""
        shutil.rmtree(self.state, ignore_errors=True)
        for process in other.processes():
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if other.state.exists():
            shutil.copytree(other.state, self.state)
        for process in other.processes():
            process.send_signal(signal.SIGCONT)

"""`tailrace run`: what the command inherits, what is refused, and the file of -o."""

import gzip
import json
import os
import pathlib
import pty
import resource
import shutil
import signal
import socket
import stat
import subprocess
import tempfile

import pytest

from harness import BUILD, PATIENCE_S, TAILRACE, open_files, wait_for

AGENT = BUILD / "lib" / "libtailrace-agent.so"
PYTHON = "/usr/bin/python3"
BUSY = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


@pytest.fixture
def scratch(world):
    """The TMPDIR of -o, which must be left empty."""
    path = world.path / "scratch"
    path.mkdir()
    world.env["TMPDIR"] = str(path)
    yield path
    wait_for(lambda: not list(path.iterdir()), "the temporary directory to go")


@pytest.fixture(params=["to a collector", "to a file"])
def run(request, world, scratch):
    """The words that start a command, in both ways."""
    if request.param == "to a file":
        return [TAILRACE, "run", "-o", world.path / "out.pprof"]
    request.getfixturevalue("collector")
    return [TAILRACE, "run"]


def variables(world, *arguments, program=TAILRACE, **keywords):
    output = world.run([program, "run", *arguments, "env", "-0"], **keywords).stdout
    return dict(item.split("=", 1) for item in output.split("\0") if item)


def start(world, run, script, **keywords):
    """The script's first line of output says that it is ready."""
    process = world.spawn([*run, "--", "sh", "-c", script], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True, **keywords)
    return process, process.stdout.readline().strip()


def test_the_command_keeps_the_pid_and_it_and_its_children_are_sampled(world, server, collector):
    process, pid = start(world, [TAILRACE, "run", "--service=job", "--labels=v=1"],
                         f"echo $$; {BUSY}; sh -c '{BUSY}'; exit 3")
    assert (process.wait(), int(pid), process.stderr.read()) == (3, process.pid, "")
    collector.flush()
    pids = {event["pid"] for event in server.events("kind=sample name=cpu service=job v=1")}
    assert process.pid in pids and len(pids) >= 2


@pytest.mark.parametrize("dashes", [[], ["--"]])
def test_all_from_the_commands_name_on_is_the_commands(world, collector, dashes):
    words = ["--help", "-o", "x", "--", "--version", "-h", "--service=x", "", "a  b", "help"]
    result = world.tailrace("run", "--profile", "cpu", *dashes, "printf", "[%s]", *words)
    assert result.stdout == "".join(f"[{word}]" for word in words)
    assert "COMMAND" in world.tailrace("run", "--profile", "cpu", "--help").stdout


def test_settings_become_the_agents_variables_and_nothing_else_does(world, collector):
    config = world.path / "tailrace.ini"
    config.write_text("token = not-for-the-command\n[run]\nlabels = zone=eu\n")
    (world.path / "here").symlink_to(world.run_dir)
    world.env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    seen = variables(world, "--config", config, "--run-dir", "here", "--profile", "Heap, CPU",
                     "--sample-every", "2.5 ms", cwd=world.path,
                     env={"LD_PRELOAD": "libm.so.6 libdl.so.2", "TAILRACE_SERVICE": "shop\r"})
    assert {name: value for name, value in seen.items() if value != world.env.get(name)} == {
        "TAILRACE_PROFILE": "cpu,heap", "TAILRACE_SAMPLE_EVERY": "2500000ns",
        "TAILRACE_SERVICE": "shop", "TAILRACE_LABELS": "zone=eu",
        "TAILRACE_DOTNET_TRACER": os.path.realpath(TAILRACE),
        "DOTNET_DefaultDiagnosticPortSuspend": "0000",
        "LD_PRELOAD": f"{AGENT}:libm.so.6:libdl.so.2"}


def test_a_run_within_a_run_preloads_the_agent_once(world, collector):
    seen = variables(world, TAILRACE, "run", env={"ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert seen["LD_PRELOAD"] == str(AGENT)


@pytest.mark.parametrize("is_unusual", [False, True])
def test_the_command_inherits_what_it_would_without_us(world, run, is_unusual):
    def prepare():
        if is_unusual:
            for number in [signal.SIGPIPE, signal.SIGHUP, signal.SIGCHLD]:
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
            os.dup2(1, 9)
            os.close(0)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))

    for command in [["grep", "-hE", "^(Sig(Blk|Ign)|Umask|Max)", "/proc/self/status",
                     "/proc/self/limits"], ["ls", "/proc/self/fd"]]:
        outputs = [world.run([*words, *command], preexec_fn=prepare, close_fds=False).stdout
                   for words in [[], [*run, "--profile=contention"]]]
        assert outputs[0] == outputs[1]


def test_the_exit_status_is_the_commands_or_a_shells(world, run):
    script = world.path / "script"

    def outcome(*command):
        result = world.run([*run, *command], check=False)
        return result.returncode, result.stderr

    assert outcome("sh", "-c", "exit 42")[0] == 42
    assert outcome("sh", "-c", "kill -TERM $$")[0] == -signal.SIGTERM
    assert outcome("no-such") == (127, "tailrace: cannot run 'no-such': command not found\n")
    script.write_text("exit 5\n")
    assert outcome(script) == (126, f"tailrace: cannot run '{script}': Permission denied\n")
    script.chmod(0o755)
    assert outcome(script)[0] == 5
    script.write_bytes(b"#!/bin/sh\r\nexit 5\r\n")
    status, said = outcome(script)
    assert status == 127 and "CRLF" in said


@pytest.mark.parametrize("flags, words", [
    (["--profile", "cpu,locks"], "'locks', which is no profiler"),
    (["--sample-every", "10us"], "from 100us to 1s"),
    (["--sample-every", "2s"], "from 100us to 1s"),
    (["--sample-every", "5"], "unit"),
    (["--labels", "zone"], "'zone' is not KEY=VALUE"),
    (["--labels", "a=" + "x" * 4000], "at most 3071 bytes"),
    (["--service", "x" * 256], "at most 255 bytes"),
    (["--format", "pprof"], "--format is for the file of -o"),
    (["-o", "x", "--format", "svg"], "svg"),
    (["-o", "x.pprof", "--type", "process"], "--type is 'process'"),
    (["-o", "x.json.gz"], "does not compress"),
    (["-o", "x.json", "--type", "cpu"], "--type"),
    (["-o", "x.pprof", "--profile", "process"], "nothing that takes samples"),
], ids=lambda value: str(value)[:40])
def test_a_wrong_setting_is_named_and_nothing_runs(world, flags, words):
    result = world.tailrace("run", *flags, "--", "echo", "ran", check=False, cwd=world.path)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_without_a_collector_it_says_how_to_go_on_and_nothing_runs(world, collector):
    collector.kill()
    assert (world.run_dir / "collector.sock").exists()
    for run_dir in [world.run_dir, world.path, world.path / "missing"]:
        result = world.tailrace("run", "--run-dir", run_dir, "echo", "ran", check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert "'tailrace up'" in result.stderr and "-o FILE" in result.stderr


def copy_tree(prefix):
    for source, folder in [(TAILRACE, "bin"), (AGENT, "lib")]:
        (prefix / folder).mkdir(parents=True)
        shutil.copy(source, prefix / folder)
    return prefix / "bin" / "tailrace"


@pytest.mark.root
def test_another_users_collector_counts_as_there(world, server, collector):
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o755)
        result = world.run([*AS_NOBODY, copy_tree(pathlib.Path(prefix)), "run", "sh", "-c", BUSY])
    assert "warning" not in result.stderr
    collector.flush()
    assert server.events("kind=sample name=cpu")


@pytest.mark.root
def test_a_collector_that_cannot_read_the_pools_draws_a_warning_on_both_sides(world, server):
    world.run_dir.mkdir(exist_ok=True)
    world.run_dir.chmod(0o1777)
    # What `attach` as root has made, an instant before it hands that over.
    (world.run_dir / f"{1:016x}.pool").touch(0o600)
    with tempfile.TemporaryDirectory() as prefix:
        os.chmod(prefix, 0o777)
        collector = world.spawn([*AS_NOBODY, copy_tree(pathlib.Path(prefix)), "collector", "--url",
                                 server.url, "--state", f"{prefix}/state"],
                                stderr=subprocess.PIPE, text=True)
        assert any("collecting from" in line for line in collector.stderr)
        result = world.tailrace("run", "echo", "ran")
        collector.terminate()
        log = collector.communicate()[1]
    assert result.stdout == "ran\n" and "belongs to uid 65534" in result.stderr
    [pool] = set(world.run_dir.glob("*.pool")) - {world.run_dir / f"{1:016x}.pool"}
    assert f"cannot open the pool '{pool.name}'" in log and f"{1:016x}" not in log


def test_a_moved_tree_finds_its_agent_whatever_its_path(world, collector):
    program = copy_tree(world.path / "my tools: $LIB")
    agent = program.parent.parent / "lib" / AGENT.name
    link = world.path / "tailrace"
    link.symlink_to(program)
    for _ in range(2):
        result = world.run([link, "run", "cat", "/proc/self/maps"],
                           env={"XDG_CACHE_HOME": str(world.path / "cache")})
        assert str(agent) in result.stdout and result.stderr == ""
    result = world.run([link, "run", "true"], env={"XDG_CACHE_HOME": str(world.path / "a b")},
                       check=False)
    assert result.returncode == 1 and "LD_PRELOAD cannot hold a space" in result.stderr
    agent.unlink()
    result = world.run([link, "run", "true"], check=False)
    assert result.returncode == 1 and str(agent) in result.stderr


def compile_program(world, *flags, code="int main(void) { return 7; }"):
    world.run(["cc", "-x", "c", "-", "-o", world.path / "program", *flags], input=code)
    return world.path / "program"


def assert_warns(world, program, words):
    result = world.tailrace("run", program, check=False)
    assert result.returncode == 7
    assert words in result.stderr and "tailrace attach" in result.stderr


def test_a_program_that_the_agent_cannot_profile_draws_a_warning_and_runs(world, collector):
    assert_warns(world, compile_program(world, "-static-pie"), "is linked statically")
    script = world.path / "script"
    script.write_text(f"#! {world.path}/program -x\n")
    script.chmod(0o755)
    assert_warns(world, script, "program' is linked statically")

    go = '__attribute__((section(".go.buildinfo"))) char info[32] = "Go"; int main() { return 7; }'
    assert_warns(world, compile_program(world, code=go), "is a Go program")

    loader = world.path / "ld-musl.so.1"
    loader.symlink_to(shutil.which("ld.so"))
    code = '#include <stdlib.h>\nint main(void) { return getenv("LD_PRELOAD") ? 1 : 7; }'
    assert_warns(world, compile_program(world, f"-Wl,-dynamic-linker,{loader}", code=code),
                 "does not use glibc")


@pytest.mark.root
def test_a_set_uid_program_draws_a_warning(world, collector):
    program = compile_program(world)
    shutil.chown(program, "nobody")
    program.chmod(0o4755)
    assert_warns(world, program, "is set-uid")


def to_file(path):
    return [TAILRACE, "run", "-o", path]


def weight(path):
    return sum(int(line.rsplit(" ", 1)[1]) for line in path.read_text().splitlines())


def test_the_extension_picks_the_format_and_one_line_says_what_was_written(world, scratch):
    out = world.path / "out"
    out.mkdir()
    for name in ["profile", "trace.json", "cpu.folded"]:
        before = "".join(f"{each}\n" for each in sorted(os.listdir(out)))
        result = world.run([*to_file(name), "sh", "-c", f"{BUSY}; LC_ALL=C ls -A"], cwd=out,
                           env={"TAILRACE_URL": "x://", "TAILRACE_CATEGORIES": "none"})
        [line] = result.stderr.splitlines()
        assert result.stdout == before and "wrote" in line and name in line
    assert b"nanoseconds" in gzip.decompress((out / "profile").read_bytes())
    assert json.loads((out / "trace.json").read_text())["traceEvents"]
    assert weight(out / "cpu.folded") > 0
    assert list(world.run_dir.iterdir()) == []


@pytest.mark.parametrize("flags", [["--type", "alloc"], ["--profile", "process,alloc"]])
def test_the_type_and_the_profilers_follow_each_other(world, scratch, flags):
    path = world.path / "out.folded"
    world.run([*to_file(path), *flags, PYTHON, "-c", "bytes(1 << 30)"])
    assert weight(path) == pytest.approx(1 << 30, rel=0.1)


def test_a_loss_is_in_the_line(world, scratch):
    flood = ("import os, signal, time; os.kill(os.getppid(), signal.SIGSTOP);"
             "[time.sleep(0.0012) for _ in range(600)]; os.kill(os.getppid(), signal.SIGCONT)")
    result = world.run([*to_file(world.path / "out"), "--profile=blocked", PYTHON, "-c", flood],
                       env={"TAILRACE_POOL_SIZE": "64KiB"})
    [line] = result.stderr.splitlines()
    assert "wrote" in line and "lost" in line


def test_the_line_says_why_there_was_no_pool(world, scratch):
    command = [*to_file(world.path / "out"), "true"]
    assert "no pool" not in world.run(command).stderr
    [line] = world.run(["prlimit", "--fsize=1000000", *command]).stderr.splitlines()
    assert "no pool" in line and "(ulimit -f)" in line


def test_a_file_that_cannot_be_written_is_refused_before_the_command_runs(world, scratch):
    for path in [world.path / "missing" / "out.pprof", world.path]:
        result = world.run([*to_file(path), "echo", "ran"], check=False)
        assert (result.returncode, result.stdout) == (1, "") and "cannot write" in result.stderr
    result = world.run([*to_file("/dev/full"), "sh", "-c", BUSY], check=False)
    assert result.returncode == 1 and "No space left" in result.stderr


@pytest.mark.root
def test_without_a_loopback_interface_the_command_does_not_run_in_vain(world, scratch):
    result = world.run(["unshare", "--net", *to_file(world.path / "out"), "echo", "ran"],
                       check=False)
    assert (result.returncode, result.stdout) == (1, "") and "loopback" in result.stderr


def test_a_fifo_gets_the_whole_file(world, scratch):
    os.mkfifo(world.path / "fifo")
    reader = world.spawn(["cat", world.path / "fifo"], stdout=subprocess.PIPE)
    world.run([*to_file(world.path / "fifo"), "--format=chrome", "true"])
    assert json.load(reader.stdout)["traceEvents"]


def test_a_crash_still_gives_the_file(world, scratch):
    path = world.path / "out.folded"
    result = world.run([*to_file(path), "sh", "-c", f"ulimit -c 0; {BUSY}; kill -SEGV $$"],
                       check=False)
    assert result.returncode == -signal.SIGSEGV and weight(path) > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_is_passed_on_and_the_file_is_written(world, scratch, number):
    path = world.path / "out.folded"
    process, _ = start(world, to_file(path), f"{BUSY}; echo; read line", stdin=subprocess.PIPE)
    process.send_signal(number)
    assert process.wait(PATIENCE_S) == -number and weight(path) > 0


def test_ctrl_c_reaches_the_command_once_and_more_of_them_do_not_cost_the_file(world, scratch):
    code = ("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); sum(range(10**6));"
            "print(flush=True); signal.sigwait([2]); print(signal.sigtimedwait([2], 0.3))")
    path = world.path / "out.folded"
    ours, theirs = pty.openpty()
    process = world.spawn(["setsid", "--ctty", *to_file(path), PYTHON, "-c", code], stdin=theirs,
                          stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    os.write(ours, b"\x03")
    assert process.stdout.readline() == "None\n"
    wait_for(lambda: os.write(ours, b"\x03") and process.poll() is not None, "its end")
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0 and weight(path) > 0


def test_sigkill_ends_the_command_and_leaves_no_directory(world, scratch):
    process, run_dir = start(world, to_file(world.path / "out"), "echo $TAILRACE_RUN_DIR; read x",
                             stdin=subprocess.PIPE)
    assert list(scratch.iterdir())
    process.kill()
    assert process.stdout.read() == ""
    wait_for(lambda: not os.path.exists(os.path.dirname(run_dir)), "the run directory to go")


def test_a_daemon_that_is_left_behind_is_not_waited_for(world, scratch):
    process, run_dir = start(world, to_file(world.path / "out"),
                             "exec 3<&0; cat <&3 & echo $TAILRACE_RUN_DIR", stdin=subprocess.PIPE)
    assert process.wait(PATIENCE_S) == 0 and not os.path.exists(os.path.dirname(run_dir))
    assert process.communicate("still here\n")[0] == "still here\n"


def listening_ports(pid):
    sockets = open_files(pid).values()
    rows = [line.split() for line in pathlib.Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return [int(row[1][-4:], 16) for row in rows
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def test_the_private_pair_is_closed_to_others(world, scratch):
    process, run_dir = start(world, to_file(world.path / "out"), "echo $TAILRACE_RUN_DIR; cat",
                             stdin=subprocess.PIPE)
    [port] = listening_ports(process.pid)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /api/v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 401")
    assert [stat.S_IMODE(path.stat().st_mode) for path in scratch.iterdir()] == [0o700]
    assert os.stat(os.path.dirname(run_dir)).st_mode & 0o066 == 0
    process.communicate()


@pytest.mark.root
def test_a_child_that_becomes_another_user_is_in_the_file(world, scratch):
    code = ("import os; os.setuid(65534); pid = os.fork();"
            "print(pid, os.wait()[1]) if pid else sum(range(10**7))")
    path = world.path / "out.ndjson"
    pid = int(world.run([*to_file(path), PYTHON, "-c", code]).stdout.split()[0])
    events = map(json.loads, path.read_text().splitlines())
    assert any(event["kind"] == "sample" and event["pid"] == pid for event in events)

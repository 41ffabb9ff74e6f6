"""The agent does not harm the program: our own hard cases, and programs as Debian ships them."""

import os
import random
import shutil
import subprocess
import urllib.request

import pytest

from harness import AGENT, PATIENCE_S, SANITIZED, TAILRACE, faketime_library, wait_for
from ports import free_port
from profiling import SUBJECT, measurements, preloading

# The agent is the same in every build, so the long runs are made once.
FORKS, LOADING_MS = (500, 2000) if SANITIZED else (10000, 60000)


@pytest.mark.alone
def test_forks_and_execs_from_a_busy_program_all_succeed(profiler):
    profiler.run("all", "fork_and_exec", FORKS)
    assert profiler.count("cpu", "stack=fork_or_work") > 0
    ends = profiler.server.get("/api/v1/stats", q="name=process.exit", by="clean")["groups"]
    assert [end["key"] for end in ends] == [{"clean": True}] and ends[0]["count"] > FORKS


@pytest.mark.long
def test_loading_unloading_throwing_and_allocating_together(profiler):
    profiler.run("all", "load_and_throw", LOADING_MS)
    for name in ["cpu", "alloc", "exception"]:
        assert profiler.count(name, "stack=load_or_throw") > 100
    assert profiler.count("exception", "not stack=~^shop::sell") == 0


@pytest.mark.alone
def test_the_programs_own_signals_are_its_own(profiler):
    profiler.run("all", "own_signals")
    assert profiler.count("cpu") == pytest.approx(200, rel=0.1)


@pytest.mark.alone
def test_a_program_that_uses_the_samplers_signal_loses_none_and_is_still_sampled(profiler):
    cpu_ns = profiler.run("cpu", "urgent_signals", 3000)["cpu_ns"]
    assert profiler.weight("cpu", "stack=until_over") == pytest.approx(cpu_ns, rel=0.1)
    profiler.run("cpu", "signal_descriptor")
    assert profiler.count("cpu", "stack=run_signal_descriptor") == pytest.approx(100, rel=0.1)


@pytest.mark.alone
def test_a_program_that_handles_every_signal_gets_only_its_own(profiler):
    profiler.run("cpu", "every_handler")
    assert profiler.count("cpu", "stack=run_every_handler") == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("scenario", ["handler_stacks", "lowest_descriptor", "throw_while_loading"])
def test_what_a_program_counts_on_stays_true(profiler, scenario):
    profiler.run("all", scenario)
    assert profiler.report()["cpu"] == "on"


@pytest.mark.alone
def test_it_reads_the_real_clock_beside_a_library_that_fakes_it(profiler):
    faker = faketime_library()
    profiler.run("cpu", "split", 200, LD_PRELOAD=f"{AGENT} {faker}", FAKETIME="+100d",
                 FAKETIME_NO_CACHE="1")
    assert len(profiler.server.events("kind=sample", from_="1h", to="now")) > 100


@pytest.mark.alone
def test_a_second_copy_stays_off_and_one_loaded_late_says_so(world, profiler):
    copy = shutil.copy(AGENT, world.path / "copy.so")
    cpu_ns = profiler.run("cpu", "split", 200, LD_PRELOAD=f"{copy} {AGENT}")["cpu_ns"]
    assert profiler.weight("cpu") == pytest.approx(cpu_ns, rel=0.05)
    profiler.run_command(["/usr/bin/python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
                          AGENT], {"TAILRACE_PROFILE": "cpu"})
    assert "preload it" in profiler.report("service=python3")["cpu.reason"]


def test_a_program_built_with_address_sanitizer_runs_and_is_still_checked(world, profiler):
    source = "#include <stdlib.h>\nint main(int n, char **v) { return ((char *)calloc(1, 2))[n]; }"
    world.run(["cc", "-fsanitize=address", "-xc", "-", "-o", world.path / "checked"], input=source)
    env = preloading("all", ASAN_OPTIONS="detect_leaks=0")
    assert world.run([world.path / "checked"], env=env).stderr == ""
    wrong = world.run([world.path / "checked", "past the end"], env=env, check=False)
    assert "heap-buffer-overflow" in wrong.stderr


@pytest.mark.alone
def test_a_nearly_full_stack_is_enough(profiler):
    profiler.run("all", "small_stacks", 3072)
    for name in ["cpu", "alloc", "blocked"]:
        assert profiler.count(name, "stack=on_full_stack") > 0


@pytest.mark.alone
@pytest.mark.parametrize("has_perf", [True, False])
def test_no_call_is_interrupted(profiler, has_perf):
    run = profiler.run if has_perf else profiler.run_filtered
    run("all", "no_retries", 2000)
    assert profiler.count("cpu", "stack=never_retry") > 10


def test_it_keeps_no_descriptor_and_ended_threads_leave_nothing(world, profiler):
    bare = measurements(world.run([SUBJECT, "footprint", 1]).stdout)
    one = profiler.run("all", "footprint", 1)
    many = profiler.run("all", "footprint", 500)
    assert many["descriptors"] == bare["descriptors"]
    assert many["timer_lines"] == one["timer_lines"]
    assert many["mappings"] <= one["mappings"] + 4


@pytest.mark.alone
def test_a_sandbox_that_kills_for_perf_events_gets_timers(profiler):
    profiler.run("all", "enter_sandbox", 0)
    assert profiler.weight("cpu", "stack=in_sandbox") == pytest.approx(10**8, rel=0.1)
    assert profiler.report()["cpu"] == "degraded"


@pytest.mark.alone
def test_a_sandbox_that_leaves_no_way_to_sample_stops_the_agent(profiler):
    profiler.run("all", "enter_sandbox", 1)
    assert profiler.count("cpu") > 10 and profiler.count("cpu", "stack=in_sandbox") == 0
    report = profiler.report()
    assert report["cpu"] == "unsupported" and "seccomp" in report["cpu.reason"]


def test_a_sandbox_from_before_the_exec_kills_nobody(profiler):
    profiler.run_filtered("all", "split", 0, kind=2)
    assert profiler.report()["cpu"] == "unsupported"
    env = preloading("all", COMMAND="exec echo survived 1")
    assert profiler.run_command([SUBJECT, "filtered", 3], env) == {"survived": 1}


def test_without_a_run_directory_it_does_nothing(world):
    missing = world.path / "missing"
    env = preloading("all", TAILRACE_RUN_DIR=str(missing))
    assert world.run([SUBJECT, "load_and_throw", 50], env=env).stderr == ""
    assert not missing.exists()


def assert_whole_stacks(profiler, service):
    """Judged by the names, and not by the agent's own count."""
    profiler.collector.flush()
    q = f"service={service}"
    count = profiler.count("cpu", q)
    entries = '"^(__libc_start_main|_start|_dl_start_user|_*clone3?|start_thread)$"'
    whole = profiler.count("cpu", f"{q} stack=~{entries}")
    assert count >= 50 and whole >= 0.95 * count
    assert profiler.count("cpu", f"{q} tailrace.partial_stack=true") <= 0.05 * count


PYTHON = """
import hashlib, json, multiprocessing, subprocess, sys, threading, zlib
def work(seed):
    text = json.dumps([{"n": n * seed, "s": str(n)} for n in range(40000)]).encode()
    return hashlib.sha256(zlib.compress(text)).hexdigest()
threads = [threading.Thread(target=work, args=[n]) for n in range(3)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
with multiprocessing.Pool(2) as pool:
    print(pool.map(work, range(4)), subprocess.check_output(["echo", "hello"]))
sys.exit(7)
"""
BASH = """
trap 'echo trapped' USR1
for ((i = 0; i < 100000; i++)); do ((sum += i * i % 7)); done
kill -USR1 $$
echo $sum | (read -r n; echo "got $n") | cat
trap -p
exit 3
"""
GIT = """
export GIT_CONFIG_GLOBAL=/dev/null
export GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=,DATE='2020-01-01 00:00Z'}
rm -rf repository && git init -q repository && cd repository
split -l 2000 ../words && git add . && git commit -qm first && git gc -q --aggressive
git rev-parse HEAD && git grep -c 777 && git grep absent
"""


@pytest.mark.parametrize("service, command, status", [
    ("python3", ["/usr/bin/python3", "-c", PYTHON], 7),
    ("xz", ["xz", "-T2", "-1", "--block-size=500KiB", "-c", "words"], 0),
    ("bash", ["bash", "-c", BASH], 3),
    ("git", ["bash", "-c", GIT], 1),
], ids=["python3", "xz", "bash", "git"])
def test_debians_programs_do_the_same_and_have_whole_stacks(profiler, service, command, status):
    world = profiler.world
    chance = random.Random(1)
    (world.path / "words").write_text("".join(f"{chance.random()}\n" for _ in range(200000)))
    options = {"check": False, "text": False, "cwd": world.path}
    bare = world.run(command, **options)
    watched = world.tailrace("run", "--profile", "all", "--", *command, **options)
    assert bare.returncode == watched.returncode == status
    assert bare.stdout == watched.stdout != b"" and bare.stderr == watched.stderr
    assert_whole_stacks(profiler, service)


def use_redis(world, prefix):
    path = world.path / "redis.sock"
    process = world.spawn([*prefix, "redis-server", "--port", 0, "--unixsocket", path.name,
                           "--appendonly", "no", "--dbfilename", f"{len(prefix)}.rdb"],
                          cwd=world.path, stdout=subprocess.DEVNULL)

    def ask(*words):
        return world.run(["redis-cli", "-s", path.name, *words], cwd=world.path, check=False).stdout

    wait_for(lambda: ask("ping") == "PONG\n", "redis")
    script = "for i = 1, 100000 do redis.call('zadd', 'z', i % 977, i) end return 1"
    answers = [ask("eval", script, 0), ask("bgsave")]
    world.run(["redis-benchmark", "-s", path.name, "-n", 20000, "-t", "incr"], cwd=world.path)
    wait_for(lambda: "rdb_bgsave_in_progress:0" in ask("info"), "the save")
    answers += [ask("zrange", "z", 500, 520), ask("get", "counter:__rand_int__"),
                "rdb_last_bgsave_status:ok" in ask("info")]
    ask("shutdown", "nosave")
    return answers, process.wait(PATIENCE_S)


NGINX = """
daemon off; worker_processes 2; pid nginx.pid; error_log stderr; {user}
events {{}}
http {{
    access_log off; gzip on; gzip_types *; gzip_comp_level 9; root .;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{ listen 127.0.0.1:{port}; }}
}}
"""


def use_nginx(world, prefix):
    port = free_port()
    user = "user root;" if os.geteuid() == 0 else ""
    (world.path / "nginx.conf").write_text(NGINX.format(user=user, port=port))
    (world.path / "page").write_text("".join(f"{n * n}\n" for n in range(30000)))
    process = world.spawn([*prefix, "/usr/sbin/nginx", "-p", world.path, "-c", "nginx.conf",
                           "-e", "stderr"])
    request = urllib.request.Request(f"http://127.0.0.1:{port}/page",
                                     headers={"Accept-Encoding": "gzip"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch():
        try:
            with opener.open(request, timeout=PATIENCE_S) as response:
                return response.read()
        except urllib.error.URLError:
            return None

    try:
        wait_for(fetch, "nginx")
        answers = {fetch() for _ in range(10)}
    finally:
        process.terminate()
    return answers, process.wait(PATIENCE_S)


@pytest.mark.parametrize("service, use", [("redis-server", use_redis), ("nginx", use_nginx)])
def test_debians_servers_do_the_same_and_have_whole_stacks(profiler, service, use):
    bare = use(profiler.world, [])
    assert bare[1] == 0 and all(bare[0])
    assert use(profiler.world, [TAILRACE, "run", "--profile", "all", "--"]) == bare
    assert_whole_stacks(profiler, service)

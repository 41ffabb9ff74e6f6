"""What a new user does: the quickstart, and building their own program on an installed tree."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess

import pytest

import bundle
import scenarios
from harness import BUILD, PATIENCE_S, REUSE_OBJECTS, ROOT, wait_for

# They share an installed tree, and the quickstart's build.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("install")]

# Compiles as C and as C++, and has names of its own that the SDK also uses inside.
PROGRAM = r"""
#include <tailrace.h>
int lane_find, process_attach, fields_find;
int main(int argc, char **argv)
{
    char header[TAILRACE_TRACEPARENT_SIZE];
    struct { unsigned depth : 4; } queue = {3};
    (void)argv;
    TAILRACE_SCOPE("db", __func__); TAILRACE_SCOPE("db", "query");
    TAILRACE_MARK("cache", "miss");
    TAILRACE_MARK_ATTRS("cache", "hit", tailrace_int("argc", argc), tailrace_str("key", "k"));
    TAILRACE_COUNTER("queue", "depth", queue.depth);
    tailrace_begin("db", "fetch");
    tailrace_attr_int("rows", 42);
    tailrace_traceparent_get(header);
    tailrace_end();
    tailrace_counter("queue", "load", 0.5);
    tailrace_span_end(tailrace_span_start("db", "job", header));
    return 0;
}
"""
NAMES = {"main", "query", "miss", "hit", "depth", "fetch", "load", "job"}
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wvla",
          "-Werror"]
COMPILERS = [["gcc", "-std=c99"], ["clang", "-std=c11"],
             ["g++", "-x", "c++", "-std=c++11"], ["clang++", "-x", "c++", "-std=c++20"]]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has since been moved."""
    path = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", path / "first"], check=True)
    (path / "program.c").write_text(PROGRAM)
    return (path / "first").rename(path / "moved")


def pkg_config(world, prefix, *flags):
    env = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    return world.run(["pkg-config", *flags, "tailrace"], env=env).stdout.split()


@pytest.mark.parametrize("compiler", COMPILERS, ids=lambda words: words[0])
def test_a_program_built_with_pkg_config_records(world, server, collector, prefix, compiler):
    program = world.path / "program"
    world.run([*compiler, *STRICT, prefix.parent / "program.c", "-o", program,
               *pkg_config(world, prefix, "--cflags", "--libs")])
    world.run([program], env={"LD_LIBRARY_PATH": str(prefix / "lib")})
    events = scenarios.by_name(server, collector)
    assert set(events) == NAMES
    assert (events["depth"]["value"], events["load"]["value"]) == (3, 0.5)
    assert events["main"]["service"] == "program"


INLINE_HEADER = """
#include <tailrace.h>
inline void work() { { TAILRACE_SCOPE("lib", "parse"); } { TAILRACE_SCOPE("lib", "render"); } }
"""
# The scope before the header moves __COUNTER__ on, in this file alone.
FIRST_FILE = """
#include <tailrace.h>
void early() { TAILRACE_SCOPE("app", "early"); }
#include "work.h"
void first() { work(); }
"""
SECOND_FILE = """
#include <atomic>
#include "work.h"
void first();
int main()
{
    first();
    try { TAILRACE_SCOPE("app", "thrown"); work(); throw 1; } catch (int) {}
    std::atomic<double> load(0.75);
    TAILRACE_COUNTER("app", "load", load);
}
"""


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_inline_functions_exceptions_and_atomics_of_cpp(world, server, collector, prefix, compiler):
    files = {"work.h": INLINE_HEADER, "first.cc": FIRST_FILE, "second.cc": SECOND_FILE}
    for name, text in files.items():
        (world.path / name).write_text(text)
    world.run([compiler, *STRICT, "first.cc", "second.cc", "-I", prefix / "include",
               prefix / "lib" / "libtailrace.a"], cwd=world.path)
    world.run([world.path / "a.out"])
    collector.flush()
    events = server.events("not category=tailrace not unfinished=true")
    assert [event["name"] for event in events] == [
        "parse", "render", "thrown", "parse", "render", "load"]
    assert events[-1]["value"] == 0.75


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_jump_past_the_start_of_a_scope_does_not_compile(world, prefix, compiler):
    source = '#include <tailrace.h>\nvoid f(int a) { if (a) goto z; TAILRACE_SCOPE("b", "c"); z:; }'
    result = world.run([compiler, "-fsyntax-only", "-I", prefix / "include", "-x", "c", "-"],
                       input=source, check=False)
    assert result.returncode != 0 and "jump" in result.stderr


PLUGIN = '#include <tailrace.h>\nvoid work(void) { TAILRACE_SCOPE("plugin", "work"); }'
PLUGIN_HOST = """
#include <dlfcn.h>
int main(void)
{
    for (int i = 0; i < 50; i++) {
        void *plugin = dlopen("./plugin.so", RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "work"))();
        dlclose(plugin);
    }
}
"""


def test_a_plugin_that_is_loaded_again_and_again_keeps_one_pool(world, server, collector, prefix):
    world.run(["gcc", "-shared", "-fPIC", "-o", "plugin.so", "-x", "c", "-",
               *pkg_config(world, prefix, "--cflags", "--libs")], input=PLUGIN, cwd=world.path)
    world.run(["gcc", "-x", "c", "-"], input=PLUGIN_HOST, cwd=world.path)
    world.run(["./a.out"], env={"LD_LIBRARY_PATH": str(prefix / "lib")}, cwd=world.path)
    collector.flush()
    assert len(server.events("name=work")) == 50
    assert len(server.events("name=process.start")) == 1


def test_a_wholly_static_program_records(world, server, collector, prefix):
    program = world.path / "program"
    world.run(["gcc", "-static", *STRICT, prefix.parent / "program.c", "-o", program,
               *pkg_config(world, prefix, "--static", "--cflags", "--libs")])
    world.run([program])
    assert set(scenarios.by_name(server, collector)) == NAMES


@pytest.mark.parametrize("compiler", COMPILERS, ids=lambda words: words[0])
def test_disabled_it_compiles_away_and_needs_no_library(world, prefix, compiler):
    program = world.path / "program"
    world.run([*compiler, *STRICT, "-DTAILRACE_DISABLE", "-I", prefix / "include",
               prefix.parent / "program.c", "-o", program])
    world.run([program])
    assert b"tailrace" not in program.read_bytes() and b"cache" not in program.read_bytes()


@pytest.mark.parametrize("target", ["tailrace::tailrace", "tailrace::static"])
def test_a_cmake_project_finds_the_sdk(world, server, collector, prefix, target):
    shutil.copy(prefix.parent / "program.c", world.path)
    (world.path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(shop C)\nfind_package(tailrace REQUIRED)\n"
        f"add_executable(shop program.c)\ntarget_link_libraries(shop {target})\n")
    build = world.path / "build"
    world.run(["cmake", "-S", world.path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"])
    world.run(["cmake", "--build", build])
    world.run([build / "shop"])
    assert set(scenarios.by_name(server, collector)) == NAMES
    assert "tailrace" in world.run([prefix / "bin" / "tailrace", "--version"]).stdout.lower()


def test_the_sdk_exports_its_header_and_takes_only_harmless_things_from_libc(world, prefix):
    def symbols(library, *flags):
        lines = world.run(["nm", "--format=just-symbols", *flags, prefix / "lib" / library]).stdout
        return {line.split("@")[0] for line in lines.split()} - {"TAILRACE_1", "tailrace.o:"}

    header = (prefix / "include" / "tailrace.h").read_text()
    declared = set(re.findall(r"(?m)^(?:TAILRACE_API|extern __thread) \w+ (tailrace_\w+)", header))
    assert symbols("libtailrace.so", "--dynamic", "--defined-only") == declared
    assert symbols("libtailrace.a", "--extern-only", "--defined-only") == declared
    harmful = r"alloc|printf|puts|write|abort|assert|pthread_create|mutex|cond_|sleep|sigaction"
    taken = symbols("libtailrace.so", "--dynamic", "--undefined-only")
    assert [name for name in taken if re.search(harmful, name)] == []
    dynamic = world.run(["readelf", "--dynamic", prefix / "lib" / "libtailrace.so"]).stdout
    assert re.findall(r"NEEDED.*\[(lib.*)\]", dynamic) == ["libc.so.6"]


def test_the_moved_tree_serves_the_dashboard(world, prefix):
    server = world.spawn([prefix / "bin" / "tailrace", "server", "--listen=127.0.0.1:0"],
                         stderr=subprocess.PIPE, text=True)
    url = next(line for line in server.stderr if "listening on" in line).split()[-1]
    bundle.check(lambda curl: world.run(curl).stdout, url)


def quickstart_env(world):
    return {"TAILRACE_LISTEN": "127.0.0.1:0", "TAILRACE_DATA": str(world.path / "data"),
            "TAILRACE_STATE": str(world.path / "state"), **REUSE_OBJECTS}


def test_the_quickstart_shows_live_events_for_a_time(world):
    output = world.run([ROOT / "deploy" / "quickstart", "--for", "3s"], env=quickstart_env(world),
                       timeout=10 * PATIENCE_S).stdout
    assert re.search(r"indexer.*worker-\d.*span.*job.*path=/usr/include/", output), output
    assert list(world.run_dir.glob("*.pool")) == []


def test_the_commands_that_the_quickstart_prints_find_the_contended_lock(world):
    path = world.path / "output"
    with open(path, "w") as output:
        quickstart = world.spawn([ROOT / "deploy" / "quickstart"], env=quickstart_env(world),
                                 stdout=output)

    def first_row(command):
        lines = world.run(shlex.split(command), check=False).stdout.splitlines()
        return next((line for line in lines if "%" in line and "SELF" not in line), "")

    try:
        wait_for(lambda: "worker-" in path.read_text(), "the first events", 10 * PATIENCE_S)
        url = re.search(r"Open (\S+) in a browser", path.read_text())[1]
        bundle.check(lambda curl: world.run(curl).stdout, url)
        waits, held = re.findall(r"(?m)^  (.* top .*)", path.read_text())
        wait_for(lambda: "merge" in first_row(waits), "the waiting function")
        wait_for(lambda: "rank_words" in world.run([*shlex.split(held), "--limit=0"]).stdout,
                 "the slow function")
    finally:
        quickstart.terminate()
        quickstart.wait(PATIENCE_S)


@pytest.mark.parametrize("shell, pauses", [
    ('exec "$0"', True), ('set -m; "$0" & trap "kill $!" TERM; wait; wait', False)])
def test_on_a_terminal_the_quickstart_leaves_time_to_read_its_address_unless_in_the_background(
        world, shell, pauses):
    screen, terminal = os.openpty()
    quickstart = world.spawn(
        ["setsid", "--ctty", "bash", "-c", shell, ROOT / "deploy" / "quickstart"],
        env=quickstart_env(world), stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)

    def read_until(pattern):
        shown = b""
        while not re.search(pattern, shown):
            assert select.select([screen], [], [], 10 * PATIENCE_S)[0], shown
            shown += os.read(screen, 4096)
        return shown

    try:
        shown = read_until(rb"or on Enter|process\.start")
        assert b"in a browser" in shown and (b"or on Enter" in shown) == pauses
        if pauses:
            assert b"worker-" not in shown
            os.write(screen, b"\n")
            read_until(rb"process\.start")
    finally:
        quickstart.terminate()
        # A full screen would block its last words. The read fails once all have left the terminal.
        with pytest.raises(OSError):
            read_until(rb"(?!)")
        os.close(screen)


def test_the_quickstart_ends_everything_on_ctrl_c(world):
    quickstart = world.spawn([ROOT / "deploy" / "quickstart"], env=quickstart_env(world),
                             stdout=subprocess.PIPE, text=True)
    assert any("worker-" in line for line in quickstart.stdout)
    quickstart.send_signal(signal.SIGINT)
    # Its children share the pipe, which ends only when all of them have.
    quickstart.communicate(timeout=PATIENCE_S)
    assert quickstart.returncode == 0
    assert not (world.run_dir / "collector.sock").exists()

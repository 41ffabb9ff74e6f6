"""Frames get their names in the collector, whatever has become of the files or the process."""

import ctypes
import os
import pathlib
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import time

import pytest

from harness import AGENT, PATIENCE_S, ROOT, SANITIZED, TAILRACE, memory_kib, open_files, wait_for
from ports import free_port
from skips import missing
from symbols_pool import PARTIAL_STACK, PROFILE_AT, PROGRAM, Pool, build_id, symbols

SOURCE = ROOT / "tests" / "system" / "programs" / "symbols_subject.c"
PROFILED = {"LD_PRELOAD": str(AGENT), "TAILRACE_PROFILE": "cpu"}
NOBODY = 65534
STRANGER = 65533


def call(*words, **keywords):
    subprocess.run([str(word) for word in words], check=True, **keywords)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    path = tmp_path_factory.mktemp("symbols") / "subject"
    call("cc", "-O2", "-g", "-o", path, SOURCE)
    return path


@pytest.fixture
def public():
    """A directory that every user can enter."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o755)
        yield pathlib.Path(path)


@pytest.fixture
def subject(built, public):
    return pathlib.Path(shutil.copy(built, public))


@pytest.fixture
def silent_debuginfod(world):
    """Takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        world.env.update(DEBUGINFOD_URLS=f"http://127.0.0.1:{listener.getsockname()[1]}",
                         DEBUGINFOD_CACHE_PATH=str(world.path / "cache"), no_proxy="*")
        listener.settimeout(60)
        yield listener


def samples(server, collector, q=""):
    collector.flush()
    return server.events(f"kind=sample {q}", frames="true")


def stacks(server, collector):
    return [sample["stack"] for sample in samples(server, collector)]


def is_burning(sample):
    return sample["stack"][:3] == ["burn_inlined", "burn_outer", "main"]


def mostly_burning(found):
    return sum(map(is_burning, found)) > len(found) / 2


def start(world, *words, **keywords):
    process = world.spawn(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **keywords)
    assert process.stdout.readline() == b"ready\n"
    return process


def finish(process):
    process.communicate(b"\n")
    assert process.returncode == 0


def is_held(collector, path):
    """Whether the collector has that file open."""
    return any(str(path) in target for target in open_files(collector.pid).values())


def line_of(comment):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if comment in line)


def outer(path):
    return symbols(path)["burn_outer"][0]


def sample_of(world, path, address, **keywords):
    pool = Pool(world, **keywords)
    pool.sample([pool.module(path) + address])
    return pool


@pytest.mark.parametrize("compiler", [["cc"], ["cc", "-gdwarf-4", "-gz", "-no-pie"], ["clang"],
                                      ["cc", "-Wl,--build-id=none"]], ids=" ".join)
def test_a_frame_has_its_file_and_line_and_inlined_calls_are_frames(
        world, server, collector, compiler):
    path = world.path / "subject"
    call(*compiler, "-O2", "-g", "-o", path, SOURCE)
    finish(start(world, path, 100, env=PROFILED))
    found = samples(server, collector)
    assert mostly_burning(found)
    inner, caller, *_ = next(filter(is_burning, found))["frames"]
    assert inner["line"] in [line_of("hot line") - 1, line_of("hot line")]
    assert (caller["file"], caller["line"]) == (str(SOURCE), line_of("The call"))
    assert (inner["file"], inner["module"]) == (str(SOURCE), str(path))
    assert inner.get("build_id", "") == build_id(path)
    begin, size = symbols(path)["burn_outer"]
    assert inner["address"] == caller["address"]
    assert begin <= int(inner["address"], 16) < begin + size
    assert all(s["stack"][-2:] == ["__libc_start_main", "_start"] for s in found if is_burning(s))


def test_a_library_that_is_loaded_late_has_names(world, server, collector, subject):
    library = world.path / "liblate.so"
    process = start(world, subject, 100, library, env=PROFILED)
    collector.flush()
    call("cc", "-O2", "-g", "-shared", "-fPIC", "-o", library, SOURCE)
    finish(process)
    found = samples(server, collector)
    assert mostly_burning(found)
    assert {s["frames"][0]["module"] for s in found if is_burning(s)} == {str(library)}


@pytest.mark.parametrize("link", ["--build-id", "--build-id=none"])
def test_an_idle_library_is_opened_before_it_can_be_replaced(world, server, collector, link):
    library, other = world.path / "libidle.so", world.path / "other.so"
    compiler = ["cc", "-O2", "-g", "-shared", "-fPIC", f"-Wl,{link}", SOURCE, "-o"]
    call(*compiler, library)
    call(*compiler, other, "-Dburn_outer=impostor")
    code = ("import ctypes, os; library = ctypes.CDLL('./libidle.so'); os.chdir('/');"
            "print('ready', flush=True); input(); library.burn_outer(100)")
    process = start(world, "/usr/bin/python3", "-c", code, env=PROFILED, cwd=world.path)
    wait_for(lambda: is_held(collector, library))
    other.rename(library)
    finish(process)
    assert ["burn_inlined", "burn_outer"] in [stack[:2] for stack in stacks(server, collector)]


def test_idle_modules_make_room_and_are_opened_again_for_their_next_sample(
        world, server, public, subject):
    with world.limiting_files(480):
        collector = world.collector(server)
    pid = start(world, subject, 0).pid
    pool = Pool(world, pid)
    paths = [shutil.copy(subject, public / f"copy-{number}.so") for number in range(40)]
    bases = [pool.module(path) for path in paths]
    wait_for(lambda: is_held(collector, paths[0]))
    wait_for(lambda: sum(is_held(collector, path) for path in paths) <= 10)
    address = outer(subject)
    pool.sample([base + address for base in bases[:20]])
    sample_of(world, subject, address, pid=pid)
    assert stacks(server, collector) == [["burn_outer"] * 20, ["burn_outer"]]


@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.parametrize("link", ["--build-id", "--build-id=none"])
def test_a_binary_keeps_its_names_though_it_was_gone_before_the_collector_started(
        world, server, fate, link):
    path = world.path / "subject"
    call("cc", "-O2", "-g", f"-Wl,{link}", "-o", path, SOURCE)
    process = start(world, path, 100, env=PROFILED)
    path.unlink()
    if fate == "replaced":
        call("cc", "-O2", "-g", f"-Wl,{link}", "-Dburn_outer=impostor", "-o", path, SOURCE)
    collector = world.collector(server)
    wait_for(lambda: is_held(collector, f"{path} (deleted)"))
    finish(process)
    assert mostly_burning(samples(server, collector))


def test_files_are_opened_at_once_and_remembered_for_later_processes(world, server, subject):
    collector = world.collector(server, flush_every="1h")
    collector.flush()
    identity, address = build_id(subject), outer(subject)
    process = start(world, subject, 20, env=PROFILED)
    wait_for(lambda: is_held(collector, subject))
    subject.unlink()
    finish(process)
    assert mostly_burning(samples(server, collector))

    later = Pool(world)
    later.sample([later.module(subject, identity, PROGRAM) + address])
    later.end()
    assert samples(server, collector, "service=by-hand")[0]["stack"] == ["burn_outer"]


def test_opening_a_new_processs_files_spools_no_frame(world, server, public, subject):
    collector = world.collector(server, flush_every="1h")
    started = time.monotonic()
    for number in range(20):
        path = shutil.copy(subject, public / f"copy-{number}.so")
        Pool(world).module(path)
        wait_for(lambda: is_held(collector, path))
    # The profilers' own reports may take one each second.
    assert collector.status()["frames"] <= time.monotonic() - started + 2


def test_a_process_that_ended_unseen_has_names_but_never_another_files(
        world, server, built, subject):
    finish(start(world, built, 20, env={**PROFILED, "TAILRACE_SERVICE": "kept"}))
    finish(start(world, subject, 20, env={**PROFILED, "TAILRACE_SERVICE": "replaced"}))
    call("cc", "-O2", "-g", "-Dburn_outer=impostor", "-o", subject, SOURCE)
    collector = world.collector(server)
    assert mostly_burning(samples(server, collector, "service=kept"))
    frames = [frame for sample in samples(server, collector, "service=replaced")
              for frame in sample["frames"] if frame["module"] == str(subject)]
    assert frames
    for frame in frames:
        assert frame["function"] == "subject+" + frame["address"]
        assert frame["build_id"] == build_id(built)


@pytest.mark.root
def test_a_container_is_read_through_its_own_root_also_after_the_process_has_ended(
        world, server, built, public):
    script = (f"mount -t tmpfs tmpfs {public} && cp {built} {public} && "
              f"LD_PRELOAD={AGENT} TAILRACE_SERVICE=ended {public}/subject 20 <&- >&- && "
              f"cp {built} {public}/second && "
              f"LD_PRELOAD={AGENT} TAILRACE_SERVICE=running {public}/second 50")
    container = start(world, "unshare", "--mount", "--pid", "--fork", "--kill-child",
                      "--mount-proc", "sh", "-c", script, env={"TAILRACE_PROFILE": "cpu"})
    collector = world.collector(server)
    assert mostly_burning(samples(server, collector, "service=ended"))
    wait_for(lambda: is_held(collector, public / "second"))
    finish(container)
    assert mostly_burning(samples(server, collector, "service=running"))


def test_aliases_give_the_public_name_and_no_symbol_reaches_past_its_end(
        world, server, collector, subject):
    libc = re.search(r"/\S+/libc\.so\.6", pathlib.Path("/proc/self/maps").read_text()).group()
    wanted = ["read", "write", "malloc", "free", "poll", "nanosleep", "fsync", "pthread_mutex_lock",
              "pthread_cond_wait", "sem_wait", "pthread_rwlock_rdlock", "__libc_start_main"]
    exported = symbols(libc, "-D")
    own = symbols(subject)
    call("strip", "--strip-debug", "--strip-symbol=burn_outer", subject)
    pool = Pool(world)
    in_libc, in_subject = pool.module(libc), pool.module(subject)
    for name in wanted:
        pool.sample([in_libc + exported[name][0]])
    pool.sample([in_subject + own["burn_outer"][0], in_subject + sum(own["main"]) - 1])
    *found, last = stacks(server, collector)
    assert found == [[name] for name in wanted]
    assert last == [f"subject+{own['burn_outer'][0]:#x}", "main"]


@pytest.mark.parametrize("link", ["-pie", "-static"])
def test_all_of_a_stripped_function_has_one_name_and_each_frame_its_address(
        world, server, collector, link):
    subject = world.path / "subject"
    call("cc", "-O2", link, "-o", subject, SOURCE)
    own = symbols(subject)
    call("strip", "--strip-all", subject)
    pool = Pool(world)
    module = pool.module(subject)
    wanted = []
    for start, size in [own["burn_outer"], own["main"]]:
        for address in [start, start + size // 2, start + size - 1]:
            pool.sample([module + address])
            wanted.append((f"subject+{start:#x}", f"{address:#x}"))
    past_the_code = max(map(sum, own.values())) + 64
    pool.sample([module + past_the_code])
    wanted.append((f"subject+{past_the_code:#x}", f"{past_the_code:#x}"))
    frames = [sample["frames"][0] for sample in samples(server, collector)]
    assert [(frame["function"], frame["address"]) for frame in frames] == wanted


@pytest.mark.parametrize("letters", [1, 300])
def test_a_shared_unwind_entry_that_is_too_long_to_parse_for_each_function_is_ignored(
        world, server, collector, letters):
    subject = world.path / "subject"
    call("cc", "-O2", "-static", "-o", subject, SOURCE)
    start, size = symbols(subject)["burn_outer"]
    call("strip", "--strip-all", subject)
    sections = world.run(["readelf", "--wide", "--sections", subject]).stdout
    address, offset = (int(number, 16) for number in
                       re.search(r"\.eh_frame +\w+ +(\w+) (\w+)", sections).groups())
    shared = b"\0\0\0\0\1zR" + b"S" * letters + b"\0\1\x78\x10\1\x1b"
    tables = struct.pack("<I", len(shared)) + shared
    tables += struct.pack("<IIiII", 16, len(tables) + 4, start - address - len(tables) - 8, size, 0)
    with open(subject, "r+b") as file:
        os.pwrite(file.fileno(), tables + bytes(4), offset)
    pool = Pool(world)
    pool.sample([pool.module(subject) + start + 1])
    assert stacks(server, collector) == [[f"subject+{start if letters == 1 else start + 1:#x}"]]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="stubs are named on x86-64 only")
def test_stubs_and_the_vdso_have_names(world, server, collector, subject):
    listing = world.run(["objdump", "-d", subject]).stdout
    stub = int(re.search(r"(?m)^(\w+) <clock@plt>:", listing).group(1), 16)
    sample_of(world, subject, stub)
    code = "import time\nwhile time.process_time() < 0.3:\n for _ in range(999): time.time()"
    world.run(["/usr/bin/python3", "-c", code], env=PROFILED)
    assert samples(server, collector, "service=by-hand")[0]["stack"] == ["clock@plt"]
    assert any(frame.get("module") == "[vdso]" for sample in samples(server, collector)
               for frame in sample["frames"])


@pytest.mark.parametrize("link", ["--build-id", "--build-id=none"])
def test_a_debug_file_counts_from_the_time_it_is_installed_and_only_if_it_matches(
        world, server, collector, link):
    path, debug, kept = world.path / "subject", world.path / "subject.debug", world.path / "kept"
    call("cc", "-O2", "-g", f"-Wl,{link}", "-o", path, SOURCE)
    address = outer(path)
    call("objcopy", "--only-keep-debug", path, debug)
    call("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    debug.rename(kept)
    call("cc", "-O2", "-g", f"-Wl,{link}", "-Dburn_outer=impostor", "-o", debug, SOURCE)
    sample_of(world, path, address)
    assert stacks(server, collector) == [[f"subject+{address:#x}"]]
    (world.path / ".debug").mkdir()
    kept.rename(world.path / ".debug" / debug.name)
    sample_of(world, path, address)
    frame, = samples(server, collector)[1]["frames"]
    assert (frame["function"], frame["file"]) == ("burn_outer", str(SOURCE))


@pytest.mark.parametrize("shared_is_a_pipe", [False, True])
def test_debug_information_that_dwz_has_shared_is_read(
        world, server, collector, subject, shared_is_a_pipe):
    shared = world.path / "shared.debug"
    call("dwz", "-m", shared, subject, shutil.copy(subject, world.path))
    if shared_is_a_pipe:
        shared.unlink()
        os.mkfifo(shared)
    finish(start(world, subject, 50, env=PROFILED))
    leaves = {stack[0] for stack in stacks(server, collector)}
    assert ("burn_outer" if shared_is_a_pipe else "burn_inlined") in leaves


def test_debuginfod_names_a_stripped_program(world, server, built, subject):
    port = free_port()
    served = world.path / "served" / "buildid" / build_id(built)
    served.mkdir(parents=True)
    shutil.copy(built, served / "debuginfo")
    web = world.spawn(["/usr/bin/python3", "-um", "http.server", "--bind", "127.0.0.1", port],
                      cwd=world.path / "served", stdout=subprocess.PIPE)
    web.stdout.readline()
    world.env.update(DEBUGINFOD_URLS=f"http://127.0.0.1:{port}", no_proxy="*",
                     DEBUGINFOD_CACHE_PATH=str(world.path / "cache"))
    collector = world.collector(server)
    call("strip", subject)
    finish(start(world, subject, 50, env=PROFILED))
    assert mostly_burning(samples(server, collector))


def test_a_silent_debuginfod_holds_only_its_own_samples_and_a_kill_repeats_none(
        world, server, silent_debuginfod, built, subject):
    call("strip", "--strip-debug", subject)
    collector = world.collector(server, flush_every="20ms")
    pool = sample_of(world, subject, outer(subject))
    pool.sample([pool.module(built) + symbols(built)["main"][0]])
    pool.mark("later")
    pool.end()
    with silent_debuginfod.accept()[0]:
        wait_for(lambda: server.events("name=later") and server.events("stack=main"))
        assert server.events("stack=burn_outer or name=process.exit") == []
        collector.kill()
    collector.start()
    collector.stop()
    assert [event["stack"] for event in server.events("kind=sample")] == [["burn_outer"], ["main"]]
    assert len(server.events("name=later or name=process.exit")) == 2


def test_a_flush_does_not_wait_for_the_names_of_later_samples(
        world, server, silent_debuginfod, public, subject):
    call("strip", "--strip-debug", subject)
    world.collector(server)
    address = outer(subject)
    sample_of(world, subject, address)
    flush = world.spawn([TAILRACE, "flush"])
    for number in range(60):
        sample_of(world, shutil.copy(subject, public / f"copy-{number}"), address)
        time.sleep(0.5)
        if flush.poll() is not None:
            break
    assert flush.poll() == 0 and server.events("stack=burn_outer")


@pytest.mark.alone
def test_samples_do_not_wait_for_names_in_a_pool_that_fills(
        world, server, silent_debuginfod, subject):
    call("strip", "--strip-debug", subject)
    world.collector(server, flush_every="1h").flush()
    pool = Pool(world, blocks=1)
    frame = pool.module(subject) + outer(subject)
    for _ in range(8):
        pool.sample([frame])
    os.utime(world.run_dir)
    with silent_debuginfod.accept()[0]:
        pool.sample([frame])
        os.utime(world.run_dir)
        wait_for(lambda: len(server.events("stack=burn_outer")) >= 8, timeout=3.5)


@pytest.mark.root
def test_a_hung_file_system_stalls_neither_other_names_nor_the_stop(world, server, subject):
    if not os.path.exists("/dev/fuse"):
        missing("/dev/fuse")
    collector = world.collector(server, flush_every="20ms")
    hung = world.path / "hung"
    hung.mkdir()
    # Nobody reads the device, so every access waits.
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
        assert ctypes.CDLL(None).mount(b"hung", bytes(hung), b"fuse", 0, options.encode()) == 0
        world.mounts.append(hung)
        pool = Pool(world)
        pool.sample([pool.module(hung / f"lib{n}.so", "ab") + 16 for n in range(6)])
        sample_of(world, subject, outer(subject))
        wait_for(lambda: server.events("stack=burn_outer"))
        collector.process.terminate()
        wait_for(lambda: "has stopped" in collector.log())
        # The leak checker has to stop every thread first.
        if not SANITIZED:
            assert collector.process.wait(PATIENCE_S) == 0
    collector.stop()
    assert server.events("kind=sample")[0]["stack"] == [f"lib{n}.so+0x10" for n in range(6)]


def test_cxx_and_rust_names_are_demangled_and_new_is_not_an_allocations_leaf(
        world, server, collector):
    names = {
        "_Znwm": "operator new",
        "_ZN4shop4Cart3addERKNSt6vectorIiSaIiEEE": "shop::Cart::add",
        "_ZN4shop5totalIlEET_v.isra.0.cold": "shop::total<long>",
        "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
        "_RNvNtCs1234_7mycrate3foo3bar.llvm.77": "mycrate::foo::bar",
        "plain.part.3": "plain",
        "_Znot_mangled": "_Znot_mangled",
    }
    library = library_of(world, names)
    addresses = symbols(library)
    pool = Pool(world)
    base = pool.module(library)
    for kind in ["cpu", "alloc", "heap"]:
        pool.sample([base + addresses[name][0] for name in names], kind)
    whole = list(names.values())
    assert stacks(server, collector) == [whole, whole[1:], whole[1:]]


def test_a_symbol_that_the_demangler_never_finishes_stays_mangled(world, server, collector):
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    doublings = "".join(f"S{digits[n // 36].strip('0')}{digits[n % 36]}_E" for n in range(1, 51))
    endless = ["_RNvC1a1bINvC1a1bFGZZZZZZZZZ_EuE", f"_Z1fIDp1aI{'S_I' * 50}iiE{doublings}Evv"]
    library = library_of(world, [*endless, "_Z4finev"])
    addresses = symbols(library)
    pool = Pool(world)
    base = pool.module(library)
    pool.sample([base + addresses[name][0] for name in [*endless, "_Z4finev"]])
    assert stacks(server, collector) == [[*endless, "fine"]]
    collector.stop()


def library_of(world, names, *flags):
    text = "".join(f".type {name},%function\n{name}: nop\n.size {name},.-{name}\n"
                   for name in names)
    path = world.path / "libnames.so"
    call("cc", "-shared", "-nostdlib", *flags, "-xassembler", "-", "-o", path, input=text.encode())
    return path


def test_deep_stacks_of_long_names_are_cut_and_never_cost_a_frame(world, server, collector, chance):
    names = ["f" + chance.randbytes(1000).hex() for _ in range(2000)]
    library = library_of(world, names)
    addresses = symbols(library)
    pool = Pool(world)
    base = pool.module(library)
    frames = [base + addresses[name][0] for name in names]
    for first in range(0, len(frames), 400):
        pool.sample(frames[first:first + 400])
    pool.sample([frames[0]] * 400, flags=PARTIAL_STACK)
    *varied, recursive = samples(server, collector)
    assert len(varied) == 5 and server.events("kind=loss") == []
    assert all(s["attrs"] == {"tailrace.truncated": True} and len(s["stack"]) > 100 for s in varied)
    assert recursive["attrs"] == {"tailrace.partial_stack": True}
    assert recursive["stack"] == [names[0][:1021] + "..."] * 400


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has its own allocator")
def test_the_memory_of_closed_modules_is_given_back(world, server, collector):
    library = library_of(world, [f"f{n:0200}" for n in range(500)], "-Wl,--build-id=none")
    address = min(symbols(library).values())[0]
    pools = [Pool(world), Pool(world)]
    for number in range(100):
        # One in ten stays, so that the heap cannot simply shrink.
        pool = pools[number % 10 == 9]
        pool.sample([pool.module(library, "") + address for _ in range(4)])
        collector.flush()
    peak = memory_kib(collector.pid)
    pools[0].end()
    collector.flush()
    wait_for(lambda: memory_kib(collector.pid) < peak / 2)


def test_a_stripped_go_program_has_names(world, server, collector):
    source = world.path / "main.go"
    source.write_text("package main\n//go:noinline\nfunc hot() { println() }\n"
                      "func main() { hot() }\n")
    whole, stripped = world.path / "whole", world.path / "stripped"
    world.run(["go", "build", "-o", whole, source])
    call("strip", "-o", stripped, whole)
    addresses = symbols(whole)
    for path in [whole, stripped]:
        pool = Pool(world)
        base = pool.module(path)
        pool.sample([base + addresses[name][0] for name in ["main.hot", "runtime.main"]])
    assert stacks(server, collector) == [["main.hot", "runtime.main"]] * 2


@pytest.fixture
def perf_map():
    path = pathlib.Path(f"/tmp/perf-{os.getpid()}.map")
    yield path
    path.unlink(missing_ok=True)


def test_a_jits_map_is_followed_as_it_grows_and_the_later_entry_wins(
        world, server, collector, perf_map):
    pool = Pool(world)
    frames = [0x1000, 0x1040, 0x10ff, 0x1100]
    pool.sample(frames)
    collector.flush()
    perf_map.write_bytes(b"\xef\xbb\xbf1000 100 JS:*old a.js:1\r\n\r\nnonsense\n0x1100 0x10 hal")
    pool.sample(frames)
    collector.flush()
    pool.sample(frames)
    with perf_map.open("a") as file:
        file.write("f\n1040 8 newer\n")
    collector.flush()
    pool.sample(frames)
    perf_map.write_text("1000 4 written anew, at its exit\n" + "2000 1 padding\n" * 9)
    pool.end()
    old = "JS:*old a.js:1"
    assert stacks(server, collector) == [
        ["0x1000", "0x1040", "0x10ff", "0x1100"], [old, old, old, "hal"],
        [old, "newer", old, "half"], ["written anew, at its exit", "newer", old, "half"]]


@pytest.mark.root
@pytest.mark.parametrize("flaw", ["another user's", "an earlier process's"])
def test_a_map_that_is_not_the_processs_own_is_ignored(world, server, collector, perf_map, flaw):
    perf_map.write_text("1000 100 planted\n")
    if flaw == "another user's":
        os.chown(perf_map, NOBODY, NOBODY)
    else:
        os.utime(perf_map, (1, 1))
    Pool(world).sample([0x1000])
    assert stacks(server, collector) == [["0x1000"]]


@pytest.mark.root
def test_a_pool_gets_no_names_from_a_file_that_its_owner_cannot_read(
        world, server, collector, public, subject):
    hidden = public / "hidden"
    hidden.mkdir(0o700)
    inside = shutil.copy(subject, hidden)
    private = pathlib.Path(shutil.copy(subject, public / "private"))
    private.chmod(0o711)
    barred = shutil.copy(subject, public / "barred")
    entries = [(1, 7, -1), (2, 0, NOBODY), (4, 5, -1), (16, 5, -1), (32, 5, -1)]
    os.setxattr(barred, "system.posix_acl_access", b"\2\0\0\0" + b"".join(
        bytes([tag, 0, rights, 0]) + user.to_bytes(4, "little", signed=True)
        for tag, rights, user in entries))
    (public / "link").symlink_to(inside)
    paths = [subject, inside, private, public / "link", barred]
    for owner in [0, NOBODY, STRANGER]:
        pool = Pool(world, owner=owner)
        pool.sample([pool.module(path) + outer(subject) for path in paths])
        collector.flush()
    assert [[name == "burn_outer" for name in stack] for stack in stacks(server, collector)] == [
        [True] * 5, [True, False, False, False, False], [True, False, False, False, True]]


@pytest.mark.root
def test_a_path_stays_inside_the_processs_root(world, server, collector, public, subject):
    jail = public / "jail"
    jail.mkdir()
    call("cc", "-static", "-O2", "-o", jail / "init", SOURCE, stderr=subprocess.DEVNULL)
    shutil.copy(subject, jail / "inside")
    (jail / "absolute").symlink_to(subject)
    (jail / "relative").symlink_to("../subject")
    (jail / "fair").symlink_to("/../../inside")
    pool = Pool(world, pid=start(world, "chroot", jail, "/init", 0).pid)
    paths = ["/fair", subject, "/../subject", "/absolute", "/relative"]
    pool.sample([pool.module(path, build_id(subject)) + outer(subject) for path in paths])
    stack, = stacks(server, collector)
    assert [name == "burn_outer" for name in stack] == [True, False, False, False, False]


def test_a_pipe_a_loop_or_a_damaged_file_is_only_a_module_without_names(
        world, server, collector, subject, chance):
    pipe, loop = world.path / "pipe", world.path / "loop"
    os.mkfifo(pipe)
    loop.symlink_to(loop)
    writer = world.spawn(["sh", "-c", f"echo > {pipe}"])
    pool = Pool(world)
    pool.sample([pool.module(path, "") + 16 for path in [pipe, loop, world.path, "/dev/zero"]])
    whole, identity, address = subject.read_bytes(), build_id(subject), outer(subject)
    for number in range(100):
        damaged = bytearray(whole)
        for _ in range(20):
            damaged[chance.randrange(len(damaged) // 2, len(damaged))] = chance.randrange(256)
        path = world.path / f"damaged-{number}"
        path.write_bytes(damaged)
        base = pool.module(path, identity)
        pool.sample([base + address + offset for offset in range(0, 100, 10)])
    first, *others = stacks(server, collector)
    assert first == ["pipe+0x10", "loop+0x10", f"{world.path.name}+0x10", "zero+0x10"]
    assert len(others) == 100 and writer.poll() is None


@pytest.mark.parametrize("damage", ["cut off", "scribbled"])
def test_a_damaged_table_of_modules_costs_only_names(world, server, collector, chance, damage):
    pool = Pool(world)
    if damage == "cut off":
        pool.file.truncate(pool.modules_at + 20)
    else:
        pool.write(pool.modules_at, b"".join(
            chance.choice([b"\x40\0\x08\0", b"\xf8\x0f\xff\x0e", b"/\xff\0a"])
            for _ in range(128 << 10)))
    pool.put(PROFILE_AT + 16, "Q", 2 ** 64 - 1)
    for _ in range(20):
        pool.sample([chance.getrandbits(64) for _ in range(100)] + [2 ** 64 - 1])
    assert [len(stack) for stack in stacks(server, collector)] == [101] * 20


def test_a_renamed_process_is_followed_and_an_attached_one_neither_starts_nor_exits(
        world, server, collector):
    pool = Pool(world, is_attached=True)
    pool.mark("first")
    collector.flush()
    pool.rename("renamed")
    pool.mark("second")
    pool.end()
    collector.flush()
    assert [(e["name"], e["service"]) for e in server.events("name!=profilers")] == [
        ("first", "by-hand"), ("second", "renamed")]
    assert not pool.path.exists()


def test_a_loss_says_since_when_events_were_lost(world, server, collector):
    pool = Pool(world)
    collector.flush()
    time.sleep(0.2)
    before = time.time_ns()
    collector.flush()
    pool.lose(3)
    after = time.time_ns()
    collector.flush()
    loss, = server.events("kind=loss")
    slack = 50_000_000
    assert loss["value"] == 3 and before - slack < loss["attrs"]["since"] < after + slack

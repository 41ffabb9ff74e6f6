"""What docs/operations.md promises: backup, restore, and private files."""

import os
import re
import shutil
import signal
import stat

import pytest

import scenarios
from harness import ROOT, TAILRACE, wait_for
from scenarios import SCENARIO
from scrape import samples


def documented(section):
    """The first shell block of a section."""
    page = (ROOT / "docs" / "operations.md").read_text()
    return re.search(rf"^#+ {section}\n.*?^```sh\n(.*?)^```", page, re.M | re.S).group(1)


def back_up(world, data, copy, path=(), **keywords):
    directories = os.pathsep.join([*map(str, path), str(TAILRACE.parent), os.environ["PATH"]])
    return world.run(["sh", "-c", documented("Backup"), "backup", data, copy],
                     env={"PATH": directories}, **keywords)


def restore(world, copy, data):
    world.run(["sh", "-c", documented("Restore")],
              env={"COPY": str(copy), "DATA": str(data), "OWNER": str(os.getuid())})


def run_of_numbers(server):
    """The range of the numbered events, which has no gap, no repeat and no loss in it."""
    groups = server.get("/api/v1/stats", q="name=numbered", of="n")["groups"]
    if not groups or groups[0]["count"] == 0:
        return range(0)
    numbers = range(groups[0]["min"], groups[0]["max"] + 1)
    assert groups[0]["count"] == len(numbers)
    assert groups[0]["sum"] == (numbers[0] + numbers[-1]) * len(numbers) // 2
    return numbers


def add_rule(server):
    rule = b'{"name":"all","q":"name=numbered","of":"n"}'
    server.open(server.address("/api/v1/rules"), rule).close()


def rule_count(server):
    page = samples(server.request("/metrics")[1].decode())
    return page.get('tailrace_rule_value_count{rule="all"}')


def slow_cat(world):
    """So that the server rolls, seals and removes files in the midst of each copy."""
    directory = world.path / "slow"
    directory.mkdir()
    (directory / "cat").write_text(f'#!/bin/sh\nsleep 0.02\nexec {shutil.which("cat")} "$@"\n')
    (directory / "cat").chmod(0o755)
    return directory


@pytest.mark.parametrize("keep_size", ["1GiB", "512KiB"])
def test_a_backup_under_load_has_all_that_was_acknowledged_once(world, keep_size):
    server = world.server(roll_size="32KiB", keep_size=keep_size)
    add_rule(server)
    world.collector(server, flush_every="10ms")
    program = world.spawn([SCENARIO, "numbered", 1, 10**9, 10000],
                          env={"TAILRACE_POOL_SIZE": "256MiB"})
    is_retained = keep_size == "1GiB"
    wait_for(lambda: len(server.segments()) > 3 and (is_retained or run_of_numbers(server).start),
             "segments")
    slow = slow_cat(world)
    copies = []
    for index in range(6):
        acknowledged = run_of_numbers(server).stop
        back_up(world, server.data, world.path / f"copy-{index}", [slow] if index % 2 else [])
        copies.append((world.path / f"copy-{index}", acknowledged, run_of_numbers(server).start))
    program.kill()

    assert copies[-1][1] > copies[0][1]
    for copy, acknowledged, oldest_kept in copies:
        opened = world.server(data=copy)
        numbers = run_of_numbers(opened)
        assert numbers.start <= oldest_kept and numbers.stop >= acknowledged
        assert scenarios.losses(opened) == {} and "corrupt" not in opened.log()
        if is_retained:
            wait_for(lambda: rule_count(opened) == len(numbers), "the rule's count")
        opened.stop()
        world.tailrace("verify", copy)


def test_a_backup_takes_a_half_written_frame_but_not_damage(world, server, collector):
    scenarios.run(world, "numbered", 1, 1000)
    collector.flush()
    collector.stop()
    server.kill()
    [segment] = (server.data / "segments").glob("*.seg")
    whole = segment.read_bytes()
    segment.write_bytes(whole + whole[100:200])
    back_up(world, server.data, world.path / "torn")
    assert run_of_numbers(world.server(data=world.path / "torn")) == range(1000)

    segment.write_bytes(whole[:-100])
    result = back_up(world, server.data, world.path / "damaged", check=False)
    assert result.returncode != 0 and "lost" in result.stdout


@pytest.mark.root
def test_a_backup_to_a_full_disk_fails(world, server, chance):
    server.import_events([{"name": chance.randbytes(500).hex()} for _ in range(500)])
    result = back_up(world, server.data, world.tmpfs("small", "64k") / "copy", check=False)
    assert result.returncode != 0 and "cannot copy" in result.stderr


def names(server):
    return [event["name"] for event in server.events()]


def test_after_a_restore_collectors_go_on_and_nothing_is_doubled(world, server, collector):
    def send(name):
        collector.emit([{"name": name}])
        collector.flush()

    send("before")
    old_cursor = server.subscribe().message()["cursor"]
    # A frame that is in the backup and, in this copy of the state, not yet acknowledged.
    server.process.send_signal(signal.SIGSTOP)
    collector.emit([{"name": "in both"}])
    shutil.copytree(collector.state, world.path / "old-state")
    server.process.send_signal(signal.SIGCONT)
    collector.flush()
    back_up(world, server.data, world.path / "copy")
    for _ in range(3):
        send("since the backup")
    new_cursor = server.subscribe().message()["cursor"]
    server.stop()
    collector.emit([{"name": "spooled"}])

    restore(world, world.path / "copy", server.data)
    server.start()
    send("after")
    collector.stop()
    collector.start(state=world.path / "old-state").flush()
    assert names(server) == ["before", "in both", "spooled", "after"]
    resumed = server.subscribe(cursor=old_cursor).take(3)
    assert [event["name"] for event in resumed] == ["in both", "spooled", "after"]
    status, body = server.request("/api/v1/subscribe", cursor=new_cursor)
    assert status == 400 and b"restored" in body


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(directory):
    """Of what is there at one moment, more or less: the server renames and removes files."""
    found = {}
    for parent, directories, files in os.walk(directory):
        for path in (os.path.join(parent, name) for name in directories + files):
            try:
                found[os.path.relpath(path, directory)] = stat.S_IMODE(os.lstat(path).st_mode)
            except FileNotFoundError:
                pass
    return found


@pytest.mark.parametrize("exists", [False, True])
def test_all_that_is_stored_is_private_whatever_the_umask(world, no_umask, exists):
    top = world.path / "top"
    top.mkdir()
    data, state = top / "a" / "data", top / "b" / "state"
    if exists:
        data.mkdir(0o777, parents=True)
        state.mkdir(0o777, parents=True)
    given = modes(top)
    server = world.server(data=data, roll_size="1MiB")
    add_rule(server)
    collector = world.collector(server, state=state)
    seen = {}

    def has_draft():
        scenarios.run(world, "numbered", 1, 100000)
        collector.flush()
        seen.update(modes(top))
        return any(name.endswith(".draft") for name in seen)

    wait_for(has_draft, "a draft")
    server.import_events([{"name": f"imported-{n}", "attrs": {"n": n}} for n in range(100000)])
    server.await_sealing()
    seen.update(modes(top))
    server.stop()
    collector.emit([{"name": "spooled"}])
    collector.kill()
    seen.update(modes(top))

    for part in ["/marks", "/synced", "/rules.counts", ".seg", "/memo", "/clock", "/spool/"]:
        assert any(part in name for name in seen), part
    assert {name: mode for name, mode in seen.items() if mode & 0o077} == given
    assert ("other users may write" in collector.log()) == exists
    assert ("other users may write" in server.log()) == exists

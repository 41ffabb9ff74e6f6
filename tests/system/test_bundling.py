"""When the build includes the dashboard, and what it does when the sources change."""

import shlex
import shutil
import socket
import subprocess

import pytest

from harness import BUILD, ROOT

LEFT_OUT = "The dashboard is left out: "
# The dashboard's folder alone, since the rest takes minutes to build.
PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(bundle C)
include_directories("{ROOT}")
add_subdirectory(dashboard)
"""


def configure(world, *flags, **keywords):
    """Returns the status, and what it said on one line."""
    result = world.run(["cmake", "-S", ROOT, "-B", world.path / "build", *flags], check=False,
                       **keywords)
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def test_without_npm_it_is_left_out_unless_it_was_asked_for(world):
    status, said = configure(world, f"-DTAILRACE_NPM={world.path}/npm")
    assert status == 0 and LEFT_OUT + "npm was not found; install" in said
    status, said = configure(world, "-DTAILRACE_DASHBOARD=OFF")
    assert status == 0 and LEFT_OUT + "TAILRACE_DASHBOARD is OFF" in said
    for flags, words in [
        (["-DTAILRACE_DASHBOARD=ON"], "cannot be built: npm was not found"),
        (["-DTAILRACE_DASHBOARD=AUTO", "-DTAILRACE_TESTS=ON"], "cannot be built"),
        (["-DTAILRACE_DASHBOARD=maybe"], "must be AUTO, ON or OFF"),
    ]:
        status, said = configure(world, *flags)
        assert status != 0 and words in said


def test_with_an_old_node_it_is_left_out(world):
    node = world.path / "node"
    node.write_text("#!/bin/sh\necho v16.20.2\n")
    node.chmod(0o755)
    status, said = configure(world, f"-DTAILRACE_NODE={node}")
    assert status == 0 and LEFT_OUT in said and "is version 16.20.2" in said


def test_without_a_registry_it_is_soon_left_out(world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"npm_config_registry": f"http://127.0.0.1:{deaf.getsockname()[1]}",
               "npm_config_noproxy": "127.0.0.1", "npm_config_cache": str(world.path / "cache")}
        status, said = configure(world, env=env, timeout=60)
    assert status == 0 and LEFT_OUT + "npm could not fetch" in said and "ECONNREFUSED" in said


def test_the_sdk_alone_does_not_look_for_node(world):
    assert configure(world, "-DTAILRACE_SDK_ONLY=ON", "-DTAILRACE_DASHBOARD=ON")[0] == 0
    assert "TAILRACE_NODE" not in (world.path / "build" / "CMakeCache.txt").read_text()


def test_a_server_without_it_says_how_to_get_it(world):
    """Links the test build's objects again, with the empty table."""
    directory = BUILD / "clients" / "cli"
    command = (directory / "CMakeFiles" / "tailrace_cli.dir" / "link.txt").read_text()
    words = [word for word in shlex.split(command) if not word.endswith("/files.c.o")]
    world.run([*words, "-I", ROOT, "../dashboard/no_files.c", "-o", world.path / "tailrace"],
              cwd=directory)
    server = world.spawn([world.path / "tailrace", "server", "--listen=127.0.0.1:0"],
                         stderr=subprocess.PIPE, text=True)
    url = next(line for line in server.stderr if "listening on" in line).split()[-1]
    said = world.run(["curl", "--silent", "--noproxy", "*", url, url + "/assets/app.js"]).stdout
    assert "left out" in said and "-DTAILRACE_DASHBOARD=ON" in said and "not_found" in said


@pytest.fixture
def source(world):
    """A copy of the dashboard's folder."""
    source = world.path / "a project" / "dashboard"
    shutil.copytree(ROOT / "clients" / "dashboard", source,
                    ignore=shutil.ignore_patterns("node_modules"))
    (source.parent / "CMakeLists.txt").write_text(PROJECT)
    return source


def configure_copy(world, source, build):
    """With the packages that the test build has."""
    fetched, own = BUILD / "clients" / "dashboard", build / "dashboard"
    shutil.copytree(fetched / "staged/node_modules", own / "staged/node_modules", symlinks=True)
    shutil.copy(fetched / "packages.txt", own)
    world.run(["cmake", "-S", source.parent, "-B", build, "-DTAILRACE_DASHBOARD=ON"])


def test_a_build_in_the_source_tree_leaves_the_sources_alone(world, source):
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    configure_copy(world, source, source.parent)
    world.run(["cmake", "--build", source.parent])
    assert {path: path.read_bytes() for path in before} == before


def test_it_is_bundled_again_just_when_a_source_changes_comes_or_goes(world, source):
    build = world.path / "build"
    configure_copy(world, source, build)

    def is_bundled():
        said = world.run(["cmake", "--build", build]).stdout
        assert "Fetching" not in said
        return "Bundling" in said

    before = sorted(source.rglob("*"))
    assert is_bundled() and not is_bundled()
    assert sorted(source.rglob("*")) == before
    for directory in [source, source / "src"]:
        (directory / "node_modules").mkdir()
        (directory / "node_modules" / "stray.js").touch()
    (source / "src" / ".main.tsx.swp").touch()
    assert not is_bundled() and list(build.rglob("stray.js")) == []

    added = source / "src" / "added.ts"
    added.write_text("console.log('first words');")
    assert is_bundled()
    with open(source / "src" / "main.tsx", "a") as main:
        main.write('import "./added";\n')
    added.write_text("console.log('second words');")
    assert is_bundled() and "second words" in (build / "dashboard/staged/dist/app.js").read_text()
    added.unlink()
    for _ in range(2):
        result = world.run(["cmake", "--build", build], check=False)
        assert result.returncode != 0 and "./added" in result.stderr

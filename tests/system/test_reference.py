"""The manual page and the shells' completions, as `cmake --install` leaves them."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import BUILD, PATIENCE_S, TAILRACE


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    path = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", path], check=True)
    return path / "share"


def help_of(*command):
    return subprocess.run([TAILRACE, "help", *command], check=True, capture_output=True,
                          text=True).stdout


@pytest.fixture(scope="module")
def flags():
    """Of each command, by its help."""
    commands = re.findall(r"(?m)^  (\w+) ", help_of().split("Commands:\n")[1].split("\n\n")[0])
    assert "server" in commands
    return {command: set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", help_of(command)))
            for command in commands}


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_the_manual_renders_without_warnings_and_has_every_flag(world, share, flags, locale):
    page = world.run(["man", "--warnings=w", "--manpath", share / "man", "tailrace"],
                     env={"LC_ALL": locale, "MANWIDTH": "80"})
    assert page.stderr == ""
    _, *parts = re.split(r"(?m)^   tailrace (\w+) \[FLAGS\]", page.stdout)
    assert {command: {"--help", *re.findall(r"(?m)^       (?:-\w, )?(--[\w-]+)", text)}
            >= flags[command] for command, text in zip(parts[::2], parts[1::2])
            } == dict.fromkeys(flags, True)
    assert "tailrace tail 'service=shop dur>5ms'" in page.stdout
    assert "TAILRACE_KEEP_FOR" in page.stdout and "/.local/state" not in page.stdout
    assert "3 if diff finds a regression" in " ".join(page.stdout.split())


def press_tab(world, shell, setup, lines):
    """Types each line, Tab and Enter in a terminal, and returns the arguments that then ran."""
    ours, theirs = pty.openpty()
    world.spawn(["setsid", "--ctty", *shell], stdin=theirs, stdout=theirs, stderr=theirs,
                cwd=world.path / "files", env={"HOME": str(world.path), "TERM": "dumb"})
    os.close(theirs)

    def enter(line):
        os.write(ours, line.encode() + b"\n")
        output = b""
        while not (found := re.search(rb"(?s)<<(.*)>>.*ready:", output)):
            assert select.select([ours], [], [], PATIENCE_S)[0], output
            output += os.read(ours, 4096)
        return found[1].decode()

    try:
        enter(f"""{setup}; PS1=rea'dy:'; tailrace() {{ echo '<'"<$*>"'>'; }}; tailrace""")
        return {line: enter(f"tailrace {line}\t") for line in lines}
    finally:
        os.close(ours)


COMPLETED = {
    "expo": "export",
    "help expo": "help export",
    "--vers": "--version",
    "server --keep-f": "server --keep-for",
    "tail --keep-f": "tail --keep-f",
    "tail name=query --curs": "tail name=query --cursor",
    "server --no-auth --roll-s": "server --no-auth --roll-size",
    "server --tokens some-f": "server --tokens some-file with space",
    "server --tokens=some-f": "server --tokens=some-file with space",
    "server --data some": "server --data some-directory",
    "server --keep-for some-f": "server --keep-for some-f",
    "export -o some-f": "export -o some-file with space",
    "import --json some-f": "import --json some-file with space",
    "run --prof": "run --profile",
    "run cat some-f": "run cat some-file with space",
    "verify some": "verify some-directory",
    "query some-f": "query some-f",
    "recording sta": "recording start",
    "trigger add --cool": "trigger add --cooldown",
    "snapshot sh": "snapshot show",
    "rule rem": "rule remove",
    "rule add rem": "rule add rem",
    "rule list --js": "rule list --json",
}


@pytest.fixture
def files(world):
    (world.path / "files" / "some-directory").mkdir(parents=True)
    (world.path / "files" / "some-file with space").touch()
    return world.path / "files"


def tidy(completed):
    """Shells differ in what they put after a word."""
    return {line: result.rstrip("/=") for line, result in completed.items()}


def test_bash_completes(world, share, files):
    setup = f"source {share}/bash-completion/completions/tailrace"
    assert tidy(press_tab(world, ["bash", "--norc"], setup, COMPLETED)) == COMPLETED


def test_zsh_completes(world, share, files):
    setup = f"fpath+={share}/zsh/site-functions; autoload compinit; compinit -u -D"
    assert tidy(press_tab(world, ["zsh", "-f"], setup, COMPLETED)) == COMPLETED


def test_bash_offers_every_flag_of_every_command(world, share, flags):
    script = ('source "$0"; COMP_WORDS=(tailrace "$1" --) COMP_CWORD=2; '
              '_tailrace tailrace -- "$1"; echo "${COMPREPLY[*]}"')
    path = share / "bash-completion" / "completions" / "tailrace"
    assert {command: set(world.run(["bash", "-c", script, path, command]).stdout.split())
            for command in flags} == flags


def test_fish_completes(world, share, flags, files):
    def offered(line):
        result = world.run(
            ["fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]",
             share / "fish" / "vendor_completions.d" / "tailrace.fish", f"tailrace {line}"],
            cwd=files, env={"HOME": str(world.path)})
        assert result.stderr == ""
        return {each.split("\t")[0] for each in result.stdout.splitlines()}

    assert offered("") == {"help", *flags}
    assert {command: offered(f"{command} --") for command in flags} == flags
    assert offered("server --data some") == offered("verify some") == {"some-directory/"}
    assert offered("import some-f") == offered("export -o some-f") == {"some-file with space"}
    assert offered("rule ") == {"add", "remove", "list"}
    assert offered("query some") == set()

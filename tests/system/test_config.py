"""Settings reach the real programs from flags, the environment and a config file."""

import json
import re
import socket

import pytest

from harness import ROOT, Server, TAILRACE

COMMANDS = ["up", "server", "collector", "tail", "query", "stats", "export", "import", "emit",
            "flush", "status", "verify"]


def start_up(world, **options):
    up = Server(world, "up", options)
    up.url = up.launch(r"(?s)listening on (http://\S+:\d+)\s.*collecting from").group(1)
    return up


def status(world):
    return json.loads(world.tailrace("status", "--json").stdout)


def test_up_defaults_to_the_xdg_directories_and_the_host_name(world):
    world.env["TAILRACE_HOST"] = ""
    start_up(world, listen="127.0.0.1:0")
    assert status(world)["host"] == socket.gethostname()
    assert (world.path / "xdg-data" / "tailrace").is_dir()
    assert (world.path / "xdg-state" / "tailrace").is_dir()


def test_a_flag_beats_a_variable_beats_the_file(world):
    config = world.path / "tailrace.ini"
    config.write_text("listen=127.0.0.1:0\nhost=file\ncategories=file\nspool-size=7MiB\n")
    world.env.update(TAILRACE_CONFIG=str(config), TAILRACE_HOST="env", TAILRACE_CATEGORIES="env")
    start_up(world, host="flag")
    seen = status(world)
    assert (seen["host"], seen["categories"]) == ("flag", "env")
    assert seen["spool"]["limit_bytes"] == 7 << 20


def test_one_file_as_windows_saves_it_serves_every_command(world):
    config = world.path / "etc" / "tailrace.ini"
    config.parent.mkdir()
    world.env["HOME"] = str(world.path / "home")
    long_label = "x" * 250
    lines = [
        "; Tailrace", "", "Service = 'from file'",
        "[Server]", "  Listen = 127.0.0.1:0", "  data = store  # beside this file",
        "[collector]", "\tSTATE = ~/spool", f'\tlabels = "rack=#4,long={long_label}"',
    ]
    config.write_text("\ufeff" + "\r\n".join(lines), encoding="utf-8")
    up = start_up(world, config=config)
    assert (config.parent / "store").is_dir()
    assert (world.path / "home" / "spool").is_dir()

    with config.open("a") as file:
        file.write(f"\r\n[tailrace]\r\nurl = {up.url}/\r\n")
    world.tailrace("--config", config, "emit", input='{"name":"hello"}\n')
    world.tailrace("flush", f"--config={config}")
    event = json.loads(world.tailrace("query", "name=hello", "--json", "--config", config).stdout)
    assert event["service"] == "from file"
    assert event["labels"] == {"rack": "#4", "long": long_label}


def test_up_sends_to_its_own_server_whatever_url_is_configured(world, server):
    world.env["TAILRACE_URL"] = server.url
    up = start_up(world, listen="127.0.0.1:0")
    world.tailrace("emit", input='{"name":"mine"}\n')
    world.tailrace("flush")
    assert len(up.events("name=mine")) == 1
    assert server.events("name=mine") == []


@pytest.mark.parametrize("content, message", [
    (b"\nroll-size = 100\n", "bad.ini, line 2: roll-size: "),
    (b"keep_fro = 1d\n", "line 1: unknown key 'keep_fro'; did you mean 'keep-for'?"),
    (b"[sever]\ndata = x\n", "did you mean [server]?"),
    (b"[server]\nhost = x\n", "line 2: 'host' does not belong in [server]"),
    (b"from = 5m\n", "'from' cannot be set in a file"),
    (b"\x1b[2Jx = 1\n", "unknown key '\\u001b[2Jx'"),
    ("data = x\n".encode("utf-16"), "save it as UTF-8"),
], ids=["value", "key", "section", "misplaced", "asks", "escape", "utf-16"])
def test_a_wrong_file_is_wrong_usage_and_says_where(world, content, message):
    config = world.path / "bad.ini"
    config.write_bytes(content)
    result = world.tailrace("server", "--listen", "127.0.0.1:0", "--config", config, check=False)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_config_file_that_cannot_be_read_is_named(world):
    for path, cause in [(world.path / "none", "No such file"), (world.path, "Is a directory")]:
        result = world.tailrace("status", env={"TAILRACE_CONFIG": str(path)}, check=False)
        assert result.returncode == 2
        assert f"'{path}': {cause}" in result.stderr
        assert "TAILRACE_CONFIG" in result.stderr


def test_a_setting_that_a_daemon_refuses_is_wrong_usage_and_says_where(world):
    result = world.tailrace("server", env={"TAILRACE_LISTEN": "127.0.0.1:port"}, check=False)
    assert result.returncode == 2
    assert "TAILRACE_LISTEN" in result.stderr
    result = world.tailrace(
        "up", "--listen", "127.0.0.1:0", env={"TAILRACE_LABELS": "no-value"}, check=False)
    assert result.returncode == 2
    assert "TAILRACE_LABELS" in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_complete_and_the_manual_has_every_flag(world, command):
    del world.env["XDG_DATA_HOME"], world.env["XDG_STATE_HOME"]
    world.env["HOME"] = "/home/user"
    text = world.tailrace("help", command).stdout
    assert text == world.tailrace(command, "-h").stdout
    assert f"\n  {command} " in world.tailrace("--help").stdout
    assert f"Usage: tailrace {command} " in text and "Examples:" in text
    assert max(map(len, text.splitlines())) <= 80
    manual = (ROOT / "docs" / "cli.md").read_text()
    for flag in re.findall(r"^  (?:-[a-gi-z], )?(--[a-z-]+)", text, re.MULTILINE):
        assert f"`{flag}" in manual


@pytest.mark.root
def test_a_user_without_a_home_draws_no_complaint_if_no_default_needs_one(world):
    result = world.run(["env", "-i", "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups",
                        "/proc/self/fd/0", "server", "--data", "/x", "--listen", "nowhere"],
                       stdin=open(TAILRACE), check=False)
    assert result.returncode == 2 and "HOST:PORT" in result.stderr and "GLib" not in result.stderr

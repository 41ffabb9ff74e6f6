"""The .deb in a clean root, and its services under a real systemd."""

import json
import re
import shlex
import shutil

import pytest

import bundle
import main_job
from harness import ROOT, wait_for
from machine import Machine
from pki import TOKENS
from storage import S3_KEYS, start_s3
from tools import manual_commands, run

pytestmark = pytest.mark.root

UNITS = "tailrace-server tailrace-collector"
AS_NOBODY = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
READER = "export TAILRACE_TOKEN=$(cat /etc/tailrace/read.token)"


@pytest.fixture(scope="module")
def package(scratch, clone):
    return run(clone / "deploy" / "build-deb", scratch / "packages").splitlines()[-1]


@pytest.fixture(scope="module")
def installed(scratch, debian, package):
    machine = Machine(scratch / "machine")
    run("tar", "--extract", "--file", debian, "--directory", machine.root)
    shutil.copy(package, machine.inside("tailrace.deb"))
    machine.said = machine.install("/tailrace.deb")
    # Before the compiler can bring a library that Depends lacks.
    run("chroot", machine.root, "tailrace", "--version")
    assert list(machine.root.glob("usr/lib/*/libdebuginfod.so.1"))
    machine.install("gcc", "libc6-dev", "make", "cmake", "pkg-config", "curl")
    return machine


@pytest.fixture
def machine(installed, scratch):
    """A copy of it for one test, booted."""
    machine = installed.copy(scratch / "copy")
    try:
        machine.boot()
        await_link(machine)
        yield machine
    finally:
        machine.remove()


def await_link(machine):
    wait_for(lambda: '"connected":true' in machine.sh("tailrace status --json || true"), "the link")


def emit(machine, name):
    machine.sh(f"echo '{json.dumps({'name': name})}' | {AS_NOBODY} tailrace emit")


def stored_names(machine, flags=""):
    lines = machine.sh(f"{READER}; tailrace flush; tailrace query --json --sort time {flags}")
    return [json.loads(line)["name"] for line in lines.splitlines()]


def process_ids(machine):
    return machine.sh(f"systemctl show --property MainPID --value {UNITS}").split()


def journal(machine):
    return machine.sh("journalctl --sync; journalctl --output=cat --unit 'tailrace-*'")


def test_lintian_finds_no_error(package):
    run("lintian", "--fail-on=error", package)


def test_it_installs_private_tokens_the_manual_and_completions(installed):
    modes = run("chroot", installed.root, "sh", "-c", "cd /etc/tailrace; stat -c '%n %U:%G %a' *")
    assert modes.splitlines() == [
        "admin.token root:root 600", "ingest.token root:root 600", "read.token root:root 600",
        "tailrace.ini root:root 644", "tokens root:tailrace 640"]
    assert "/etc/tailrace/read.token" in installed.said
    for path in installed.inside("etc/tailrace").glob("*.token"):
        assert path.read_text().strip() not in installed.said
    for path in ["man/man1/tailrace.1.gz", "bash-completion/completions/tailrace",
                 "zsh/vendor-completions/_tailrace", "fish/vendor_completions.d/tailrace.fish"]:
        assert installed.inside(f"usr/share/{path}").is_file()


def test_after_a_boot_any_user_runs_the_main_job(machine):
    main_job.write_project(machine.inside("srv/shop"))
    machine.sh("chown -R nobody /srv/shop")

    def sh(script):
        machine.inside("srv/script").write_text(script)
        return machine.sh(f"{READER}; cd /srv/shop; {AS_NOBODY} sh -e </srv/script")

    sh(main_job.BUILD)
    main_job.check(sh)
    assert machine.sh("stat -c '%U %a' /dev/shm/tailrace /var/lib/tailrace/*").splitlines() == [
        "root 1777", "root 700", "tailrace 700"]
    assert machine.sh("find /dev/shm/tailrace -name '*.pool'") == ""


def test_it_serves_the_dashboard_without_node_and_credits_its_libraries(machine):
    bundle.check(lambda curl: machine.sh(shlex.join(curl)), "http://127.0.0.1:7717")
    assert not machine.inside("usr/bin/node").exists()
    notices = machine.inside("usr/share/doc/tailrace/copyright").read_text()
    assert "Preact" in notices and "uPlot" in notices


def test_the_units_are_sound_and_confined(machine):
    for unit, exposure_max in [("tailrace-server.service", 20), ("tailrace-collector.service", 30)]:
        assert machine.sh(f"systemd-analyze verify --man=no {unit} 2>&1") == ""
        machine.sh(f"systemd-analyze security --offline=yes --threshold={exposure_max} {unit}")
    for pid, capabilities in zip(process_ids(machine), [0, 1 << 1 | 1 << 19 | 1 << 40]):
        assert f"CapEff:\t{capabilities:016x}" in machine.sh(f"cat /proc/{pid}/status")
        machine.sh(f"! nsenter --target {pid} --mount touch /etc/written")
    collector = machine.sh("systemctl show --property MainPID --value tailrace-collector").strip()
    assert machine.sh(f"nsenter --target {collector} --mount sh -c "
                      "'cd /etc/tailrace; grep -l . tokens *.token || true'").split() == [
        "ingest.token"]


def test_under_its_confinement_it_serves_tls_takes_snapshots_seals_and_reloads(machine, authority):
    """With the commented settings of the config file switched on. A call that the filter forbids
    is made fatal, so that it cannot fail unseen."""
    pair = authority.issue("DNS:traces.example.com")
    for name, source in [("tls.crt", pair["tls_cert"]), ("tls.key", pair["tls_key"]),
                         ("ca.crt", authority.path)]:
        shutil.copy(source, machine.inside(f"etc/tailrace/{name}"))
    machine.sh(f"""
        echo 127.0.0.1 traces.example.com >>/etc/hosts
        install -D -m 644 /etc/tailrace/ca.crt /etc/ssl/certs/ca-certificates.crt
        cd /etc/tailrace; chgrp tailrace tls.key; chmod 640 tls.key
        sed -i -E 's/^# ([a-z-]+ = )/\\1/; s/^data.*/&\\nroll-every = 1s/' tailrace.ini
        sed -i /^SystemCallErrorNumber/d /lib/systemd/system/tailrace-*.service
        systemctl daemon-reload; systemctl restart {UNITS}""")
    started = process_ids(machine)
    url = "https://traces.example.com:7717"
    reach = f"--url {url} --ca /etc/tailrace/ca.crt"
    admin = f"{reach} --token-file /etc/tailrace/admin.token"
    await_link(machine)
    # The server is its own receiver, so that its call meets names and TLS.
    machine.sh(f"tailrace trigger add t --when name=first --after 0s --webhook {url}/ {admin}")
    wait_for(lambda: '"triggers":["t"]' in machine.sh("tailrace status --json"), "the trigger")
    emit(machine, "first")
    wait_for(lambda: "tell the webhook" in journal(machine), "the webhook's call")
    assert "it answered with status 4" in journal(machine)
    wait_for(lambda: '"sealed":true' in machine.sh(
        f"{READER}; curl --cacert /etc/tailrace/ca.crt --oauth2-bearer $TAILRACE_TOKEN "
        f"{url}/api/v1/segments"), "sealing")

    machine.sh(f"""
        cd /etc/tailrace; echo {TOKENS['ingest']} >ingest.token
        sed -i 's/^ingest .*/ingest {TOKENS['ingest']}/' tokens; systemctl reload {UNITS}""")
    wait_for(lambda: journal(machine).count("reloading on SIGHUP") == 2, "both to reload")
    emit(machine, "second")
    machine.sh(f"tailrace snapshot {admin}")
    assert stored_names(machine, f"{reach} flight=true") == ["first", "second"]
    assert process_ids(machine) == started
    machine.sh(f"systemctl stop {UNITS}")
    assert "Failed" not in journal(machine)


def test_under_its_confinement_it_joins_a_cluster_with_keys_from_its_environment_file(machine,
                                                                                      world):
    """As above, a forbidden call is fatal. NATS and S3 have names, which it must look up."""
    enter = ["nsenter", "--net", "--target", machine.pid]
    await_s3 = start_s3(world, "127.0.0.1", enter)
    run(ROOT / "deploy" / "make-nats-certificates", world.path, "nats.example.com")
    world.spawn([*enter, "/usr/sbin/nats-server", "--addr=127.0.0.1", "--jetstream", "--tlsverify",
                 "--store_dir=.", "--tlscert=tls.crt", "--tlskey=tls.key", "--tlscacert=ca.crt"],
                cwd=world.path / "nats-node")
    shutil.copytree(world.path / "nats-client", machine.inside("etc/tailrace/nats"))
    machine.inside("etc/tailrace/server.env").write_text(
        "".join(f"{name}={value}\n" for name, value in S3_KEYS.items()))
    ini = machine.inside("etc/tailrace/tailrace.ini")
    ini.write_text(ini.read_text().replace("[server]", """[server]
nats = tls://nats.example.com:4222
nats-ca = /etc/tailrace/nats/ca.crt
nats-cert = /etc/tailrace/nats/tls.crt
nats-key = /etc/tailrace/nats/tls.key
s3 = http://s3.example.com:8333/traces
replicas = 1
roll-every = 1s"""))
    await_s3()
    machine.sh(f"""
        echo 127.0.0.1 nats.example.com s3.example.com >>/etc/hosts
        cd /etc/tailrace; chmod 600 server.env; chgrp -R tailrace nats; chmod -R g+rX nats
        sed -i /^SystemCallErrorNumber/d /lib/systemd/system/tailrace-server.service
        systemctl daemon-reload; systemctl restart {UNITS}""")
    await_link(machine)
    started = process_ids(machine)
    emit(machine, "shared")
    wait_for(lambda: re.search(r"(?m)^tailrace_s3_written_bytes_total [1-9]", machine.sh(
        f"{READER}; curl --oauth2-bearer $TAILRACE_TOKEN http://127.0.0.1:7717/metrics")), "S3")
    assert stored_names(machine) == ["shared"] and process_ids(machine) == started
    assert machine.sh(f"nsenter --target {started[1]} --mount sh -c "
                      "'cd /etc/tailrace; grep -rl . server.env nats || true'") == ""
    machine.sh(f"systemctl stop {UNITS}")
    assert "SYS" not in journal(machine)


def test_a_reload_stops_neither_and_a_kill_restarts_both(machine):
    started = process_ids(machine)
    machine.sh(f"systemctl reload {UNITS}")
    wait_for(lambda: journal(machine).count("reloading on SIGHUP") == 2, "both to reload")
    emit(machine, "kept")
    assert process_ids(machine) == started
    machine.sh(f"systemctl kill --signal=KILL {UNITS}")
    wait_for(lambda: not {"0", *started} & set(process_ids(machine)), "both to restart")
    await_link(machine)
    assert stored_names(machine) == ["kept"]


def test_a_shutdown_sends_what_is_still_in_the_pools(machine):
    main_job.write_project(machine.inside("srv/shop"))
    machine.sh("""
        cd /srv/shop; cc shop.c -o shop -ltailrace
        echo 'flush-every = 1m' >>/etc/tailrace/tailrace.ini
        systemctl restart tailrace-collector""")
    await_link(machine)
    machine.sh("/srv/shop/shop; systemctl disable tailrace-collector")
    machine.power_off()

    machine.boot()
    assert machine.sh("stat -c %a /dev/shm/tailrace") == "1777\n"
    wait_for(lambda: machine.sh(f"{READER}; tailrace query name=miss || true"), "the event")


def test_upgrade_removal_and_purge_keep_stored_events(machine):
    def settings():
        return machine.sh("cd /etc/tailrace; cat tokens *.token tailrace.ini")

    emit(machine, "kept")
    machine.sh("echo 'host = web1' >>/etc/tailrace/tailrace.ini")
    before, started = settings(), process_ids(machine)
    machine.sh("""
        dpkg-deb --raw-extract /tailrace.deb /srv/next
        sed -i 's/^Version: .*/&+1/' /srv/next/DEBIAN/control
        dpkg-deb -Znone --build /srv/next /next.deb; dpkg --install /next.deb""")
    await_link(machine)
    assert settings() == before and not set(started) & set(process_ids(machine))

    machine.sh("dpkg --remove tailrace")
    assert process_ids(machine) == ["0", "0"] and settings() == before
    assert "kept in /var/lib/tailrace" in machine.sh("dpkg --purge tailrace")
    assert not machine.inside("etc/tailrace").exists()

    machine.sh("dpkg --install /tailrace.deb")
    await_link(machine)
    assert stored_names(machine) == ["kept"]


def test_the_manuals_steps_set_up_the_services_without_the_package(machine, clone):
    shutil.copytree(clone / "deploy", machine.inside("srv/deploy"))
    machine.sh("""
        cp /usr/bin/tailrace /usr/local/bin; dpkg --purge tailrace
        userdel tailrace; rm -r /var/lib/tailrace /dev/shm/tailrace""")
    machine.sh("cd /srv\n" + manual_commands("systemd without the package"))
    await_link(machine)
    emit(machine, "by hand")
    assert stored_names(machine) == ["by hand"]

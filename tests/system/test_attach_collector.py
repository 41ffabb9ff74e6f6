"""`collector --attach`. Its filters match only the tests' own processes."""

import os
import re
import signal
import subprocess
import uuid

import pytest

from attaching import EITHER, MS, Attached, Subject, samples, start_collector
from attaching import weight, work_until_seen
from attaching import cgroup_fixture, name_fixture, shelf_fixture  # noqa: F401
from harness import BUILD, TAILRACE, descriptors, wait_for

pytestmark = pytest.mark.alone

POD_UID = "0f3c1a52-7be4-4d0e-9c55-2a6f0b8e91d7"


def pools(world):
    return list(world.run_dir.glob("*.pool"))


@EITHER
def test_it_samples_what_matches_now_later_and_after_exec(world, server, shelf, name, prefix):
    early = Subject(world, *prefix, shelf.named(name))
    other = Subject(world, *prefix, shelf.c("subject"))
    collector = start_collector(world, server, shelf, f"service={name} host=web1 zone=eu", prefix,
                                labels="zone=eu")
    late = Subject(world, *prefix, shelf.c("subject"), env={"TAILRACE_SERVICE": name})
    for subject in [early, late]:
        work_until_seen(subject, server, collector, f"pid={subject.pid}")
    other.do("split 100")
    cpu_ns = late.do("thread 500")
    assert samples(server, collector, f"pid={other.pid}") == []
    other.do(f"exec 0 {shelf.named(name)}")
    work_until_seen(other, server, collector, f"pid={other.pid}")

    taken = samples(server, collector, f"pid={late.pid} tid!={late.pid}")
    assert weight(taken) == pytest.approx(cpu_ns, rel=0.05)
    assert weight(taken, "heavy") == pytest.approx(0.7 * cpu_ns, rel=0.1)
    early.do(f"exec 0 {shelf.c('subject')}")
    early.do("split 100")
    assert {event["service"] for event in samples(server, collector)} == {name}
    late.end()
    other.end()
    wait_for(lambda: not pools(world), "the pools to go")


@EITHER
def test_idle_processes_have_no_pool_and_take_few_descriptors(world, server, shelf, name, prefix):
    env = {"TAILRACE_LABELS": f"test={name}"}
    for _ in range(100):
        Subject(world, *prefix, shelf.c("subject"), env=env)
    busy = Subject(world, *prefix, shelf.c("subject"), env=env)
    collector = start_collector(world, server, shelf, f"test={name}", prefix)
    work_until_seen(busy, server, collector, f"pid={busy.pid}")
    assert len(pools(world)) == 1
    assert descriptors(collector.pid) < 40 + os.cpu_count() * (103 if prefix else 2)


@EITHER
def test_the_agents_and_the_commands_processes_are_left_to_them(world, server, shelf, name, prefix):
    agent = shelf.path / "libtailrace-agent.so"
    agent.write_bytes((BUILD / "lib" / agent.name).read_bytes())
    collector = start_collector(world, server, shelf, f"service={name}", prefix)
    profiled = Subject(world, *prefix, "env", f"LD_PRELOAD={agent}", "TAILRACE_PROFILE=cpu",
                       shelf.named(name))
    plain = Subject(world, *prefix, shelf.c("subject"))
    attached = Attached(world, shelf, plain.pid, "--labels", "by=command", prefix=prefix)
    plain.do(f"exec 0 {shelf.named(name)}")
    for subject in [profiled, plain]:
        subject.do("thread 400")
    attached.stop()
    for subject in [profiled, plain]:
        taken = samples(server, collector, f"pid={subject.pid} tid!={subject.pid}")
        assert weight(taken) == pytest.approx(400 * MS, rel=0.1)
    work_until_seen(plain, server, collector, f"pid={plain.pid} not by=command")


@pytest.mark.root
def test_all_means_every_process_of_its_pid_namespace(world, server, shelf):
    script = f"""
        {TAILRACE} collector --url {server.url} --attach ALL --sample-every 2ms 2>log &
        until grep -q 'collecting from' log; do sleep 0.02; done
        for n in 1 2 3; do echo split 150 | {shelf.c('subject')}; done
        {TAILRACE} flush; kill $!; wait $!"""
    world.run(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script],
              cwd=world.path)
    taken = server.events("kind=sample")
    assert {event["service"] for event in taken} <= {"subject", "tailrace", "sh", "grep", "sleep"}
    assert len({event["pid"] for event in taken if "heavy" in event.get("stack", [])}) == 3


@pytest.mark.root
def test_a_process_that_ends_before_it_is_seen_keeps_its_names(world, server, shelf, name):
    collector = start_collector(world, server, shelf, f"test={name}")
    parent = Subject(world, "sh", "-c", f"""
        echo 0; read _; for n in 1 2 3; do echo split 20 | {shelf.named("brief")}; done >/dev/null
        echo 0; read _; exit 0""", env={"TAILRACE_LABELS": f"test={name}"})
    collector.process.send_signal(signal.SIGSTOP)
    parent.do("go")
    collector.process.send_signal(signal.SIGCONT)

    def seen():
        return {(e["pid"], e["stack"][-1]) for e in samples(server, collector, "service=brief")
                if "heavy" in e.get("stack", [])}

    wait_for(lambda: len(seen()) == 3, "all three")
    assert {entry for _, entry in seen()} == {"_start"}


@pytest.mark.root
@pytest.mark.parametrize("is_parent_sampled", [False, True])
def test_brief_children_that_do_not_exec_are_sampled(world, server, shelf, name, is_parent_sampled):
    parent = Subject(world, shelf.named(name))
    collector = start_collector(world, server, shelf, f"service={name}")
    if is_parent_sampled:
        work_until_seen(parent, server, collector, f"pid={parent.pid}")
    collector.process.send_signal(signal.SIGSTOP)
    parent.do("forks 8")
    if is_parent_sampled:
        parent.end()
    collector.process.send_signal(signal.SIGCONT)

    def seen():
        return {e["pid"] for e in samples(server, collector, f"service={name} pid!={parent.pid}")
                if {"heavy", "main"} <= set(e.get("stack", []))}

    wait_for(lambda: len(seen()) == 8, "all the children")


@EITHER
def test_a_rings_loss_counts_against_every_process(world, server, shelf, name, prefix):
    subject = Subject(world, *prefix, shelf.named(name))
    collector = start_collector(world, server, shelf, f"service={name}", prefix, sample_every="1ms")
    work_until_seen(subject, server, collector, f"pid={subject.pid}")
    collector.process.send_signal(signal.SIGSTOP)
    subject.do("split 700")
    subject.end()
    collector.process.send_signal(signal.SIGCONT)
    losses = wait_for(lambda: server.events("kind=loss name=ring_full"), "the loss")
    assert {(e["host"], e.get("service"), e.get("pid")) for e in losses} == {("web1", None, None)}
    wait_for(lambda: not pools(world), "the pools to go")
    collector.flush()
    assert {event["pid"] for event in server.events("name=profilers")} == {subject.pid}


@pytest.mark.root
def test_pods_are_named_from_their_cgroups_and_the_kubelets_directories(world, server, shelf, name,
                                                                        cgroup):
    web, proxy = uuid.uuid4().hex * 2, uuid.uuid4().hex * 2
    logs = world.path / "log"
    for container in ["web", "proxy"]:
        (logs / "pods" / f"{name}_cart-0_{POD_UID}" / container).mkdir(parents=True)
    (logs / "containers").mkdir()
    (logs / "containers" / f"cart-0_{name}_web-{web}.log").symlink_to("gone")
    pod = f"kubepods.slice/kubepods-besteffort-pod{POD_UID.replace('-', '_')}.slice"
    node = ["unshare", "--mount", "--cgroup", "sh", "-c",
            f'mount --bind {logs} /var/log && exec "$@"', "sh"]
    collector = start_collector(world, server, shelf, f"namespace={name}",
                                [*cgroup("kubepods.slice/own"), *node])
    labels = {"namespace": name, "pod": "cart-0"}

    subject = Subject(world, *cgroup(f"{pod}/cri-containerd-{web}.scope"), shelf.c("subject"))
    taken = work_until_seen(subject, server, collector, "")
    assert taken[0]["labels"] == {**labels, "container": "web"}

    # The kubelet makes the link only after the container has started.
    subject = Subject(world, *cgroup(f"{pod}/crio-{proxy}.scope"), shelf.c("subject"))
    work_until_seen(subject, server, collector, f'container="{proxy[:12]}" pod=cart-0')
    (logs / "containers" / f"cart-0_{name}_proxy-{proxy}.log").symlink_to("gone")
    work_until_seen(subject, server, collector, "container=proxy")

    subject = Subject(world, *cgroup(f"docker/{uuid.uuid4().hex * 2}"), shelf.c("subject"))
    attached = Attached(world, shelf, subject.pid, prefix=node)
    taken = work_until_seen(subject, server, collector, f"pid={subject.pid}")
    attached.stop()
    assert re.fullmatch("[0-9a-f]{12}", taken[0]["labels"]["container"])


@pytest.mark.parametrize("attach, cause", [
    ("dur>5ms", "'dur' is a field of events"),
    ("service=a or attrs.status=500", "'attrs.status' is a field of events"),
    ("Service=shop", "a slip for 'service'"),
    ("service=", "column"),
    (" ", "'all' or 'none'"),
])
def test_a_filter_that_no_process_can_match_is_refused(world, server, attach, cause):
    result = world.tailrace("collector", "--url", server.url, "--attach", attach, check=False)
    assert result.returncode == 2 and "--attach" in result.stderr and cause in result.stderr


def test_it_does_not_start_where_perf_events_are_denied(world, server, shelf, name):
    command = [shelf.c("subject"), TAILRACE, "collector", "--url", server.url, "--attach"]
    result = world.run([*command, f"service={name}"], check=False)
    assert result.returncode == 1 and "a seccomp filter denies" in result.stderr
    collector = world.spawn([*command, "none"], stderr=subprocess.PIPE, text=True)
    assert any("collecting from" in line for line in collector.stderr)

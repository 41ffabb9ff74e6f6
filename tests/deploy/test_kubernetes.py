"""The manifests: a real API server judges them, and pods.py runs what they describe."""

import copy
import subprocess
import uuid

import pytest
import yaml

from attaching import Subject
from attaching import cgroup_fixture, shelf_fixture  # noqa: F401
from harness import ROOT, wait_for
from manifests import MANIFESTS, cluster_secrets, copy_with, kustomize, server_secrets
from pki import TOKENS, openssl
from pods import NODE, SERVER_NAME, Pod
from tools import conda_program, manual_commands

pytestmark = pytest.mark.root


def build(directory):
    return {manifest["kind"]: manifest for manifest in kustomize(directory)}


@pytest.fixture(scope="module")
def with_attach(tmp_path_factory):
    return copy_with("attach", tmp_path_factory.mktemp("attach"))


@pytest.fixture(scope="module")
def manifests(with_attach):
    """By kind, the examples by their files' names, and the DaemonSet that attaches."""
    examples = {path.stem: yaml.safe_load(path.read_text())
                for path in (MANIFESTS / "examples").iterdir()}
    return {**build(MANIFESTS), **examples, "attach": build(with_attach)["DaemonSet"]}


@pytest.fixture
def kubectl(host, authority):
    """Talks to an API server that has no nodes."""
    pair = authority.issue()
    (host.path / "users.csv").write_text(f"{TOKENS['admin']},tests,1,system:masters\n")
    openssl("genrsa", "-out", host.path / "accounts.key")
    host.spawn([conda_program("etcd"), "--data-dir", host.tmpfs("etcd", "512m")],
               stderr=subprocess.DEVNULL)
    host.spawn([conda_program("kube-apiserver"), "--etcd-servers=http://127.0.0.1:2379",
                "--bind-address=127.0.0.1", f"--advertise-address={host.address}",
                "--tls-cert-file", pair["tls_cert"], "--tls-private-key-file", pair["tls_key"],
                "--token-auth-file=users.csv", "--service-cluster-ip-range=198.51.100.0/24",
                "--service-account-issuer=https://localhost",
                "--service-account-key-file=accounts.key",
                "--service-account-signing-key-file=accounts.key",
                "--disable-admission-plugins=ServiceAccount"], cwd=host.path)

    def kubectl(*arguments, **keywords):
        return host.run(["kubectl", "--warnings-as-errors", *arguments], **keywords)

    host.env.update(PATH=f"{conda_program('kubectl').parent}:{host.env['PATH']}", NO_PROXY="*",
                    HOME=str(host.path), KUBECONFIG=str(host.path / "kubeconfig"))
    kubectl("config", "set-cluster", "tests", "--server=https://127.0.0.1:6443",
            "--certificate-authority", authority.path)
    kubectl("config", "set-credentials", "tests", "--token", TOKENS["admin"])
    kubectl("config", "set-context", "tests", "--cluster=tests", "--user=tests")
    kubectl("config", "use-context", "tests")
    wait_for(lambda: kubectl("get", "--raw=/readyz", check=False).returncode == 0, "the API", 180)
    return kubectl


def test_an_api_server_takes_them_and_the_server_and_the_sidecar_are_restricted(
        kubectl, with_attach, tmp_path):
    def try_in(namespace, path):
        return kubectl("apply", "--dry-run=server", "--validate=strict", "--namespace", namespace,
                       "--filename", MANIFESTS / path, check=False).stderr

    assert kubectl("apply", "--validate=strict", "-k", MANIFESTS).stdout.count("created") == 4
    assert try_in("tailrace", "examples") == ""
    assert "daemonset.apps/tailrace-collector configured" in kubectl(
        "apply", "--validate=strict", "-k", with_attach).stdout
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")
    assert try_in("strict", "server.yaml") == try_in("strict", "examples/sidecar.yaml") == ""
    assert "would violate PodSecurity" in try_in("strict", "collector.yaml")

    assert try_in("strict", "cluster/nats.yaml") == try_in("strict", "cluster/servers.yaml") == ""
    applied = kubectl("apply", "--validate=strict", "-k", copy_with("cluster", tmp_path)).stdout
    assert applied.count("created") == 7 and "service/tailrace configured" in applied


def test_the_names_agree(manifests):
    service, server = manifests["Service"], manifests["StatefulSet"]["spec"]["template"]
    assert "{name}.{namespace}.svc".format(**service["metadata"]) == SERVER_NAME
    assert service["spec"]["selector"] == server["metadata"]["labels"]
    [container] = server["spec"]["containers"]
    [port] = service["spec"]["ports"]
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": port["port"]}]
    version = (ROOT / "CMakeLists.txt").read_text().split("tailrace VERSION ")[1].split()[0]
    assert container["image"].endswith(":" + version)
    for example in ["sidecar", "node-collector"]:
        spec = manifests[example]["spec"]
        assert {each["image"] for each in spec["containers"] + spec.get("initContainers", [])} == {
            container["image"]}


class Cluster:
    def __init__(self, host, image, manifests, authority):
        self.host, self.image, self.manifests, self.authority = host, image, manifests, authority
        self.secrets = server_secrets(authority)

    def start(self, name):
        return Pod(self.host, self.image, self.manifests[name], self.secrets).start()

    def start_ready(self, name):
        pod = self.start(name)
        wait_for(pod.probes_pass, f"the probes of the {name}")
        return pod

    def stored(self, q):
        return self.host.query(q, "--url=https://127.0.0.1:7717", "--ca", self.authority.path,
                               "--token", TOKENS["read"])


@pytest.fixture
def cluster(host, image, manifests, authority):
    return Cluster(host, image, copy.deepcopy(manifests), authority)


def test_the_manuals_commands_make_the_secrets_that_the_pods_take(cluster, kubectl):
    def check(secrets):
        made = yaml.safe_load(kubectl("get", "secrets", "--namespace=tailrace", "-oyaml").stdout)
        assert {secret["metadata"]["name"]: set(secret["data"]) for secret in made["items"]} == {
            name: set(files) for name, files in secrets.items()}

    directory = cluster.host.path / "secrets"
    directory.mkdir()
    for name, text in [*cluster.secrets["tailrace-tls"].items(),
                       ("ca.crt", cluster.authority.path.read_text())]:
        (directory / name).write_text(text)
    cluster.host.run(["sh", "-ec", manual_commands("Kubernetes")], cwd=ROOT,
                     env={"secrets": str(directory)})
    check(cluster.secrets)

    more = cluster_secrets(directory, "https://s3.example.com/traces")
    (directory / "s3.env").write_text(manual_commands("A cluster on Kubernetes", "ini"))
    cluster.host.run(["sh", "-ec", manual_commands("A cluster on Kubernetes")], cwd=ROOT,
                     env={"secrets": str(directory)})
    check({**cluster.secrets, **more})


def test_a_pod_records_through_its_nodes_collector_even_if_it_starts_first(cluster):
    program = cluster.start("node-collector")
    server = cluster.start_ready("StatefulSet")
    collector = cluster.start_ready("DaemonSet")
    event = wait_for(lambda: cluster.stored("name=job"))[0]
    assert (event["host"], event["labels"]) == (NODE, {"namespace": "shop", "pod": "indexer"})
    assert cluster.host.fetch(f"http://{cluster.host.address}:7718/metrics") == 200
    program.stop()
    collector.stop()
    assert len(cluster.stored("name=process.exit")) == 1
    assert list(collector.volumes["run"].glob("*.pool")) == []
    server.stop()
    assert "cannot" not in collector.containers["collector"].log()
    assert "warning" not in server.containers["server"].log()


def test_the_nodes_collector_needs_its_one_capability(cluster):
    [container] = cluster.manifests["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    assert len(container["securityContext"]["capabilities"].pop("add")) == 1
    collector = cluster.start("DaemonSet").containers["collector"]
    cluster.start("node-collector")
    collector.await_log("cannot open the pool .*Permission denied")


def start_unchanged_pod(cluster, collector, shelf, cgroup):
    """Another user's, with a root of its own. The collector's pid namespace plays the node's."""
    assert collector.spec["hostPID"]
    uid, container = uuid.uuid4(), uuid.uuid4().hex * 2
    (collector.volumes["pod-logs"] / f"shop_cart-0_{uid}" / "web").mkdir(parents=True)
    (collector.volumes["container-logs"] / f"cart-0_shop_web-{container}.log").symlink_to("gone")
    return Subject(
        cluster.host, *cgroup(f"kubepods/besteffort/pod{uid}/{container}"),
        "nsenter", "--pid", "--target", collector.containers["collector"].pid,
        "unshare", "--mount-proc", "bwrap", "--cap-add", "ALL", "--ro-bind", cluster.image.root,
        "/", "--tmpfs", "/srv", "--ro-bind", shelf.c("subject"), "/srv/cart", "--chdir", "/",
        "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "/srv/cart")


def test_with_attach_the_nodes_collector_samples_and_names_an_unchanged_pod(cluster, shelf, cgroup):
    cluster.start_ready("StatefulSet")
    collector = cluster.start_ready("attach")
    program = start_unchanged_pod(cluster, collector, shelf, cgroup)
    event = wait_for(lambda: program.do("split 100") and cluster.stored("stack=heavy"))[0]
    assert (event["service"], event["stack"][-1]) == ("cart", "_start")
    assert event["labels"] == {"namespace": "shop", "pod": "cart-0", "container": "web"}
    assert cluster.stored("kind=sample not pod=cart-0") == []
    program.end()
    collector.stop()
    assert "may not sample" not in collector.containers["collector"].log()


def test_without_sys_ptrace_the_nodes_collector_says_that_it_needs_it(cluster, shelf, cgroup):
    [container] = cluster.manifests["attach"]["spec"]["template"]["spec"]["containers"]
    container["securityContext"]["capabilities"]["add"].remove("SYS_PTRACE")
    collector = cluster.start("attach")
    running = collector.containers["collector"].await_log("collecting from")
    program = start_unchanged_pod(cluster, collector, shelf, cgroup)
    wait_for(lambda: program.do("split 100") and "CAP_SYS_PTRACE" in running.log())
    program.end()


def test_a_sidecar_outlasts_an_outage_and_sends_the_last_events_when_it_stops(cluster):
    [sidecar] = cluster.manifests["sidecar"]["spec"]["initContainers"]
    assert [key for key in sidecar if key.endswith("Probe")] == []
    pod = Pod(cluster.host, cluster.image, cluster.manifests["sidecar"], secrets={}).start()
    pod.containers["tailrace"].await_log("ingest.token")
    pod.update_secrets(cluster.secrets)
    pod.containers["tailrace"].await_log("cannot reach")
    cluster.start_ready("StatefulSet")
    event = wait_for(lambda: cluster.stored("name=job"))[0]
    assert event["labels"] == {"namespace": "shop", "pod": pod.name}
    pod.stop()
    assert len(cluster.stored("name=process.exit")) == 1
    assert cluster.stored("kind=loss") == []

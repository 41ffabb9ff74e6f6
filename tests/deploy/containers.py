"""Builds the image and runs it, with neither a container engine nor a registry."""

import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess

from harness import PATIENCE_S, wait_for
from tools import npm_setting, run, seaweedfs

VOLUME = "/var/lib/tailrace"


class Image:
    def __init__(self, storage):
        self.storage = storage
        self.buildah = ["buildah", "--root", storage / "root", "--runroot", storage / "run"]

    def build(self, debian, source):
        base = run(*self.buildah, "from", "scratch").strip()
        run(*self.buildah, "add", base, debian, "/")
        run(*self.buildah, "commit", base, "base")
        self.build_log = run(
            *self.buildah, "bud", "--format=docker", "--isolation=chroot", "--pull-never",
            "--network=host", "--build-arg=BASE=localhost/base", "--file=deploy/Containerfile",
            *self.npm_flags(), "--tag=tailrace", ".", cwd=source)
        described = run(*self.buildah, "inspect", "--type=image", "tailrace")
        self.config = json.loads(described)["Docker"]["config"]
        self.env = dict(pair.split("=", 1) for pair in self.config["Env"])
        self.root = pathlib.Path(run(*self.buildah, "mount", self.new_container()).strip())

    def npm_flags(self):
        """Give the build's npm the registry, the proxies and the authorities of this machine's."""
        flags = [f"--build-arg=NPM_CONFIG_REGISTRY={npm_setting('registry')}"]
        settings = {name: npm_setting(name) for name in ["proxy", "https-proxy", "noproxy"]}
        authorities = npm_setting("cafile") or os.environ.get("NODE_EXTRA_CA_CERTS")
        if authorities:
            settings["cafile"] = "/root/npm-ca.pem"
            flags.append(f"--volume={authorities}:{settings['cafile']}:ro")
        path = self.storage / "npmrc"
        path.write_text("".join(f"{name}={value}\n" for name, value in settings.items() if value))
        return [*flags, f"--volume={path}:/root/.npmrc:ro"]

    def new_container(self):
        return run(*self.buildah, "from", "--pull-never", "tailrace").strip()

    def inside(self, path):
        return self.root / path.lstrip("/")

    def make_volume(self, path, target=VOLUME):
        """Like an engine's new volume, it takes the owner and mode of what it covers."""
        path.mkdir()
        if self.inside(target).exists():
            status = self.inside(target).stat()
            os.chown(path, status.st_uid, status.st_gid)
            path.chmod(status.st_mode)
        return path

    def remove(self):
        run(*self.buildah, "rm", "--all")
        subprocess.run(["umount", "--quiet", self.storage / "root" / "overlay"],
                       capture_output=True, check=False)


def descendants(pid):
    """Each process before its children."""
    for listing in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield child
                yield from descendants(child)


class Running:
    """A container on a host. `process` is the program that started it."""

    def __init__(self, host, arguments):
        self.host = host
        self.log_path = host.path / f"container-{len(host.containers)}.log"
        with open(self.log_path, "wb") as log:
            self.process = host.spawn(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        host.containers.append(self)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def await_log(self, pattern):
        def logged():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.log())
            assert found or not has_ended, self.log()
            return found

        wait_for(logged, pattern)
        return self

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        return self.wait()

    def remove(self):
        if self.process.poll() is None:
            for pid in list(descendants(self.process.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        print(f"--- {self.log_path.name}\n{self.log()[-4000:]}")


class BuildahContainer(Running):
    """A new container under `buildah run`, with the image's own command."""

    def __init__(self, host, image, volumes, env):
        name = image.new_container()
        # Given a volume for the same path, buildah 1.28 picks that or the image's own at random.
        run(*image.buildah, "config", f"--volume={VOLUME}-", name)
        super().__init__(host, [
            *image.buildah, "run", "--isolation=chroot", "--network=host",
            *(f"--volume={source}:{target}" for target, source in volumes.items()),
            *(f"--env={name}={value}" for name, value in env.items()),
            name, "--", *image.config["Entrypoint"], *image.config["Cmd"]])

    @property
    def pid(self):
        return list(descendants(self.process.pid))[-1]


class Container(Running):
    """What buildah's chroot cannot give: process 1, a read-only root, and just the capabilities
    named. `volumes` and `read_only` map a path inside to one outside."""

    def __init__(self, host, image, arguments=None, entrypoint=None, env=(), volumes=(),
                 read_only=(), user=None, groups=(), capabilities=(), init=False):
        self.image = image
        uid, gid = (user or image.config["User"]).split(":")
        self.confine = [
            "setpriv", f"--reuid={uid}", f"--regid={gid}", "--no-new-privs", "--inh-caps=-all",
            "--groups=" + ",".join(map(str, [gid, *groups])),
            "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in capabilities),
            "env", "-i", *(f"{name}={value}" for name, value in {**image.env, **dict(env)}.items())]
        if arguments is None:
            arguments = [] if entrypoint else image.config["Cmd"]
        command = [*(entrypoint or image.config["Entrypoint"]), *arguments]
        read_only = dict(read_only)
        if init:
            read_only["/dev/init"] = pathlib.Path("/usr/bin/tini-static")
            command = ["/dev/init", "--", *command]
        super().__init__(host, [
            "bwrap", "--unshare-pid", "--as-pid-1", "--cap-add", "ALL", "--chdir", "/",
            "--ro-bind", image.root, "/", "--proc", "/proc", "--dev", "/dev",
            "--perms", "1777", "--tmpfs", "/dev/shm", *self.mounts("--bind", dict(volumes)),
            *self.mounts("--ro-bind", read_only), *self.confine, *command])

    def mounts(self, flag, volumes):
        for target, source in volumes.items():
            if source.is_dir():
                self.image.inside(target).mkdir(parents=True, exist_ok=True)
            elif not self.image.inside(target).exists():
                self.image.inside(target).parent.mkdir(parents=True, exist_ok=True)
                self.image.inside(target).touch()
            yield from [flag, source, target]

    @property
    def pid(self):
        return wait_for(lambda: next(descendants(self.process.pid), None), "process 1")

    def execute(self, *command, prefix=(), **keywords):
        return self.host.run([*prefix, "nsenter", "--target", self.pid, "--mount", "--pid",
                              "--root", "--wd", *self.confine, *command], **keywords)

    def is_healthy(self, prefix=(), test=None):
        kind, *command = test or self.image.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        # Until the entrypoint runs, process 1 is not yet the container's.
        wait_for(self.log, "a first word")
        return self.execute(*command, prefix=prefix, check=False).returncode == 0


def names_file(host, addresses):
    """A volume that stands in for the engine's DNS."""
    path = host.path / "hosts"
    lines = {"localhost": "127.0.0.1", **addresses}.items()
    path.write_text("".join(f"{address} {name}\n" for name, address in lines))
    path.chmod(0o644)
    return {"/etc/hosts": path}


def stand_in(image_name):
    """The variables and read-only volumes that make ours stand in for another's image: this
    machine's programs, of the same release."""
    name, tag = image_name.split(":")
    if name.endswith("tailrace"):
        return {}, {}
    commands = {"nats": ["/usr/sbin/nats-server", "-v"], "haproxy": ["/usr/sbin/haproxy", "-v"],
                "chrislusf/seaweedfs": [seaweedfs() / "bin" / "weed", "version"]}
    version = re.search(r"\d+\.\d+", run(*commands[name]))[0]
    # conda-forge moves on, within the major version that the tests ask for.
    parts = 1 if "seaweedfs" in name else 2
    assert version.split(".")[:parts] == tag.removesuffix("-alpine").split(".")[:parts]
    return ({"PATH": "/usr/sbin:/usr/bin:/opt/seaweedfs/bin"},
            {"/usr": pathlib.Path("/usr"), "/opt/seaweedfs": seaweedfs()})

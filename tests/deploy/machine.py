"""A clean Debian root: first as a directory to install into, then booted under systemd."""

import contextlib
import os
import pathlib
import shutil
import signal
import subprocess

from containers import descendants
from harness import PATIENCE_S, wait_for
from tools import run

ENV = ["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive",
       "HOME=/root"]
# systemd-nspawn gets a cgroup of its own, a /run that goes when it does, and the one capability of
# the collector's unit that a real machine has and a container has not.
BOOT = """
if [ -d /sys/fs/cgroup/unified ]; then
  mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
elif [ "$(stat -fc %T /sys/fs/cgroup)" != cgroup2fs ]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi
mount -t tmpfs tmpfs /run
group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/tailrace-test-$$
mkdir "$group"
trap 'find "$group" -depth -type d -delete' EXIT
sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" systemd-nspawn --directory "$0" --boot \
  --capability=CAP_CHECKPOINT_RESTORE \
  --private-network --register=no --keep-unit --link-journal=no --console=passive --machine=clean
"""


class Machine:
    def __init__(self, root):
        self.root = root
        self.process = None
        root.mkdir(parents=True)

    def copy(self, directory):
        """Shares this one's files, until remove()."""
        copy = Machine(directory / "root")
        for name in ["upper", "work"]:
            (directory / name).mkdir()
        run("mount", "-t", "overlay", "overlay", copy.root, "-o",
            f"lowerdir={self.root},upperdir={directory}/upper,workdir={directory}/work")
        return copy

    def remove(self):
        try:
            self.power_off()
        finally:
            run("umount", "--lazy", self.root)
            shutil.rmtree(self.root.parent)

    def inside(self, path):
        return self.root / path.lstrip("/")

    def install(self, *packages):
        """While it is not booted, over this machine's network."""
        return run("bwrap", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc",
                   "--unshare-pid", "--cap-add", "ALL", "--chdir", "/", *ENV, "sh", "-c",
                   'apt-get update -qq && apt-get install -y --no-install-recommends "$@"',
                   "sh", *packages)

    def boot(self):
        self.process = subprocess.Popen(["unshare", "--mount", "sh", "-ec", BOOT, self.root],
                                        stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

        def find_systemd():
            assert self.process.poll() is None, "systemd-nspawn has ended"
            for pid in descendants(self.process.pid):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/exe").endswith("/systemd"):
                        return pid

        self.pid = wait_for(find_systemd, "systemd")
        wait_for(pathlib.Path(f"/proc/{self.pid}/root/run/systemd/private").exists, "its socket")
        self.sh("systemctl is-system-running --wait || true")

    def sh(self, script):
        return run("nsenter", "--target", self.pid, "--all", "--root", "--wd", *ENV, "sh", "-ec",
                   script)

    def power_off(self):
        process, self.process = self.process, None
        if process is not None and process.poll() is None:
            os.kill(self.pid, signal.SIGRTMIN + 4)
            assert process.wait(3 * PATIENCE_S) == 0

"""Real file systems that fail in real ways. They need root."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import re
import shutil
import signal
import struct
import subprocess

EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2
FS_IOC_GETFLAGS = 0x80086601
FS_IOC_SETFLAGS = 0x40086602
FS_IMMUTABLE_FL = 0x10
CLONE_NEWNS = 0x20000
BLOCK = 4096


def keep_mounts_private():
    """Otherwise a mount namespace that another test makes would keep this process's disks alive."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        subprocess.run(["mount", "--make-rslave", "/"], check=True)


@contextlib.contextmanager
def opened(path, flags=os.O_RDONLY):
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def disk_usage(server):
    """What `du` says, in blocks or in bytes, whichever is more."""
    entries = []
    for path in [server.data, *server.data.rglob("*")]:
        with contextlib.suppress(FileNotFoundError):  # Sealing renames files meanwhile.
            entries.append(path.stat())
    return sum(max(entry.st_size, entry.st_blocks * 512) for entry in entries)


def take_room(directory):
    """Grows the file `filler` until its file system has no block left, and returns its path."""
    with opened(directory / "filler", os.O_WRONLY | os.O_CREAT) as filler:
        step = max(os.fstatvfs(filler).f_bavail, 1)
        while step > 0:
            try:
                os.posix_fallocate(filler, os.fstat(filler).st_size, step * BLOCK)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                step //= 2
    return directory / "filler"


def set_immutable(path, is_immutable):
    with contextlib.suppress(FileNotFoundError), opened(path) as descriptor:
        [flags] = struct.unpack("I", fcntl.ioctl(descriptor, FS_IOC_GETFLAGS, bytes(4)))
        if bool(flags & FS_IMMUTABLE_FL) != is_immutable:
            changed = struct.pack("I", flags ^ FS_IMMUTABLE_FL)
            try:
                fcntl.ioctl(descriptor, FS_IOC_SETFLAGS, changed)
            except OSError:
                # That writes the file out first, which may fail while syncs do.
                if not is_immutable:
                    raise


class Disk:
    """An ext4 file system whose power can be cut."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.image = self.make_image()
        self.mount()

    def make_image(self):
        image = self.world.path / f"{self.name}.img"
        self.world.run(["mkfs.ext4", "-q", image, "256M"])
        return image

    def mount(self):
        # Left alone, ext4 would commit on a timer and flush a file that replaces another.
        options = "loop,commit=600,noauto_da_alloc,data=writeback"
        self.path = self.world.mount(self.name, "-o", options, self.image)

    def shut_down(self):
        """From now on, nothing that was not synced reaches the image."""
        with opened(self.path) as descriptor:
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN,
                        struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))

    def mount_again(self):
        self.world.run(["umount", self.path])
        # A mount namespace that was made meanwhile keeps the old file system on its device.
        if self.world.run(["losetup", "--associated", self.image]).stdout:
            self.world.run(["cp", "--sparse=always", self.image, f"{self.image}.new"])
            os.replace(f"{self.image}.new", self.image)
        self.mount()

    def cut_power(self, daemon):
        """Discards all that was not synced, and ends the daemon that was using it."""
        canary = self.path / "canary"
        # A full disk has no room for it.
        with contextlib.suppress(OSError):
            canary.write_text("never synced")
        daemon.process.send_signal(signal.SIGSTOP)
        self.shut_down()
        daemon.kill()
        self.mount_again()
        assert not canary.exists() or canary.read_text() != "never synced"


class FaultyDisk(Disk):
    """One that can also fill up, refuse writes, and fail to sync."""

    def __init__(self, world, name, mebibytes=16):
        self.mebibytes = mebibytes
        super().__init__(world, name)

    def make_image(self):
        self.backing = self.world.tmpfs(f"{self.name}-backing", "50%")
        image = self.backing / "image"
        self.world.run(["mkfs.ext4", "-q", "-b", BLOCK, "-m", 0, "-E", "lazy_itable_init=0", image,
                        f"{self.mebibytes}M"])
        return image

    def mount(self):
        # So that the journal and the tables can be written while syncs fail.
        with opened(self.image, os.O_WRONLY) as descriptor:
            os.posix_fallocate(descriptor, 0, self.mebibytes << 20)
        super().mount()

    def fill(self):
        take_room(self.path)

    def make_room(self):
        (self.path / "filler").unlink(missing_ok=True)

    def refuse_writes(self, directories, files):
        """Nothing can be made, renamed or removed in a directory that refuses, and a file that
        refuses cannot be written, cut or removed, even through a descriptor that is open."""
        for top in self.path.iterdir():
            for directory, _, names in os.walk(top):
                set_immutable(directory, directories)
                for name in names:
                    set_immutable(os.path.join(directory, name), files)

    def fail_syncs(self):
        """The device fails each write to a block that is free now. So write() succeeds, fsync()
        fails once, and the kernel keeps pages that it calls clean and will never write."""
        # fstrim would leave out the blocks that ext4 has set aside for the next writes.
        self.world.run(["fsfreeze", "--freeze", self.path])
        try:
            self.punch_free_blocks()
            self.resize_backing(shutil.disk_usage(self.backing).used + (1 << 20))
            take_room(self.backing)
        finally:
            self.world.run(["fsfreeze", "--unfreeze", self.path])

    def punch_free_blocks(self):
        groups = self.world.run(["dumpe2fs", self.image], env={"LC_ALL": "C"}).stdout
        free = " ".join(re.findall(r"(?m)^  Free blocks: (.*)", groups))
        with opened(self.image, os.O_RDWR) as descriptor, mmap.mmap(descriptor, 0) as image:
            for first, last in re.findall(r"(\d+)-?(\d*)", free):
                count = int(last or first) + 1 - int(first)
                image.madvise(mmap.MADV_REMOVE, int(first) * BLOCK, count * BLOCK)

    def mend_syncs(self):
        self.resize_backing("50%")
        (self.backing / "filler").unlink(missing_ok=True)

    def resize_backing(self, size):
        self.world.run(["mount", "-o", f"remount,size={size}", self.backing])

    def forget_clean_pages(self):
        """As under memory pressure. What a failed sync did not write is then gone."""
        for path in self.path.rglob("*"):
            with contextlib.suppress(FileNotFoundError), opened(path) as descriptor:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def has_given_up(self):
        """ext4 does when it cannot write a block of its own, until it is mounted again."""
        try:
            os.utime(self.path)
        except OSError:
            return True
        return False

"""Network namespaces around a router. They have no names, and end with their last user."""

import contextlib
import ctypes
import os

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
LIBC = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def returning():
    """Brings the thread back to the namespace that it is in now."""
    with open(OWN_NAMESPACE) as home:
        try:
            yield
        finally:
            check(LIBC.setns(home.fileno(), CLONE_NEWNET))


class Namespace:
    def __init__(self, world):
        self.world = world
        with returning():
            check(LIBC.unshare(CLONE_NEWNET))
            self.file = open(OWN_NAMESPACE)
        self.path = f"/proc/{os.getpid()}/fd/{self.file.fileno()}"

    @contextlib.contextmanager
    def entered(self):
        """The sockets, threads and processes that are made meanwhile stay in it."""
        with returning():
            check(LIBC.setns(self.file.fileno(), CLONE_NEWNET))
            yield

    def ip(self, *commands):
        with self.entered():
            self.world.run(["ip", "-batch", "-"], input="".join(f"{line}\n" for line in commands))

    def close(self):
        self.file.close()


class Router(Namespace):
    def __init__(self, world):
        super().__init__(world)
        self.ports = []
        with self.entered(), open("/proc/sys/net/ipv4/ip_forward", "w") as forwarding:
            forwarding.write("1")
        # A machine that is off is silent, not unreachable.
        self.ip("link set lo up", "route add blackhole default")

    def add_port(self):
        self.ports.append(Port(self, len(self.ports) + 1))
        return self.ports[-1]

    def close(self):
        for port in self.ports:
            if port.namespace is not None:
                port.namespace.close()
        super().close()


class Port:
    """A machine's place on the router."""

    def __init__(self, router, number):
        self.router = router
        self.device = f"port{number}"
        self.gateway = f"10.0.{number}.1"
        self.address = f"10.0.{number}.2"
        self.dropped = set()
        self.plug_in()

    def plug_in(self):
        """With a new namespace, which knows nothing of the connections that its peers hold."""
        self.namespace = Namespace(self.router.world)
        self.router.ip(
            f"link add name {self.device} type veth peer name eth0 netns {self.namespace.path}",
            f"address add {self.gateway}/24 dev {self.device}",
            f"link set dev {self.device} up")
        self.namespace.ip("link set dev lo up",
                          f"address add {self.address}/24 dev eth0",
                          "link set dev eth0 up",
                          f"route add default via {self.gateway}")

    def unplug(self):
        self.router.ip(f"link delete dev {self.device}")
        self.namespace.close()
        self.namespace = None

    def drop(self, directions):
        """Silently drops the packets "to" the machine, "from" it, both or neither."""
        changes = [f"rule {'add' if way in directions else 'delete'} {way} {self.address} blackhole"
                   for way in directions ^ self.dropped]
        if changes:
            self.router.ip(*changes)
        self.dropped = directions

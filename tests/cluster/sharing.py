"""What the tests of shared definitions, snapshots and hosts have in common."""

import concurrent.futures

from wire import compile_schemas

kept_pb2, shared_pb2 = compile_schemas("kept", "shared")


def at_once(action, things):
    things = list(things)
    with concurrent.futures.ThreadPoolExecutor(min(len(things), 12)) as pool:
        return list(pool.map(action, things))


def agreed(servers, path):
    """The answer that each of them gives."""
    first, *others = [server.get(f"/api/v1/{path}") for server in servers]
    assert others == [first] * len(others)
    return first


def keys(cluster, start):
    return [key for key in cluster.keys() if key.startswith(start)]


def put(cluster, key, value):
    value = value if isinstance(value, bytes) else value.SerializeToString()
    assert "seq" in cluster.nats.publish(f"$KV.{cluster.name}.{key}", value)


def metric(server, series):
    page = server.request("/metrics")[1].decode().splitlines()
    return float(next(line.split()[-1] for line in page if line.startswith(series + " ")))


def replace_all(cluster):
    """Kills all servers, deletes their disks, and starts the first anew."""
    for server in cluster.servers:
        if server.process is not None:
            server.destroy()
    return cluster[0].start()

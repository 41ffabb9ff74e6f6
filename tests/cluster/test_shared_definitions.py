"""Recordings, triggers and rules are the whole cluster's."""

from fake_fleet import Host, post, send
from harness import wait_for
from sharing import agreed, at_once, kept_pb2, keys, put, replace_all, shared_pb2


def names(items):
    return [item["name"] if isinstance(item, dict) else item.name for item in items]


def test_changes_on_all_servers_at_once_are_all_kept_within_the_limit(cluster):
    trio = cluster(3, partitions=1)
    with Host(trio[2]) as host:
        answers = at_once(lambda n: send(trio[n % 3], "POST", "recordings", {"name": f"r{n:02}"}),
                          range(70))
        confirmed = [answer["name"] for status, answer in answers if status == 200]
        assert len(confirmed) == 64
        assert all("limit" in answer["error"]["message"] for status, answer in answers
                   if status != 200)
        assert names(agreed(trio, "recordings")["recordings"]) == confirmed
        wait_for(lambda: names(host.take(host.plans).recordings) == confirmed)

        statuses = at_once(lambda server: send(server, "DELETE", f"recordings/{confirmed[0]}")[0],
                           trio)
        assert sorted(statuses) == [200, 404, 404]
        assert names(host.take(host.plans).recordings) == confirmed[1:]
    # Nothing is left of the writes that lost a race.
    assert len(keys(trio, "list.recordings.")) == 63

    for number in range(6):
        post(trio[number % 3], "triggers", name="slow", when=f"dur>{number + 1}s")
        assert trio[(number + 1) % 3].get("/api/v1/triggers")["triggers"] == [
            {"name": "slow", "when": f"dur>{number + 1}s"}]

    # More than one value holds.
    for number in range(100):
        post(trio[number % 3], "rules", name=f"r{number}", q="name=a" + " " * 16000)
    lists = {path: agreed(trio, path) for path in ("recordings", "triggers", "rules")}
    assert len(lists["rules"]["rules"]) == 100
    server = replace_all(trio)
    assert {path: server.get(f"/api/v1/{path}") for path in lists} == lists


def test_without_nats_plans_stay_and_nothing_is_confirmed_until_it_is_back(cluster):
    pair = cluster(2, partitions=1)
    cut, other = pair
    post(cut, "triggers", name="slow", when="dur>2s")
    cut.to_nats.refuse()
    with Host(cut) as host:
        firing = host.firing(host.plan.triggers[0])
        host.up(notices={"firings": [firing]})
        requests = [("POST", "recordings", {"name": "a"}), ("POST", "snapshots"),
                    *(("GET", path) for path in ("triggers", "rules", "snapshots", "hosts"))]
        for status, answer in at_once(lambda request: send(cut, *request), requests):
            assert status == 503 and "NATS" in answer["error"]["message"], answer
        assert cut.request("/metrics")[0] == 200
        post(other, "recordings", name="meanwhile")
        assert other.get("/api/v1/snapshots") == {"snapshots": []}
        host.up(notices={"reach": {"blocks": 1}})
        host.down()
        assert not host.receipts and not host.plans

        cut.to_nats.mend()
        assert host.take(host.receipts).snapshot == firing["snapshot"]
        assert names(host.take(host.plans).recordings) == ["meanwhile"]
    taken, = other.get("/api/v1/snapshots")["snapshots"]
    assert taken["id"] == f"{firing['snapshot']:016x}"
    wait_for(lambda: "web1" in str(other.get("/api/v1/hosts")))


def test_a_list_that_cannot_be_read_changes_no_plan_and_is_not_overwritten(cluster):
    one = cluster(1, partitions=1)
    server, = one
    post(server, "recordings", name="kept")
    sound = one.value("list.recordings")
    put(one, f"list.recordings.{7:016x}.0", kept_pb2.Definition(
        name="new", settings='{"name":"new","colour":"red"}', id=1, created_ns=1, store=1,
        position=0))
    newer = shared_pb2.SharedList.FromString(sound)
    newer.items.add(id=7, pieces=1)
    for value, cause in [(newer, "'new' in the cluster needs a newer Tailrace"),
                         (shared_pb2.SharedList(version=2), "version 2"), (b"\xff", "damaged")]:
        put(one, "list.recordings", value)
        for request in [("GET", "recordings"), ("POST", "recordings", {"name": "a"})]:
            status, answer = send(server, *request)
            assert status == 503 and cause in answer["error"]["message"]
        with Host(server) as host:
            assert names(host.plan.recordings) == ["kept"]
    put(one, "list.recordings", sound)
    assert names(server.get("/api/v1/recordings")["recordings"]) == ["kept"]

    taken = post(server, "snapshots")
    for key in (f"answers.{taken['id']}.{1:016x}.0", f"hosts.{1:016x}.0", "hosts.x", "answers.x"):
        put(one, key, b"\xff")
    assert server.get("/api/v1/snapshots")["snapshots"][0]["id"] == taken["id"]
    assert [host["host"] for host in server.get("/api/v1/hosts")["hosts"]] == ["web1"]
    assert server.log().count("passing by the key") == 2

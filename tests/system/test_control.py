"""The server keeps recordings and triggers, and tells collectors of them."""

import json

import pytest

from fake_fleet import MS, SECOND, Host, ns, post, send
from harness import wait_for
from pki import TOKENS

HOT = {"mode": " Flight ", "name": "hot", "where": "service=shop", "categories": [" db", "http"],
       "profile": ["CPU", "heap"], "providers": ["System.Runtime"], "sample_every": "1ms",
       "for": "10m"}
SLOW = {"name": "slow", "when": "dur>2s", "where": "zone=eu", "before": "1m", "after": "0s",
        "cooldown": "2h", "webhook": "http://user:pass@127.0.0.1:9/hook/secret?key=secret"}


def test_settings_are_listed_as_given_after_a_kill(world, server):
    assert (post(server, "recordings", **HOT), post(server, "triggers", **SLOW)) == (HOT, SLOW)
    listed = [server.get("/api/v1/recordings"), server.get("/api/v1/triggers")]
    assert json.dumps(listed[0]["recordings"]) == json.dumps([HOT])
    assert ns(listed[0]["ends"]["hot"]) - ns(listed[0]["created"]["hot"]) == 600 * SECOND
    assert (listed[1]["triggers"], listed[1]["fired"]) == ([SLOW], {})
    server.kill()
    verified = world.tailrace("verify", server.data, "--json").stdout
    assert '"recordings"' in verified and '"triggers"' in verified
    server.start()
    assert [server.get("/api/v1/recordings"), server.get("/api/v1/triggers")] == listed


def test_a_bad_setting_is_refused_with_its_cause(server):
    for path, body, cause in [
        ("recordings", {"modes": "flight"}, "unknown member 'modes'"),
        ("recordings", {"mode": "ring"}, "stream or flight"),
        ("recordings", {"profile": ["cpu", "gpu"]}, "unknown profiler 'gpu'"),
        ("recordings", {"profile": "cpu"}, "must be a list"),
        ("recordings", {"categories": ["all", "db"]}, "is not one of"),
        ("recordings", {"categories": [" "]}, "empty item"),
        ("recordings", {"providers": ["x"] * 65}, "limit of 64"),
        ("recordings", {"sample_every": "10"}, "unit"),
        ("recordings", {"sample_every": 10}, "unit"),
        ("recordings", {"sample_every": "99us"}, "from 100us to 1s"),
        ("recordings", {"sample_every": "1001ms"}, "from 100us to 1s"),
        ("recordings", {"for": "0s"}, "for is '0s'"),
        ("recordings", {"where": "dur>1s"}, "'dur' is a field of events"),
        ("recordings", {"where": "host=" + "x" * 2048}, "limit of 2048"),
        ("triggers", {}, "when is missing"),
        ("triggers", {"when": " "}, "when is missing or empty"),
        ("triggers", {"when": "dur>5"}, "unit"),
        ("triggers", {"when": 'name=~"("'}, "when: "),
        ("triggers", {"when": "a=1", "where": "name=x"}, "field of events"),
        ("triggers", {"when": "a=1", "before": "2d"}, "before is '2d'"),
        ("triggers", {"when": "a=1", "after": "2h"}, "after is '2h'"),
        ("triggers", {"when": "a=1", "cooldown": "31d"}, "cooldown is '31d'"),
        ("triggers", {"when": "a=1 duration>1s"}, "'duration' looks like a slip for 'dur'"),
        ("triggers", {"when": "not Name=x"}, "attrs.Name or labels.Name"),
        ("triggers", {"when": "a=1", "webhook": "ftp://127.0.0.1/secret"}, "http:// or https://"),
        ("triggers", {"when": "a=1", "webhook": "http://127.0.0.1/secret\r\nA: b"}, "spaces"),
    ]:
        status, answer = send(server, "POST", path, {"name": "a", **body})
        message = answer["error"]["message"]
        assert status == 400 and cause in message and "secret" not in message, body
        assert server.get(f"/api/v1/{path}")[path] == []


def test_a_short_cooldown_is_raised_and_a_prefix_names_what_looks_like_a_slip(server):
    eager = {"name": "eager", "when": "attrs.duration>1 labels.Host=a", "cooldown": "0s"}
    assert post(server, "triggers", **eager) == eager
    with Host(server) as host:
        assert host.plan.triggers[0].cooldown_ns == 100 * MS


def test_only_an_admin_sees_more_of_a_webhook_than_its_host(secure_server):
    post(secure_server, "triggers", **SLOW)
    assert secure_server.get("/api/v1/triggers")["triggers"] == [SLOW]
    secure_server.token = TOKENS["read"]
    assert secure_server.get("/api/v1/triggers")["triggers"] == [
        {**SLOW, "webhook": "http://127.0.0.1:9/..."}]


def test_collectors_get_the_plan_on_connecting_and_after_each_change(server):
    post(server, "recordings", **HOT)
    with Host(server) as host, Host(server, "old", takes_orders=False) as old:
        hot, = host.plan.recordings
        assert (hot.name, hot.where, hot.categories, hot.profilers, hot.providers) == (
            "hot", "service=shop", "db,http", ["cpu", "heap"], ["System.Runtime"])
        assert (hot.sample_every_ns, hot.flight) == (MS, True)
        assert hot.ends_ns == ns(server.get("/api/v1/recordings")["ends"]["hot"])
        for settings, categories in [({}, "all"), ({"profile": ["cpu"]}, "none")]:
            post(server, "recordings", name="hot", **settings)
            hot, = host.take(host.plans).recordings
            assert (hot.categories, hot.sample_every_ns, hot.flight) == (categories, 10 * MS, False)
            assert not hot.HasField("ends_ns") and not hot.HasField("where")

        ids = []
        for more in [{}, {"after": "5000ms", "webhook": "http://127.0.0.1:9"}, {"where": "a=b"}]:
            post(server, "triggers", name="slow", when="dur>2s", **more)
            slow, = host.take(host.plans).triggers
            assert (slow.when, slow.before_ns, slow.after_ns, slow.cooldown_ns) == (
                "dur>2s", 30 * SECOND, 5 * SECOND, 60 * SECOND)
            ids.append(slow.id)
        assert ids[0] == ids[1] != ids[2]
        assert send(server, "DELETE", "recordings/hot") == (200, {"deleted": "hot"})
        assert not host.take(host.plans).recordings
        old.catch_up()
        assert not old.plans


def test_a_recording_that_has_ended_is_gone_and_posting_it_again_starts_it_again(server):
    for number in range(64):
        post(server, "recordings", name=f"r{number}", for_="1h")
    assert "limit" in send(server, "POST", "recordings", {"name": "more"})[1]["error"]["message"]
    first_end = server.get("/api/v1/recordings")["ends"]["r0"]
    post(server, "recordings", name="r0", for_="1h")
    assert server.get("/api/v1/recordings")["ends"]["r0"] > first_end
    with Host(server) as host:
        post(server, "recordings", name="r0", for_="300ms")
        wait_for(lambda: len(host.take(host.plans).recordings) == 63)
    assert "r0" not in json.dumps(server.get("/api/v1/recordings"))
    assert send(server, "DELETE", "recordings/r0")[0] == 404
    server.kill()
    with Host(server.start()) as host:
        assert len(host.plan.recordings) == 63
    post(server, "recordings", name="more")


def test_the_largest_plan_fits_a_message(server):
    where = "host=" + "x" * 2043
    for name in (f"{number:064}" for number in range(64)):
        post(server, "recordings", name=name, where=where, categories=["c" * 2030],
             profile=["all"], providers=["p" * 31] * 64, for_="1h")
        post(server, "triggers", name=name, where=where, when="name=" + "n" * 4091)
    with Host(server) as host:
        assert len(host.plan.recordings) == len(host.plan.triggers) == 64


@pytest.mark.parametrize("ahead_ns, shift_ns", [(3600 * SECOND, 3600 * SECOND), (50 * MS, 0),
                                                (-3600 * SECOND, -3600 * SECOND), (None, 0)])
def test_an_end_is_given_by_the_host_s_clock_where_that_is_clearly_off(server, ahead_ns, shift_ns):
    post(server, "recordings", **HOT)
    end_ns = ns(server.get("/api/v1/recordings")["ends"]["hot"])
    with Host(server, ahead_ns=ahead_ns) as host:
        assert host.plan.recordings[0].ends_ns - end_ns == pytest.approx(shift_ns, rel=0.01)

"""`clip`: statistics and profiles of just what lies in a range."""

import pytest

from profile_data import PROFILE, at, folded, sample

SECOND = 10**9


def wait(name, start, length, **fields):
    return sample(name, length * SECOND, start, name="blocked", dur=length * SECOND, **fields)


@pytest.fixture(params=["unsealed", "sealed"])
def waits(request, world):
    server = world.server()
    server.import_events([
        wait("ended", 0, 10), wait("enters", 5, 7), wait("covers", 0, 100), wait("inside", 12, 3),
        wait("leaves", 19, 50), wait("later", 20, 5), sample("work", 7, 15), sample("old", 7, 9),
        {**wait("real", 0, 40), "name": "share", "value": 2.0},
        {"name": "span", "time": at(0), "dur": "1m", "value": 6},
    ])
    if request.param == "sealed":
        server.stop()
        server.start().await_sealing()
    return server


def test_a_profile_takes_the_part_of_each_wait_that_is_in_the_range(waits):
    window = {"type": "blocked", "from_": at(10), "to": at(20)}
    assert folded(waits, **window) == [f"inside {3 * SECOND}", f"leaves {50 * SECOND}"]
    assert folded(waits, clip="true", **window) == [
        f"covers {10 * SECOND}", f"enters {2 * SECOND}", f"inside {3 * SECOND}", f"leaves {SECOND}"]
    both = waits.get(PROFILE, clip="true", base_from=at(0), base_to=at(5), **window)
    assert (both["total"], both["base"]["total"]) == (16 * SECOND, 10 * SECOND)
    assert folded(waits, type="blocked", clip="true") == folded(waits, type="blocked")


def test_statistics_cut_lengths_and_the_values_of_samples(waits):
    def sums(of, **more):
        answer = waits.get("/api/v1/stats", by="name", of=of, clip="true", from_=at(10), to=at(20),
                           **more)
        assert all(group.get("time", "")[:19] in ("", at(10)[:19]) for group in answer["groups"])
        return {group["key"]["name"]: group.get("sum") for group in answer["groups"]}

    assert sums("value") == {"blocked": 16 * SECOND, "cpu": 7, "share": 0.5, "span": 6}
    assert sums("dur", step="10s", q="dur>30s") == {
        "blocked": 11 * SECOND, "share": 10 * SECOND, "span": 10 * SECOND}

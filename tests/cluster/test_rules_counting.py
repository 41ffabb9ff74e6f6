"""Every server's rules count each event of the whole cluster once."""

import shutil

from harness import wait_for
from scrape import Page
from spread import Spread
from test_rules import VALUES, add, settled
from wire import records

WAITING = "tailrace_rules_waiting"


def shown(server, rule):
    """The count and the sum, once the server has the rule."""
    def scrape():
        page = settled(server)
        return page.series(VALUES + "_count", rule=rule) and page

    page = wait_for(scrape, f"the rule {rule}")
    assert page.total("tailrace_rule_missed_events_total", rule=rule) == 0
    return page.total(VALUES + "_count", rule=rule), page.total(VALUES + "_sum", rule=rule)


def of_numbers(first, end):
    return end - first, sum(range(first, end))


def counts_key(servers):
    return next((key for key in servers.objects() if key.endswith("/rules.counts")), None)


def test_all_servers_count_each_event_once_through_restarts_and_a_lost_disk(cluster, chance):
    servers = cluster(partitions=5, roll_size="80KiB")
    spread = Spread(servers)
    starts = {}

    def store(server):
        for partition in range(5):
            spread.store_numbered(partition, chance.randint(1, 40), 3, padding=100, server=server)

    def check():
        for server in servers:
            for rule, first in starts.items():
                assert shown(server, rule) == of_numbers(first, spread.count)

    store(servers[0])
    for server, end in zip(servers, ["stop", "kill", "destroy"]):
        other = servers[servers.servers.index(server) - 1]
        starts[f"before_{end}"] = spread.count
        add(server, f"before_{end}", q="kind=counter", of="value")
        assert Page(other).total("tailrace_rules") == len(starts)
        store(other)
        check()
        getattr(server, end)()
        store(other)
        starts[f"after_{end}"] = spread.count
        add(other, f"after_{end}", q="kind=counter", of="value", by=["host"])
        store(other)
        server.start()
        check()
    Page(servers[0]).check()


def test_a_new_server_goes_on_from_the_counts_in_the_bucket_when_history_is_gone(cluster):
    servers = cluster(1, partitions=2, roll_size="32KiB", keep_size="128KiB")
    spread, server = Spread(servers), servers[0]
    add(server, "all", q="kind=counter", of="value")
    for turn in range(16):
        spread.store_numbered(turn % 2, 20, padding=1000)
        assert shown(server, "all") == of_numbers(0, spread.count)
    wait_for(lambda: server.get("/api/v1/segments")["reach"]["removed"] > 40, "retention")
    server.stop()
    assert counts_key(servers)

    shutil.rmtree(server.data)
    server.start()
    spread.store_numbered(1, 5)
    assert shown(server, "all") == of_numbers(0, spread.count)


def test_a_server_without_counts_shows_none_until_s3_answers_and_survives_bad_ones(cluster):
    servers = cluster(1, partitions=2)
    spread, server = Spread(servers), servers[0]
    add(server, "old", q="kind=counter", of="value")
    for partition in range(2):
        spread.store_numbered(partition, 20, frames=2)
    server.stop()

    shutil.rmtree(server.data)
    server.to_s3.refuse()
    server.start()
    add(server, "new", q="kind=counter", of="value")
    spread.store_numbered(0, 5)
    assert shown(server, "new") == of_numbers(80, 85)
    page = Page(server).check()
    assert page.total(WAITING) == 1 and 'rule="old"' not in page.text
    server.to_s3.mend()
    assert shown(server, "old") == of_numbers(0, 85)
    assert Page(server).total(WAITING) == 0

    server.destroy()
    counts = servers.s3.get(counts_key(servers))
    servers.s3.put(counts_key(servers), counts[:records(counts)[-1][0] + 40])
    server.start()
    assert (shown(server, "old"), shown(server, "new")) == (of_numbers(0, 85), of_numbers(80, 85))
    assert "in the bucket is damaged" in server.log()

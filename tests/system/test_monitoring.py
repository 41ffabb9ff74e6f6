"""The files of deploy/prometheus and deploy/grafana, with a real Prometheus."""

import json
import re
import shutil
import urllib.parse

import pytest
import yaml

from harness import ROOT, wait_for
from pki import TOKENS
from scenarios import Paused
from scrape import collector_url, fetch

EXAMPLES = ROOT / "deploy" / "prometheus"
ALERTS = [rule for group in yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"]
          for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "tailrace.json").read_text())
# The one that alerts.yml asks for in a comment.
SPANS_RULE = re.search(r"#\s+(\{.*\})", (EXAMPLES / "alerts.yml").read_text()).group(1)


class Prometheus:
    """Runs on the example's config, in which only the addresses and the intervals are changed."""

    def __init__(self, world, authority, server, collector):
        directory = shutil.copytree(EXAMPLES, world.path / "prometheus")
        shutil.copy(authority.path, directory / "ca.pem")
        (directory / "read.token").write_text(TOKENS["read"] + "\n")
        config = directory / "prometheus.yml"
        world.run(["promtool", "check", "config", config])
        config.write_text(
            config.read_text().replace("15s", "1s")
            .replace("traces.example.com:7717", server.url.removeprefix("https://"))
            .replace("web1.example.com:7718", collector_url(collector).removeprefix("https://")))
        log = directory / "log"
        with open(log, "w") as file:
            world.spawn(["prometheus", f"--config.file={config}",
                         "--web.listen-address=127.0.0.1:0",
                         f"--storage.tsdb.path={directory / 'data'}"], stderr=file)
        wait_for(lambda: "ready to receive" in log.read_text(), "Prometheus")
        self.url = "http://" + re.search(r'"Listening on" address=(\S+)', log.read_text()).group(1)

    def get(self, path, **parameters):
        status, body = fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def query(self, expression, by="name"):
        """From the value of the label `by` to the sample."""
        return {series["metric"].get(by): float(series["value"][1])
                for series in self.get("query", query=expression)["result"]}


@pytest.fixture
def watched(world, authority, secure_server):
    """A collector with TLS and tokens on its link and on its own port."""
    return world.collector(secure_server, ca=authority.path, token=TOKENS["ingest"],
                           metrics_listen="127.0.0.1:0", tokens=world.path / "tokens",
                           **authority.issue())


@pytest.fixture
def prometheus(world, authority, secure_server, watched):
    for rule in [SPANS_RULE, '{"name":"sizes","of":"bytes"}']:
        secure_server.open(secure_server.address("/api/v1/rules"), rule.encode()).close()
    prometheus = Prometheus(world, authority, secure_server, watched)
    both = {"tailrace-server": 1, "tailrace-collector": 1}
    wait_for(lambda: prometheus.query("up", by="job") == both, "both to be scraped")
    return prometheus


def emit_spans(collector, chance, count):
    """Returns the durations of each name, in seconds."""
    medians_ns = {"GET /cart": 2e6, 'say "hi"\\\n': 3e4, "checkout": 4e8}
    names = chance.choices(list(medians_ns), k=count)
    spans = [{"kind": "span", "service": "shop", "name": name, "attrs": {"bytes": 100},
              "dur": int(medians_ns[name] * chance.lognormvariate(0, 1))} for name in names]
    collector.emit(spans + [{"name": "not a span"}])
    collector.flush()
    return {name: sorted(span["dur"] / 1e9 for span in spans if span["name"] == name)
            for name in medians_ns}


def test_a_scraped_rule_agrees_with_the_same_query(secure_server, watched, prometheus, chance):
    durations = emit_spans(watched, chance, 30000)
    groups = secure_server.get("/api/v1/stats", q=json.loads(SPANS_RULE)["q"], by="name")["groups"]
    counts = {group["key"]["name"]: group["count"] for group in groups}
    assert counts == {name: len(values) for name, values in durations.items()}

    series = 'tailrace_rule_duration_seconds_{}{{rule="spans"}}'
    wait_for(lambda: prometheus.query(series.format("count")) == counts, "the counts")
    assert prometheus.query(series.format("sum")) == pytest.approx(
        {group["key"]["name"]: group["sum"] / 1e9 for group in groups})
    p99 = prometheus.query(f"histogram_quantile(0.99, {series.format('bucket')})")
    assert p99 == pytest.approx(
        {name: values[int(0.99 * len(values))] for name, values in durations.items()}, rel=0.1)
    for total in ["tailrace_collector_events_total", "tailrace_stored_events_total"]:
        wait_for(lambda: prometheus.query(total) == {None: 30001}, total)

    for url in [secure_server.url, collector_url(watched)]:
        page = secure_server.open(url + "/metrics").read().decode()
        result = watched.world.run(["promtool", "check", "metrics"], input=page)
        assert "tailrace_" in page and result.stdout + result.stderr == ""


def dashboard_queries():
    """With the variables filled in as Grafana does at first."""
    values = {"$__rate_interval": "1m", "$__range": "1h", "$rule": "spans",
              "$server": ".*", "$host": ".*", "$collector": ".*"}
    queries = [(panel, target["expr"])
               for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append((variable, f"count by ({label}) ({series})"))
    return [(owner, re.sub(r"\$\w+", lambda name: values[name.group()], query))
            for owner, query in queries]


def test_the_alerts_and_the_dashboard_ask_for_what_there_is(world, watched, prometheus, chance):
    Paused(world, "on_demand", 1)
    emit_spans(watched, chance, 100)
    queries = dashboard_queries()
    text = " ".join([query for _, query in queries] + [alert["expr"] for alert in ALERTS])
    # tests/deploy looks for a cluster's.
    named = set(re.findall(r"\btailrace_(?!cluster_|s3_)\w+", text))
    assert len(named) > 30
    try:
        wait_for(lambda: named <= set(prometheus.get("label/__name__/values")), "every metric")
    finally:
        assert named - set(prometheus.get("label/__name__/values")) == set()

    for owner, query in queries:
        assert owner["datasource"]["uid"] == "${datasource}"
        prometheus.query(query)
        # These show only trouble, or another kind of rule.
        if not re.search(r"(> 0|== 0)$|tailrace_rule_value_bucket", query):
            wait_for(lambda: prometheus.query(query), query)

    def rules():
        return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]

    wait_for(lambda: [rule["health"] for rule in rules()] == ["ok"] * len(ALERTS), "the alerts")
    # The tests' certificates last two days.
    expected = {"TailraceCertificateExpiring": 2}
    wait_for(lambda: {rule["name"]: len(rule["alerts"]) for rule in rules()
                      if rule["state"] == "firing"} == expected, "an alert")


def test_each_alert_fires_when_it_should_and_only_then(world):
    world.run(["promtool", "check", "rules", "--lint-fatal", EXAMPLES / "alerts.yml"])
    world.run(["promtool", "test", "rules", EXAMPLES / "alerts_test.yml"])
    tests = yaml.safe_load((EXAMPLES / "alerts_test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"]
             if case["exp_alerts"]}
    assert fired == {alert["alert"] for alert in ALERTS}


def test_the_panels_fill_their_rows_without_overlap():
    boxes = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [(box["y"] + y, box["x"] + x)
             for box in boxes for y in range(box["h"]) for x in range(box["w"])]
    assert sorted(cells) == [divmod(cell, 24) for cell in range(len(cells))]
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(boxes)


def test_the_collectors_port_wants_a_token_for_its_metrics_alone(secure_server, watched):
    secure_server.url = collector_url(watched)
    wait_for(lambda: secure_server.request("/readyz")[0] == 200, "readiness")
    for token, status in [(None, 401), ("wrong", 401), (TOKENS["ingest"], 403),
                          (TOKENS["read"], 200)]:
        secure_server.token = token
        statuses = [secure_server.request(path)[0] for path in ["/metrics", "/healthz", "/readyz"]]
        assert statuses == [status, 200, 200]

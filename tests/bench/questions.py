"""The benchmark's queries, each as Tailrace and as DuckDB take it, and how to compare answers."""

import dataclasses
import datetime

from fleet import SECOND_NS, START_NS, unix_seconds

COMMONEST = "operation.000"
EXACT_FIGURES = "count(*) AS count, sum(dur)::BIGINT AS sum, min(dur) AS min, max(dur) AS max"
ALL_FIGURES = f"{EXACT_FIGURES}, quantile_disc(dur, [0.5, 0.9, 0.99]) AS quantiles"
QUANTILE_FUNCTIONS = ["quantile_disc", "approx_quantile", "reservoir_quantile"]


@dataclasses.dataclass
class Question:
    title: str
    route: str
    parameters: dict
    rivals: list  # SQL. The fastest is the time to beat.
    truth: str  # SQL for all that our answer holds.
    speedup: float  # The target: DuckDB's time over ours.


def questions(duckdb, span_ns):
    [row] = duckdb.rows(
        f"SELECT quantile_disc(dur, 0.99) AS dur FROM spans WHERE name = '{COMMONEST}'")
    return questions_given(row["dur"], span_ns)


def questions_given(p99_ns, span_ns):
    """`p99_ns` is that of the commonest name."""
    first_ns, end_ns = START_NS + span_ns // 2, START_NS + span_ns // 2 + span_ns // 100
    narrow = {"q": f"name={COMMONEST} dur>={p99_ns}ns",
              "from": unix_seconds(first_ns), "to": unix_seconds(end_ns)}
    narrow_sql = (f"FROM spans WHERE name = '{COMMONEST}' AND dur >= {p99_ns} "
                  f"AND time >= {first_ns} AND time < {end_ns}")
    by_name = "FROM spans GROUP BY name"
    by_region = "FROM spans WHERE bytes > 1000 GROUP BY region"
    regions = {"by": "region", "q": "bytes>1000"}
    region_counts = f"SELECT region, count(*) AS count {by_region}"
    slowest = "FROM spans ORDER BY dur DESC LIMIT 10"
    return [
        Question("count by name", "stats", {"by": "name"},
                 [f"SELECT name, count(*) {by_name}"],
                 f"SELECT name, {EXACT_FIGURES} {by_name}", 10),
        Question("p50 and p99 by name", "stats", {"by": "name", "of": "dur"},
                 [f"SELECT name, {function}(dur, [0.5, 0.99]) {by_name}"
                  for function in QUANTILE_FUNCTIONS],
                 f"SELECT name, {ALL_FIGURES} {by_name}", 10),
        Question("a name, a least duration, 1%: events", "events",
                 {**narrow, "sort": "time", "limit": 100000},
                 [narrow_sql], f"{narrow_sql} ORDER BY time", 1.5),
        Question("a name, a least duration, 1%: stats", "stats", narrow,
                 [f"SELECT count(*) {narrow_sql}"], f"SELECT {ALL_FIGURES} {narrow_sql}", 1.5),
        Question("ten slowest", "events", {"sort": "-dur", "limit": 10}, [slowest], slowest, 1.5),
        Question("by region, where bytes>1000: counts", "stats", {**regions, "measure": "false"},
                 [region_counts], region_counts, 1.5),
        Question("by region, where bytes>1000: all figures", "stats", regions,
                 [f"SELECT region, {EXACT_FIGURES}, {function}(dur, [0.5, 0.9, 0.99]) {by_region}"
                  for function in QUANTILE_FUNCTIONS],
                 f"SELECT region, {ALL_FIGURES} {by_region}", 1.5),
    ]


def as_row(event, hosts):
    """With 1,000 hosts, an event's host is DuckDB's plus a multiple of `hosts`."""
    second = datetime.datetime.fromisoformat(event["time"][:19] + "+00:00").timestamp()
    return {"time": int(second) * SECOND_NS + int(event["time"][20:29]),
            "host": f"host-{int(event['host'][5:]) % hosts:03}", **event["attrs"],
            **{field: event[field] for field in ["name", "dur", "tid"]}}


def check_groups(groups, rows, by):
    assert len(groups) == len(rows), f"{len(groups)} groups, where DuckDB has {len(rows)}"
    ours = {group["key"].get(by): group for group in groups}
    for row in rows:
        group = ours[row.get(by)]
        assert all(group[f] == row[f] for f in row.keys() - {by, "quantiles"}), (group, row)
        for field, exact in zip(["p50", "p90", "p99"], row.get("quantiles", [])):
            assert abs(group[field] - exact) <= exact / 100, (group, row)


def check(question, answer, rows, hosts):
    """Fails unless our answer is DuckDB's, with quantiles within 1% of its exact ones."""
    assert rows and answer["lost"] == 0 and not answer.get("warnings"), answer
    if question.route == "stats":
        check_groups(answer["groups"], rows, question.parameters.get("by"))
    else:
        assert [as_row(event, hosts) for event in answer["events"]] == rows, question.title

import type { VNode } from "preact";
import { get } from "../api/client";
import type { Page, TraceEvent } from "../api/types";
import { formatRange } from "../base/clock-face";
import type { Range } from "../base/time";
import { useDownload } from "../state/download";
import { change, elsewhere, go, hrefOf } from "../state/place";
import { rangeSettings, refreshMsOf, useScope } from "../state/scope";
import { inTimeline, selectionOf, selectionSettings } from "../state/selection";
import { useQuery } from "../state/use-query";
import * as columns from "../widgets/event-columns";
import { Empty, Problem, Waiting } from "../widgets/notices";
import { Table, type Column } from "../widgets/table";

const EXAMPLES = 50;
/** Rows that move are hard to click. */
const REFRESH_MS = 10_000;

const linksColumn: Column<TraceEvent> = {
  title: "Show in",
  width: 124,
  cell: (event) => {
    const selection = selectionOf(event);
    const trace = elsewhere("trace", { id: event.trace, ...selectionSettings(selection) });
    return (
      <span class="line">
        <a href={hrefOf(inTimeline(selection))}>Timeline</a>
        {event.trace !== undefined && <a href={hrefOf(trace)}>Trace</a>}
      </span>
    );
  },
};

const COLUMNS = [
  { ...columns.amountColumn, title: "Duration", width: 84 },
  { ...columns.nameColumn, width: "18%" },
  linksColumn,
  columns.timeColumn,
  columns.hostColumn,
  columns.serviceColumn,
  columns.threadColumn,
  columns.summaryColumn,
];

/** The slowest spans of one bucket, or without one, of the whole range. */
export function Examples({ q, bucket }: { q: string; bucket?: Range }): VNode {
  const scope = useScope();
  const range = (): Range => bucket ?? scope.range();
  const answer = useQuery({
    key: JSON.stringify([q, bucket ? rangeSettings(bucket) : scope.key]),
    load: (signal) => get<Page>("events", { q, ...range(), sort: "-dur", limit: EXAMPLES }, signal),
    refreshMs: () => refreshMsOf(range()) && REFRESH_MS,
  });
  useDownload({ title: "These spans", q, range, profile: () => ({ q: scope.q }) });
  const events = answer.data?.events;
  return (
    <section class={`card examples ${answer.isStale ? "stale" : ""}`}>
      <header class="toolbar">
        <h2>Slowest examples</h2>
        <span class="muted">{bucket ? formatRange(bucket) : "in the whole range"}</span>
        {bucket && (
          <button onClick={() => change({ at: undefined, dur: undefined })}>Whole range</button>
        )}
      </header>
      <Problem error={answer.error} />
      {events === undefined && <Waiting answer={answer} />}
      {events?.length === 0 && <Empty title="No span began at this time" />}
      {events?.length ? (
        <Table
          label="Slowest examples"
          columns={COLUMNS}
          rows={events}
          keyOf={(_, index) => index}
          onPick={(event) => go(inTimeline(selectionOf(event)))}
        />
      ) : undefined}
    </section>
  );
}

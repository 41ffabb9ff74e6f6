// The columns that tables of events share.
import type { TraceEvent } from "../api/types";
import { formatExact, formatRecent } from "../base/clock-face";
import { formatAmount, formatLength, isolated } from "../base/format";
import { readTime } from "../base/time";
import { Badge, Name } from "./name";
import type { Column } from "./table";

const ATTRS_SHOWN_MAX = 8;

/** Its length, or else its value. */
export function amountOf({ dur, value, unit }: TraceEvent): string {
  if (dur !== undefined) {
    return formatLength(dur);
  }
  return typeof value === "string" || value === undefined
    ? (value ?? "")
    : formatAmount(Number(value), unit);
}

function summaryOf({ attrs = {}, stack = [] }: TraceEvent): string {
  // A log's message is what one looks for.
  const { "otel.body": message = "", ...others } = attrs;
  const pairs = Object.entries(others)
    .slice(0, ATTRS_SHOWN_MAX)
    .map(([key, value]) => `${isolated(key, 40)}=${isolated(String(value), 80)}`);
  const frames = stack.slice(0, 4).map((name) => isolated(name, 80));
  const lead = message === "" ? frames.join(" ← ") : isolated(String(message), 200);
  return [lead, ...pairs].join("  ").trim();
}

type EventColumn = Column<TraceEvent>;

export const timeColumn: EventColumn = {
  title: "Time",
  width: 112,
  cell: (event) => (
    <span class="clock" title={formatExact(readTime(event.time))}>
      {formatRecent(readTime(event.time), 3).slice(-12)}
    </span>
  ),
};

export const kindColumn: EventColumn = {
  title: "Kind",
  width: 86,
  cell: ({ kind }) => <span class={`kind ${kind}`}>{kind}</span>,
};

export const nameColumn: EventColumn = {
  title: "Name",
  cell: (event) => (
    <span class="line">
      <Name text={event.name} />
      {event.unfinished && <Badge tone="bad" text="unfinished" />}
      {event.flight && <Badge tone="plain" text="snapshot" />}
    </span>
  ),
};

export const amountColumn: EventColumn = {
  title: "Duration or value",
  width: 130,
  isNumber: true,
  cell: amountOf,
};

export const hostColumn: EventColumn = { title: "Host", cell: ({ host }) => <Name text={host} /> };

export const serviceColumn: EventColumn = {
  title: "Service",
  cell: ({ service }) => <Name text={service} />,
};

export const threadColumn: EventColumn = {
  title: "Thread",
  cell: ({ thread, tid }) => <Name text={thread ?? tid} />,
};

export const summaryColumn: EventColumn = {
  title: "Attributes or stack",
  width: "28%",
  cell: (event) => <span class="muted">{summaryOf(event)}</span>,
};

import type { VNode } from "preact";
import { get } from "../api/client";
import type { Host, Stats } from "../api/types";
import { term } from "../base/filter-text";
import {
  formatBytes,
  formatCompact,
  formatCount,
  formatLength,
  isolated,
  withSign,
} from "../base/format";
import { lengthOf, MS, SECOND } from "../base/time";
import { useScope, useScopeQuery } from "../state/scope";
import type { Answer } from "../state/use-query";
import { Badge } from "../widgets/name";
import { Empty, NothingMatches } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, numberColumn, textColumn } from "./listing";
import { REFRESH_MS, Relative, TimelineLink } from "./parts";

const LAG_WORRYING = 10 * SECOND;
const OFFSET_WORRYING = 100 * MS;

interface Row extends Host {
  /** Matching events a second, over the range. */
  rate?: number;
}

function flagged(isWorrying: boolean, text: string, title?: string): VNode {
  return isWorrying ? (
    <Badge tone="warn" text={text} title={title} />
  ) : (
    <span title={title}>{text}</span>
  );
}

function formatOffset(offset: number, { clock_error: error = 0 }: Row): VNode {
  const text = withSign(offset, formatLength(offset));
  return flagged(Math.abs(offset) - error > OFFSET_WORRYING, text, `± ${formatLength(error)}`);
}

function formatRing(used: number, { flight }: Row): VNode {
  const title = `${formatBytes(used)} of ${formatBytes(flight?.bytes ?? 0)}`;
  return <span title={title}>{used === 0 ? "empty" : formatLength(flight?.reach ?? 0)}</span>;
}

function labelsOf({ labels }: Row): string {
  return Object.entries(labels)
    .map(([key, value]) => `${isolated(key)}=${isolated(value)}`)
    .join(" ");
}

const COLUMNS: Column<Row>[] = [
  {
    ...textColumn("Host", ({ host }) => host),
    cell: ({ host }) => <TimelineLink q={term("host", host)} text={host} />,
  },
  {
    title: "State",
    width: 104,
    sortBy: ({ connected }) => Number(connected),
    cell: ({ connected }) => (
      <Badge tone={connected ? "good" : "bad"} text={connected ? "connected" : "away"} />
    ),
  },
  {
    ...textColumn("Last seen", (row) => row.last_seen, 104),
    cell: (row) => <Relative time={row.last_seen} />,
  },
  {
    ...numberColumn(
      "Lag",
      ({ lag }) => lag,
      (lag) => flagged(lag > LAG_WORRYING, formatLength(lag)),
      84,
    ),
    hint: "How far its delivery is behind",
  },
  {
    ...numberColumn("Clock offset", (row) => row.clock_offset, formatOffset),
    hint: "How far its clock is ahead of the server's",
  },
  {
    ...numberColumn("Events/s", ({ rate }) => rate, formatCompact, 84),
    hint: "Those that match the filter, over the range",
  },
  {
    ...numberColumn("Delivered", ({ events }) => events, formatCompact, 90),
    hint: "Since it first connected",
  },
  {
    ...numberColumn(
      "Lost",
      ({ lost }) => lost,
      (lost) => (lost > 0 ? <Badge tone="bad" text={formatCount(lost)} /> : "0"),
    ),
    hint: "Since it first connected",
  },
  {
    ...numberColumn("Flight ring", ({ flight }) => flight?.used_bytes, formatRing, 96),
    hint: "How far back a snapshot can reach",
  },
  { title: "Labels", cell: (row) => <span title={labelsOf(row)}>{labelsOf(row)}</span> },
  textColumn("Version", ({ version }) => version, 76),
];

/** With a filter, only the hosts that have matching events. */
export function Hosts({ hosts }: { hosts: Answer<{ hosts: Host[] }> }): VNode {
  const { q } = useScope();
  const counts = useScopeQuery(
    "hosts",
    (own, range, signal) =>
      get<Stats<{ host: string | null }>>(
        "stats",
        { q: own, ...range, by: "host", measure: false, limit: 250_000 },
        signal,
      ),
    REFRESH_MS,
  );
  const seconds = counts.data ? lengthOf(counts.data.range) / SECOND : 1;
  const rates = new Map(counts.data?.groups.map(({ key, count }) => [key.host, count / seconds]));
  const rows = hosts.data?.hosts
    .map((host) => ({ ...host, rate: counts.data && (rates.get(host.host) ?? 0) }))
    .filter(({ host }) => q === "" || rates.has(host));
  const empty = hosts.data?.hosts.length ? (
    <NothingMatches what="hosts' events" />
  ) : (
    <Empty title="No collector has connected">
      <p>
        Start one on each host with <code>tailrace collector --url</code> and this server's address.
      </p>
    </Empty>
  );
  return (
    <Listing
      label="Hosts"
      answer={hosts.error === undefined ? counts : hosts}
      rows={q !== "" && counts.data === undefined ? undefined : rows}
      columns={COLUMNS}
      keyOf={({ host }) => host}
      order="State"
      empty={empty}
    />
  );
}

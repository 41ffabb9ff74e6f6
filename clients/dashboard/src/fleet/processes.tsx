import type { VNode } from "preact";
import { get } from "../api/client";
import type { Host, ProfilerState, Stats } from "../api/types";
import { formatCount, formatLength, formatNumberOf, printable } from "../base/format";
import { elsewhere, hrefOf } from "../state/place";
import { useScope, useScopeQuery } from "../state/scope";
import { filterOfPath, keyOf } from "../state/selection";
import { Badge, Name, type Tone } from "../widgets/name";
import { NothingMatches } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, numberColumn, textColumn } from "./listing";
import { REFRESH_MS, TimelineLink } from "./parts";

const PROCESSES_MAX = 5000;

interface Key {
  host: string | null;
  service: string | null;
  pid: number | null;
}

interface Row extends Key {
  events: number;
  profilers: [string, ProfilerState][];
}

const TONES: Record<ProfilerState["state"], Tone> = {
  on: "good",
  degraded: "warn",
  unsupported: "bad",
};

function idOf({ host, service, pid }: Key): string {
  return keyOf([host, service, pid]);
}

function filterOf({ host, service, pid }: Key): string {
  return filterOfPath([host, service, pid]);
}

function Profiler({ name, report }: { name: string; report: ProfilerState }): VNode {
  const { state, interval, samples, reason } = report;
  const pace = state === "on" && interval ? formatLength(interval) : state === "on" ? "" : state;
  const title = [formatNumberOf(samples, "sample"), reason && printable(reason)].filter(Boolean);
  return (
    <Badge tone={TONES[state]} text={`${printable(name, 40)} ${pace}`} title={title.join("; ")} />
  );
}

const COLUMNS: Column<Row>[] = [
  {
    ...textColumn("Service", ({ service }) => service, "16%"),
    cell: (row) => <TimelineLink q={filterOf(row)} text={row.service ?? "No service"} />,
  },
  textColumn("Host", ({ host }) => host, "16%"),
  numberColumn("Pid", ({ pid }) => pid ?? undefined, String, 84),
  numberColumn("Events in range", ({ events }) => events, formatCount, 128),
  {
    title: "Profilers running now",
    sortBy: ({ profilers }) => profilers.filter(([, { state }]) => state !== "on").length,
    cell: ({ profilers }) => (
      <span class="line">
        {profilers.map(([name, report]) => (
          <Profiler key={name} name={name} report={report} />
        ))}
        <span class="muted line">
          <Name
            text={
              profilers.find(([, { reason }]) => reason)?.[1].reason ??
              (profilers.length ? " " : "")
            }
          />
        </span>
      </span>
    ),
  },
  {
    title: "Profile",
    width: 104,
    cell: (row) => <a href={hrefOf(elsewhere("profiles", { q: filterOf(row) }))}>Flame graph</a>,
  },
];

/** Those with matching events in the range, and without a filter, all that run profilers too. */
export function Processes({ hosts }: { hosts: Host[] }): VNode {
  const { q } = useScope();
  const answer = useScopeQuery(
    "processes",
    (own, range, signal) =>
      get<Stats<Key>>(
        "stats",
        { q: own, ...range, by: "host,service,pid", measure: false, limit: PROCESSES_MAX },
        signal,
      ),
    REFRESH_MS,
  );
  const rows = new Map<string, Row>(
    answer.data?.groups
      .filter(({ key }) => key.service !== null || key.pid !== null)
      .map(({ key, count }) => [idOf(key), { ...key, events: count, profilers: [] }]),
  );
  for (const { host, processes = [] } of hosts) {
    for (const { service, pid, profilers } of processes) {
      const key = { host, service, pid };
      const events = rows.get(idOf(key))?.events;
      if (events !== undefined || q === "") {
        rows.set(idOf(key), { ...key, events: events ?? 0, profilers: Object.entries(profilers) });
      }
    }
  }
  const more = answer.data?.more;
  return (
    <Listing
      label="Processes"
      answer={answer}
      rows={answer.data && [...rows.values()]}
      columns={COLUMNS}
      keyOf={idOf}
      order="-Events in range"
      empty={<NothingMatches what="processes' events" />}
      foot={more && `${formatCount(more)} quieter processes are left out.`}
    />
  );
}

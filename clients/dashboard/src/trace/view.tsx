import type { VNode } from "preact";
import { get } from "../api/client";
import type { Page } from "../api/types";
import { formatExact } from "../base/clock-face";
import { colorOfName, theme } from "../base/colors";
import { term } from "../base/filter-text";
import { formatCount, formatLength, formatNumberOf } from "../base/format";
import { useStore } from "../base/store";
import { lengthOf, MINUTE, readTime, roundStep, widen, type Range } from "../base/time";
import { Inspector } from "../inspector/inspector";
import { useDownload } from "../state/download";
import { change, elsewhere, hrefOf, place } from "../state/place";
import { rangeSettings } from "../state/scope";
import { isSelected, readSelection, selectionOf, selectionSettings } from "../state/selection";
import { now } from "../state/session";
import { useQuery, type Answer } from "../state/use-query";
import { amountOf, nameColumn } from "../widgets/event-columns";
import { Name } from "../widgets/name";
import { Empty, Notice, Problem, Waiting } from "../widgets/notices";
import { Table, type Column } from "../widgets/table";
import { extentOf, stepsOf, type Step } from "./waterfall";

const EVENTS_MAX = 5000;
const REFRESH_MS = 3000;
const GROWING = 15 * MINUTE;
const AXIS_TICKS_MAX = 6;
const INDENT_LEVELS_MAX = 16;

function Bar({ step, extent }: { step: Step; extent: Range }): VNode {
  const share = (length: number): string => `${(100 * length) / lengthOf(extent)}%`;
  const { name, dur = 0, kind, unfinished } = step.event;
  const isWait = kind === "sample";
  return (
    <span class="bar-room">
      <span
        class={`bar ${unfinished ? "unfinished" : ""}`}
        style={{
          left: share(Number(step.start - extent.from)),
          width: share(dur),
          backgroundColor: isWait ? "var(--wait)" : colorOfName(name),
        }}
      />
    </span>
  );
}

function Axis({ length }: { length: number }): VNode {
  const step = roundStep(length / AXIS_TICKS_MAX);
  // The last tenth has no room for a label.
  const ticks = Array.from({ length: Math.ceil((0.9 * length) / step) }, (_, i) => i * step);
  return (
    <span class="bar-room" aria-label="Waterfall">
      {ticks.map((at) => (
        <span key={at} class="axis-tick" style={{ left: `${(100 * at) / length}%` }}>
          {formatLength(at)}
        </span>
      ))}
    </span>
  );
}

function columnsOf(extent: Range): Column<Step>[] {
  return [
    {
      title: "Name",
      width: "24%",
      cell: ({ event, depth }) => (
        <div style={{ paddingLeft: 14 * Math.min(depth, INDENT_LEVELS_MAX) }}>
          {nameColumn.cell(event)}
        </div>
      ),
    },
    { title: "Service", width: "10%", cell: ({ event }) => <Name text={event.service} /> },
    { title: "Host", width: "10%", cell: ({ event }) => <Name text={event.host} /> },
    {
      title: "Start",
      width: 84,
      isNumber: true,
      cell: ({ start }) => formatLength(Number(start - extent.from)),
    },
    { title: "Duration", width: 84, isNumber: true, cell: ({ event }) => amountOf(event) },
    {
      title: "Waterfall",
      head: <Axis length={lengthOf(extent)} />,
      cell: (step) => <Bar step={step} extent={extent} />,
    },
  ];
}

function Waterfall({ id, page }: { id: string; page: Page }): VNode {
  useStore(theme);
  const selection = readSelection(useStore(place).settings);
  const steps = stepsOf(page.events);
  const extent = extentOf(steps);
  const q = term("trace", id);
  const hosts = new Set(steps.map(({ event }) => event.host)).size;
  const spans = steps.filter(({ event }) => event.kind === "span").length;
  useDownload({ title: "This trace", q, range: () => extent });
  return (
    <>
      <section class="card">
        <header class="toolbar">
          <h2 class="line">
            Trace <code>{id}</code>
          </h2>
          <b>{formatLength(lengthOf(extent))}</b>
          <span class="muted name">
            {formatNumberOf(spans, "span")} on {formatNumberOf(hosts, "host")}, from{" "}
            {formatExact(extent.from)}
          </span>
          <a
            class="button end"
            href={hrefOf(elsewhere("timeline", { q, ...rangeSettings(widen(extent, 0.05)) }))}
          >
            Show its lanes
          </a>
        </header>
        {page.next !== undefined && (
          <Notice tone="warn">Showing a part: its first {formatCount(EVENTS_MAX)} events.</Notice>
        )}
        <Table
          label="Waterfall"
          columns={columnsOf(extent)}
          rows={steps}
          keyOf={(_, index) => index}
          isPicked={selection && (({ event }) => isSelected(event, selection))}
          onPick={({ event }) => change(selectionSettings(selectionOf(event)))}
        />
      </section>
      {selection && <Inspector selection={selection} q={q} />}
    </>
  );
}

/** A span is sent when it ends, so a trace's root comes last. */
function mayGrow(page: Page | undefined): boolean {
  const latest = page?.events.at(-1);
  return latest === undefined || Number(now() - readTime(latest.time)) < GROWING;
}

/** A trace is shown whole, whatever the shared filter and range are. */
export function TraceView(): VNode {
  const id = useStore(place).settings.id?.trim().toLowerCase() ?? "";
  const isId = /^[0-9a-f]{32}$/.test(id);
  const answer: Answer<Page> = useQuery({
    key: isId ? id : undefined,
    load: (signal) =>
      get<Page>(`traces/${id}`, { q: "kind=span or kind=mark", limit: EVENTS_MAX }, signal),
    refreshMs: () => (mayGrow(answer.data) ? REFRESH_MS : undefined),
  });
  return (
    <div class="view">
      <Problem error={answer.error} />
      {!isId && <Empty title="The link has no trace id, which is 32 hex digits" />}
      {isId && answer.data === undefined && <Waiting answer={answer} />}
      {answer.data?.events.length === 0 && <Empty title="The server has no spans of this trace" />}
      {answer.data?.events.length ? <Waterfall id={id} page={answer.data} /> : undefined}
    </div>
  );
}

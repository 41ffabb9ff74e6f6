import type { ComponentChildren, VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { get } from "../api/client";
import type { Page, TraceEvent } from "../api/types";
import { zone } from "../base/clock-face";
import { formatCompact, formatCount, formatNumberOf } from "../base/format";
import { useShortcuts } from "../base/hooks";
import { useStore } from "../base/store";
import { EventDetails } from "../inspector/event-details";
import { clearSelection } from "../inspector/inspector";
import { useEvent } from "../inspector/use-event";

import { change, place } from "../state/place";
import { toggleLive, useScope, useScopeQuery } from "../state/scope";
import { isSelected, readSelection, selectionOf, selectionSettings } from "../state/selection";
import type { Selection } from "../state/selection";
import * as columns from "../widgets/event-columns";
import { Icon, IconButton } from "../widgets/icon";
import { Badge, Name } from "../widgets/name";
import { Empty, NothingMatches, Notice, Problem, Waiting } from "../widgets/notices";
import { Table, type Column } from "../widgets/table";
import { Feed, ROWS_MAX, type FeedState, type Row } from "./feed";
import { RateChart } from "./rate-chart";

const STEADY_MS = 1000;

function ofRows(each: Column<TraceEvent>[]): Column<Row>[] {
  return each.map(({ cell, title, width, isNumber }) => ({
    title,
    width,
    isNumber,
    cell: (row) => cell(row.event),
  }));
}

const NARROW = ofRows([
  columns.timeColumn,
  columns.kindColumn,
  { ...columns.nameColumn, width: "20%" },
  columns.amountColumn,
  columns.hostColumn,
  columns.serviceColumn,
  columns.threadColumn,
]);
const WIDE = [...NARROW, ...ofRows([columns.summaryColumn])];

function EventTable({ rows, selection }: { rows: Row[]; selection?: Selection }): VNode {
  useStore(zone);
  return (
    <Table
      label="Events"
      columns={selection ? NARROW : WIDE}
      rows={rows}
      keyOf={(row) => row.key}
      classOf={({ event }) => (event.kind === "loss" || event.unfinished ? "alarming" : undefined)}
      isPicked={selection && ((row) => isSelected(row.event, selection))}
      onPick={(row) => change(selectionSettings(selectionOf(row.event)))}
    />
  );
}

function Card(props: { head: ComponentChildren; children: ComponentChildren }): VNode {
  return (
    <section class="card">
      <header class="toolbar">{props.head}</header>
      {props.children}
    </section>
  );
}

function FeedNotices({ state }: { state: FeedState }): VNode {
  const oneIn =
    state.share > 0 && state.share < 0.5 ? formatCompact(Math.round(1 / state.share)) : "";
  return (
    <>
      {state.share < 1 && (
        <Notice tone="warn">
          <b>Showing a part</b> of the arriving events{oneIn && `, about 1 in ${oneIn}`}. All are
          stored and counted above; narrow the filter to see each one.
        </Notice>
      )}
      {state.hasGap && (
        <Notice tone="warn">The server no longer has some events from while it was away.</Notice>
      )}
    </>
  );
}

/** For a moment after each call of the function, so that a row stays under a moving pointer. */
function useSteadying(): [isSteady: boolean, steady: () => void] {
  const [isSteady, setSteady] = useState(false);
  const timer = useRef<number>();
  const steady = (): void => {
    setSteady(true);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => setSteady(false), STEADY_MS);
  };
  return [isSteady, steady];
}

function Arriving({ selection }: { selection?: Selection }): VNode {
  const { q, range } = useScope();
  const feed = useMemo(() => new Feed(q, range), [q, range]);
  useEffect(() => () => feed.close(), [feed]);
  const state = useStore(feed.state);
  const [isPausedByHand, setPaused] = useState(false);
  // Rows that move away cannot be read beside their details.
  const isPaused = isPausedByHand || selection !== undefined;
  const hasRows = state.rows !== undefined;
  const [isSteady, steady] = useSteadying();
  const isHeld = hasRows && (isPaused || isSteady);
  const shown = useMemo(() => (isHeld ? feed.state.value : undefined), [isHeld, feed]) ?? state;
  const togglePause = (): void => {
    setPaused(!isPaused);
    clearSelection();
  };
  useShortcuts({ p: togglePause });
  const table = useMemo(
    () => shown.rows && <EventTable rows={shown.rows} selection={selection} />,
    [shown.rows, selection],
  );
  const head = (
    <>
      <h2>Arriving events</h2>
      {state.isConnected === false && <Badge tone="bad" text="reconnecting" />}
      {isPaused && (
        <Badge tone="warn" text={`paused, ${formatCount(state.arrived - shown.arrived)} new`} />
      )}
      <span class="hint end arrived">
        {formatCount(state.arrived)} arrived
        {state.skipped > 0 && `, ${formatCount(state.skipped)} of them not shown`}. The newest{" "}
        {ROWS_MAX} are kept.
      </span>
      <button onClick={togglePause}>
        <Icon name={isPaused ? "play" : "pause"} />
        {isPaused ? "Resume" : "Pause"}
      </button>
    </>
  );
  return (
    <Card head={head}>
      <FeedNotices state={state} />
      {shown.rows?.length ? (
        <div
          class="view"
          // A row with the keyboard's focus would take that away with it as it left.
          onPointerMove={steady}
          onFocusIn={(event) =>
            event.target instanceof Element &&
            event.target.matches(":focus-visible") &&
            setPaused(true)
          }
        >
          {table}
        </div>
      ) : undefined}
      {shown.rows?.length === 0 && (
        <NothingMatches what="events">
          <p>New ones appear here as they arrive.</p>
        </NothingMatches>
      )}
      {!hasRows &&
        (state.isConnected === false ? (
          <Empty title="Not connected" />
        ) : (
          <Waiting answer={{ isStale: true }} />
        ))}
    </Card>
  );
}

function Stored({ selection }: { selection?: Selection }): VNode {
  const scope = useScope();
  const answer = useScopeQuery("events", async (q, range, signal) => {
    const { events, next } = await get<Page>("events", { q, ...range, limit: ROWS_MAX }, signal);
    return { rows: events.map((event, key) => ({ key, event })), hasMore: next !== undefined };
  });
  const { rows, hasMore } = answer.data ?? {};
  const head = (
    <>
      <h2>Events in the range</h2>
      <span class="hint end">
        {rows && `${hasMore ? "The newest " : ""}${formatNumberOf(rows.length, "event")}`}
      </span>
      <button onClick={() => toggleLive(scope)}>
        <Icon name="play" />
        Follow arriving events
      </button>
    </>
  );
  return (
    <Card head={head}>
      {rows === undefined && <Waiting answer={answer} />}
      {rows?.length === 0 && <NothingMatches what="events" />}
      {rows?.length ? <EventTable rows={rows} selection={selection} /> : undefined}
    </Card>
  );
}

function Details({ selection }: { selection: Selection }): VNode {
  const answer = useEvent(selection);
  useShortcuts({ escape: clearSelection });
  return (
    <section class="card side" aria-label="Selection">
      <header class="toolbar">
        <span class={`kind ${selection.kind ?? ""}`}>{selection.kind}</span>
        <h2 class="line">
          <Name text={selection.name} />
        </h2>
        <span class="end" />
        <IconButton icon="close" label="Clear the selection" onClick={clearSelection} />
      </header>
      <Problem error={answer.error} />
      {answer.data === undefined && <Waiting answer={answer} />}
      {answer.data === null && <Empty title="The server no longer has this event" />}
      {answer.data && <EventDetails event={answer.data} />}
    </section>
  );
}

export function LiveView(): VNode {
  const settings = useStore(place).settings;
  const selection = useMemo(
    () => (settings.kind ? readSelection(settings) : undefined),
    [settings],
  );
  const { isLive } = useScope();
  return (
    <div class="view">
      <RateChart />
      <div class="columns">
        {isLive ? <Arriving selection={selection} /> : <Stored selection={selection} />}
        {selection && <Details selection={selection} />}
      </div>
    </div>
  );
}

import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { TraceEvent } from "../api/types";
import { formatRange } from "../base/clock-face";
import { allOf, term } from "../base/filter-text";
import { formatLength } from "../base/format";
import { runKey, useShortcuts } from "../base/hooks";
import { clamp } from "../base/numbers";
import { Store, useStore } from "../base/store";
import { change } from "../state/place";
import {
  describePath,
  filterOfPath,
  rangeOf,
  selectionOf,
  selectionSettings,
} from "../state/selection";
import type { Selection } from "../state/selection";
import { IconButton } from "../widgets/icon";
import { Name } from "../widgets/name";
import { Empty, Problem, Waiting } from "../widgets/notices";
import { EventDetails } from "./event-details";
import { Samples } from "./samples";
import { useEvent } from "./use-event";

export function clearSelection(): void {
  change(selectionSettings(undefined));
}

/** A span that went from thread to thread is followed by its trace. */
function filterOfEvent(event: TraceEvent, selection: Selection): string {
  return event.attrs?.async === true && event.trace !== undefined
    ? term("trace", event.trace)
    : filterOfPath(selection.path);
}

function EventPane({ selection }: { selection: Selection }): VNode {
  const answer = useEvent(selection);
  const event = answer.data;
  if (event === undefined) {
    return (
      <div class="samples">
        <Problem error={answer.error} />
        <Waiting answer={answer} />
      </div>
    );
  }
  if (event === null) {
    return <Empty title="The server no longer has this event" />;
  }
  const shown = selectionOf(event);
  const q = filterOfEvent(event, shown);
  return (
    <>
      <EventDetails event={event} />
      {(event.kind === "span" || event.kind === "sample") && (
        <Samples
          q={q}
          range={rangeOf(shown)}
          preferredType={event.kind === "sample" ? event.name : undefined}
        />
      )}
    </>
  );
}

/** The panel's part of the window's height, which outlasts a selection. */
const share = new Store(0.38);

function Splitter(): VNode {
  const grip = useRef(0);
  const heightOf = (event: Event): number =>
    (event.currentTarget as HTMLElement).parentElement?.offsetHeight ?? 0;
  const resize = (px: number): void => share.set(clamp(px / innerHeight, 0.15, 0.7));
  return (
    <div
      class="splitter"
      role="separator"
      tabIndex={0}
      aria-label="Height of the selection's panel"
      aria-valuenow={Math.round(100 * useStore(share))}
      onPointerDown={(event) => {
        grip.current = heightOf(event) + event.clientY;
        event.currentTarget.setPointerCapture(event.pointerId);
      }}
      onPointerMove={(event) => {
        if (event.currentTarget.hasPointerCapture(event.pointerId)) {
          resize(grip.current - event.clientY);
        }
      }}
      onKeyDown={(event) =>
        runKey(event, {
          arrowup: () => resize(heightOf(event) + 40),
          arrowdown: () => resize(heightOf(event) - 40),
        })
      }
    />
  );
}

interface Props {
  selection: Selection;
  /** What the view shows, which also limits a selected stretch of time. */
  q: string;
  onZoom?: () => void;
}

/** The panel under a timeline or a trace. */
export function Inspector({ selection, q, onZoom }: Props): VNode {
  const height = `${100 * useStore(share)}dvh`;
  useShortcuts({ escape: clearSelection });
  const ofStretch = allOf(q, filterOfPath(selection.path));
  return (
    <section class="inspector" style={{ height }} aria-label="Selection">
      <Splitter />
      <header class="toolbar">
        {selection.kind && <span class={`kind ${selection.kind}`}>{selection.kind}</span>}
        <h2 class="line">
          {selection.kind ? <Name text={selection.name} /> : formatRange(rangeOf(selection))}
        </h2>
        {selection.dur > 0 && <b>{formatLength(selection.dur)}</b>}
        <span class="muted name">{describePath(selection.path)}</span>
        <span class="end" />
        {onZoom && <button onClick={onZoom}>Zoom to it</button>}
        <IconButton icon="close" label="Clear the selection" onClick={clearSelection} />
      </header>
      <div class="panes">
        {selection.kind ? (
          <EventPane selection={selection} />
        ) : (
          <Samples q={ofStretch} range={rangeOf(selection)} />
        )}
      </div>
    </section>
  );
}

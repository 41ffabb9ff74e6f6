import type { RefObject, VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { get } from "../api/client";
import type { Host } from "../api/types";
import { theme } from "../base/colors";
import { formatNumberOf } from "../base/format";
import { runKey, useLatest, useShortcuts, useSize } from "../base/hooks";
import { clamp } from "../base/numbers";
import { useStore } from "../base/store";
import { lengthOf, type Range } from "../base/time";
import { Inspector } from "../inspector/inspector";
import { adjust, change, place } from "../state/place";
import { periodOf, rangeSettings, useScope } from "../state/scope";
import { readSelection, selectionSettings, surroundingsOf } from "../state/selection";
import type { Selection } from "../state/selection";
import { useQuery } from "../state/use-query";
import { IconButton } from "../widgets/icon";
import { AnswerNotices, NothingMatches, Notice, Waiting } from "../widgets/notices";
import { Labels } from "./labels";
import { show, useMotionKeys, zoomed } from "./motion";
import type { Outline } from "./outline";
import { paint } from "./paint";
import {
  hitOfSelection,
  layOutRows,
  LEVEL_PX,
  rowsBetween,
  rowsOfSelection,
  scaleOf,
} from "./rows";
import { stepAcross, stepAlong, type Hit, type Row, type Viewport } from "./rows";
import { Ruler } from "./ruler";
import { SnapshotNotice, useSnapshot } from "./snapshot";
import { ItemTip } from "./tip";
import { selectItem } from "./tracks";
import { useOutline } from "./use-outline";
import { usePointer } from "./use-pointer";

/** As in styles/views.css. */
const LABELS_PX = 232;
/** Labels this far out of view exist too, so that Tab can reach them. */
const MARGIN_PX = 400;

function useHosts(): Map<string, Host> | undefined {
  const { data, isStale } = useQuery({
    key: "",
    load: (signal) => get<{ hosts: Host[] }>("hosts", {}, signal),
    refreshMs: () => 60_000,
  });
  const hosts = useMemo(() => new Map(data?.hosts.map((host) => [host.host, host])), [data]);
  return isStale ? undefined : hosts;
}

/** Scrolls to each new selection once, and again when the panel under it has taken its room. */
function useReveal(
  scroller: RefObject<HTMLElement>,
  rows: Row[],
  height: number,
  selection?: Selection,
): void {
  const hit = selection && hitOfSelection(rows, selection);
  const row = hit?.row ?? (selection && rowsOfSelection(rows, selection)[0]);
  const latest = useLatest(row && row.top + (hit?.item.depth ?? 0) * LEVEL_PX);
  const key = selection?.path.length && row && JSON.stringify(selectionSettings(selection));
  useLayoutEffect(() => {
    const [element, top] = [scroller.current, latest.current];
    if (!key || element === null || top === undefined) {
      return;
    }
    if (top < element.scrollTop || top + LEVEL_PX > element.scrollTop + height) {
      element.scrollTop = top - height / 3;
    }
  }, [key, height, scroller, latest]);
}

function arrowKeys(
  rows: Row[],
  viewport: Viewport,
  selection?: Selection,
): Record<string, () => void> {
  const from = selection && hitOfSelection(rows, selection);
  const select = (hit: Hit | undefined): void => {
    if (hit !== undefined) {
      const next = selectItem(hit.row.branch.path, hit.track, hit.item);
      adjust({ ...selectionSettings(next), ...rangeSettings(viewport.range) });
    }
  };
  const first = (): Hit | undefined => stepAcross(rows, undefined, 1, viewport);
  return {
    arrowleft: () => select(from ? stepAlong(from, -1) : first()),
    arrowright: () => select(from ? stepAlong(from, 1) : first()),
    arrowup: () => select(from ? stepAcross(rows, from, -1, viewport) : first()),
    arrowdown: () => select(stepAcross(rows, from, 1, viewport)),
  };
}

function Hints({ outline, zoom }: { outline?: Outline; zoom: (factor: number) => void }): VNode {
  return (
    <header class="toolbar">
      <div class="joined">
        <IconButton icon="plus" label="Zoom in" onClick={() => zoom(0.5)} />
        <IconButton icon="minus" label="Zoom out" onClick={() => zoom(2)} />
      </div>
      <span class="hint name">
        <kbd>W</kbd> <kbd>S</kbd> or <kbd>Ctrl</kbd> + wheel to zoom · <kbd>A</kbd> <kbd>D</kbd> or{" "}
        <kbd>Shift</kbd> + drag to pan · click or drag to select
      </span>
      <span class="hint end">
        {outline && `${formatNumberOf(outline.events, "event")} in view`}
      </span>
    </header>
  );
}

export function TimelineView(): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [scrollTop, setScrollTop] = useState(0);
  const size = useSize(scroller);
  const width = Math.max(size.width - LABELS_PX, 0);
  const scope = useScope();
  const settings = useStore(place).settings;
  const selection = useMemo(() => readSelection(settings), [settings]);
  const snapshot = useSnapshot();
  const hosts = useHosts();
  const version =
    snapshot.isPlacing || hosts === undefined ? undefined : (snapshot.data?.events ?? 0);
  const answer = useOutline(width, selection?.path ?? [], hosts?.size ?? 0, version);
  const outline = answer.data;
  const rows = useMemo(() => layOutRows(outline?.hosts ?? []), [outline]);

  // Live, it moves when the events for that have come.
  const viewport = { range: scope.isLive && outline ? outline.range : scope.range(), width };
  const latestRange = (): Range => {
    const period = periodOf(place.value.settings.from, place.value.settings.to);
    return period.isLive ? viewport.range : period.range();
  };
  const pointer = usePointer(canvas, scroller, rows, viewport, latestRange);
  const shown = pointer.draft ?? selection;
  const middleOf = (own: Selection): number => scaleOf(viewport, own.at)(own.dur / 2) / width;
  const restingAnchor = selection ? clamp(middleOf(selection), 0, 1) : scope.isLive ? 1 : 0.5;
  const zoomToSelection = (): void => selection && change(rangeSettings(surroundingsOf(selection)));
  const all = { path: [], at: viewport.range.from, dur: lengthOf(viewport.range) };
  useMotionKeys(() => [latestRange(), pointer.anchor.current ?? restingAnchor]);
  useShortcuts({
    f: zoomToSelection,
    m: () => change({ ...selectionSettings(all), ...rangeSettings(viewport.range) }),
  });
  useReveal(scroller, rows, size.height, selection);

  const shade = useStore(theme);
  const { from, to } = viewport.range;
  useLayoutEffect(() => {
    if (canvas.current !== null && width > 0) {
      const range = { from, to };
      const known = outline?.range ?? range;
      const frame = { scrollTop, height: size.height };
      paint(canvas.current, {
        rows,
        viewport: { range, width },
        known,
        selection: shown,
        ...frame,
      });
    }
  }, [rows, from, to, width, outline, shown, scrollTop, size.height, shade]);

  const labels = useMemo(() => {
    const near = rowsBetween(rows, scrollTop - MARGIN_PX, scrollTop + size.height + MARGIN_PX);
    return <Labels rows={near} hosts={hosts} />;
  }, [rows, scrollTop, size.height, hosts]);
  const last = rows.at(-1);
  return (
    <div class="view">
      <SnapshotNotice answer={snapshot} />
      <AnswerNotices answer={answer} />
      {outline !== undefined && outline.more > 0 && (
        <Notice tone="warn">
          <b>Showing a part:</b>{" "}
          {formatNumberOf(outline.more, "quieter lane is", "quieter lanes are")} left out. Narrow
          the filter, or close some.
        </Notice>
      )}
      <section class="card timeline">
        <Hints
          outline={outline}
          zoom={(factor) => show(zoomed(latestRange(), factor, restingAnchor))}
        />
        <div class={`lanes-frame ${pointer.hover ? "pointing" : ""}`} {...pointer.handlers}>
          <Ruler viewport={viewport} hosts={outline?.hosts ?? []} selection={shown} />
          <div class="lanes-room">
            <div
              class="lanes"
              ref={scroller}
              tabIndex={0}
              role="application"
              aria-label="Lanes. The arrow keys select events, and W, A, S and D move the view."
              onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
              onKeyDown={(event) => runKey(event, arrowKeys(rows, viewport, selection))}
            >
              <div class="labels" style={{ height: last ? last.top + last.height : 0 }}>
                {labels}
              </div>
            </div>
            <canvas ref={canvas} style={{ width, height: size.height }} />
          </div>
        </div>
        {rows.length === 0 && (
          <div class="over-lanes">
            {outline ? <NothingMatches what="events" /> : <Waiting answer={answer} />}
          </div>
        )}
        {pointer.hover && <ItemTip {...pointer.hover} />}
      </section>
      {selection && <Inspector selection={selection} q={scope.q} onZoom={zoomToSelection} />}
    </div>
  );
}

// What the mouse does over the lanes and the ruler.
import type { HTMLAttributes, RefObject } from "preact";
import { useRef, useState } from "preact/hooks";
import { clamp } from "../base/numbers";
import { lengthOf, panned, shift, type Range } from "../base/time";
import { change } from "../state/place";
import { rangeSettings } from "../state/scope";
import { commonPath, selectionSettings, surroundingsOf } from "../state/selection";
import type { Path, Selection } from "../state/selection";
import type { Point } from "../widgets/tooltip";
import { show, zoomed } from "./motion";
import { hitAt, rowsBetween, type Hit, type Row, type Viewport } from "./rows";
import { selectItem } from "./tracks";

const DRAG_PX_MIN = 4;
const DOUBLE_CLICK_MS = 500;

interface Drag {
  start: Point;
  range: Range;
  path: Path;
  pans: boolean;
  hasMoved: boolean;
}

export interface Pointer {
  handlers: HTMLAttributes<HTMLDivElement>;
  hover?: { hit: Hit; at: Point };
  /** The selection that is being dragged out. */
  draft?: Selection;
  /** Where the pointer is across the view, from 0 to 1, while it is there. */
  anchor: RefObject<number>;
}

/** The first click may move the lanes, or open the panel under the pointer, so `dblclick` fails. */
function zoomOnSecondClick(selection: Selection | undefined, first: Point): void {
  const onRelease = (event: PointerEvent): void => {
    const isStill = Math.hypot(event.x - first.x, event.y - first.y) < DRAG_PX_MIN;
    if (selection !== undefined && isStill && event.button === 0) {
      event.stopPropagation();
      change(rangeSettings(surroundingsOf(selection)));
    }
  };
  const signal = AbortSignal.timeout(DOUBLE_CLICK_MS);
  addEventListener("pointerup", onRelease, { capture: true, once: true, signal });
}

export function usePointer(
  canvas: RefObject<HTMLElement>,
  scroller: RefObject<HTMLElement>,
  rows: Row[],
  viewport: Viewport,
  /** The range as of now: several events may come between two renders. */
  latestRange: () => Range,
): Pointer {
  const [over, setOver] = useState<Point>();
  const [draft, setDraft] = useState<Selection>();
  const drag = useRef<Drag>();
  const anchor = useRef<number>(null);

  /** In the rows' own pixels. Over the ruler, y is negative. */
  const locate = ({ x, y }: Point): Point => {
    const box = canvas.current?.getBoundingClientRect() ?? new DOMRect();
    return {
      x: x - box.left,
      y: y < box.top ? -1 : y - box.top + (scroller.current?.scrollTop ?? 0),
    };
  };
  const isOverTime = ({ x }: Point): boolean => x >= 0 && x <= viewport.width;
  const pathAt = ({ y }: Point): Path => rowsBetween(rows, y, y + 0.01)[0]?.branch.path ?? [];
  const hitOf = (point: Point): Hit | undefined =>
    isOverTime(point) ? hitAt(rows, point.x, point.y, viewport) : undefined;
  const selectionAt = (point: Point): Selection | undefined => {
    const hit = hitOf(point);
    return hit && selectItem(hit.row.branch.path, hit.track, hit.item);
  };
  const dragged = ({ start, range, path }: Drag, end: Point): Selection => {
    const [left = 0, right = 0] = [start.x, clamp(end.x, 0, viewport.width)]
      .sort((a, b) => a - b)
      .map((x) => Math.round((x / viewport.width) * lengthOf(range)));
    return { path: commonPath(path, pathAt(end)), at: shift(range.from, left), dur: right - left };
  };
  /** A live view stops, or what was selected would slide out of it. */
  const select = (selection: Selection | undefined, range: Range): void =>
    change({ ...selectionSettings(selection), ...(selection && rangeSettings(range)) });

  const handlers: Pointer["handlers"] = {
    onPointerDown: (event) => {
      const start = locate(event);
      if (isOverTime(start) && event.button <= 1) {
        const pans = event.shiftKey || event.button === 1 || event.pointerType === "touch";
        drag.current = { start, range: viewport.range, path: pathAt(start), pans, hasMoved: false };
        event.currentTarget.setPointerCapture(event.pointerId);
        scroller.current?.focus();
        event.preventDefault();
      }
    },
    onPointerMove: (event) => {
      const point = locate(event);
      const held = drag.current;
      anchor.current = isOverTime(point) ? point.x / viewport.width : null;
      setOver(held === undefined ? { x: event.x, y: event.y } : undefined);
      if (held === undefined) {
        return;
      }
      held.hasMoved ||= Math.abs(point.x - held.start.x) >= DRAG_PX_MIN;
      if (held.hasMoved && held.pans) {
        show(panned(held.range, (held.start.x - point.x) / viewport.width));
      } else if (held.hasMoved) {
        setDraft(dragged(held, point));
      }
    },
    onPointerUp: (event) => {
      const held = drag.current;
      drag.current = undefined;
      setDraft(undefined);
      if (held?.hasMoved === false) {
        const clicked = selectionAt(held.start);
        select(clicked, viewport.range);
        zoomOnSecondClick(clicked, event);
      } else if (held?.pans === false) {
        select(dragged(held, locate(event)), held.range);
      }
    },
    onLostPointerCapture: () => {
      drag.current = undefined;
      setDraft(undefined);
    },
    onPointerLeave: () => {
      anchor.current = null;
      setOver(undefined);
    },
    onWheel: (event) => {
      const point = locate(event);
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
      if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        event.preventDefault();
        show(panned(latestRange(), (sideways * unit) / viewport.width));
      } else if (event.ctrlKey || event.metaKey || point.y < 0) {
        event.preventDefault();
        // A pinch sends many small steps, and a wheel a few large ones.
        const factor = Math.exp(clamp(event.deltaY * unit * 0.01, -0.35, 0.35));
        show(zoomed(latestRange(), factor, clamp(point.x / viewport.width, 0, 1)));
      }
    },
  };
  const hit = over && hitOf(locate(over));
  return { handlers, hover: over && hit && { hit, at: over }, draft, anchor };
}

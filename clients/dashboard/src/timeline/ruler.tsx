import type { VNode } from "preact";
import { formatDate, formatZone, ticksOf } from "../base/clock-face";
import { formatLength } from "../base/format";
import { lengthOf } from "../base/time";
import { rangeOf, type Selection } from "../state/selection";
import type { Branch } from "./outline";
import { spanOf } from "./paint";
import { scaleOf, type Viewport } from "./rows";

const ALARM_STEP_PX = 6;

/** Where any host has a loss or the end of an unfinished span, also one that is scrolled away. */
function alarmsOf(hosts: Branch[], viewport: Viewport): number[] {
  const places = hosts
    .flatMap(({ tracks }) => tracks)
    .filter(({ kind }) => kind === "loss" || kind === "unfinished")
    .flatMap(({ origin, items }) => items.map(({ at, dur }) => scaleOf(viewport, origin)(at + dur)))
    .filter((x) => x >= 0 && x <= viewport.width)
    .map((x) => Math.round(x / ALARM_STEP_PX) * ALARM_STEP_PX);
  return [...new Set(places)];
}

export function Ruler(props: {
  viewport: Viewport;
  hosts: Branch[];
  selection?: Selection;
}): VNode {
  const { viewport, hosts, selection } = props;
  const { range, width } = viewport;
  const xOf = scaleOf(viewport, range.from);
  const [left = 0, right = 0] = selection ? spanOf(viewport, rangeOf(selection)) : [];
  return (
    <div class="ruler">
      <div class="ruler-corner line">
        {formatDate(range.from)} {formatZone(range.from)}
        <span class="end">{formatLength(lengthOf(range))} wide</span>
      </div>
      <div class="ruler-scale" style={{ width }}>
        {selection && <div class="ruler-selection" style={{ left, width: right - left }} />}
        {ticksOf(range, width).map(({ at, label }, i) => (
          <span key={i} class="tick" style={{ left: Math.round(xOf(at)) }}>
            {xOf(at) + 7 * label.length < width && label}
          </span>
        ))}
        {alarmsOf(hosts, viewport).map((x) => (
          <span key={x} class="alarm" style={{ left: x }} title="A loss, or an unfinished span" />
        ))}
      </div>
    </div>
  );
}

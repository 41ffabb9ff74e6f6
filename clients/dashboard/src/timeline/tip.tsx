import type { VNode } from "preact";
import type { TrackKind } from "../api/types";
import { decimalsFor, formatClock } from "../base/clock-face";
import { formatAmount, formatLength, formatNumberOf, printable } from "../base/format";
import { shift } from "../base/time";
import { Text } from "../widgets/name";
import { Tooltip, type Point } from "../widgets/tooltip";
import type { Hit } from "./rows";

const NOUNS: Record<TrackKind, string> = {
  span: "span",
  async: "span",
  unfinished: "unfinished span",
  wait: "wait",
  sample: "sample",
  mark: "mark",
  counter: "reading",
  loss: "report",
  activity: "event",
  other: "event",
};

function linesOf({ track, item }: Hit): string[] {
  const { count, dur, lost, min, max, last } = item;
  const amount = (value: number): string => formatAmount(value, track.unit);
  const lines = [];
  if (lost !== undefined) {
    lines.push(`${formatNumberOf(lost, "event")} lost`);
  }
  if (last !== undefined && min !== undefined && max !== undefined) {
    lines.push(
      min === max ? amount(last) : `${amount(last)}, from ${amount(min)} to ${amount(max)}`,
    );
  }
  if (dur > 0 && track.kind !== "activity") {
    const length = `${formatLength(dur)}${item.isUnfinished ? ", unfinished" : ""}`;
    lines.push(count > 1 ? `${length}, the longest of` : length);
  }
  if (count > 1 || lines.length === 0) {
    const within = count > 1 ? ` within ${formatLength(track.pixel)}` : "";
    lines.push(formatNumberOf(count, NOUNS[track.kind]) + within);
  }
  return lines;
}

export function ItemTip({ hit, at }: { hit: Hit; at: Point }): VNode {
  const { track, item } = hit;
  return (
    <Tooltip at={at}>
      {item.name !== "" && (
        <p>
          <b>
            <Text text={printable(item.name, 300)} />
          </b>
        </p>
      )}
      {linesOf(hit).map((line) => (
        <p key={line}>{line}</p>
      ))}
      <p class="muted">
        {formatClock(shift(track.origin, item.at), Math.max(decimalsFor(track.pixel), 3))}
      </p>
    </Tooltip>
  );
}

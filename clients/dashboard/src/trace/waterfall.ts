// Orders a trace's events so that each comes under its parent.
import type { TraceEvent } from "../api/types";
import { readTime, shift, type Range } from "../base/time";

export interface Step {
  event: TraceEvent;
  start: bigint;
  depth: number;
}

/** `events` is by time. One whose parent is missing, or is its own descendant, is a root. */
export function stepsOf(events: TraceEvent[]): Step[] {
  const ids = new Set(events.map((event) => (event.kind === "span" ? event.id : undefined)));
  const children = new Map<string | undefined, TraceEvent[]>();
  for (const event of events) {
    const parent = ids.has(event.parent) ? event.parent : undefined;
    children.set(parent, children.get(parent) ?? []);
    children.get(parent)?.push(event);
  }
  const steps = new Map<TraceEvent, Step>();
  const roots = [...(children.get(undefined) ?? []), ...events];
  const pending = roots.reverse().map((event) => ({ event, depth: 0 }));
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const { event, depth } = next;
    if (!steps.has(event)) {
      steps.set(event, { event, depth, start: readTime(event.time) });
      const below = event.kind === "span" && event.id !== undefined ? children.get(event.id) : [];
      below?.toReversed().forEach((child) => pending.push({ event: child, depth: depth + 1 }));
    }
  }
  return [...steps.values()];
}

export function extentOf(steps: Step[]): Range {
  const from = steps.reduce(
    (least, { start }) => (start < least ? start : least),
    steps[0]?.start ?? 0n,
  );
  const ends = steps.map(({ start, event }) => shift(start, Math.max(event.dur ?? 0, 1)));
  return { from, to: ends.reduce((most, end) => (end > most ? end : most), from + 1n) };
}

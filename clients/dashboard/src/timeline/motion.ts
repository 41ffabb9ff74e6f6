// Zooming and panning, which change the range that all views share.
import { useEffect } from "preact/hooks";
import { isShortcut, useLatest } from "../base/hooks";
import { clamp } from "../base/numbers";
import { DAY, lengthOf, panned, shift, type Range } from "../base/time";
import { adjust } from "../state/place";
import { rangeSettings } from "../state/scope";

const LENGTH_MIN = 100;
const LENGTH_MAX = 100 * 365 * DAY;

/** `anchor` is the place that stays still, from 0 at the left to 1 at the right. */
export function zoomed(range: Range, factor: number, anchor: number): Range {
  const length = clamp(lengthOf(range) * factor, LENGTH_MIN, LENGTH_MAX);
  const from = shift(range.from, (lengthOf(range) - length) * anchor);
  return { from, to: shift(from, length) };
}

export function show(range: Range): void {
  if (range.from < range.to) {
    adjust(rangeSettings(range));
  }
}

/** What each key does in a second. */
const MOVES: Record<string, (range: Range, seconds: number, anchor: number) => Range> = {
  KeyW: (range, seconds, anchor) => zoomed(range, 16 ** -seconds, anchor),
  KeyS: (range, seconds, anchor) => zoomed(range, 16 ** seconds, anchor),
  KeyA: (range, seconds) => panned(range, -seconds),
  KeyD: (range, seconds) => panned(range, seconds),
};

/** A tap moves as far as holding the key for so long, and holding takes over after it. */
const TAP_SECONDS = 0.15;

/** W, A, S and D, by their place on the keyboard. `latest` gives the range and the anchor. */
export function useMotionKeys(latest: () => [Range, number]): void {
  const current = useLatest(latest);
  useEffect(() => {
    /** Up to when each held key has been acted on. */
    const held = new Map<string, number>();
    let frame = 0;
    const move = (code: string, seconds: number): void => {
      const [range, anchor] = current.current();
      show(MOVES[code]?.(range, seconds, anchor) ?? range);
    };
    const step = (): void => {
      const now = performance.now();
      for (const [code, since] of held) {
        if (now > since) {
          move(code, Math.min((now - since) / 1000, TAP_SECONDS));
          held.set(code, now);
        }
      }
      frame = held.size > 0 ? requestAnimationFrame(step) : 0;
    };
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.code in MOVES && isShortcut(event) && !event.repeat) {
        move(event.code, TAP_SECONDS);
        held.set(event.code, performance.now() + TAP_SECONDS * 1000);
        frame ||= requestAnimationFrame(step);
      }
    };
    const ending = new AbortController();
    const { signal } = ending;
    addEventListener("keydown", onKeyDown, { signal });
    addEventListener("keyup", (event) => held.delete(event.code), { signal });
    addEventListener("blur", () => held.clear(), { signal });
    return () => {
      ending.abort();
      cancelAnimationFrame(frame);
    };
  }, [current]);
}

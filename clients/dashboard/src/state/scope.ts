// The filter and the time range that all views share.
import { useMemo } from "preact/hooks";
import { clamp } from "../base/numbers";
import { useStore } from "../base/store";
import { MINUTE, MS, roundStep, SECOND, writeLength } from "../base/time";
import { lengthOf, parseAgo, parseTime, shift, writeTime, type Range } from "../base/time";
import { change, place, type Settings } from "./place";
import { now } from "./session";
import { useQuery, type Answer } from "./use-query";

const DEFAULT_LENGTH = 5 * MINUTE;
/** Events of a range that has just ended are still on their way. */
const SETTLING = 10 * SECOND;

export interface Period {
  /** Whether it ends now, and so moves. */
  isLive: boolean;
  /** What the URL says cannot be read, so this is the default. */
  isFallback: boolean;
  range: () => Range;
}

function lastOf(length: number, isFallback: boolean): Period {
  const range = (): Range => {
    const to = now();
    return { from: shift(to, -length), to };
  };
  return { isLive: true, isFallback, range };
}

export function endsNow(to: string): boolean {
  return /^(now)?$/i.test(to.trim());
}

/** Without `to` it is live: the last so long, or all since a point. */
export function periodOf(from = "", to = ""): Period {
  const isLive = endsNow(to);
  const length = from === "" ? DEFAULT_LENGTH : parseAgo(from);
  if (isLive && length !== undefined && length > 0) {
    return lastOf(length, false);
  }
  const end = isLive ? now() : parseTime(to, now());
  const start = from === "" ? shift(end ?? 0n, -DEFAULT_LENGTH) : parseTime(from, now());
  if (start === undefined || end === undefined || start >= end) {
    return lastOf(DEFAULT_LENGTH, true);
  }
  return { isLive, isFallback: false, range: () => ({ from: start, to: isLive ? now() : end }) };
}

export function rangeSettings(range: Range): Settings {
  return { from: writeTime(range.from), to: writeTime(range.to) };
}

export interface Scope extends Period {
  q: string;
  /** Changes with the filter or the period, but not as a live one moves. */
  key: string;
}

export function useScope(): Scope {
  const { q = "", from, to } = useStore(place).settings;
  const period = useMemo(() => periodOf(from, to), [from, to]);
  return { ...period, q, key: JSON.stringify([q, from, to]) };
}

/** Events take a second or two to arrive, so a shorter live range would be mostly empty. */
const LIVE_LENGTH_MIN = 10 * SECOND;

export function toggleLive({ isLive, range }: Scope): void {
  const length = roundStep(Math.max(lengthOf(range()), LIVE_LENGTH_MIN));
  change(isLive ? rangeSettings(range()) : { from: writeLength(length), to: undefined });
}

/** How soon a range is worth reading again: a long one changes slowly. */
export function refreshMsOf(range: Range): number | undefined {
  const isSettled = Number(now() - range.to) > SETTLING;
  return isSettled ? undefined : clamp(lengthOf(range) / MS / 300, 1000, 60_000);
}

/** A question about the scope, whose answer comes with the range that it was asked for. */
export function useScopeQuery<T>(
  /** What else it depends on; undefined while it cannot be asked. */
  key: unknown,
  load: (q: string, range: Range, signal: AbortSignal) => Promise<T>,
  refreshMsMin = 0,
): Answer<T & { range: Range }> {
  const scope = useScope();
  return useQuery({
    key: key === undefined ? undefined : scope.key + JSON.stringify(key),
    load: async (signal) => {
      const range = scope.range();
      return { ...(await load(scope.q, range, signal)), range };
    },
    refreshMs: () => {
      const refreshMs = refreshMsOf(scope.range());
      return refreshMs === undefined ? undefined : Math.max(refreshMs, refreshMsMin);
    },
  });
}

import { useLayoutEffect, useState } from "preact/hooks";
import { ApiError } from "../api/client";
import { useLatest, useThrottled } from "../base/hooks";
import { Store } from "../base/store";

const RETRY_MS = 2000;
const REST_MS_MAX = 8000;

/** How many questions have yet to get their first answer. */
export const unanswered = new Store(0);

export interface Answer<T> {
  /** The latest, which is kept while the next one is on its way or the server is away. */
  data?: T;
  error?: unknown;
  /** Whether `data` belongs to an earlier key. */
  isStale: boolean;
}

export interface Question<T> {
  /** It is asked anew when this changes, and not at all while this is undefined. */
  key: string | undefined;
  load: (signal: AbortSignal) => Promise<T>;
  /** How soon to ask again, if at all. */
  refreshMs?: () => number | undefined;
  /** For a key that may change on every frame: the least time between two questions. */
  throttleMs?: number;
}

function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal.addEventListener("abort", wake);
  });
}

/** Asks until `signal` ends it or nothing more can change. */
async function keepAsking<T>(
  question: () => Question<T>,
  signal: AbortSignal,
  report: (outcome: { data: T } | { error: unknown }) => void,
): Promise<void> {
  const goesOn = (): boolean => !signal.aborted;
  while (goesOn()) {
    const started = performance.now();
    let waitMs = question().refreshMs?.();
    const outcome = await question()
      .load(signal)
      .then(
        (data) => ({ data }),
        (error: unknown) => ({ error }),
      );
    if (!goesOn()) {
      return;
    }
    report(outcome);
    if ("error" in outcome) {
      waitMs = isPassing(outcome.error) ? RETRY_MS : undefined;
    }
    if (waitMs === undefined) {
      return;
    }
    // A slow question is asked less often, so that an open page does not keep the server busy.
    const restMs =
      "error" in outcome ? 0 : Math.min(4 * (performance.now() - started), REST_MS_MAX);
    await sleep(Math.max(waitMs, restMs), signal);
    while (document.hidden && goesOn()) {
      await sleep(500, signal);
    }
  }
}

function isPassing(error: unknown): boolean {
  return error instanceof ApiError && error.isPassing;
}

export function useQuery<T>(question: Question<T>): Answer<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: unknown }>({});
  const latest = useLatest(question);
  const key = useThrottled(question.key, question.throttleMs ?? 0);
  useLayoutEffect(() => {
    if (key === undefined) {
      return;
    }
    const ending = new AbortController();
    void keepAsking(
      () => latest.current,
      ending.signal,
      (outcome) =>
        setState((old) => {
          const keepsData = "error" in outcome && old.key === key && isPassing(outcome.error);
          return { key, data: keepsData ? old.data : undefined, ...outcome };
        }),
    );
    return () => ending.abort();
  }, [key, latest]);

  const isStale = question.key !== undefined && state.key !== question.key;
  useLayoutEffect(() => {
    if (isStale) {
      unanswered.set(unanswered.value + 1);
      return () => unanswered.set(unanswered.value - 1);
    }
  }, [isStale]);
  if (question.key === undefined) {
    return { isStale };
  }
  return { data: state.data, error: isStale ? undefined : state.error, isStale };
}

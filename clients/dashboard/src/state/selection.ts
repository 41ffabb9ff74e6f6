// What is selected: an event, or a stretch of time in a lane. It is kept in the URL.
import { KINDS, type Kind, type TraceEvent, type Whereabouts } from "../api/types";
import { allOf, term } from "../base/filter-text";
import { isolated } from "../base/format";
import { MS, parseTime, readTime, shift, widen, writeTime, type Range } from "../base/time";
import { elsewhere, type Place, type Settings } from "./place";
import { rangeSettings } from "./scope";

/**
 * Names a lane: `[]` is all, `[host]` a host, `[host, service, pid]` a process, and a fourth entry
 * a thread, by its tid or else its name. Null is a field that the events lack.
 */
export type Path = (string | number | null)[];

export const HOST = 1;
export const PROCESS = 3;
export const THREAD = 4;

export function pathOf(where: Whereabouts, level: number): Path {
  const { host = null, service = null, pid = null, tid, thread = null } = where;
  return [host, service, pid, tid ?? thread].slice(0, level);
}

export function keyOf(path: Path): string {
  return JSON.stringify(path);
}

export function isWithin(path: Path, outer: Path): boolean {
  return outer.every((step, i) => step === path[i]);
}

/** The smallest lane that holds both. */
export function commonPath(a: Path, b: Path): Path {
  const level = [THREAD, PROCESS, HOST].find(
    (each) => each <= a.length && isWithin(b, a.slice(0, each)),
  );
  return a.slice(0, level ?? 0);
}

/** A process's own lane holds counters of all its threads, so it adds no term. */
export function filterOfPath(path: Path): string {
  const fields = ["host", "service", "pid", typeof path[3] === "string" ? "thread" : "tid"];
  const steps = path[3] === null ? path.slice(0, PROCESS) : path;
  return steps.map((step, i) => term(fields[i] ?? "", step)).join(" ");
}

export function describePath(path: Path): string {
  const [host, service, pid, thread] = path.map((step) =>
    step === null ? undefined : isolated(String(step), 40),
  );
  const parts = [host, service, pid && `pid ${pid}`, thread && `thread ${thread}`];
  return parts.filter(Boolean).join(" · ") || (path.length === 0 ? "All lanes" : "No host");
}

function isPath(value: unknown): value is Path {
  const isStep = (step: unknown): boolean =>
    step === null || typeof step === "string" || typeof step === "number";
  return Array.isArray(value) && value.length <= THREAD && value.every(isStep);
}

/** Reads a list of paths from the URL, where anything may stand. */
export function readPaths(text: string | undefined): Path[] {
  try {
    return (JSON.parse(`[${text ?? ""}]`) as unknown[]).filter(isPath);
  } catch {
    return [];
  }
}

export interface Selection {
  path: Path;
  at: bigint;
  dur: number;
  /** Of the event. Without one, it is the stretch of time. */
  kind?: Kind;
  /** Tells apart events of one time. It may be only the start of the name. */
  name?: string;
  id?: string;
}

const NAME_LENGTH_MAX = 100;

export function rangeOf(selection: Selection): Range {
  return { from: selection.at, to: shift(selection.at, Math.max(selection.dur, 1)) };
}

export function selectionOf(event: TraceEvent): Selection {
  const path = pathOf(event, PROCESS);
  return {
    path: event.kind === "counter" ? [...path, null] : pathOf(event, THREAD),
    at: readTime(event.time),
    dur: event.dur ?? 0,
    kind: event.kind,
    name: event.name,
    id: event.id,
  };
}

export function isSelected(event: TraceEvent, selection: Selection | undefined): boolean {
  const own = selectionOf(event);
  return (
    selection?.kind === own.kind &&
    selection?.at === own.at &&
    (selection.dur === own.dur || selection.dur === 0) &&
    isWithin(own.path, selection.path) &&
    (selection.id ?? own.id) === own.id &&
    event.name.startsWith(selection.name ?? "")
  );
}

export function readSelection({
  lane,
  at = "",
  dur,
  kind,
  event,
  span,
}: Settings): Selection | undefined {
  const time = parseTime(at, 0n);
  const length = Number(dur ?? 0);
  if (time === undefined || !Number.isInteger(length) || length < 0) {
    return undefined;
  }
  const path = readPaths(lane)[0] ?? [];
  return {
    path,
    at: time,
    dur: length,
    kind: KINDS.find((each) => each === kind),
    name: event,
    id: span,
  };
}

/** With undefined, the settings that clear it. */
export function selectionSettings(selection: Selection | undefined): Settings {
  return {
    lane: selection?.path.length ? keyOf(selection.path) : undefined,
    at: selection && writeTime(selection.at),
    dur: selection?.dur ? String(selection.dur) : undefined,
    kind: selection?.kind,
    event: selection?.name?.slice(0, NAME_LENGTH_MAX).replace(/[\ud800-\udbff]$/, ""),
    span: selection?.id,
    type: undefined,
    focus: undefined,
  };
}

/** A view of it, with some of what came before and after. */
export function surroundingsOf(selection: Selection): Range {
  const around = { from: shift(selection.at, -5 * MS), to: shift(selection.at, 5 * MS) };
  return selection.dur > 0 ? widen(rangeOf(selection), Math.max(0.5, 50 / selection.dur)) : around;
}

/** The filter becomes the whole process: the old one may hide what explains the event. */
export function inTimeline(selection: Selection): Place {
  const [host = null, service = null, pid = null] = selection.path;
  const process = pid === null ? service && term("service", service) : term("pid", pid);
  return elsewhere("timeline", {
    q: allOf(host === null ? "" : term("host", host), typeof process === "string" ? process : ""),
    ...rangeSettings(surroundingsOf(selection)),
    ...selectionSettings(selection),
  });
}

// One line of a lane, as `/timeline` gives it but an object for each item.
import type { Kind, Timeline, TrackColumns, TrackKind } from "../api/types";
import { shift } from "../base/time";
import type { Path, Selection } from "../state/selection";

/** One event, or if `count` is more, the one that stands for those of its pixel. */
export interface Item {
  /** Nanoseconds from the track's origin. */
  at: number;
  dur: number;
  count: number;
  name: string;
  depth: number;
  isUnfinished: boolean;
  lost?: number;
  min?: number;
  max?: number;
  last?: number;
}

export interface Track {
  kind: TrackKind;
  title?: string;
  unit?: string;
  origin: bigint;
  /** Nanoseconds that one summary covers. */
  pixel: number;
  /** How many levels of spans it has room for. */
  levels: number;
  items: Item[];
}

export function readTrack(columns: TrackColumns, answer: Timeline, origin: bigint): Track {
  const { kind, title, unit } = columns;
  const unfinished = new Set(columns.unfinished);
  const items = columns.at.map((at, i) => ({
    at,
    dur: columns.dur?.[i] ?? 0,
    count: columns.count[i] ?? 1,
    name: title ?? answer.names[columns.name?.[i] ?? -1] ?? "",
    depth: columns.depth?.[i] ?? 0,
    isUnfinished: kind === "unfinished" || unfinished.has(i),
    lost: columns.lost?.[i],
    min: columns.min?.[i] ?? undefined,
    max: columns.max?.[i] ?? undefined,
    last: columns.last?.[i] ?? undefined,
  }));
  const levels = items.reduce((most, item) => Math.max(most, item.depth + 1), 1);
  return { kind, title, unit, origin, pixel: answer.pixel, levels, items };
}

/** From where to where it is drawn. A summary fills its pixel. */
export function stretchOf(track: Track, item: Item): [start: number, end: number] {
  if (item.count === 1 && track.kind !== "activity") {
    return [item.at, item.at + item.dur];
  }
  const start = Math.floor(Math.max(item.at, 0) / track.pixel) * track.pixel;
  const reach = item.dur >= track.pixel ? item.at + item.dur : 0;
  return [start, Math.max(start + track.pixel, reach)];
}

const EVENT_KINDS: Record<TrackKind, Kind | undefined> = {
  span: "span",
  async: "span",
  unfinished: "span",
  wait: "sample",
  sample: "sample",
  mark: "mark",
  counter: "counter",
  loss: "loss",
  activity: undefined,
  other: undefined,
};

/** Its event, or where the track does not name one, its stretch of time. */
export function selectItem(path: Path, track: Track, item: Item): Selection {
  const kind = EVENT_KINDS[track.kind];
  if (kind === undefined) {
    const [start, end] = stretchOf(track, item);
    return { path, at: shift(track.origin, start), dur: Math.max(end - start, 1) };
  }
  return { path, at: shift(track.origin, item.at), dur: item.dur, kind, name: item.name };
}

export function findSelected(track: Track, selection: Selection): Item | undefined {
  if (selection.kind === undefined || selection.kind !== EVENT_KINDS[track.kind]) {
    return undefined;
  }
  const at = Number(selection.at - track.origin);
  return track.items.find(
    (item) =>
      item.at === at && item.dur === selection.dur && item.name.startsWith(selection.name ?? ""),
  );
}

// Where each track lies on the screen, and what is at a point.
import type { TrackKind } from "../api/types";
import { best } from "../base/numbers";
import { lengthOf, type Range } from "../base/time";
import { isWithin, THREAD, type Selection } from "../state/selection";
import { flatten, type Branch } from "./outline";
import { findSelected, stretchOf, type Item, type Track } from "./tracks";

export const LEVEL_PX = 18;
export const PADDING_PX = 2;
const GROUP_PX = 26;
const COUNTER_PX = 34;
/** A click this near to an item hits it. */
const REACH_PX = 4;

/** A host's or a process's tracks share one row. A thread has a row for each. */
export interface Row {
  branch: Branch;
  tracks: Track[];
  isFirst: boolean;
  top: number;
  height: number;
}

export function isGroup({ branch }: Row): boolean {
  return branch.path.length < THREAD;
}

function heightOf({ kind, levels }: Track): number {
  return kind === "counter" ? COUNTER_PX : levels * LEVEL_PX + 2 * PADDING_PX;
}

export function layOutRows(hosts: Branch[]): Row[] {
  const rows: Row[] = [];
  let top = 0;
  const add = (branch: Branch, tracks: Track[], isFirst: boolean, height: number): void => {
    rows.push({ branch, tracks, isFirst, top, height });
    top += height;
  };
  for (const branch of flatten(hosts)) {
    if (branch.path.length < THREAD) {
      // While it is open, its losses and unfinished spans are in the lanes below.
      const own = branch.tracks.filter(({ kind }) => !branch.isOpen || kind === "activity");
      add(branch, own, true, GROUP_PX);
    } else {
      branch.tracks.forEach((track, i) => add(branch, [track], i === 0, heightOf(track)));
    }
  }
  return rows;
}

export function rowsBetween(rows: Row[], top: number, bottom: number): Row[] {
  return rows.filter((row) => row.top + row.height > top && row.top < bottom);
}

/** The range that is in view, and the pixels that it has. */
export interface Viewport {
  range: Range;
  width: number;
}

/** Turns nanoseconds from `origin` into pixels. */
export function scaleOf({ range, width }: Viewport, origin: bigint): (at: number) => number {
  const offset = Number(origin - range.from);
  const perNs = width / lengthOf(range);
  return (at) => (offset + at) * perNs;
}

export interface Hit {
  row: Row;
  track: Track;
  item: Item;
}

/** The item at that level of the row that is nearest to x, and how far it is. */
function nearestIn(row: Row, level: number, x: number, viewport: Viewport): [Hit, number][] {
  return row.tracks.flatMap((track): [Hit, number][] => {
    const xOf = scaleOf(viewport, track.origin);
    const distanceOf = (item: Item): number => {
      const [start, end] = stretchOf(track, item);
      const isOutside = xOf(end) < 0 || xOf(start) > viewport.width;
      return item.depth !== level || isOutside
        ? Infinity
        : Math.max(xOf(start) - x, x - xOf(end), 0);
    };
    // A counter's reading holds until the next.
    const held =
      track.kind === "counter" ? track.items.findLast(({ at }) => xOf(at) <= x + 1) : undefined;
    const item = held ?? best(track.items, distanceOf);
    return item === undefined ? [] : [[{ row, track, item }, held ? 0 : distanceOf(item)]];
  });
}

/** What stands out is drawn over the rest, so it is hit first. */
const ON_TOP: TrackKind[] = ["loss", "unfinished"];

export function hitAt(rows: Row[], x: number, y: number, viewport: Viewport): Hit | undefined {
  const [row] = rowsBetween(rows, y, y + 0.01);
  if (row === undefined) {
    return undefined;
  }
  const levels = row.tracks[0]?.levels ?? 1;
  const level = Math.min(Math.floor(Math.max(y - row.top - PADDING_PX, 0) / LEVEL_PX), levels - 1);
  const near = nearestIn(row, level, x, viewport).filter(([, distance]) => distance <= REACH_PX);
  return (near.find(([{ track }]) => ON_TOP.includes(track.kind)) ?? near[0])?.[0];
}

export function rowsOfSelection(rows: Row[], { path }: Selection): Row[] {
  return rows.filter(({ branch }) => isWithin(branch.path, path));
}

export function hitOfSelection(rows: Row[], selection: Selection): Hit | undefined {
  const own = rowsOfSelection(rows, selection).filter(
    ({ branch }) => branch.path.length === selection.path.length,
  );
  for (const row of own) {
    for (const track of row.tracks) {
      const item = findSelected(track, selection);
      if (item !== undefined) {
        return { row, track, item };
      }
    }
  }
  return undefined;
}

export function stepAlong({ row, track, item }: Hit, direction: 1 | -1): Hit | undefined {
  const level = track.items.filter(({ depth }) => depth === item.depth);
  const next = level[level.indexOf(item) + direction];
  return next && { row, track, item: next };
}

/** The nearest item in the next level up or down that has any. Without `from`, the first. */
export function stepAcross(
  rows: Row[],
  from: Hit | undefined,
  direction: 1 | -1,
  viewport: Viewport,
): Hit | undefined {
  const lines = rows
    .filter((row) => !isGroup(row) || row === from?.row)
    .flatMap((row) =>
      Array.from({ length: row.tracks[0]?.levels ?? 0 }, (_, level) => ({ row, level })),
    );
  if (direction < 0) {
    lines.reverse();
  }
  const start = lines.findIndex(({ row, level }) => row === from?.row && level === from.item.depth);
  const x = from ? scaleOf(viewport, from.track.origin)(from.item.at + from.item.dur / 2) : 0;
  for (const { row, level } of lines.slice(start + 1)) {
    const [nearest] = nearestIn(row, level, x, viewport);
    if (nearest !== undefined) {
      return nearest[0];
    }
  }
  return undefined;
}

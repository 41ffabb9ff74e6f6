// The tree of hosts, processes and threads. Only what is open is fetched, a level at a time.
import { get } from "../api/client";
import type { Caveats, Timeline, TimelineLane } from "../api/types";
import { allOf, anyOf } from "../base/filter-text";
import { clamp, sum } from "../base/numbers";
import type { Range } from "../base/time";
import { filterOfPath, HOST, isWithin, keyOf, pathOf, PROCESS, THREAD } from "../state/selection";
import type { Path } from "../state/selection";

import { readTrack, type Track } from "./tracks";

/** Of one level. Many lanes get wider summaries, so that there are about so many items in all. */
const LANES_MAX = 1000;
const ITEMS_MAX = 100_000;
/** Hosts and processes open by themselves until they show so many threads. */
const UNASKED_LANES_MAX = 48;
/** Keeps the filter for the open lanes within the server's limits. */
const OPEN_MAX = 100;
const OPEN_FILTER_BYTES_MAX = 8000;
/** Among more siblings than this, empty lanes are not kept. */
const KEPT_LANES_MAX = 100;

export interface Branch {
  path: Path;
  lane: Omit<TimelineLane, "tracks">;
  tracks: Track[];
  isOpen: boolean;
  children: Branch[];
}

export interface Outline extends Caveats {
  q: string;
  range: Range;
  hosts: Branch[];
  events: number;
  /** Lanes that the server left out. */
  more: number;
}

export interface Request {
  q: string;
  range: Range;
  width: number;
  /** About how many hosts there will be. */
  hosts: number;
  opened: Path[];
  closed: Path[];
  /** The lanes above it open. */
  selected: Path;
  /** Whether each lane was open before, by its key. Zooming must not open or close any. */
  wasOpen: Map<string, boolean>;
}

function chooseOpen(branches: Branch[], request: Request): void {
  const [opened, closed] = [request.opened, request.closed].map(
    (paths) => new Set(paths.map(keyOf)),
  );
  const isAsked = ({ path }: Branch): boolean =>
    opened?.has(keyOf(path)) === true ||
    (request.selected.length > path.length && isWithin(request.selected, path));
  let count = 0;
  let lanes = 0;
  let bytes = 0;
  for (const branch of [
    ...branches.filter(isAsked),
    ...branches.filter((each) => !isAsked(each)),
  ]) {
    const key = keyOf(branch.path);
    const filter = filterOfPath(branch.path);
    const size = branch.lane.threads ?? 1;
    const hasRoom = lanes === 0 || lanes + size <= UNASKED_LANES_MAX;
    const isWanted = isAsked(branch) || (request.wasOpen.get(key) ?? hasRoom);
    const filterBytes = isWanted ? new Blob([filter]).size : 0;
    const fits = count < OPEN_MAX && bytes + filterBytes <= OPEN_FILTER_BYTES_MAX;
    branch.isOpen = isWanted && fits && closed?.has(key) !== true;
    if (branch.isOpen) {
      count++;
      lanes += size;
      bytes += filterBytes;
    }
  }
}

/** A host stands for its processes if all are open, which the server finds sooner. */
function filterOfOpen(hosts: Branch[]): string {
  const paths = hosts
    .filter(({ isOpen }) => isOpen)
    .flatMap(({ path, lane, children }) => {
      const open = children.filter(({ isOpen }) => isOpen);
      return children.length === 0 || open.length === lane.processes
        ? [path]
        : open.map((each) => each.path);
    });
  return anyOf(paths.map(filterOfPath));
}

const LEVEL_NAMES = { [HOST]: "host", [PROCESS]: "process", [THREAD]: "thread" };

interface Level {
  branches: Branch[];
  answer: Timeline;
}

/** `lanes` is about how many there will be. */
async function loadLevel(
  level: keyof typeof LEVEL_NAMES,
  q: string,
  lanes: number,
  request: Request,
  signal: AbortSignal,
): Promise<Level> {
  const { range, selected } = request;
  const width = Math.min(request.width, Math.ceil(ITEMS_MAX / clamp(lanes, 1, LANES_MAX)));
  const ask = async (filter: string): Promise<Level> => {
    const params = { q: filter, ...range, width, by: LEVEL_NAMES[level], limit: LANES_MAX };
    const answer = await get<Timeline>("timeline", params, signal);
    const branches = answer.lanes.map(({ tracks, ...lane }) => ({
      path: pathOf(lane, level),
      lane,
      tracks: tracks.map((columns) => readTrack(columns, answer, range.from)),
      isOpen: false,
      children: [],
    }));
    return { branches, answer };
  };
  const { branches, answer } = await ask(q);
  const isSelected = ({ path }: Branch): boolean => isWithin(selected, path);
  // The selected lane may be one of the quiet ones that were left out.
  if (answer.more !== undefined && selected.length >= level && !branches.some(isSelected)) {
    const own = await ask(allOf(q, filterOfPath(selected.slice(0, level))));
    const found = own.branches.filter(isSelected);
    branches.push(...found);
    answer.more -= found.length;
  }
  return { branches, answer };
}

/** A lane for what has no thread or no process, such as counters. It goes under the others. */
function isLeftover({ path }: Branch): boolean {
  return path.at(-1) === null;
}

export async function loadOutline(request: Request, signal: AbortSignal): Promise<Outline> {
  const { q, range } = request;
  const top = await loadLevel(HOST, q, request.hosts, request, signal);
  const { events, lost, warnings, more = 0 } = top.answer;
  const outline = { q, range, hosts: top.branches, events, lost, warnings, more };
  let parents = top.branches;
  for (const level of [PROCESS, THREAD] as const) {
    chooseOpen(parents, request);
    const open = parents.filter(({ isOpen }) => isOpen);
    if (open.length === 0) {
      break;
    }
    const lanes = sum(open, ({ lane }) => lane.processes ?? lane.threads ?? 1);
    const { branches, answer } = await loadLevel(
      level,
      allOf(q, filterOfOpen(outline.hosts)),
      lanes,
      request,
      signal,
    );
    for (const parent of open) {
      parent.children = branches
        .filter(({ path }) => isWithin(path, parent.path))
        .sort((a, b) => Number(isLeftover(a)) - Number(isLeftover(b)));
    }
    outline.more += answer.more ?? 0;
    parents = branches;
  }
  return outline;
}

export function flatten(branches: Branch[]): Branch[] {
  return branches.flatMap((branch) => [branch, ...flatten(branch.children)]);
}

/** `fresh`, and in their old places, the items of `old` that it lacks. */
function mergeInOrder<T>(
  old: T[],
  fresh: T[],
  keyOfItem: (item: T) => string,
  merge: (before: T, now: T | undefined) => T,
): T[] {
  const before = new Map(old.map((item) => [keyOfItem(item), item]));
  const merged = fresh.map((item) => {
    const earlier = before.get(keyOfItem(item));
    return earlier === undefined ? item : merge(earlier, item);
  });
  const keys = fresh.map(keyOfItem);
  let place = 0;
  for (const [key, item] of before) {
    if (!keys.includes(key)) {
      keys.splice(place, 0, key);
      merged.splice(place, 0, merge(item, undefined));
    }
    place = keys.indexOf(key) + 1;
  }
  return merged;
}

function keepTracks(old: Track[], fresh: Track[]): Track[] {
  return mergeInOrder(
    old,
    fresh,
    ({ kind, title = "" }) => `${kind} ${title}`,
    (before, now) => ({
      ...(now ?? { ...before, items: [] }),
      levels: Math.max(before.levels, now?.levels ?? 1),
    }),
  );
}

/** Lanes and tracks that a zoom has emptied stay, so that the others do not jump. */
export function keepLanes(old: Branch[], fresh: Branch[], request: Request): Branch[] {
  if (old.length > KEPT_LANES_MAX) {
    return fresh;
  }
  const has = (paths: Path[], path: Path): boolean => paths.map(keyOf).includes(keyOf(path));
  return mergeInOrder(
    old,
    fresh,
    ({ path }) => keyOf(path),
    (before, now) => {
      const { path } = before;
      const isOpen =
        now?.isOpen ?? (has(request.opened, path) || (before.isOpen && !has(request.closed, path)));
      return {
        ...(now ?? { ...before, lane: { ...before.lane, events: 0 } }),
        isOpen,
        tracks: keepTracks(before.tracks, now?.tracks ?? []),
        children: isOpen ? keepLanes(before.children, now?.children ?? [], request) : [],
      };
    },
  );
}

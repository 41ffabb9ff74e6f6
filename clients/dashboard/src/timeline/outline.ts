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
  /** The keys of lanes. */
  opened: string[];
  closed: string[];
  /** The lanes above it open. */
  selected: Path;
  /** Whether each lane opens unasked, by its key. It is kept, so that zooming changes none. */
  unasked: Map<string, boolean>;
}

/** Of the hosts, or of one host's processes. What the URL says has no part in it. */
function chooseUnasked(siblings: Branch[], { selected, unasked }: Request): void {
  let threads = 0;
  for (const { path, lane } of siblings) {
    const size = lane.threads ?? 1;
    const hasRoom = threads === 0 || threads + size <= UNASKED_LANES_MAX;
    const opens = unasked.get(keyOf(path)) ?? hasRoom;
    unasked.set(keyOf(path), opens || (selected.length > path.length && isWithin(selected, path)));
    threads += opens ? size : 0;
  }
}

function isWanted(path: Path, { opened, closed, unasked }: Request): boolean {
  const key = keyOf(path);
  return !closed.includes(key) && (opened.includes(key) || unasked.get(key) === true);
}

/** Opens the wanted ones, as far as a filter can name them. */
function openWanted(branches: Branch[], request: Request): Branch[] {
  let bytes = 0;
  const wanted = branches.filter(({ path }) => isWanted(path, request)).slice(0, OPEN_MAX);
  for (const branch of wanted) {
    bytes += new Blob([filterOfPath(branch.path)]).size;
    branch.isOpen = bytes <= OPEN_FILTER_BYTES_MAX;
  }
  return wanted.filter(({ isOpen }) => isOpen);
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
  chooseUnasked(parents, request);
  for (const level of [PROCESS, THREAD] as const) {
    const open = openWanted(parents, request);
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
      if (level === PROCESS) {
        chooseUnasked(parent.children, request);
      }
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
  return mergeInOrder(
    old,
    fresh,
    ({ path }) => keyOf(path),
    (before, now) => {
      const isOpen = now?.isOpen ?? isWanted(before.path, request);
      return {
        ...(now ?? { ...before, lane: { ...before.lane, events: 0 } }),
        isOpen,
        tracks: keepTracks(before.tracks, now?.tracks ?? []),
        children: isOpen ? keepLanes(before.children, now?.children ?? [], request) : [],
      };
    },
  );
}

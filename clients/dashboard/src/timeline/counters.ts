// A counter's reading holds until the next, so a short range also needs the last one before it.
import { get } from "../api/client";
import type { Timeline } from "../api/types";
import { allOf, anyOf } from "../base/filter-text";
import { lengthOf, MINUTE, shift } from "../base/time";
import { filterOfPath, isWithin, pathOf, PROCESS, THREAD, type Path } from "../state/selection";
import { flatten, type Branch, type Outline } from "./outline";
import { readTrack, type Track } from "./tracks";

/** How long a reading is taken to hold when no other follows. */
export const HOLD = 2 * MINUTE;

/** In a range this long, a held reading would fill too little to matter. */
const LONG = 50 * HOLD;

/** Adds the lane if the range had nothing for it. */
function laneOf(process: Branch, path: Path): Branch {
  const known = process.children.find((each) => isWithin(each.path, path));
  const lane = known ?? { path, lane: { events: 0 }, tracks: [], isOpen: false, children: [] };
  if (known === undefined) {
    process.children.push(lane);
  }
  return lane;
}

/** Counters stay in the order of their names, whichever of them the range has. */
function putInFront(lane: Branch, earlier: Track): void {
  const isCounter = ({ kind }: Track): boolean => kind === "counter";
  const own = lane.tracks.find((track) => isCounter(track) && track.title === earlier.title);
  if (own !== undefined) {
    // One that was only kept from an earlier range still has that range's origin.
    own.origin = earlier.origin;
    own.items.unshift(...earlier.items);
  }
  const counters = [...lane.tracks.filter(isCounter), ...(own ? [] : [earlier])];
  counters.sort((a, b) => ((a.title ?? "") < (b.title ?? "") ? -1 : 1));
  lane.tracks = [...lane.tracks.filter((track) => !isCounter(track)), ...counters];
}

/** For the open processes. A long range can do without. */
export async function addEarlierReadings(
  { q, range, hosts }: Outline,
  signal: AbortSignal,
): Promise<void> {
  const open = flatten(hosts).filter(({ path, isOpen }) => isOpen && path.length === PROCESS);
  if (open.length === 0 || lengthOf(range) >= LONG) {
    return;
  }
  const from = shift(range.from, -HOLD);
  const ofOpen = allOf(q, anyOf(open.map(({ path }) => filterOfPath(path))), "kind=counter");
  const answer = await get<Timeline>(
    "timeline",
    { q: ofOpen, from, to: range.from, width: 1 },
    signal,
  );
  for (const { tracks, ...lane } of answer.lanes) {
    const path = pathOf(lane, THREAD);
    const process = open.find((each) => isWithin(path, each.path));
    for (const columns of tracks) {
      const at = columns.at.map((each) => each - Number(range.from - from));
      const last = { ...columns, at, count: [1], min: columns.last, max: columns.last };
      if (process !== undefined && columns.kind === "counter") {
        putInFront(laneOf(process, path), readTrack(last, answer, range.from));
      }
    }
  }
}

import { useRef } from "preact/hooks";
import { clamp } from "../base/numbers";
import { useStore } from "../base/store";
import { change, place } from "../state/place";
import { refreshMsOf, useScope } from "../state/scope";
import { keyOf, readPaths, type Path } from "../state/selection";
import { useQuery, type Answer } from "../state/use-query";
import { addEarlierReadings } from "./counters";
import { keepLanes, loadOutline, type Branch, type Outline } from "./outline";

/** A summary is this many pixels of the screen wide. */
const SUMMARY_PX = 3;
/** While the view moves, what it has is stretched, and fetched anew this often. */
const MOVING_MS = 250;
const REMEMBERED_MAX = 20_000;

export function toggleBranch({ path, isOpen }: Branch): void {
  const { open, closed } = place.value.settings;
  const update = (list: string | undefined, hasIt: boolean): string => {
    const others = readPaths(list)
      .map(keyOf)
      .filter((key) => key !== keyOf(path));
    return [...others, ...(hasIt ? [keyOf(path)] : [])].join();
  };
  change({ open: update(open, !isOpen), closed: update(closed, isOpen) });
}

/** It is fetched again when `version` changes, and not at all while that is undefined. */
export function useOutline(
  widthPx: number,
  selected: Path,
  knownHosts: number,
  version: unknown,
): Answer<Outline> {
  const scope = useScope();
  const { open, closed } = useStore(place).settings;
  const width = clamp(Math.round(widthPx / SUMMARY_PX / 20) * 20, 20, 2000);
  const key = JSON.stringify([scope.key, width, open, closed, version]);
  const last = useRef<Outline>();
  const unasked = useRef(new Map<string, boolean>());
  return useQuery({
    key: widthPx > 0 && version !== undefined ? key : undefined,
    throttleMs: MOVING_MS,
    load: async (signal) => {
      const before = last.current?.q === scope.q ? last.current.hosts : [];
      // Live, programs come and go without end.
      if (before.length === 0 || unasked.current.size > REMEMBERED_MAX) {
        unasked.current = new Map();
      }
      const request = {
        q: scope.q,
        range: scope.range(),
        width,
        hosts: before.length || knownHosts,
        opened: readPaths(open).map(keyOf),
        closed: readPaths(closed).map(keyOf),
        selected,
        unasked: unasked.current,
      };
      const outline = await loadOutline(request, signal);
      // Live, the lanes of programs that have ended would pile up.
      outline.hosts = keepLanes(scope.isLive ? [] : before, outline.hosts, request);
      await addEarlierReadings(outline, signal);
      last.current = outline;
      return outline;
    },
    refreshMs: () => refreshMsOf(scope.range()),
  });
}

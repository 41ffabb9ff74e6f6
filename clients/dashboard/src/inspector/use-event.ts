import { get } from "../api/client";
import type { Page, TraceEvent } from "../api/types";
import { allOf, term } from "../base/filter-text";
import { filterOfPath, isSelected, selectionSettings, type Selection } from "../state/selection";
import { useQuery, type Answer } from "../state/use-query";

/** Events of one lane that share a nanosecond are few, except in imports with coarse times. */
const CANDIDATES = 1000;

/** Fetches the selected event whole. Null if the store no longer has it. */
export function useEvent(selection: Selection | undefined): Answer<TraceEvent | null> {
  return useQuery({
    key: selection?.kind && JSON.stringify(selectionSettings(selection)),
    load: async (signal) => {
      if (selection?.kind === undefined) {
        return null;
      }
      const { path, kind, at, dur, name, id = "" } = selection;
      const ofId = /^[0-9a-f]{16}$/.test(id) ? term("id", id) : "";
      const q = allOf(filterOfPath(path), term("kind", kind), ofId, dur > 0 ? `dur=${dur}ns` : "");
      const params = { q, from: at, to: at + 1n, limit: CANDIDATES, sort: "time", frames: true };
      const { events } = await get<Page>("events", params, signal);
      const alike = events.filter((event) => isSelected(event, selection));
      return alike.find((event) => event.name === name) ?? alike[0] ?? null;
    },
  });
}

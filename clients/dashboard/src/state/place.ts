// All that says what is shown lives in the URL's fragment, as in `#/timeline?q=...&from=5m`.
import { Store } from "../base/store";

export const VIEWS = ["live", "timeline", "latency", "profiles", "fleet", "trace"] as const;
export type View = (typeof VIEWS)[number];

export type Settings = Record<string, string | undefined>;

export interface Place {
  view: View;
  settings: Settings;
}

/** A pause this long ends a zoom or a run of typing, which Back then undoes as one. */
const GESTURE_MS = 1000;
/** Browsers refuse to have their history rewritten on every frame. */
const WRITE_DELAY_MS = 200;

function readUrl(): Place {
  const [, name, query] = /^#?\/?(\w*)\??(.*)$/s.exec(location.hash) ?? [];
  const view = VIEWS.find((known) => known === name) ?? "live";
  return { view, settings: Object.fromEntries(new URLSearchParams(query)) };
}

export const place = new Store(readUrl());

export function hrefOf({ view, settings }: Place): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(settings)) {
    if (value !== undefined && value !== "") {
      query.set(name, value);
    }
  }
  const text = query.toString().replaceAll("%3A", ":");
  return `#/${view}${text === "" ? "" : "?"}${text}`;
}

/** This view, with some settings changed. */
function here(changes: Settings): Place {
  return { view: place.value.view, settings: { ...place.value.settings, ...changes } };
}

/** Another view, with the filter and the range that all views share. */
export function elsewhere(view: View, settings: Settings = {}): Place {
  const { q, from, to } = place.value.settings;
  return { view, settings: { q, from, to, ...settings } };
}

const lastSettings = new Map<View, Settings>();
place.subscribe(() => lastSettings.set(place.value.view, place.value.settings));
lastSettings.set(place.value.view, place.value.settings);

/** Another view as it was left, unless the filter or the range has changed since. */
export function backIn(view: View): Place {
  const last = view === place.value.view ? undefined : lastSettings.get(view);
  const fresh = elsewhere(view);
  const fits = Object.entries(fresh.settings).every(
    ([name, value]) => (last?.[name] ?? "") === (value ?? ""),
  );
  return last !== undefined && fits ? { view, settings: last } : fresh;
}

let writeTimer: number | undefined;
let adjustedAt = -Infinity;

function writeUrl(): void {
  clearTimeout(writeTimer);
  writeTimer = undefined;
  history.replaceState(null, "", hrefOf(place.value));
}

/** Makes a new entry in the history. */
export function go(next: Place): void {
  if (writeTimer !== undefined) {
    writeUrl();
  }
  adjustedAt = -Infinity;
  if (hrefOf(next) !== hrefOf(place.value)) {
    history.pushState(null, "", hrefOf(next));
    place.set(next);
  }
}

export function change(changes: Settings): void {
  go(here(changes));
}

/** Rewrites the current entry. */
export function amend(changes: Settings): void {
  place.set(here(changes));
  writeTimer ??= setTimeout(writeUrl, WRITE_DELAY_MS);
}

/** For one of many quick changes. */
export function adjust(changes: Settings): void {
  if (performance.now() - adjustedAt > GESTURE_MS) {
    change(changes);
  } else {
    amend(changes);
  }
  adjustedAt = performance.now();
}

addEventListener("popstate", () => {
  clearTimeout(writeTimer);
  writeTimer = undefined;
  adjustedAt = -Infinity;
  place.set(readUrl());
});

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { theme, themeChoice } from "../base/colors";
import { useShortcuts } from "../base/hooks";
import { useStore } from "../base/store";
import { lengthOf, panned, roundStep, widen, writeLength } from "../base/time";
import { backIn, change, go, hrefOf, place, type View } from "../state/place";
import { rangeSettings, toggleLive, useScope } from "../state/scope";
import { may, session, signOut } from "../state/session";
import { IconButton } from "../widgets/icon";
import { Problem } from "../widgets/notices";
import { Downloads } from "./downloads";
import { FilterBox } from "../widgets/filter-box";
import { ImportButton } from "./imports";
import { KeysHelp } from "./keys-help";
import { RangePicker } from "../widgets/range-picker";

export const TITLES: Record<View, string> = {
  live: "Live",
  timeline: "Timeline",
  latency: "Latency",
  profiles: "Profiles",
  fleet: "Fleet",
  trace: "Trace",
};

const TABS: View[] = ["live", "timeline", "latency", "profiles", "fleet"];

export function Brand(): VNode {
  return (
    <span class="brand">
      <img src="assets/icon.svg" alt="" width={22} height={22} />
      Tailrace
    </span>
  );
}

function ThemeButton(): VNode {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  const flip = (): void => {
    themeChoice.set("system");
    // A choice that agrees with the system goes on following it.
    if (theme.value !== other) {
      themeChoice.set(other);
    }
  };
  return <IconButton icon="theme" label={`Use the ${other} theme`} onClick={flip} />;
}

export function Header(): VNode {
  const current = useStore(place).view;
  const [error, setError] = useState<unknown>();
  useShortcuts(Object.fromEntries(TABS.map((view, i) => [i + 1, () => go(backIn(view))])));
  return (
    <header class="top">
      <Brand />
      <nav aria-label="Views">
        {TABS.map((view) => (
          <a
            key={view}
            href={hrefOf(backIn(view))}
            aria-current={view === current ? "page" : undefined}
          >
            {TITLES[view]}
          </a>
        ))}
      </nav>
      <span class="end" />
      <Problem error={error} />
      <ImportButton />
      <Downloads />
      <ThemeButton />
      <KeysHelp />
      {useStore(session)?.tokens && (
        <button onClick={() => void signOut().catch(setError)}>
          Sign out <span class="muted">{may("admin") ? "admin" : "read"}</span>
        </button>
      )}
    </header>
  );
}

/** The filter and the range that all views share. */
export function ScopeBar(): VNode {
  const { from, to } = useStore(place).settings;
  const scope = useScope();
  const move = (share: number): void => change(rangeSettings(panned(scope.range(), share)));
  const zoomOut = (): void =>
    change(
      scope.isLive
        ? { from: writeLength(roundStep(2 * lengthOf(scope.range()))) }
        : rangeSettings(widen(scope.range(), 0.5)),
    );
  useShortcuts({
    "/": () => document.getElementById("filter")?.focus(),
    l: () => toggleLive(scope),
  });
  return (
    <div class="scope" role="search">
      <FilterBox id="filter" label="Filter" value={scope.q} onApply={(q) => change({ q })} />
      <div class="joined">
        <IconButton icon="back" label="Earlier" onClick={() => move(-0.5)} />
        <RangePicker label="Time range" from={from} to={to} onChange={change} />
        <IconButton icon="forward" label="Later" onClick={() => move(0.5)} />
        <IconButton icon="minus" label="Widen the range" onClick={zoomOut} />
      </div>
      <button
        class="live-switch"
        aria-pressed={scope.isLive}
        title={scope.isLive ? "Hold the range still" : "Follow the present"}
        onClick={() => toggleLive(scope)}
      >
        Live
      </button>
    </div>
  );
}

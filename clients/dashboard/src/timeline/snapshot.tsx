// A timeline that was opened for a snapshot, from the Fleet view or a webhook's link.
import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { get } from "../api/client";
import type { Snapshot } from "../api/types";
import { formatNumberOf } from "../base/format";
import { useStore } from "../base/store";
import { readTime, shift } from "../base/time";
import { SnapshotCause, SnapshotState } from "../fleet/snapshots";
import { amend, change, place, type Settings } from "../state/place";
import { rangeSettings } from "../state/scope";
import { selectionOf, selectionSettings } from "../state/selection";
import { useQuery, type Answer } from "../state/use-query";
import { IconButton } from "../widgets/icon";
import { Notice, Problem } from "../widgets/notices";

function settingsOf({ from, to, where, hosts, event }: Snapshot): Settings {
  // A host whose clock is off has its events so much earlier or later.
  const offsets = hosts.map(({ clock_offset = 0 }) => clock_offset).sort((a, b) => a - b);
  const range = {
    from: shift(readTime(from), Math.min(offsets[0] ?? 0, 0)),
    to: shift(readTime(to), Math.max(offsets.at(-1) ?? 0, 0)),
  };
  return { q: where, ...rangeSettings(range), ...selectionSettings(event && selectionOf(event)) };
}

/** Moves the view to it, unless the URL has a range of its own. */
export function useSnapshot(): Answer<Snapshot> & { isPlacing: boolean } {
  const { snapshot: id, from } = useStore(place).settings;
  const answer: Answer<Snapshot> = useQuery({
    key: id,
    load: (signal) => get<Snapshot>(`snapshots/${encodeURIComponent(id ?? "")}`, {}, signal),
    refreshMs: () => (answer.data?.state === "complete" && !answer.isStale ? undefined : 1000),
  });
  const snapshot = answer.isStale ? undefined : answer.data;
  const isPlacing = id !== undefined && from === undefined && answer.error === undefined;
  useLayoutEffect(() => {
    if (isPlacing && snapshot !== undefined) {
      amend(settingsOf(snapshot));
    }
  }, [isPlacing, snapshot]);
  return { ...answer, data: snapshot, isPlacing };
}

export function SnapshotNotice({ answer }: { answer: Answer<Snapshot> }): VNode {
  const snapshot = answer.data;
  if (snapshot === undefined) {
    return <Problem error={answer.error} />;
  }
  return (
    <Notice tone="plain">
      <span class="line">
        <b>Snapshot</b>
        <SnapshotCause snapshot={snapshot} />
        <SnapshotState snapshot={snapshot} />
        <span class="muted">
          It brought {formatNumberOf(snapshot.events, "event")} from{" "}
          {formatNumberOf(snapshot.hosts.length, "host")}.
        </span>
        <button class="end" onClick={() => change(settingsOf(snapshot))}>
          Show all of it
        </button>
        <IconButton
          icon="close"
          label="Close the snapshot"
          onClick={() => change({ snapshot: undefined })}
        />
      </span>
    </Notice>
  );
}

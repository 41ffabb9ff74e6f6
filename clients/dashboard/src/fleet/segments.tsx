import type { VNode } from "preact";
import type { Segment } from "../api/types";
import { formatMoment } from "../base/clock-face";
import { formatBytes, formatCount, formatLength, formatNumberOf } from "../base/format";
import { useStore } from "../base/store";
import { readTime } from "../base/time";
import { storage } from "../state/storage";
import { Badge } from "../widgets/name";
import { Empty } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, numberColumn, textColumn } from "./listing";

function State({ state, sealed, damage }: Segment): VNode {
  return (
    <span class="line">
      <Badge
        tone={state === "missing" ? "bad" : state === "active" ? "good" : "plain"}
        text={sealed ? "sealed" : state}
      />
      {damage && <Badge tone="bad" text={`damaged, ${formatCount(damage.lost)} lost`} />}
    </span>
  );
}

function momentOf(time: string | undefined): string | undefined {
  return time && formatMoment(readTime(time));
}

const COLUMNS: Column<Segment>[] = [
  textColumn("Segment", ({ name }) => name, 240),
  { title: "State", cell: (segment) => <State {...segment} /> },
  textColumn("First event", (segment) => momentOf(segment.first_time), 170),
  textColumn("Last event", (segment) => momentOf(segment.last_time), 170),
  numberColumn("Events", ({ events }) => events, formatCount),
  numberColumn("Size", ({ bytes }) => bytes, formatBytes),
  numberColumn(
    "Each event",
    ({ bytes, events }) => (events ? bytes / events : undefined),
    formatBytes,
  ),
];

export function Segments(): VNode {
  const stored = useStore(storage);
  const reach = stored?.reach;
  return (
    <Listing
      label="Segments"
      answer={{ isStale: false }}
      rows={stored?.segments}
      columns={COLUMNS}
      keyOf={({ name }) => name}
      order="-Segment"
      empty={<Empty title="Nothing is stored yet" />}
      foot={
        reach &&
        `The server keeps up to ${formatBytes(reach.keep_size)}, for up to ${formatLength(reach.keep_for)}. ` +
          `So far it has removed ${formatNumberOf(reach.removed, "event")}.`
      }
    />
  );
}

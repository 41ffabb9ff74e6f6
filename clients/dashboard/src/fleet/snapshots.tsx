import type { VNode } from "preact";
import type { Snapshot } from "../api/types";
import { formatRange } from "../base/clock-face";
import { formatCount, isolated, printable } from "../base/format";
import { readTime } from "../base/time";
import { hrefOf } from "../state/place";
import { Badge, Name, type Tone } from "../widgets/name";
import { Empty } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, numberColumn, textColumn } from "./listing";
import { Field, Form, useListing } from "./parts";

const HOSTS_NAMED_MAX = 20;
const TONES: Record<Snapshot["state"], Tone> = {
  complete: "good",
  pending: "plain",
  partial: "warn",
};

export function SnapshotState({ snapshot }: { snapshot: Snapshot }): VNode {
  const { state, hosts, webhook } = snapshot;
  const lacking = hosts.filter((host) => host.state !== "complete");
  const title = lacking
    .slice(0, HOSTS_NAMED_MAX)
    .map((each) => `${isolated(each.host)}: ${each.state}`);
  const share = `, ${hosts.length - lacking.length} of ${hosts.length} hosts`;
  return (
    <span class="line">
      <Badge
        tone={TONES[state]}
        text={state + (lacking.length > 0 ? share : "")}
        title={title.join("\n")}
      />
      {webhook?.state === "failed" && (
        <Badge tone="bad" text="webhook failed" title={printable(webhook.error ?? "")} />
      )}
    </span>
  );
}

export function SnapshotCause({ snapshot }: { snapshot: Snapshot }): VNode {
  const { cause, trigger, event } = snapshot;
  return (
    <span class="line">
      {cause}
      {trigger !== undefined && <Name text={trigger} />}
      {event !== undefined && (
        <span class="muted line">
          on <Name text={event.name} />
        </span>
      )}
    </span>
  );
}

const COLUMNS: Column<Snapshot>[] = [
  {
    title: "Window",
    width: 240,
    sortBy: ({ to }) => to,
    cell: ({ id, from, to }) => (
      <a
        href={hrefOf({ view: "timeline", settings: { snapshot: id } })}
        title="Open it in the timeline"
      >
        {formatRange({ from: readTime(from), to: readTime(to) })}
      </a>
    ),
  },
  { title: "Cause", cell: (snapshot) => <SnapshotCause snapshot={snapshot} /> },
  textColumn("Where", ({ where }) => where ?? "everywhere", "16%"),
  { title: "State", cell: (snapshot) => <SnapshotState snapshot={snapshot} /> },
  numberColumn("Events", ({ events }) => events, formatCount, 90),
];

export function Snapshots(): VNode {
  const answer = useListing<{ snapshots: Snapshot[] }>("snapshots");
  const empty = (
    <Empty title="There are no snapshots">
      <p>A snapshot fetches the events that hosts keep in their flight rings.</p>
    </Empty>
  );
  return (
    <>
      <Listing
        label="Snapshots"
        answer={answer}
        rows={answer.data?.snapshots}
        columns={COLUMNS}
        keyOf={({ id }) => id}
        order="-Window"
        empty={empty}
      />
      <Form title="Take a snapshot" route="snapshots" verb="Take it now">
        <Field
          label="Where: a filter on host, service, pid and labels"
          name="where"
          placeholder="everywhere"
        />
        <Field label="How far back" name="before" placeholder="30s" />
      </Form>
    </>
  );
}

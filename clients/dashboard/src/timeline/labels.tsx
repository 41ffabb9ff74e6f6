// The names at the left of the rows.
import type { VNode } from "preact";
import type { Host, TrackKind } from "../api/types";
import { formatLength, formatNumberOf, withSign } from "../base/format";
import { MS } from "../base/time";
import { HOST, keyOf } from "../state/selection";
import { Icon } from "../widgets/icon";
import { Badge, Name } from "../widgets/name";
import { isGroup, type Row } from "./rows";
import { toggleBranch } from "./use-outline";

const TITLES: Partial<Record<TrackKind, string>> = {
  async: "async spans",
  mark: "marks",
  loss: "losses",
  other: "others",
};

/** Stored times are each host's own, so one whose clock is off is drawn early or late. */
function ClockBadge({ host }: { host?: Host }): VNode | null {
  const { clock_offset: offset = 0, clock_error: error = 0 } = host ?? {};
  if (Math.abs(offset) <= error + MS) {
    return null;
  }
  const title = `Its clock is ${offset > 0 ? "ahead of" : "behind"} the server's, and so are its events`;
  return <Badge tone="warn" text={withSign(offset, formatLength(offset))} title={title} />;
}

function GroupLabel({ row, hosts }: { row: Row; hosts?: Map<string, Host> }): VNode {
  const { path, lane, isOpen } = row.branch;
  const isHost = path.length === HOST;
  const size = isHost
    ? formatNumberOf(lane.processes ?? 0, "process", "processes")
    : formatNumberOf(lane.threads ?? 0, "lane");
  return (
    <button
      class={`label line ${isHost ? "host" : "process"}`}
      style={{ top: row.top, height: row.height }}
      aria-expanded={isOpen}
      title={`${size}, ${formatNumberOf(lane.events, "event")} in view`}
      onClick={() => toggleBranch(row.branch)}
    >
      <Icon name={isOpen ? "down" : "forward"} />
      <Name text={isHost ? (lane.host ?? "No host") : (lane.service ?? "No service")} />
      {isHost ? (
        <ClockBadge host={hosts?.get(lane.host ?? "")} />
      ) : (
        <span class="muted">{lane.pid}</span>
      )}
    </button>
  );
}

function TrackLabel({ row }: { row: Row }): VNode {
  const { tid, thread } = row.branch.lane;
  const [track] = row.tracks;
  const title = track && (track.title ?? TITLES[track.kind]);
  const hasThread = tid !== undefined || thread !== undefined;
  return (
    <div
      class={`label line track ${row.isFirst ? "first" : ""}`}
      style={{ top: row.top, height: row.height }}
    >
      {row.isFirst && hasThread && <Name text={thread ?? "thread"} />}
      {row.isFirst && tid !== undefined && <span class="muted">{tid}</span>}
      <span class="muted end line">
        {title === undefined ? !hasThread && "spans" : <Name text={title} />}
      </span>
    </div>
  );
}

export function Labels({ rows, hosts }: { rows: Row[]; hosts?: Map<string, Host> }): VNode {
  return (
    <>
      {rows.map((row) =>
        isGroup(row) ? (
          <GroupLabel key={keyOf(row.branch.path)} row={row} hosts={hosts} />
        ) : (
          <TrackLabel key={row.top} row={row} />
        ),
      )}
    </>
  );
}

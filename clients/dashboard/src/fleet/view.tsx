import type { ComponentChildren, VNode } from "preact";
import type { Host } from "../api/types";
import { formatRecent } from "../base/clock-face";
import { formatBytes, formatCompact, formatCount, formatLength } from "../base/format";
import { best, sum } from "../base/numbers";
import { useStore } from "../base/store";
import { readTime } from "../base/time";
import { change, place } from "../state/place";
import { storage } from "../state/storage";
import { Choices } from "../widgets/choices";
import { Name } from "../widgets/name";
import { Hosts } from "./hosts";
import { Losses } from "./losses";
import { useListing } from "./parts";
import { Processes } from "./processes";
import { Recordings } from "./recordings";
import { Segments } from "./segments";
import { Snapshots } from "./snapshots";
import { Triggers } from "./triggers";

const TABS = ["Hosts", "Processes", "Losses", "Recordings", "Triggers", "Snapshots", "Storage"].map(
  (face) => ({ face, value: face.toLowerCase() }),
);

function Tile(props: {
  title: string;
  figure?: string;
  isBad?: boolean;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="card tile">
      <h2>{props.title}</h2>
      <p class={`figure ${props.isBad ? "more" : ""}`}>{props.figure ?? "–"}</p>
      <p class="muted line">{props.children}</p>
    </div>
  );
}

function Tiles({ hosts }: { hosts?: Host[] }): VNode {
  const reach = useStore(storage)?.reach;
  const connected = hosts?.filter((host) => host.connected) ?? [];
  const away = (hosts?.length ?? 0) - connected.length;
  const latest = best(connected, ({ lag }) => (lag === undefined ? Infinity : -lag));
  const lost = sum(hosts ?? [], (host) => host.lost);
  return (
    <div class="tiles">
      <Tile title="Hosts connected" figure={hosts && formatCount(connected.length)}>
        {hosts && <span class={away > 0 ? "more" : undefined}>{formatCount(away)} away</span>}
      </Tile>
      <Tile title="Greatest lag" figure={latest && formatLength(latest.lag ?? 0)}>
        {latest && <Name text={latest.host} />}
      </Tile>
      <Tile title="Events lost" figure={hosts && formatCount(lost)} isBad={lost > 0}>
        by all hosts, ever
      </Tile>
      <Tile title="Events stored" figure={reach && formatCompact(reach.events)}>
        {reach?.since && `since ${formatRecent(readTime(reach.since))}`}
      </Tile>
      <Tile title="Storage" figure={reach && formatBytes(reach.bytes)}>
        {reach && (
          <>
            <meter aria-label="Storage used" value={reach.bytes / reach.keep_size} />
            of {formatBytes(reach.keep_size)}
          </>
        )}
      </Tile>
    </div>
  );
}

export function FleetView(): VNode {
  const wanted = useStore(place).settings.tab;
  const tab = TABS.find(({ value }) => value === wanted)?.value ?? "hosts";
  const hosts = useListing<{ hosts: Host[] }>("hosts");
  return (
    <div class="view">
      <Tiles hosts={hosts.data?.hosts} />
      <div class="toolbar">
        <Choices
          label="Tab"
          choices={TABS}
          chosen={tab}
          onChoose={(next) => change({ tab: next, sort: undefined })}
        />
      </div>
      <div class="columns">
        {tab === "hosts" && <Hosts hosts={hosts} />}
        {tab === "processes" && <Processes hosts={hosts.data?.hosts ?? []} />}
        {tab === "losses" && <Losses />}
        {tab === "recordings" && <Recordings />}
        {tab === "triggers" && <Triggers />}
        {tab === "snapshots" && <Snapshots />}
        {tab === "storage" && <Segments />}
      </div>
    </div>
  );
}

import type { VNode } from "preact";
import { urlOf } from "../api/client";
import { formatRange } from "../base/clock-face";
import { isolated } from "../base/format";
import { useStore } from "../base/store";
import { narrowedDownload, type Download } from "../state/download";
import { useScope } from "../state/scope";
import { Icon } from "../widgets/icon";
import { Name } from "../widgets/name";
import { Popover } from "../widgets/popover";

const EVENT_FORMATS = [
  { format: "chrome", title: "Chrome trace", note: "for Perfetto" },
  { format: "ndjson", title: "NDJSON", note: "every field" },
  { format: "csv", title: "CSV", note: "for spreadsheets" },
];
const PROFILE_FORMATS = [
  { format: "pprof", title: "pprof" },
  { format: "folded", title: "Folded stacks" },
];

function Menu({ download, onChoose }: { download: Download; onChoose: () => void }): VNode {
  const { title, q } = download;
  const range = download.range();
  const profile = { q, ...range, ...download.profile?.() };
  const type = isolated(String(download.profile?.().type ?? "cpu"), 24);
  const links = [
    ...EVENT_FORMATS.map((each) => ({
      ...each,
      href: urlOf("export", { q, ...range, format: each.format }),
    })),
    ...PROFILE_FORMATS.map((each) => ({
      ...each,
      note: `${type} samples`,
      href: urlOf("profile", { ...profile, format: each.format }),
    })),
  ];
  return (
    <div class="menu downloads">
      <div class="menu-head">
        <b>{title}</b>
        <p class="muted">{formatRange(range)}</p>
        <p class="muted">{q === "" ? "All events" : <Name text={q} />}</p>
      </div>
      {links.map((link) => (
        <a key={link.format} class="line" href={link.href} download onClick={onChoose}>
          {link.title}
          <span class="muted end name">{link.note}</span>
        </a>
      ))}
    </div>
  );
}

export function Downloads(): VNode {
  const { q, range } = useScope();
  const narrowed = useStore(narrowedDownload);
  const face = (
    <>
      <Icon name="download" />
      Download
    </>
  );
  return (
    <Popover label="Download" face={face}>
      {(close) => (
        <Menu
          download={narrowed?.() ?? { title: "This filter and range", q, range }}
          onChoose={close}
        />
      )}
    </Popover>
  );
}

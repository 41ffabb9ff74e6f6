// Files that are dropped onto the page, or chosen, are imported one after another.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf, upload } from "../api/client";
import type { Imported } from "../api/types";
import { formatCount, formatNumberOf, isolated, printable } from "../base/format";
import { Store, useStore } from "../base/store";
import { may } from "../state/session";
import { Icon, IconButton } from "../widgets/icon";
import { Notice } from "../widgets/notices";

interface Import {
  file: File;
  answer?: Imported;
  failure?: string;
}

const imports = new Store<Import[]>([]);
let queue = Promise.resolve();

function linkOf({ dashboard }: Imported): string | undefined {
  return dashboard?.slice(dashboard.indexOf("#"));
}

async function send(file: File): Promise<void> {
  const outcome: Import = { file };
  try {
    if (!may("ingest")) {
      throw new Error("importing needs an admin token");
    }
    outcome.answer = await upload<Imported>("import", file);
    location.hash = linkOf(outcome.answer) ?? location.hash;
  } catch (error) {
    outcome.failure = messageOf(error);
  }
  imports.set(imports.value.map((each) => (each.file === file ? outcome : each)));
}

function importFiles(files: FileList | null | undefined): void {
  const added = [...(files ?? [])];
  const underWay = imports.value.filter(({ answer, failure }) => !answer && !failure);
  imports.set([...underWay, ...added.map((file) => ({ file }))]);
  for (const file of added) {
    queue = queue.then(() => send(file));
  }
}

export function ImportButton(): VNode | null {
  const input = useRef<HTMLInputElement>(null);
  return may("ingest") ? (
    <>
      <button title="Or drop files onto the page" onClick={() => input.current?.click()}>
        <Icon name="upload" /> Import
      </button>
      <input
        ref={input}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          importFiles(currentTarget.files);
          currentTarget.value = "";
        }}
      />
    </>
  ) : null;
}

function describe({ events, skipped_by_cause = [], warnings = [] }: Imported): string {
  const skips = skipped_by_cause.map(
    ({ cause, count }) => `Skipped ${cause}: ${formatCount(count)}`,
  );
  const sentences = [
    `stored ${formatNumberOf(events, "event")}`,
    ...skips,
    ...warnings.map(messageOf),
  ];
  return `${sentences.join(". ")}.`;
}

function ImportNotice({ entry }: { entry: Import }): VNode {
  const { file, answer, failure } = entry;
  const name = isolated(file.name, 60);
  if (answer === undefined && failure === undefined) {
    return <Notice tone="plain">Importing {name}…</Notice>;
  }
  const link = answer && linkOf(answer);
  const isClean = answer?.skipped === 0 && answer.warnings === undefined;
  return (
    <Notice tone={answer === undefined ? "bad" : isClean ? "good" : "warn"}>
      <span role="status">
        {name}
        {answer ? `: ${describe(answer)} ` : ` was not imported. ${printable(failure ?? "")} `}
        {link !== undefined && <a href={link}>Show them</a>}
      </span>
      <IconButton
        icon="close"
        label="Dismiss"
        onClick={() => imports.set(imports.value.filter((each) => each !== entry))}
      />
    </Notice>
  );
}

/** Whether files are being dragged over the page. */
function useDrops(): boolean {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const onDrag = (event: DragEvent): void => {
      if (event.dataTransfer?.types.includes("Files") !== true) {
        return;
      }
      // Otherwise the browser would open the file in place of the page.
      event.preventDefault();
      setOver(
        event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget !== null),
      );
      if (event.type === "drop") {
        importFiles(event.dataTransfer.files);
      }
    };
    const ending = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, onDrag, { signal: ending.signal });
    }
    // A drag that is given up may end without a word, and none has these.
    addEventListener("pointermove", () => setOver(false), { signal: ending.signal });
    return () => ending.abort();
  }, []);
  return isOver;
}

export function Imports(): VNode {
  const isOver = useDrops();
  return (
    <div class="imports">
      {useStore(imports).map((entry, i) => (
        <ImportNotice key={i} entry={entry} />
      ))}
      {isOver && (
        <div class="drop-target">
          <p class="empty-title">Drop to import</p>
          <p>
            Chrome traces, pprof profiles, folded stacks, OTLP JSON, nettrace or NDJSON, gzipped or
            not
          </p>
        </div>
      )}
    </div>
  );
}

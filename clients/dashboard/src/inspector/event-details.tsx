import type { ComponentChildren, VNode } from "preact";
import type { Frame, Scalar, TraceEvent } from "../api/types";
import { formatExact } from "../base/clock-face";
import { allOf, keyField, term } from "../base/filter-text";
import { formatAmount, formatCount, formatLength, isolated } from "../base/format";
import { readTime } from "../base/time";
import { change, elsewhere, hrefOf, place } from "../state/place";
import { inTimeline, pathOf, PROCESS, selectionOf, selectionSettings } from "../state/selection";
import { IconButton } from "../widgets/icon";
import { Name, Text } from "../widgets/name";
import { Notice } from "../widgets/notices";

const ROWS_MAX = 500;

function Row(props: { label: string; children: ComponentChildren }): VNode {
  return (
    <>
      <dt>
        <Name text={props.label} />
      </dt>
      <dd>{props.children}</dd>
    </>
  );
}

function Field(props: { label: string; field?: string; value?: Scalar }): VNode | null {
  const { label, field = label, value } = props;
  if (value === undefined) {
    return null;
  }
  const narrow = (): void => change({ q: allOf(place.value.settings.q, term(field, value)) });
  return (
    <Row label={label}>
      <Text text={String(value)} />
      {place.value.view !== "trace" && (
        <IconButton icon="filter" label={`Filter by ${isolated(label, 40)}`} onClick={narrow} />
      )}
    </Row>
  );
}

function KeyFields(props: { source: "attrs" | "labels"; values?: Record<string, Scalar> }): VNode {
  const entries = Object.entries(props.values ?? {});
  return (
    <>
      {entries.slice(0, ROWS_MAX).map(([key, value]) => (
        <Field key={key} label={key} field={keyField(props.source, key)} value={value} />
      ))}
      {entries.length > ROWS_MAX && <Row label="…">{entries.length - ROWS_MAX} more</Row>}
    </>
  );
}

function Stack({ frames }: { frames: Frame[] }): VNode {
  const sourceOf = ({ file, line, module }: Frame): string | undefined =>
    (file === undefined ? module : `${file}${line ? `:${line}` : ""}`)?.split("/").at(-1);
  return (
    <>
      <h3>Stack, innermost first</h3>
      <ol class="stack" aria-label="Stack">
        {frames.slice(0, ROWS_MAX).map((frame, index) => (
          <li key={index} class="line">
            <Name text={frame.function || "[unknown]"} />
            <span class="muted end">{sourceOf(frame) && <Name text={sourceOf(frame)} />}</span>
          </li>
        ))}
        {frames.length > ROWS_MAX && <li class="muted">{frames.length - ROWS_MAX} more</li>}
      </ol>
    </>
  );
}

function Links({ event }: { event: TraceEvent }): VNode {
  const view = place.value.view;
  const selection = selectionOf(event);
  const holder = event.kind === "sample" ? event.attrs?.holder : undefined;
  const ofHolder = { path: [...pathOf(event, PROCESS), Number(holder)], at: selection.at };
  const trace = { id: event.trace, ...(event.kind === "span" && selectionSettings(selection)) };
  return (
    <p class="actions">
      {view !== "timeline" && (
        <a class="button" href={hrefOf(inTimeline(selection))}>
          Show in timeline
        </a>
      )}
      {view !== "trace" && event.trace !== undefined && (
        <a class="button" href={hrefOf(elsewhere("trace", trace))}>
          Show the trace
        </a>
      )}
      {typeof holder === "number" && (
        <a class="button" href={hrefOf(inTimeline({ ...ofHolder, dur: selection.dur }))}>
          What the holder did
        </a>
      )}
    </p>
  );
}

function Value({ value, unit }: TraceEvent): VNode | null {
  if (value === undefined) {
    return null;
  }
  const isScaled = typeof value !== "string" && (unit === "bytes" || unit === "nanoseconds");
  return (
    <Row label="value">
      <Text text={`${value} ${unit ?? ""}`} />
      {isScaled && <span class="muted">{formatAmount(Number(value), unit)}</span>}
    </Row>
  );
}

export function EventDetails({ event }: { event: TraceEvent }): VNode {
  const frames = event.frames ?? event.stack?.map((name) => ({ function: name }));
  return (
    <div class="details">
      <Links event={event} />
      {event.unfinished && (
        <Notice tone="bad">
          This span never ended. It runs to its program's last sign of life.
        </Notice>
      )}
      {frames !== undefined && <Stack frames={frames} />}
      <dl>
        <Field label="name" value={event.name} />
        <Field label="category" value={event.category} />
        <Row label="time">{formatExact(readTime(event.time))}</Row>
        {event.dur !== undefined && (
          <Row label="dur">
            {formatLength(event.dur)} <span class="muted">{formatCount(event.dur)} ns</span>
          </Row>
        )}
        <Value {...event} />
        <KeyFields source="attrs" values={event.attrs} />
        {event.spans !== undefined && (
          <Row label="spans">
            <span class="text">{event.spans.map((name) => isolated(name)).join(" ← ")}</span>
          </Row>
        )}
        {(["host", "service", "pid", "thread", "tid"] as const).map((field) => (
          <Field key={field} label={field} value={event[field]} />
        ))}
        <KeyFields source="labels" values={event.labels} />
        {(["trace", "id", "parent", "flight"] as const).map((field) => (
          <Field key={field} label={field} value={event[field]} />
        ))}
      </dl>
    </div>
  );
}

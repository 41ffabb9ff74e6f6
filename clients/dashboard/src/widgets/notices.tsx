// What a view says when it has nothing to show, or less than all.
import type { ComponentChildren, VNode } from "preact";
import { ApiError, messageOf } from "../api/client";
import type { Caveats } from "../api/types";
import { formatRecent } from "../base/clock-face";
import { formatNumberOf, isolated, printable } from "../base/format";
import { useStore } from "../base/store";
import { lengthOf, MS, readTime, shift } from "../base/time";
import { change, elsewhere, hrefOf } from "../state/place";
import { rangeSettings, useScope } from "../state/scope";
import { storage } from "../state/storage";
import type { Answer } from "../state/use-query";
import type { Tone } from "./name";

const WARNINGS_MAX = 3;

export function Notice(props: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${props.tone}`} role={props.tone === "bad" ? "alert" : undefined}>
      {props.children}
    </div>
  );
}

/** That the server is away is said once, by the shell. */
export function Problem({ error }: { error: unknown }): VNode | null {
  if (error === undefined || (error instanceof ApiError && error.isUnreachable)) {
    return null;
  }
  return <Notice tone="bad">{printable(messageOf(error))}</Notice>;
}

function LossNotice({ lost = 0 }: { lost?: number }): VNode | null {
  const { q } = useScope();
  return lost === 0 ? null : (
    <Notice tone="warn">
      {formatNumberOf(lost, "event was", "events were")} lost in this range
      {q !== "" && ", though perhaps none that match the filter"}.{" "}
      <a href={hrefOf(elsewhere("fleet", { tab: "losses", q: undefined }))}>See where and why</a>
    </Notice>
  );
}

function Warnings({ warnings = [] }: { warnings?: string[] }): VNode | null {
  const sentences = warnings.slice(0, WARNINGS_MAX).map((each) => isolated(messageOf(each), 300));
  const more = warnings.length - sentences.length;
  return warnings.length === 0 ? null : (
    <Notice tone="warn">
      {sentences.join(". ")}.{more > 0 && ` And ${formatNumberOf(more, "more warning")}.`}
    </Notice>
  );
}

export function AnswerNotices({ answer }: { answer: Answer<Caveats> }): VNode {
  return (
    <>
      <Problem error={answer.error} />
      <LossNotice lost={answer.data?.lost} />
      <Warnings warnings={answer.data?.warnings} />
    </>
  );
}

export function Empty(props: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <p class="empty-title">{props.title}</p>
      {props.children}
    </div>
  );
}

/** Stands in for an answer that has not come. */
export function Waiting({ answer }: { answer: Answer<unknown> }): VNode {
  if (answer.error === undefined) {
    return <div class="empty muted late">Loading…</div>;
  }
  const isAway = answer.error instanceof ApiError && answer.error.isPassing;
  return <Empty title={isAway ? "Waiting for the server" : "Nothing to show"} />;
}

/** Says that nothing matches, and offers the likely ways out. */
export function NothingMatches(props: { what: string; children?: ComponentChildren }): VNode {
  const scope = useScope();
  const lastTime = useStore(storage)?.reach.last_time;
  const range = scope.range();
  const last = lastTime === undefined ? undefined : readTime(lastTime);
  const showNewest = (time: bigint): void =>
    change(rangeSettings({ from: shift(time, MS - lengthOf(range)), to: shift(time, MS) }));
  return (
    <Empty title={`No ${props.what} ${scope.q ? "match the filter " : ""}in this range`}>
      {props.children}
      <p class="actions">
        {scope.q !== "" && (
          <button onClick={() => change({ q: undefined })}>Clear the filter</button>
        )}
        {last !== undefined && (last < range.from || last >= shift(range.to, 5000 * MS)) && (
          <button onClick={() => showNewest(last)}>
            Go to the newest events, at {formatRecent(last)}
          </button>
        )}
      </p>
    </Empty>
  );
}

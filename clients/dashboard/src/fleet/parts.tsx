// What the tabs of the Fleet view share.
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { get, send } from "../api/client";
import { formatExact } from "../base/clock-face";
import { formatLength, isolated } from "../base/format";
import { Store, useStore } from "../base/store";
import { readTime, SECOND } from "../base/time";
import { elsewhere, hrefOf } from "../state/place";
import { may, now } from "../state/session";
import { useQuery, type Answer } from "../state/use-query";
import { Name } from "../widgets/name";
import { Problem } from "../widgets/notices";

export const REFRESH_MS = 2000;

/** Counts the changes made from this page, so that lists show each at once. */
const edits = new Store(0);

export function useListing<T>(route: string): Answer<T> {
  return useQuery({
    key: route + String(useStore(edits)),
    load: (signal) => get<T>(route, {}, signal),
    refreshMs: () => REFRESH_MS,
  });
}

async function edit(route: string, init: RequestInit): Promise<void> {
  await send(route, init);
  edits.set(edits.value + 1);
}

/** `12 s ago`, or `in 5 min`. */
export function Relative({ time }: { time: string | undefined }): VNode {
  if (time === undefined) {
    return <span class="muted">never</span>;
  }
  const age = Math.round(Number(now() - readTime(time)) / SECOND) * SECOND;
  const text =
    age === 0 ? "now" : age > 0 ? `${formatLength(age)} ago` : `in ${formatLength(-age)}`;
  return <span title={formatExact(readTime(time))}>{text}</span>;
}

export function TimelineLink({ q, text }: { q: string; text: string | null }): VNode {
  return (
    <a href={hrefOf(elsewhere("timeline", { q }))}>
      <Name text={text} />
    </a>
  );
}

/** It takes a second press, since what it removes cannot be brought back. */
export function RemoveButton(props: { verb: string; route: string; name: string }): VNode | null {
  const { verb, route, name } = props;
  const [isArmed, setArmed] = useState(false);
  const [hasFailed, setFailed] = useState(false);
  const press = (): void => {
    setArmed(!isArmed);
    setFailed(false);
    if (isArmed) {
      edit(`${route}/${encodeURIComponent(name)}`, { method: "DELETE" }).catch(() =>
        setFailed(true),
      );
    }
  };
  const face = isArmed ? `Yes, ${verb.toLowerCase()}` : hasFailed ? "Failed; retry" : verb;
  return may("admin") ? (
    <button
      class={isArmed ? "danger" : undefined}
      aria-label={`${face} ${isolated(name)}`}
      onClick={press}
      onBlur={() => setArmed(false)}
    >
      {face}
    </button>
  ) : null;
}

export function Field(props: {
  label: string;
  name: string;
  /** The server's default, or an example. */
  placeholder?: string;
  value?: string;
  isRequired?: boolean;
}): VNode {
  return (
    <label>
      {props.label}
      <input
        name={props.name}
        placeholder={props.placeholder}
        defaultValue={props.value}
        required={props.isRequired}
        spellcheck={false}
        autocomplete="off"
      />
    </label>
  );
}

interface FormProps {
  title: string;
  route: string;
  verb: string;
  /** The fields that are lists, with commas between their entries. */
  lists?: string[];
  /** Names in use, which the server would replace without a word. */
  taken?: string[];
  children: ComponentChildren;
}

function bodyOf(form: HTMLFormElement, lists: string[]): Record<string, string | string[]> {
  const data = new FormData(form);
  const body: Record<string, string | string[]> = {};
  for (const name of data.keys()) {
    const text = (data.getAll(name) as string[]).join().trim();
    if (text !== "") {
      body[name] = lists.includes(name) ? text.split(/\s*,\s*/).filter(Boolean) : text;
    }
  }
  return body;
}

/** POSTs its fields as JSON. The server judges them, and an empty one gets its default. */
export function Form({ title, route, verb, lists = [], taken = [], children }: FormProps): VNode {
  const [error, setError] = useState<unknown>();
  const [isSending, setSending] = useState(false);
  const [name, setName] = useState<unknown>();
  const submit = (form: HTMLFormElement): void => {
    setError(undefined);
    setSending(true);
    edit(route, { method: "POST", body: JSON.stringify(bodyOf(form, lists)) })
      .then(() => setName(undefined), setError)
      .finally(() => setSending(false));
  };
  return (
    <form
      class="card side form"
      aria-label={title}
      onInput={(event) => setName(bodyOf(event.currentTarget, []).name)}
      onSubmit={(event) => {
        event.preventDefault();
        if (!isSending) {
          submit(event.currentTarget);
        }
      }}
    >
      <h2>{title}</h2>
      {may("admin") ? (
        <>
          {children}
          <Problem error={error} />
          <button class="primary">
            {taken.some((each) => each === name) ? "Replace the one of this name" : verb}
          </button>
        </>
      ) : (
        <p class="muted">
          This takes an <code>admin</code> token.
        </p>
      )}
    </form>
  );
}

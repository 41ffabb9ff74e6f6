// What could come next in a filter that is being typed.
import { get } from "../api/client";
import { KINDS, type Fields, type Values } from "../api/types";
import { quote } from "../base/filter-text";
import { formatCount } from "../base/format";
import type { Range } from "../base/time";

const SUGGESTIONS_MAX = 40;
const VALUES_FETCHED = 500;
const CACHE_MS = 30_000;

/** A field's or a value's place in the text, and what has been typed of it. */
export interface Slot {
  start: number;
  end: number;
  typed: string;
  /** Whose value it is. Undefined where a field comes next. */
  field?: string;
  operator?: string;
}

export interface Suggestion {
  label: string;
  note: string;
  /** What takes the slot's place. */
  text: string;
}

/** A field, and then perhaps an operator and a value, each of which may be cut short. */
const TERM =
  /((?:[^\s()=!<>`]|`[^`]*`?)+)(?:(\s*)(=~|!~|!=|<=|>=|=|<|>)(\s*)("(?:[^"\\]|\\.?)*"?|'(?:[^'\\]|\\.?)*'?|[^\s)]*))?/gs;

function unquote(value: string): string {
  return /^["']/.test(value)
    ? value.replace(/^["']|["']$/g, "").replace(/\\(["'\\])/g, "$1")
    : value;
}

export function slotAt(text: string, caret: number): Slot | undefined {
  for (const match of text.matchAll(TERM)) {
    const [whole, field = "", , operator, , value = ""] = match;
    const start = match.index;
    const end = start + whole.length;
    if (caret < start || caret > end) {
      continue;
    }
    if (caret <= start + field.length) {
      const isAtItsEnd = operator === undefined && caret === end;
      return isAtItsEnd ? { start, end, typed: field } : undefined;
    }
    const valueStart = end - value.length;
    const typed = unquote(text.slice(valueStart, caret));
    // What follows the caret may be the next term, with no space before it yet.
    const runsOn = !/^["']/.test(value) && /[=<>]|!~/.test(text.slice(caret, end));
    return caret < valueStart
      ? undefined
      : { start: valueStart, end: runsOn ? caret : end, typed, field, operator };
  }
  return { start: caret, end: caret, typed: "" };
}

/** Those that start with the typed text come before those that only hold it. */
export function rank(all: Suggestion[], typed: string): Suggestion[] {
  const lower = typed.toLowerCase();
  const placeIn = (each: Suggestion): number => each.label.toLowerCase().indexOf(lower);
  return all
    .filter((each) => placeIn(each) >= 0)
    .sort((a, b) => Math.sign(placeIn(a)) - Math.sign(placeIn(b)))
    .slice(0, SUGGESTIONS_MAX);
}

const USUAL_FIELDS = ["service", "name", "host", "dur", "kind"];
const EXAMPLES = new Map<string, string[]>([
  ["kind", KINDS],
  ["dur", ["1ms", "10ms", "100ms", "1s"]],
  ["time", ["5m", "1h"]],
  ["unfinished", ["true", "false"]],
  ["flight", ["true", "false"]],
  ...["value", "trace", "id", "parent"].map((field): [string, string[]] => [field, []]),
]);

/** Remembers the server's answers for a while, since each key asks again. */
export class Completer {
  private readonly answers = new Map<string, Promise<unknown>>();

  constructor(private readonly range: () => Range) {}

  async suggest(slot: Slot): Promise<Suggestion[]> {
    const all = slot.field === undefined ? this.fields() : this.values(slot.field, slot);
    return rank(await all, slot.typed);
  }

  private ask<T>(route: string, params: Record<string, string | number>): Promise<T> {
    const key = JSON.stringify([route, params]);
    if (!this.answers.has(key)) {
      this.answers.set(key, get<T>(route, { ...params, ...this.range() }));
      setTimeout(() => this.answers.delete(key), CACHE_MS);
    }
    return this.answers.get(key) as Promise<T>;
  }

  private async fields(): Promise<Suggestion[]> {
    const { fields } = await this.ask<Fields>("fields", {});
    const rankOf = (field: string): number =>
      USUAL_FIELDS.includes(field) ? USUAL_FIELDS.indexOf(field) : USUAL_FIELDS.length;
    const notes: Record<string, string> = { attrs: "attribute", labels: "label" };
    return fields
      .toSorted((a, b) => rankOf(a.field) - rankOf(b.field))
      .map(({ field, source }) => ({
        label: field,
        note: notes[source] ?? "",
        text: field + (field === "dur" || field === "time" ? ">" : "="),
      }));
  }

  private async values(field: string, { typed, operator = "" }: Slot): Promise<Suggestion[]> {
    const examples = EXAMPLES.get(field);
    if (examples !== undefined) {
      return examples.map((value) => ({ label: value, note: "", text: `${value} ` }));
    }
    const { fields } = await this.ask<Fields>("fields", {});
    const bare = field.replace(/^(attrs|labels)\./, "");
    if (operator.includes("~") || !fields.some((each) => [field, bare].includes(each.field))) {
      return [];
    }
    let found = await this.ask<Values>("values", { field, limit: VALUES_FETCHED });
    if (found.more !== undefined && typed !== "") {
      const q = `${field}=~${quote(`(?i)\\Q${typed.replaceAll("\\E", "")}`)}`;
      found = await this.ask<Values>("values", { field, limit: VALUES_FETCHED, q });
    }
    return found.values.map(({ value, count }) => ({
      label: String(value),
      note: formatCount(count),
      text: `${quote(value)} `,
    }));
  }
}

// Writes filters, so that any name stays one value.
import { escapeUnseen } from "./format";

const BARE = /^[\w./:@+-]+$/;
const KEYWORD = /^(and|or|not)$/i;

export function quote(value: string | number | bigint | boolean): string {
  const text = String(value);
  if (BARE.test(text) && !KEYWORD.test(text)) {
    return text;
  }
  const escaped = text.replace(/["\\]/g, "\\$&");
  return `"${escapeUnseen(escaped)}"`;
}

/** With null, the term for events that lack the field. */
export function term(field: string, value: string | number | bigint | boolean | null): string {
  return value === null ? `not ${field}=~""` : `${field}=${quote(value)}`;
}

/** The field for an attribute or a label, whatever its key holds. */
export function keyField(source: "attrs" | "labels", key: string): string {
  return /^[a-z_][\w.]*$/i.test(key)
    ? `${source}.${key}`
    : `${source}.\`${key.replaceAll("`", "``")}\``;
}

export function allOf(...filters: (string | undefined)[]): string {
  const parts = filters.map((filter) => filter?.trim() ?? "").filter((filter) => filter !== "");
  const mayHaveOr = (filter: string): boolean => parts.length > 1 && /\bor\b/i.test(filter);
  return parts.map((filter) => (mayHaveOr(filter) ? `(${filter})` : filter)).join(" ");
}

export function anyOf(filters: string[]): string {
  return filters.join(" or ");
}

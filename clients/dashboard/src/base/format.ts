// Amounts and names, for people.
import { DAY, HOUR, MINUTE, MS, SECOND, US } from "./time";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

type Scale = [name: string, size: number];

const LENGTHS: Scale[] = [
  ["d", DAY],
  ["h", HOUR],
  ["min", MINUTE],
  ["s", SECOND],
  ["ms", MS],
  ["µs", US],
  ["ns", 1],
];
const SIZES: Scale[] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
  .map((name, power): Scale => [name, 1024 ** power])
  .reverse();

function formatScaled(amount: number, scales: Scale[]): string {
  if (amount === 0) {
    return "0";
  }
  // The margin keeps 999.9 µs from being shown as 1,000 µs.
  const fits = ([, size]: Scale): boolean => Math.abs(amount) >= size * 0.9995 || size === 1;
  const [name, size] = scales.find(fits) ?? ["", 1];
  return `${ROUGH.format(amount / size)} ${name}`;
}

export function formatLength(ns: number): string {
  return formatScaled(ns, LENGTHS);
}

export function formatBytes(bytes: number): string {
  return formatScaled(bytes, SIZES);
}

export function formatCount(count: number | bigint): string {
  return WHOLE.format(count);
}

export function formatCompact(amount: number): string {
  const size = Math.abs(amount);
  const isExtreme = size >= 1e15 || (size > 0 && size < 1e-4);
  return isExtreme ? amount.toExponential(2) : COMPACT.format(amount);
}

/** `1 host`, `2 hosts`. */
export function formatNumberOf(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

export function formatShare(part: number, whole: number): string {
  return whole === 0 ? "–" : `${((100 * part) / whole).toFixed(1)}%`;
}

export function withSign(amount: number, text: string): string {
  return amount > 0 ? `+${text}` : text;
}

function isScaled(unit: string | undefined): boolean {
  return unit === "nanoseconds" || unit === "bytes";
}

/** For an axis or a narrow column: any other unit is left out. */
export function formatBriefly(amount: number, unit: string | undefined): string {
  if (isScaled(unit)) {
    return unit === "bytes" ? formatBytes(amount) : formatLength(amount);
  }
  return formatCompact(amount);
}

export function formatAmount(amount: number, unit: string | undefined): string {
  if (isScaled(unit)) {
    return formatBriefly(amount, unit);
  }
  const isPlain = Math.abs(amount) >= 1000 && Math.abs(amount) < 1e15;
  const number = isPlain ? formatCount(amount) : formatCompact(amount);
  return unit === undefined || unit === "count" ? number : `${number} ${isolated(unit, 16)}`;
}

/** Controls, and the characters that would reorder the text around a name. */
const STEERING = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

function escapeCharacter(character: string): string {
  const short: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  return short[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function escapeUnseen(text: string): string {
  return text.replace(STEERING, escapeCharacter);
}

/** Users' text on one line, with escapes for what cannot be seen, cut at `most` characters. */
export function printable(text: string, most = 2000): string {
  const cut = text.length > most ? `${text.slice(0, most).replace(/[\ud800-\udbff]$/, "")}…` : text;
  return escapeUnseen(cut);
}

/** The same for the middle of a sentence, which right-to-left text must not turn around. */
export function isolated(text: string, most = 120): string {
  return `\u2068${printable(text, most)}\u2069`;
}

// Points in time are nanoseconds since 1970, as bigints: a double would blur them by 256 ns.
// Lengths of time are nanoseconds as plain numbers.

export const US = 1e3;
export const MS = 1e6;
export const SECOND = 1e9;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const FIRST = 1n - 2n ** 63n;
const LAST = 2n ** 63n - 2n;

/** Includes `from` and excludes `to`. */
export interface Range {
  from: bigint;
  to: bigint;
}

/** Stops at the ends of what the server can hold. */
export function shift(time: bigint, length: number): bigint {
  const moved = time + BigInt(Math.round(length));
  return moved < FIRST ? FIRST : moved > LAST ? LAST : moved;
}

export function lengthOf(range: Range): number {
  return Number(range.to - range.from);
}

/** The range with a margin on each side, as a share of its length. */
export function widen(range: Range, share: number): Range {
  const margin = lengthOf(range) * share;
  return { from: shift(range.from, -margin), to: shift(range.to, margin) };
}

/** The range moved by a share of its length. */
export function panned(range: Range, share: number): Range {
  const distance = lengthOf(range) * share;
  return { from: shift(range.from, distance), to: shift(range.to, distance) };
}

/** The last multiple of `step` that is not after `time`. */
export function floorTo(time: bigint, step: number): bigint {
  const size = BigInt(step);
  return time - (((time % size) + size) % size);
}

const RFC_3339 =
  /^(\d{4}-\d\d-\d\d)(?:[t ]+(\d\d:\d\d)(?::(\d\d)(?:\.(\d+))?)?)? *(?:z|utc|([+-]\d\d):?(\d\d))?$/i;

function parseDate(text: string): bigint | undefined {
  const match = RFC_3339.exec(text);
  if (match === null) {
    return undefined;
  }
  const [, date = "", clock = "00:00", seconds = "00", decimals = "", hours, minutes] = match;
  const zone = hours === undefined ? "Z" : `${hours}:${minutes ?? ""}`;
  const ms = Date.parse(`${date}T${clock}:${seconds}${zone}`);
  // Date.parse takes February the 30th for a day in March.
  const isReal = !isNaN(ms) && new Date(date).toISOString().startsWith(date);
  return isReal ? BigInt(ms) * 1_000_000n + parseDecimals(decimals) : undefined;
}

function parseDecimals(digits: string): bigint {
  return BigInt(digits.padEnd(9, "0").slice(0, 9));
}

/** For a time that the server wrote. */
export function readTime(text: string): bigint {
  return parseDate(text) ?? 0n;
}

/** The nanoseconds past the second, as nine digits. */
export function decimalsOf(time: bigint): string {
  return String(time - floorTo(time, SECOND)).padStart(9, "0");
}

export function dateOf(time: bigint): Date {
  return new Date(Number(floorTo(time, SECOND) / 1_000_000n));
}

/** RFC 3339 in UTC, exact, without needless zeros. */
export function writeTime(time: bigint): string {
  const decimals = `.${decimalsOf(time)}`.replace(/\.?0*$/, "");
  return `${dateOf(time).toISOString().slice(0, 19)}${decimals}Z`;
}

const UNITS: [RegExp, number][] = [
  [/^(ns|nanoseconds?)$/i, 1],
  [/^([uµμ]s|microseconds?)$/i, US],
  [/^(ms|milliseconds?)$/i, MS],
  [/^(s|secs?|seconds?)$/i, SECOND],
  [/^m$/, MINUTE],
  [/^(mins?|minutes?)$/i, MINUTE],
  [/^(h|hrs?|hours?)$/i, HOUR],
  [/^(d|days?)$/i, DAY],
  [/^(w|weeks?)$/i, 7 * DAY],
];

/** Such as `5m`, `1.5 hours` or `1h30m`. */
export function parseLength(text: string): number | undefined {
  let length = 0;
  const rest = text.replace(/(\d{1,18}(?:\.\d+)?) *([a-zµμ]+) */giy, (_, count, unit: string) => {
    length += Number(count) * (UNITS.find(([names]) => names.test(unit))?.[1] ?? NaN);
    return "";
  });
  return text !== "" && rest === "" && !isNaN(length) ? Math.round(length) : undefined;
}

/** The length in `5m` or `now-5m`. */
export function parseAgo(text: string): number | undefined {
  return parseLength(text.trim().replace(/^now *- */i, ""));
}

/** Exact, in the largest unit that divides it. */
export function writeLength(length: number): string {
  const units = { d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: MS, us: US };
  const [name, size] = Object.entries(units).find(([, each]) => length % each === 0) ?? ["ns", 1];
  return `${BigInt(Math.round(length / size))}${name}`;
}

/** Any point in time that the server takes: a date, `now`, a length ago, or Unix seconds. */
export function parseTime(typed: string, now: bigint): bigint | undefined {
  const text = typed.trim();
  const [, seconds, decimals = ""] = /^(0|\d{9,10})(?:\.(\d+))?$/.exec(text) ?? [];
  if (seconds !== undefined) {
    return shift(BigInt(seconds) * 1_000_000_000n + parseDecimals(decimals), 0);
  }
  const ago = /^now$/i.test(text) ? 0 : parseAgo(text);
  if (ago !== undefined) {
    return shift(now, -ago);
  }
  const ahead = /^now *\+/i.test(text) ? parseLength(text.replace(/^now *\+ */i, "")) : undefined;
  if (ahead !== undefined) {
    return shift(now, ahead);
  }
  const date = parseDate(text);
  return date === undefined ? undefined : shift(date, 0);
}

const STEPS = [
  ...[1, US, MS].flatMap((unit) => [1, 2, 5, 10, 20, 50, 100, 200, 500].map((n) => n * unit)),
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 28, 91, 364, 3640].map((n) => n * DAY),
];

/** The least round length that is at least `least`. */
export function roundStep(least: number): number {
  return STEPS.find((step) => step >= least) ?? 36400 * DAY;
}

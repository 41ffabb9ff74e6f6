// How points in time are shown: in the browser's zone, or in UTC.
import { preference } from "./store";
import { DAY, MINUTE, MS, SECOND, US } from "./time";
import { dateOf, decimalsOf, floorTo, lengthOf, roundStep, shift, type Range } from "./time";

export const zone = preference("zone", ["local", "utc"]);

function zoneOffset(time: bigint): number {
  return zone.value === "utc" ? 0 : -Math.round(dateOf(time).getTimezoneOffset()) * MINUTE;
}

/** `2026-12-25 10:43:44`. */
function wallClock(time: bigint): string {
  const moved = dateOf(time + BigInt(zoneOffset(time)));
  return moved.toISOString().slice(0, 19).replace("T", " ");
}

/** `+01:00`, or `UTC`. */
export function formatZone(time: bigint): string {
  const offset = zoneOffset(time);
  const clock = new Date(Math.abs(offset) / MS).toISOString().slice(11, 16);
  return offset === 0 ? "UTC" : `${offset < 0 ? "-" : "+"}${clock}`;
}

export function formatDate(time: bigint): string {
  return wallClock(time).slice(0, 10);
}

export function formatClock(time: bigint, decimals = 0): string {
  const fraction = decimals > 0 ? `.${decimalsOf(time).slice(0, decimals)}` : "";
  return wallClock(time).slice(11) + fraction;
}

export function formatMoment(time: bigint, decimals = 0): string {
  return `${formatDate(time)} ${formatClock(time, decimals)}`;
}

/** With the date only if that is not today's. */
export function formatRecent(time: bigint, decimals = 0): string {
  const isToday = formatDate(time) === formatDate(BigInt(Date.now()) * 1_000_000n);
  return isToday ? formatClock(time, decimals) : formatMoment(time, decimals);
}

/** All of it, so that it reads back the same. */
export function formatExact(time: bigint): string {
  return `${formatMoment(time, 9).replace(/\.?0*$/, "")} ${formatZone(time)}`;
}

/** How many decimals tell apart times that are `step` apart. */
export function decimalsFor(step: number): number {
  return step >= SECOND ? 0 : step >= MS ? 3 : step >= US ? 6 : 9;
}

export function formatRange(range: Range): string {
  const decimals = decimalsFor(lengthOf(range) / 10);
  const isOneDay = formatDate(range.from) === formatDate(range.to);
  const end = isOneDay ? formatClock(range.to, decimals) : formatMoment(range.to, decimals);
  return `${formatRecent(range.from, decimals)} – ${end}`;
}

export interface Tick {
  /** Nanoseconds from the start of the range. */
  at: number;
  label: string;
}

function labelTick(time: bigint, step: number): string {
  const clock = formatClock(time, decimalsFor(step));
  if (step >= DAY || (step >= MINUTE && clock === "00:00:00")) {
    return formatDate(time);
  }
  return step >= MINUTE ? clock.slice(0, 5) : clock;
}

/** Round times for an axis that is `widthPx` wide. */
export function ticksOf(range: Range, widthPx: number): Tick[] {
  const perPixel = lengthOf(range) / Math.max(widthPx, 1);
  const labelPx = 84 + 7 * decimalsFor(roundStep(perPixel * 84));
  const step = roundStep(perPixel * labelPx);
  const offset = zoneOffset(range.from);
  const ticks: Tick[] = [];
  let time = floorTo(shift(range.from, offset), step) - BigInt(offset);
  for (; time < range.to; time += BigInt(step)) {
    if (time >= range.from) {
      ticks.push({ at: Number(time - range.from), label: labelTick(time, step) });
    }
  }
  return ticks;
}

// Lays the groups of `/stats?step=` out along a range, for a chart.
import type { Group } from "../api/types";
import { floorTo, lengthOf, readTime, roundStep, shift, type Range } from "../base/time";

export interface Buckets {
  range: Range;
  step: number;
  /** The start of the first, which may lie before the range. */
  first: bigint;
  count: number;
}

/** At most about `most` of them, each at least `stepMin` long if the range has room for ten. */
export function bucketsOf(range: Range, most: number, stepMin = 0): Buckets {
  const length = lengthOf(range);
  const step = roundStep(Math.max(length / most, length >= 10 * stepMin ? stepMin : 0));
  const first = floorTo(range.from, step);
  return { range, step, first, count: Math.ceil(Number(range.to - first) / step) };
}

/** The part of a bucket that is in the range. */
export function rangeOfBucket({ range, first, step }: Buckets, index: number): Range {
  const from = shift(first, index * step);
  const to = shift(from, step);
  return { from: from < range.from ? range.from : from, to: to > range.to ? range.to : to };
}

/** One value for each bucket, and null for those without a group. */
export function valuesOf<Key>(
  buckets: Buckets,
  groups: Group<Key>[],
  valueOf: (group: Group<Key>) => number | undefined,
): (number | null)[] {
  const values = new Array<number | null>(buckets.count).fill(null);
  for (const group of groups) {
    const index = Math.round(Number(readTime(group.time ?? "") - buckets.first) / buckets.step);
    if (index >= 0 && index < values.length) {
      values[index] = valueOf(group) ?? null;
    }
  }
  return values;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

/** The first of the items with the least score. */
export function best<T>(items: Iterable<T>, score: (item: T) => number): T | undefined {
  let found: T | undefined;
  let least = Infinity;
  for (const item of items) {
    const own = score(item);
    if (own < least) {
      found = item;
      least = own;
    }
  }
  return found;
}

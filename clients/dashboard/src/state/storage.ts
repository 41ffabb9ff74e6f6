import type { Storage } from "../api/types";
import { Store } from "../base/store";
import { MS, readTime, shift, widen, type Range } from "../base/time";

/** What the server holds. The shell keeps it fresh. */
export const storage = new Store<Storage | undefined>(undefined);

/** From the first event to the last, or undefined while there is none. */
export function storedRange(): Range | undefined {
  const reach = storage.value?.reach;
  const first = reach?.first_time ?? reach?.since;
  if (first === undefined || reach?.last_time === undefined) {
    return undefined;
  }
  return widen(
    { from: shift(readTime(first), -MS), to: shift(readTime(reach.last_time), MS) },
    0.02,
  );
}

// What the Download menu offers, where a view has narrowed the shared filter and range.
import { useLayoutEffect } from "preact/hooks";
import type { Params } from "../api/client";
import { useLatest } from "../base/hooks";
import { Store } from "../base/store";
import type { Range } from "../base/time";

export interface Download {
  /** What it is, such as "The selection". */
  title: string;
  q: string;
  range: () => Range;
  /** For a profile: its type, and any parameters that differ from the events'. */
  profile?: () => Params;
}

export const narrowedDownload = new Store<(() => Download) | undefined>(undefined);

/** Offers it for as long as the component is shown. */
export function useDownload(download: Download): void {
  const latest = useLatest(download);
  useLayoutEffect(() => {
    const own = (): Download => latest.current;
    narrowedDownload.set(own);
    return () => {
      if (narrowedDownload.value === own) {
        narrowedDownload.set(undefined);
      }
    };
  }, [latest]);
}

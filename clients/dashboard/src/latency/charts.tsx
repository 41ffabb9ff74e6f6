import type { VNode } from "preact";
import type { Group } from "../api/types";
import { color, theme } from "../base/colors";
import { formatCompact, formatLength } from "../base/format";
import { useStore } from "../base/store";
import { lengthOf, writeTime, type Range } from "../base/time";
import { change } from "../state/place";
import { valuesOf, type Buckets } from "../widgets/buckets";
import { Chart } from "../widgets/chart";
import type { Series } from "../widgets/plot";

export const QUANTILES = ["p50", "p90", "p99", "max"] as const;
export type Quantile = (typeof QUANTILES)[number];

export type NameGroup = Group<{ name: string }>;

export interface History {
  buckets: Buckets;
  /** One name is drawn with all its quantiles, and several with one each. */
  names: string[];
  groups: NameGroup[];
}

export function colorOfSeries(index: number): string {
  return color(`series-${index + 1}`);
}

interface Props {
  history: History;
  isOneName: boolean;
  quantile: Quantile;
  marked?: Range;
}

export function LatencyCharts({ history, isOneName, quantile, marked }: Props): VNode {
  useStore(theme);
  const { buckets, names, groups } = history;
  const byName = (measure: Quantile | "count"): Series[] =>
    names.map((name, index) => ({
      label: name,
      color: colorOfSeries(index),
      values: valuesOf(
        buckets,
        groups.filter((group) => group.key.name === name),
        (group) => group[measure],
      ),
    }));
  const byQuantile = (["p50", "p90", "p99"] as const).map((each, index) => ({
    label: each,
    color: colorOfSeries([2, 0, 1][index] ?? 0),
    values: valuesOf(buckets, groups, (group) => group[each]),
  }));
  const pick = (range: Range, series: Series | undefined): void =>
    change({
      at: writeTime(range.from),
      dur: String(lengthOf(range)),
      ...(!isOneName && series && { name: series.label }),
    });
  const shared = { buckets, marked, onPick: pick, hasLegend: isOneName };
  return (
    <>
      <Chart
        {...shared}
        title={isOneName ? "Duration" : `Duration, ${quantile}`}
        hint="Click for the slowest examples; drag to zoom"
        shape="lines"
        series={isOneName ? byQuantile : byName(quantile)}
        format={formatLength}
      />
      <Chart
        {...shared}
        title={`Count in each ${formatLength(buckets.step)}`}
        shape="bars"
        series={byName("count")}
        format={formatCompact}
      />
    </>
  );
}

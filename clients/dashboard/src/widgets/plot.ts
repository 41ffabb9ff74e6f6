// Sets uPlot up for a chart over time. Its x is nanoseconds from the start of the range.
import uPlot from "uplot";
import { ticksOf, type Tick } from "../base/clock-face";
import { color } from "../base/colors";
import { clamp } from "../base/numbers";
import { lengthOf, type Range } from "../base/time";
import type { Buckets } from "./buckets";

export interface Series {
  label: string;
  color: string;
  values: (number | null)[];
}

export interface Drawing {
  buckets: Buckets;
  series: Series[];
  /** Bars are stacked, the first lowest. */
  shape: "lines" | "bars";
  format: (value: number) => string;
  /** Puts the grid at powers of two. */
  isBytes?: boolean;
  marked?: Range;
}

const POWERS_OF_TWO = Array.from({ length: 64 }, (_, power) => 2 ** power);
const FONT = "11px system-ui, sans-serif";

/** The tallest stack first, so that the lower ones are drawn over it. */
function stack(series: Series[]): (number | null)[][] {
  let below: (number | null)[] = [];
  const stacks = series.map(({ values }) => {
    below = values.map((value, i) =>
      value === null ? (below[i] ?? null) : value + (below[i] ?? 0),
    );
    return below;
  });
  return stacks.reverse();
}

export function dataOf({ buckets, series, shape }: Drawing): uPlot.AlignedData {
  const start = Number(buckets.first - buckets.range.from);
  const middles = Array.from({ length: buckets.count }, (_, i) => start + (i + 0.5) * buckets.step);
  if (shape === "bars") {
    return [middles, ...stack(series)];
  }
  // The first and the last bucket may lie mostly outside, and their points must still be seen.
  const inside = middles.map((x) =>
    clamp(x, 0.004 * lengthOf(buckets.range), 0.996 * lengthOf(buckets.range)),
  );
  return [inside, ...series.map(({ values }) => values)];
}

/** A value with no neighbour has no line to it, and would not be seen. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  const has = (i: number): boolean => typeof values[i] === "number";
  return [...values.keys()].filter((i) => has(i) && !has(i - 1) && !has(i + 1));
}

function seriesOf({ series, shape }: Drawing): uPlot.Series[] {
  if (shape === "lines") {
    return series.map((each) => ({
      stroke: each.color,
      width: 1.5,
      points: { show: false, filter: lonePoints, size: 5, fill: each.color },
    }));
  }
  const paths = uPlot.paths.bars?.({ size: [0.8, Infinity] });
  return series.toReversed().map((each) => ({
    fill: each.color,
    width: 0,
    paths,
    points: { show: false },
  }));
}

function drawMark(plot: uPlot, { buckets, marked }: Drawing): void {
  if (marked === undefined) {
    return;
  }
  const { left, top, width, height } = plot.bbox;
  const xOf = (time: bigint): number => plot.valToPos(Number(time - buckets.range.from), "x", true);
  const from = Math.max(left, xOf(marked.from));
  const to = Math.min(left + width, xOf(marked.to));
  if (to >= from) {
    plot.ctx.save();
    plot.ctx.fillStyle = color("selection");
    plot.ctx.fillRect(from - 1, top, to - from + 2, height);
    plot.ctx.restore();
  }
}

/** `latest` is asked at each redraw. New colours or a new shape need a new plot. */
export function optionsOf(latest: () => Drawing, hooks: uPlot.Hooks.Arrays): uPlot.Options {
  const axis = {
    stroke: color("muted"),
    font: FONT,
    grid: { stroke: color("grid"), width: 1 },
    ticks: { show: false },
  };
  const ticks = (plot: uPlot): Tick[] => ticksOf(latest().buckets.range, plot.width - 80);
  return {
    width: 0,
    height: 0,
    padding: [8, 30, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: latest().shape === "lines" ? undefined : false },
      // By default a click is dropped if the mouse moved at all.
      drag: { setScale: false, dist: 6, click: () => undefined },
      bind: { dblclick: () => null },
    },
    scales: {
      x: { time: false, range: () => [0, lengthOf(latest().buckets.range)] },
      y: { range: (_, least, most) => [Math.min(0, least) * 1.08, most > 0 ? most * 1.08 : 1] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        splits: (plot) => ticks(plot).map((tick) => tick.at),
        values: (plot) => ticks(plot).map((tick) => tick.label),
        space: 1,
        incrs: (_plot, _axis, _least, most) => [most],
      },
      {
        ...axis,
        size: 68,
        space: 26,
        ...(latest().isBytes && { incrs: POWERS_OF_TWO }),
        values: (_, splits) => splits.map(latest().format),
      },
    ],
    series: [{}, ...seriesOf(latest())],
    hooks: { ...hooks, drawClear: [(plot) => drawMark(plot, latest())] },
  };
}

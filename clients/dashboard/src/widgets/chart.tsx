import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { formatRange } from "../base/clock-face";
import { runKey, useLatest, useSize } from "../base/hooks";
import { best, clamp } from "../base/numbers";
import { shift, type Range } from "../base/time";
import { change } from "../state/place";
import { rangeSettings } from "../state/scope";
import { rangeOfBucket } from "./buckets";
import { Name, Swatch } from "./name";
import { dataOf, optionsOf, type Drawing, type Series } from "./plot";
import { Tooltip, type Point } from "./tooltip";

/** A click this near to a spike means the spike. */
const REACH_PX = 12;

interface Props extends Drawing {
  title: string;
  hint?: string;
  /** By default it has one. */
  hasLegend?: boolean;
  /** For a click or Enter: the bucket, and the line that was nearest. By default it zooms in. */
  onPick?: (range: Range, series: Series | undefined) => void;
}

interface Hover {
  index: number;
  series?: Series;
  at: Point;
}

function zoomTo(range: Range): void {
  change(rangeSettings(range));
}

/** The point of a line that is nearest to the cursor, or else the bucket under it. */
function hoverOf(plot: uPlot, drawing: Drawing): Hover | undefined {
  const { left = -1, top = -1, idx: index } = plot.cursor;
  if (left < 0 || index === undefined || index === null) {
    return undefined;
  }
  const xOf = (i: number): number => plot.valToPos(plot.data[0][i] ?? NaN, "x");
  const near = [...plot.data[0].keys()].filter(
    (i) => drawing.shape === "lines" && (i === index || Math.abs(xOf(i) - left) <= REACH_PX),
  );
  const points = drawing.series.flatMap((series) => near.map((i) => ({ index: i, series })));
  const nearest = best(points, ({ index: i, series }) =>
    Math.hypot(3 * (xOf(i) - left), plot.valToPos(series.values[i] ?? NaN, "y") - top),
  );
  const box = plot.over.getBoundingClientRect();
  return { index, ...nearest, at: { x: box.left + left, y: box.top + top } };
}

function HoverTip({ hover, drawing }: { hover: Hover; drawing: Drawing }): VNode {
  const lines = drawing.series.flatMap((series) => {
    const value = series.values[hover.index];
    return typeof value === "number" ? [{ series, value }] : [];
  });
  return (
    <Tooltip at={hover.at}>
      <p class="muted">{formatRange(rangeOfBucket(drawing.buckets, hover.index))}</p>
      {lines.map(({ series, value }) => (
        <p key={series.label} class="line">
          <Swatch color={series.color} />
          <Name text={series.label} />
          <b class="end">{drawing.format(value)}</b>
        </p>
      ))}
      {lines.length === 0 && <p>Nothing</p>}
    </Tooltip>
  );
}

/** Moves the cursor to a bucket's highest value. */
function pointAt(plot: uPlot, index: number): void {
  const highest = Math.max(0, ...plot.data.slice(1).map((values) => values[index] ?? 0));
  const left = clamp(plot.valToPos(plot.data[0][index] ?? 0, "x"), 0, plot.over.clientWidth);
  plot.setCursor({ left, top: plot.valToPos(highest, "y") });
}

/** Values over time. Dragging across it makes that the shared range. */
export function Chart(props: Props): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const size = useSize(frame);
  const latest = useLatest(props);
  const plot = useRef<uPlot>();
  const [hover, setHover] = useState<Hover>();
  const look = [props.shape, props.isBytes, ...props.series.map((series) => series.color)].join();

  const pick = useLatest((): void => {
    const found = plot.current && hoverOf(plot.current, props);
    if (found !== undefined) {
      (props.onPick ?? zoomTo)(rangeOfBucket(props.buckets, found.index), found.series);
    }
  });

  useLayoutEffect(() => {
    let wasDragged = false;
    const onSelect = (own: uPlot): void => {
      const { left, width } = own.select;
      wasDragged = width > 0;
      const timeAt = (x: number): bigint =>
        shift(latest.current.buckets.range.from, own.posToVal(x, "x"));
      own.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      if (timeAt(left) < timeAt(left + width)) {
        zoomTo({ from: timeAt(left), to: timeAt(left + width) });
      }
    };
    const options = optionsOf(() => latest.current, {
      setCursor: [(own) => setHover(hoverOf(own, latest.current))],
      setSelect: [onSelect],
    });
    const box = frame.current ?? document.body;
    const { clientWidth: width, clientHeight: height } = box;
    const own = new uPlot({ ...options, width, height }, dataOf(latest.current), box);
    own.over.addEventListener("mousedown", () => (wasDragged = false));
    own.over.addEventListener("click", () => wasDragged || pick.current());
    plot.current = own;
    return () => own.destroy();
  }, [look, latest, pick]);

  useLayoutEffect(() => {
    if (size.width > 0) {
      plot.current?.setSize(size);
    }
  }, [size]);
  // New props mean new data. A move of the cursor brings none.
  useLayoutEffect(() => plot.current?.setData(dataOf(props)), [props]);

  const last = props.buckets.count - 1;
  const moveTo = (index: number) => () =>
    plot.current && pointAt(plot.current, clamp(index, 0, last));
  const keys = {
    arrowleft: moveTo((hover?.index ?? last + 1) - 1),
    arrowright: moveTo((hover?.index ?? -1) + 1),
    home: moveTo(0),
    end: moveTo(last),
    enter: () => pick.current(),
  };
  return (
    <figure class="chart">
      <figcaption>
        <h2>{props.title}</h2>
        {props.hasLegend !== false &&
          props.series.length > 1 &&
          props.series.map((series) => (
            <span key={series.label} class="line legend">
              <Swatch color={series.color} />
              <Name text={series.label} />
            </span>
          ))}
        <span class="hint end">{props.hint}</span>
      </figcaption>
      <div
        class="plot"
        ref={frame}
        tabIndex={0}
        role="application"
        aria-label={`${props.title}. The arrow keys move along it, and Enter picks a time.`}
        onKeyDown={(event) => runKey(event, keys)}
        onBlur={() => setHover(undefined)}
      />
      <div aria-live="polite">{hover && <HoverTip hover={hover} drawing={props} />}</div>
    </figure>
  );
}

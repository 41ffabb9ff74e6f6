// Draws the items of one track.
import type { TrackKind } from "../api/types";
import { colorOfName } from "../base/colors";
import { formatAmount, formatCount, formatLength, isolated } from "../base/format";
import { clamp } from "../base/numbers";
import { HOLD } from "./counters";
import { LEVEL_PX, PADDING_PX } from "./rows";
import { stretchOf, type Item, type Track } from "./tracks";

const LABEL_PX_MIN = 22;
const THIN_PX = 5;

export interface Brush {
  context: CanvasRenderingContext2D;
  /** A colour of the theme. */
  color: (name: string) => string;
  width: number;
  /** Of the row. */
  top: number;
  height: number;
  xOf: (at: number) => number;
}

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Cut to the canvas, since a long span seen closely is wider than it can draw. */
export function rectangleOf(brush: Brush, track: Track, item: Item): Rectangle | undefined {
  const [start, end] = stretchOf(track, item).map(brush.xOf) as [number, number];
  if (end < -4 || start > brush.width + 4) {
    return undefined;
  }
  const x = Math.max(start, -2);
  const width = Math.max(Math.min(end, brush.width + 2) - x, 1);
  const isLevelled = ["span", "async", "wait"].includes(track.kind);
  const height = isLevelled ? LEVEL_PX - 1 : brush.height - 2 * PADDING_PX - 1;
  return { x, y: brush.top + PADDING_PX + 1 + item.depth * LEVEL_PX, width, height };
}

function forEachInView(
  brush: Brush,
  track: Track,
  draw: (item: Item, box: Rectangle) => void,
): void {
  for (const item of track.items) {
    const box = rectangleOf(brush, track, item);
    if (box !== undefined) {
      draw(item, box);
    }
  }
}

function drawLabel({ context, color }: Brush, box: Rectangle, name: string, note: string): void {
  const room = box.width - 8;
  const whole = isolated(name, Math.ceil(room / 3));
  const wholeWidth = context.measureText(whole).width;
  const fitting = Math.floor((whole.length - 2) * (room / wholeWidth)) - 1;
  const text = wholeWidth <= room ? whole : fitting > 0 ? isolated(name, fitting) : "";
  const x = Math.max(box.x, 0) + 4;
  const y = box.y + box.height / 2 + 0.5;
  context.save();
  context.beginPath();
  context.rect(box.x, box.y, box.width - 2, box.height);
  context.clip();
  context.fillStyle = color("text");
  context.fillText(text, x, y);
  if (wholeWidth + 6 + context.measureText(note).width <= room) {
    context.globalAlpha = 0.7;
    context.fillText(note, x + wholeWidth + 6, y);
  }
  context.restore();
}

/** Stripes as well as red, so that it does not rest on colour alone. */
function drawUnfinished({ context, color }: Brush, box: Rectangle): void {
  const width = Math.max(box.width, 4);
  context.save();
  context.beginPath();
  context.rect(box.x, box.y, width, box.height);
  context.clip();
  context.fillStyle = color("bad-ground");
  context.fill();
  context.strokeStyle = color("loss");
  context.lineWidth = 3;
  context.stroke();
  context.beginPath();
  for (let x = box.x - box.height; x < box.x + width; x += 9) {
    context.moveTo(x, box.y + box.height);
    context.lineTo(x + box.height, box.y);
  }
  context.globalAlpha = 0.25;
  context.stroke();
  context.restore();
}

function drawSlice({ context, color }: Brush, track: Track, item: Item, box: Rectangle): void {
  const isThin = box.width < THIN_PX || item.count > 1;
  const ofWait = track.title === "contention" ? "wait" : isThin ? "activity" : "same";
  context.fillStyle = track.kind === "wait" ? color(ofWait) : colorOfName(item.name, isThin);
  // A gap tells neighbours of one name apart.
  context.fillRect(box.x, box.y, isThin ? Math.max(box.width, 2) : box.width - 1, box.height);
}

function drawSlices(brush: Brush, track: Track): void {
  forEachInView(brush, track, (item, box) => {
    if (item.isUnfinished) {
      drawUnfinished(brush, box);
    } else {
      drawSlice(brush, track, item, box);
    }
    if (box.width >= LABEL_PX_MIN && item.count === 1) {
      const length = formatLength(item.dur);
      drawLabel(brush, box, item.name, item.isUnfinished ? `unfinished, ${length}` : length);
    }
  });
}

/** The more events, the taller. */
function drawDensity(brush: Brush, track: Track): void {
  const most = track.items.reduce((found, { count }) => Math.max(found, count), 1);
  const isSample = track.kind === "sample";
  brush.context.fillStyle = brush.color(isSample ? "sample" : "activity");
  forEachInView(brush, track, (item, box) => {
    const height = Math.max(
      box.height * (isSample ? Math.sqrt(item.count / most) : item.count / most),
      3,
    );
    const width = clamp(box.width, 1.5, Math.max(brush.xOf(track.pixel) - brush.xOf(0), 1.5));
    brush.context.fillRect(box.x, box.y + box.height - height, width, height);
    brush.context.fillRect(box.x, box.y + box.height - 2, box.width, 2);
  });
}

function drawMarks(brush: Brush, track: Track): void {
  const { context } = brush;
  context.fillStyle = brush.color("mark");
  context.beginPath();
  forEachInView(brush, track, (_, box) => {
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
    context.moveTo(x, y - 5);
    context.lineTo(x + 4, y);
    context.lineTo(x, y + 5);
    context.lineTo(x - 4, y);
  });
  context.fill();
}

function drawLosses(brush: Brush, track: Track): void {
  const { context, color } = brush;
  let freeFrom = -Infinity;
  forEachInView(brush, track, (item, box) => {
    context.fillStyle = color("loss");
    context.fillRect(box.x - 1, brush.top + 1, Math.max(box.width, 3), brush.height - 1);
    if (box.x >= freeFrom) {
      const text = `${formatCount(item.lost ?? 0)} lost`;
      const width = context.measureText(text).width + 10;
      const x = Math.min(box.x, brush.width - width);
      context.fillRect(x, box.y, width, 15);
      context.fillStyle = color("on-loss");
      context.fillText(text, x + 5, box.y + 8);
      freeFrom = box.x + width + 6;
    }
  });
}

function drawCounter(brush: Brush, track: Track): void {
  const { context, color, xOf } = brush;
  const readings = track.items.filter(({ last }) => last !== undefined);
  const least = readings.reduce((found, { min = 0 }) => Math.min(found, min), 0);
  const most = readings.reduce((found, { max = 0 }) => Math.max(found, max), 0);
  const bottom = brush.top + brush.height - 1;
  const yOf = (value: number): number =>
    bottom - ((value - least) / (most - least || 1)) * (brush.height - 6);
  const placeOf = (at: number): number => clamp(xOf(at), -4, brush.width + 4);
  context.fillStyle = color("counter");
  readings.forEach(({ at, last = 0, min = 0, max = 0 }, i) => {
    const next = readings[i + 1]?.at;
    const x = placeOf(at);
    const width = Math.max(placeOf(next ?? at + HOLD) - x, 2);
    context.globalAlpha = 0.22;
    context.fillRect(x, yOf(last), width, yOf(0) - yOf(last));
    // Fainter where no later reading says that the program was still there.
    context.globalAlpha = next === undefined ? 0.45 : 1;
    context.fillRect(x, yOf(last) - 0.75, width, 1.5);
    context.globalAlpha = 1;
    context.fillRect(x, yOf(max), 1.5, yOf(min) - yOf(max));
  });
  if (readings.length > 0) {
    const text = `max ${formatAmount(
      readings.reduce((found, { max = 0 }) => Math.max(found, max), -Infinity),
      track.unit,
    )}`;
    context.globalAlpha = 0.8;
    context.fillStyle = color("surface");
    context.fillRect(0, brush.top + 2, context.measureText(text).width + 8, 14);
    context.globalAlpha = 1;
    context.fillStyle = color("muted");
    context.fillText(text, 4, brush.top + 9);
  }
}

const PAINTERS: Record<TrackKind, (brush: Brush, track: Track) => void> = {
  span: drawSlices,
  async: drawSlices,
  wait: drawSlices,
  unfinished: drawSlices,
  sample: drawDensity,
  activity: drawDensity,
  other: drawDensity,
  mark: drawMarks,
  loss: drawLosses,
  counter: drawCounter,
};

export function drawTrack(brush: Brush, track: Track): void {
  PAINTERS[track.kind](brush, track);
}

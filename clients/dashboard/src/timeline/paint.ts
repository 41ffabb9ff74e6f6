// Draws the rows that are in view, and the selection over them.
import { ticksOf } from "../base/clock-face";
import { color as readColor } from "../base/colors";
import { clamp } from "../base/numbers";
import type { Range } from "../base/time";
import { HOST, rangeOf, type Selection } from "../state/selection";
import { drawTrack, rectangleOf, type Brush } from "./paint-tracks";
import { hitOfSelection, isGroup, rowsBetween, rowsOfSelection, scaleOf } from "./rows";
import type { Row, Viewport } from "./rows";

export interface Scene {
  rows: Row[];
  viewport: Viewport;
  /** What the rows were fetched for. The rest of the view is not known yet. */
  known: Range;
  scrollTop: number;
  height: number;
  selection?: Selection;
}

/** The pixels of a range, cut to the view. */
export function spanOf(viewport: Viewport, range: Range): [left: number, right: number] {
  const xOf = (time: bigint): number => clamp(scaleOf(viewport, time)(0), -2, viewport.width + 2);
  return [xOf(range.from), xOf(range.to)];
}

function drawGround({ context, color, width }: Brush, scene: Scene, rows: Row[]): void {
  for (const row of rows) {
    if (isGroup(row)) {
      context.fillStyle = color(row.branch.path.length === HOST ? "host" : "process");
      context.fillRect(0, row.top, width, row.height);
    }
    context.fillStyle = color(row.isFirst ? "line" : "grid");
    context.fillRect(0, row.top, width, 1);
  }
  context.fillStyle = color("grid");
  const xOf = scaleOf(scene.viewport, scene.viewport.range.from);
  for (const { at } of ticksOf(scene.viewport.range, width)) {
    context.fillRect(Math.round(xOf(at)), scene.scrollTop, 1, scene.height);
  }
}

function drawUnknown({ context, color, width }: Brush, scene: Scene): void {
  const [left, right] = spanOf(scene.viewport, scene.known);
  context.fillStyle = color("grid");
  context.fillRect(0, scene.scrollTop, Math.max(left, 0), scene.height);
  context.fillRect(right, scene.scrollTop, Math.max(width - right, 0), scene.height);
}

function drawSelection(brush: Brush, scene: Scene, selection: Selection): void {
  const { context, color } = brush;
  const [left, right] = spanOf(scene.viewport, rangeOf(selection));
  context.fillStyle = color("accent");
  context.globalAlpha = 0.55;
  context.fillRect(Math.round(left), scene.scrollTop, 1, scene.height);
  context.fillRect(Math.round(right), scene.scrollTop, 1, scene.height);
  context.globalAlpha = 1;
  const hit = hitOfSelection(scene.rows, selection);
  const own = rowsOfSelection(scene.rows, selection);
  const [first, last] = [own[0], own.at(-1)];
  if (hit !== undefined) {
    const { row, track, item } = hit;
    const xOf = scaleOf(scene.viewport, track.origin);
    const box = rectangleOf({ ...brush, top: row.top, height: row.height, xOf }, track, item);
    context.strokeStyle = color("text");
    context.lineWidth = 2;
    if (box !== undefined) {
      context.strokeRect(box.x - 0.5, box.y, Math.max(box.width, 3), box.height);
    }
  } else if (first !== undefined && last !== undefined) {
    context.fillStyle = color("selection");
    context.fillRect(
      left,
      first.top,
      Math.max(right - left, 2),
      last.top + last.height - first.top,
    );
  }
}

export function paint(canvas: HTMLCanvasElement, scene: Scene): void {
  const { viewport, scrollTop, height } = scene;
  canvas.width = Math.round(viewport.width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (context === null) {
    return;
  }
  context.scale(devicePixelRatio, devicePixelRatio);
  context.translate(0, -scrollTop);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";

  const colors = new Map<string, string>();
  const color = (name: string): string => {
    const known = colors.get(name) ?? readColor(name);
    colors.set(name, known);
    return known;
  };
  const xOf = scaleOf(viewport, viewport.range.from);
  const brush = { context, color, width: viewport.width, top: 0, height: 0, xOf };
  const rows = rowsBetween(scene.rows, scrollTop, scrollTop + height);
  drawGround(brush, scene, rows);
  for (const row of rows) {
    for (const track of row.tracks) {
      const own = { top: row.top, height: row.height, xOf: scaleOf(viewport, track.origin) };
      drawTrack({ ...brush, ...own }, track);
    }
  }
  drawUnknown(brush, scene);
  if (scene.selection !== undefined) {
    drawSelection(brush, scene, scene.selection);
  }
}

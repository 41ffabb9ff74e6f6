import type { VNode } from "preact";
import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Profile, Weights } from "../api/types";
import { colorOfName, theme } from "../base/colors";
import { formatAmount, formatBriefly, formatShare, printable, withSign } from "../base/format";
import { runKey, useSize } from "../base/hooks";
import { best, clamp } from "../base/numbers";
import { useStore } from "../base/store";
import { change, place } from "../state/place";
import { Text } from "../widgets/name";
import { Tooltip, type Point } from "../widgets/tooltip";
import { findBox, idOf, layOut, matcherOf, totalMatching, visibleFrom, type Box } from "./tree";

const ROW_PX = 20;
const BOX_PX_MIN = 2;
const LABEL_PX_MIN = 26;

/** Red for more than in the base and blue for less, the stronger the more it changed. */
function colorOfChange({ total, base_total: base = 0 }: Weights): string {
  const growth = (total - base) / (Math.max(Math.abs(total), Math.abs(base)) || 1);
  const strength = Math.round(100 * clamp(Math.abs(growth) * 1.6, 0, 1));
  return `color-mix(in srgb, var(--${growth > 0 ? "more" : "less"}) ${strength}%, var(--same))`;
}

function colorOfBox({ node }: Box, profile: Profile): string {
  if (profile.base !== undefined) {
    return colorOfChange(node);
  }
  if (node.total < 0) {
    return "var(--less)";
  }
  return node.depth === 0 ? "var(--same)" : colorOfName(node.name);
}

export function formatChange(now: number, base: number, profile: Profile): string {
  return withSign(now - base, formatBriefly(now - base, profile.unit));
}

function describe({ total, self, base_total: base }: Weights, profile: Profile): string[] {
  const amount = (value: number): string => formatAmount(value, profile.unit);
  const lines = [
    `Total ${amount(total)} (${formatShare(total, profile.total)})`,
    `Self ${amount(self)} (${formatShare(self, profile.total)})`,
  ];
  if (base !== undefined) {
    const ratio =
      base === 0 ? "new" : withSign(total - base, formatShare(total - base, Math.abs(base)));
    lines.push(`Base ${amount(base)}`, `Change ${formatChange(total, base, profile)} (${ratio})`);
  }
  return lines;
}

/** Where each arrow key leads from a box. */
function neighboursOf(box: Box, boxes: Box[]): Record<string, Box | undefined> {
  const row = boxes.filter((each) => each.node.depth === box.node.depth);
  const children = boxes.filter((each) => each.parent === box);
  return {
    arrowup: box.parent,
    arrowdown: best(children, (child) => -child.weight),
    arrowleft: row[row.indexOf(box) - 1],
    arrowright: row[row.indexOf(box) + 1],
  };
}

function focusOn(box: Box | undefined): void {
  change({ focus: box?.parent && idOf(box) });
}

/** The root is at the top. A click on a function fills the width with it. */
export function FlameGraph({ profile, search }: { profile: Profile; search: string }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const { width } = useSize(frame);
  const prefix = useId();
  const shade = useStore(theme);
  const focusId = useStore(place).settings.focus;
  const root = useMemo(() => layOut(profile), [profile]);
  const focus = useMemo(
    () => (root && focusId ? findBox(root, focusId) : root) ?? root,
    [root, focusId],
  );
  const boxes = useMemo(
    () => (focus && width > 0 ? visibleFrom(focus, (focus.weight * BOX_PX_MIN) / width) : []),
    [focus, width],
  );
  const [hover, setHover] = useState<{ index: number; at: Point }>();
  const [cursorId, setCursorId] = useState<string>();
  const cursor = useMemo(() => {
    const found = root && cursorId !== undefined ? findBox(root, cursorId) : undefined;
    return found && boxes.includes(found) ? found : undefined;
  }, [root, cursorId, boxes]);
  const cursorElement = cursor && `${prefix}-${boxes.indexOf(cursor)}`;
  useLayoutEffect(() => {
    frame.current?.querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
  }, [cursorId]);

  // Thousands of them, which a move of the mouse must not redraw.
  const elements = useMemo(() => {
    const matches = matcherOf(search);
    const scale = width / (focus?.weight || 1);
    return boxes.map((box, index) => {
      const isAbove = box.node.depth < (focus?.node.depth ?? 0);
      const boxWidth = isAbove || box === focus ? width : box.weight * scale;
      const left = isAbove ? 0 : (box.start - (focus?.start ?? 0)) * scale;
      const searched = matches(box.node.name) ? "match" : "faint";
      const look = search.trim() !== "" ? searched : isAbove ? "faint" : "";
      return (
        <div
          key={`${shade}${index}`}
          id={`${prefix}-${index}`}
          data-index={index}
          role="treeitem"
          aria-level={box.node.depth + 1}
          class={`box ${look} ${box === cursor ? "cursor" : ""}`}
          style={{
            left,
            top: box.node.depth * ROW_PX,
            width: boxWidth - 1,
            background: colorOfBox(box, profile),
          }}
        >
          {(boxWidth >= LABEL_PX_MIN || box === cursor) && printable(box.node.name, 300)}
        </div>
      );
    });
  }, [boxes, focus, cursor, width, search, profile, prefix, shade]);

  const indexOf = (event: MouseEvent): number =>
    Number((event.target as HTMLElement).dataset.index);
  const onKeyDown = (event: KeyboardEvent): void => {
    const from = cursor ?? focus;
    const moves = Object.entries(from ? neighboursOf(from, boxes) : {}).map(
      ([key, box]): [string, () => void] => [key, () => box && setCursorId(idOf(box))],
    );
    runKey(event, {
      ...Object.fromEntries(moves),
      enter: () => focusOn(from),
      ...(focus !== root && { escape: () => focusOn(root) }),
    });
  };
  const hovered = hover && boxes[hover.index];
  const depth = boxes.reduce((most, box) => Math.max(most, box.node.depth), 0);
  const matching =
    root && search.trim() !== "" ? totalMatching(root, matcherOf(search)) : undefined;
  return (
    <div class="flame">
      <div class="flame-scroller">
        <div
          ref={frame}
          class="flame-boxes"
          style={{ height: (depth + 1) * ROW_PX }}
          role="tree"
          tabIndex={0}
          aria-label="Flame graph"
          aria-activedescendant={cursorElement}
          onKeyDown={onKeyDown}
          onClick={(event) => boxes[indexOf(event)] && focusOn(boxes[indexOf(event)])}
          onMouseMove={(event) =>
            setHover({ index: indexOf(event), at: { x: event.x, y: event.y } })
          }
          onMouseLeave={() => setHover(undefined)}
          onBlur={() => setCursorId(undefined)}
        >
          {elements}
        </div>
      </div>
      <p class="flame-foot line" aria-live="polite">
        {focus !== root && <button onClick={() => focusOn(root)}>Show all</button>}
        {cursor && <span class="name">{describe(cursor.node, profile).join(" · ")}</span>}
        {matching !== undefined && (
          <span>
            Matching: {formatAmount(matching, profile.unit)} ({formatShare(matching, profile.total)}
            )
          </span>
        )}
        {profile.cut_stacks > 0 && <span class="muted">The smallest calls are left out.</span>}
      </p>
      {hover && hovered && (
        <Tooltip at={hover.at}>
          <p>
            <b>
              <Text text={printable(hovered.node.name, 400)} />
            </b>
          </p>
          {describe(hovered.node, profile).map((line) => (
            <p key={line}>{line}</p>
          ))}
        </Tooltip>
      )}
    </div>
  );
}

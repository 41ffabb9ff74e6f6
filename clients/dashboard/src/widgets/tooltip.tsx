import type { ComponentChildren, VNode } from "preact";

export interface Point {
  x: number;
  y: number;
}

/** Beside a point of the window, on the side that has more room. */
export function Tooltip({ at, children }: { at: Point; children: ComponentChildren }): VNode {
  const across = at.x < innerWidth * 0.6 ? { left: at.x + 14 } : { right: innerWidth - at.x + 14 };
  const down = at.y < innerHeight * 0.7 ? { top: at.y + 14 } : { bottom: innerHeight - at.y + 14 };
  return (
    <div class="tooltip" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}

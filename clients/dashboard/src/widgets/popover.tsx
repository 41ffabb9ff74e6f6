import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { runKey } from "../base/hooks";

interface Props {
  /** For assistive technology, where the face alone does not say it. */
  label: string;
  face: ComponentChildren;
  children: (close: () => void) => ComponentChildren;
}

/** A button with a panel under it, which Escape or a click elsewhere closes. */
export function Popover({ label, face, children }: Props): VNode {
  const [isOpen, setOpen] = useState(false);
  const root = useRef<HTMLDivElement>(null);
  const button = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    const closeIfOutside = (event: Event): void => {
      if (!(event.target instanceof Node && root.current?.contains(event.target))) {
        setOpen(false);
      }
    };
    const ending = new AbortController();
    addEventListener("pointerdown", closeIfOutside, { signal: ending.signal });
    addEventListener("focusin", closeIfOutside, { signal: ending.signal });
    return () => ending.abort();
  }, []);
  const close = (): void => {
    setOpen(false);
    button.current?.focus();
  };
  return (
    <div
      class="popover"
      ref={root}
      onKeyDown={(event) => isOpen && runKey(event, { escape: close })}
    >
      <button
        type="button"
        ref={button}
        title={label}
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        {face}
      </button>
      {isOpen && (
        <div class="popover-panel" role="group" aria-label={label}>
          {children(close)}
        </div>
      )}
    </div>
  );
}

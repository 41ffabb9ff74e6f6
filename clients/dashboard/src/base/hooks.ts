import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/** For a callback that outlives the render which made it. */
export function useLatest<T>(value: T): { readonly current: T } {
  const latest = useRef(value);
  latest.current = value;
  return latest;
}

export interface Size {
  width: number;
  height: number;
}

/** The element's inner size, without scroll bars. Zero until it is laid out. */
export function useSize(element: RefObject<HTMLElement>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const target = element.current;
    if (target === null) {
      return;
    }
    const measure = (): void => {
      const now = { width: target.clientWidth, height: target.clientHeight };
      setSize((old) => (old.width === now.width && old.height === now.height ? old : now));
    };
    // A frame later, since a layout that changes inside the observer's callback is an error.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    measure();
    observer.observe(target);
    return () => observer.disconnect();
  }, [element]);
  return size;
}

/** Follows `value`, but changes at most once in `intervalMs`. */
export function useThrottled<T>(value: T, intervalMs: number): T {
  const [passed, setPassed] = useState(value);
  const passedAt = useRef(-Infinity);
  useLayoutEffect(() => {
    if (value === passed || intervalMs === 0) {
      return;
    }
    const pass = (): void => {
      passedAt.current = performance.now();
      setPassed(value);
    };
    const timer = setTimeout(pass, Math.max(passedAt.current + intervalMs - performance.now(), 0));
    return () => clearTimeout(timer);
  }, [value, passed, intervalMs]);
  return intervalMs === 0 ? value : passed;
}

/** Whether a key is the page's to use, and not a field's or the browser's. */
export function isShortcut(event: KeyboardEvent): boolean {
  const isTyping =
    event.target instanceof Element &&
    event.target.closest("input:not([type=checkbox]), select, textarea, dialog[open]") !== null;
  return !(isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey);
}

/** Runs the action for a key, by its name in lower case, wherever on the page it is pressed. */
export function useShortcuts(actions: Record<string, () => void>): void {
  const latest = useLatest(actions);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (isShortcut(event)) {
        runKey(event, latest.current);
      }
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [latest]);
}

/** The same, for an element's own handler. */
export function runKey(event: KeyboardEvent, actions: Record<string, () => void>): void {
  const action = actions[event.key.toLowerCase()];
  if (action !== undefined && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    action();
  }
}

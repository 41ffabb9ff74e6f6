import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { useShortcuts } from "../base/hooks";
import { IconButton } from "../widgets/icon";

const SECTIONS: Record<string, [keys: string, action: string][]> = {
  Everywhere: [
    ["1 – 5", "Go to a view"],
    ["/", "Edit the filter"],
    ["L", "Live on or off"],
    ["Esc", "Close, or clear the selection"],
    ["?", "This list"],
  ],
  Timeline: [
    ["W S", "Zoom in, out; or Ctrl and the wheel"],
    ["A D", "Pan; or Shift and a drag"],
    ["← → ↑ ↓", "Select the next event; or click"],
    ["M", "Select all in view; or drag over a range"],
    ["F", "Zoom to the selection; or double-click"],
  ],
  "Tables, charts and flame graphs": [
    ["← → ↑ ↓", "Move"],
    ["Enter", "Pick"],
  ],
  Live: [["P", "Pause or resume"]],
};

export function KeysHelp(): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const show = (): void => dialog.current?.showModal();
  useShortcuts({ "?": show });
  return (
    <>
      <IconButton icon="keys" label="Keyboard shortcuts" onClick={show} />
      <dialog ref={dialog} class="keys" aria-label="Keyboard shortcuts">
        <header class="line">
          <h2>Keyboard shortcuts</h2>
          <span class="end" />
          <IconButton icon="close" label="Close" onClick={() => dialog.current?.close()} />
        </header>
        {Object.entries(SECTIONS).map(([title, rows]) => (
          <section key={title}>
            <h3>{title}</h3>
            {rows.map(([keys, action]) => (
              <p key={keys} class="line">
                <kbd>{keys}</kbd>
                {action}
              </p>
            ))}
          </section>
        ))}
        <a href="assets/licences.txt">Licences of the libraries</a>
      </dialog>
    </>
  );
}

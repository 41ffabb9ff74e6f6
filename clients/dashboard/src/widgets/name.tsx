import type { VNode } from "preact";
import { printable } from "../base/format";

const SHOWN_MAX = 300;

/** Users' text on one line. It is cut to fit, and its direction stays its own. */
export function Name({ text }: { text: string | number | null | undefined }): VNode {
  if (text === undefined || text === null || text === "") {
    return <span class="muted">–</span>;
  }
  return (
    <bdi class="name" title={printable(String(text))}>
      {printable(String(text), SHOWN_MAX)}
    </bdi>
  );
}

/** Users' text in full, on as many lines as it takes. */
export function Text({ text }: { text: string }): VNode {
  return <bdi class="text">{printable(text, 20_000)}</bdi>;
}

export function Swatch({ color }: { color: string }): VNode {
  return <span class="swatch" style={{ background: color }} />;
}

export type Tone = "good" | "warn" | "bad" | "plain";

export function Badge(props: { tone: Tone; text: string; title?: string }): VNode {
  return (
    <span class={`badge ${props.tone}`} title={props.title}>
      {props.text}
    </span>
  );
}

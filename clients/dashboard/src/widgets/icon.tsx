import type { VNode } from "preact";

const PATHS = {
  back: "M10 3 5 8l5 5",
  forward: "m6 3 5 5-5 5",
  down: "m3 6 5 5 5-5",
  close: "m4 4 8 8M12 4l-8 8",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Zm0 3v3l2 2",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  upload: "M8 10.5v-8M4.5 5.5 8 2l3.5 3.5M3 13.5h10",
  filter: "M2 3h12L9.5 8.5V13l-3-1.5v-3Z",
  minus: "M3 8h10",
  plus: "M3 8h10M8 3v10",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "m5 3 8 5-8 5Z",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Zm0 0v12M8 5l4-1M8 8l6-1M8 11l5-1",
  keys: "M1.5 4h13v8h-13ZM5 9.5h6M4.5 6.5h.01M8 6.5h.01M11.5 6.5h.01",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { icon: IconName; label: string; onClick: () => void }): VNode {
  const { icon, label, onClick } = props;
  return (
    <button type="button" class="square" aria-label={label} title={label} onClick={onClick}>
      <Icon name={icon} />
    </button>
  );
}

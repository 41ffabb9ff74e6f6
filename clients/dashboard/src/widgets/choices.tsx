import type { ComponentChildren, VNode } from "preact";

export interface Choice {
  value: string;
  face: ComponentChildren;
}

interface Props {
  label: string;
  choices: Choice[];
  chosen: string | undefined;
  onChoose: (value: string) => void;
}

/** A row of buttons of which one is down. */
export function Choices({ label, choices, chosen, onChoose }: Props): VNode {
  return (
    <div class="choices" role="group" aria-label={label}>
      {choices.map(({ value, face }) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === chosen}
          onClick={() => onChoose(value)}
        >
          {face}
        </button>
      ))}
    </div>
  );
}

export function Checkbox(props: {
  label: string;
  isChecked: boolean;
  onChange: (isChecked: boolean) => void;
}): VNode {
  return (
    <label class="checkbox">
      <input
        type="checkbox"
        checked={props.isChecked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

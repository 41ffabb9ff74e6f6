import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { formatExact, formatRange, formatRecent, formatZone, zone } from "../base/clock-face";
import { formatLength, isolated } from "../base/format";
import { useStore } from "../base/store";
import { lengthOf, parseAgo, parseTime, writeLength, writeTime } from "../base/time";
import type { Settings } from "../state/place";
import { endsNow, periodOf, rangeSettings } from "../state/scope";
import { now } from "../state/session";
import { storedRange } from "../state/storage";
import { Checkbox } from "./choices";
import { Icon } from "./icon";
import { Notice } from "./notices";
import { Popover } from "./popover";

const PRESETS = ["10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d"];

interface Props {
  label: string;
  from: string | undefined;
  to: string | undefined;
  onChange: (range: Settings) => void;
}

/** The settings for what was typed, or what is wrong with it. */
function readTyped(fromText: string, toText: string): Settings | string {
  const isLive = endsNow(toText);
  const from = parseTime(fromText, now());
  const to = isLive ? now() : parseTime(toText, now());
  if (from === undefined || to === undefined) {
    const wrong = from === undefined ? fromText : toText;
    return `“${isolated(wrong, 40)}” is not a time. Write it like 2026-12-25 10:43, or 15m for so long ago.`;
  }
  if (from >= to) {
    return "The start must be before the end.";
  }
  const ago = parseAgo(fromText);
  if (isLive) {
    return { from: ago === undefined ? writeTime(from) : writeLength(ago), to: undefined };
  }
  return rangeSettings({ from, to });
}

function RangeForm({ from, to, onChange }: Props): VNode {
  const period = periodOf(from, to);
  const range = period.range();
  const isLast = period.isLive && (period.isFallback || parseAgo(from ?? "5m") !== undefined);
  const [fromText, setFrom] = useState(
    isLast ? writeLength(lengthOf(range)) : formatExact(range.from),
  );
  const [toText, setTo] = useState(period.isLive ? "now" : formatExact(range.to));
  const [fault, setFault] = useState<string>();
  const setUtc = (isUtc: boolean): void => {
    const [oldFrom, oldTo] = [formatExact(range.from), formatExact(range.to)];
    zone.set(isUtc ? "utc" : "local");
    // What has been typed stays.
    setFrom(fromText === oldFrom ? formatExact(range.from) : fromText);
    setTo(toText === oldTo ? formatExact(range.to) : toText);
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    const read = readTyped(fromText, toText);
    if (typeof read === "string") {
      setFault(read);
    } else {
      onChange(read);
    }
  };
  return (
    <form class="form" onSubmit={submit}>
      <label>
        From
        <input
          name="from"
          value={fromText}
          onInput={(event) => setFrom(event.currentTarget.value)}
        />
      </label>
      <label>
        To
        <input name="to" value={toText} onInput={(event) => setTo(event.currentTarget.value)} />
      </label>
      <p class="hint">A time without a zone is UTC. With “now” as the end, the range is live.</p>
      {fault !== undefined && <Notice tone="bad">{fault}</Notice>}
      <p class="line">
        <Checkbox
          label="Show times in UTC"
          isChecked={useStore(zone) === "utc"}
          onChange={setUtc}
        />
        <button class="primary end">Apply</button>
      </p>
    </form>
  );
}

function describe(from: string | undefined, to: string | undefined): string {
  const period = periodOf(from, to);
  const range = period.range();
  if (!period.isLive) {
    return `${formatRange(range)} ${formatZone(range.from)}`;
  }
  const isLast = period.isFallback || parseAgo(from ?? "5m") !== undefined;
  return isLast ? `Last ${formatLength(lengthOf(range))}` : `Since ${formatRecent(range.from)}`;
}

export function RangePicker(props: Props): VNode {
  const stored = storedRange();
  const face = (
    <>
      <Icon name="clock" />
      <span class="clock">{describe(props.from, props.to)}</span>
      <Icon name="down" />
    </>
  );
  return (
    <Popover label={props.label} face={face}>
      {(close) => {
        const choose = (range: Settings): void => {
          props.onChange(range);
          close();
        };
        return (
          <div class="range-panel">
            <div class="menu">
              {PRESETS.map((from) => (
                <button key={from} onClick={() => choose({ from, to: undefined })}>
                  {describe(from, undefined)}
                </button>
              ))}
              {stored && (
                <button onClick={() => choose(rangeSettings(stored))}>All that is stored</button>
              )}
            </div>
            <RangeForm {...props} onChange={choose} />
          </div>
        );
      }}
    </Popover>
  );
}

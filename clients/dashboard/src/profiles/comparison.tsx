// The other side of a comparison: its filter, and its range.
import type { VNode } from "preact";
import type { Params } from "../api/client";
import type { Profile } from "../api/types";
import { allOf } from "../base/filter-text";
import { formatAmount, formatShare, withSign } from "../base/format";
import { useStore } from "../base/store";
import { lengthOf, shift, type Range } from "../base/time";
import { change, place, type Settings } from "../state/place";
import { periodOf, rangeSettings, useScope } from "../state/scope";
import { FilterBox } from "../widgets/filter-box";
import { RangePicker } from "../widgets/range-picker";
import { Checkbox, Choices } from "../widgets/choices";
import { formatChange } from "./flame-graph";

/** The setting `base`: which range the base has. Without it nothing is compared. */
const RANGES = [
  { value: "before", face: "The period before" },
  { value: "same", face: "The same range" },
  { value: "other", face: "Another range" },
];

function periodBefore(range: Range): Range {
  return { from: shift(range.from, -lengthOf(range)), to: range.from };
}

/** The base follows the shared filter until it is given its own. */
function baseFilterOf({ q = "", base_q }: Settings): string {
  return base_q ?? q;
}

/** The parameters that make a profile a difference. */
export function baseParams(settings: Settings, range: Range, typeFilter?: string): Params {
  const { base, base_from, base_to, normalize } = settings;
  if (base === undefined) {
    return {};
  }
  const other = base === "other" ? periodOf(base_from, base_to).range() : range;
  const { from, to } = base === "before" ? periodBefore(range) : other;
  return {
    base_q: allOf(baseFilterOf(settings), typeFilter, "kind=sample"),
    base_from: from,
    base_to: to,
    normalize: normalize === "true",
  };
}

export function setComparing(isComparing: boolean): void {
  const cleared = { base_q: undefined, base_from: undefined, base_to: undefined };
  change({ ...cleared, base: isComparing ? "before" : undefined, sort: undefined });
}

export function ComparisonBar(): VNode {
  const settings = useStore(place).settings;
  const scope = useScope();
  const chooseRange = (base: string): void => {
    const { from, to } = base === "other" ? rangeSettings(periodBefore(scope.range())) : NO_RANGE;
    change({ base, base_from: from, base_to: to });
  };
  return (
    <div class="toolbar comparison" role="group" aria-label="The base of the comparison">
      <b>Base</b>
      <FilterBox
        label="Filter of the base"
        value={baseFilterOf(settings)}
        // An empty setting is no setting, so "all" needs words.
        onApply={(q) => change({ base_q: q === scope.q ? undefined : q || "kind=sample" })}
      />
      <Choices
        label="Range of the base"
        choices={RANGES}
        chosen={settings.base}
        onChoose={chooseRange}
      />
      {settings.base === "other" && (
        <RangePicker
          label="Time range of the base"
          from={settings.base_from}
          to={settings.base_to}
          onChange={({ from, to }) => change({ base_from: from, base_to: to })}
        />
      )}
      <Checkbox
        label="Scale to the same total"
        isChecked={settings.normalize === "true"}
        onChange={(isOn) => change({ normalize: isOn ? "true" : undefined })}
      />
    </div>
  );
}

const NO_RANGE: Settings = {};

export function ComparisonSummary({ profile }: { profile: Profile }): VNode {
  const base = profile.base?.total ?? 0;
  const growth = profile.total - base;
  return (
    <>
      <span class="name">
        <b>{formatAmount(profile.total, profile.unit)}</b> against{" "}
        <b>{formatAmount(base, profile.unit)}</b>: {formatChange(profile.total, base, profile)}
        {base !== 0 && ` (${withSign(growth, formatShare(growth, Math.abs(base)))})`}
      </span>
      <span class="line hint end">
        less than the base <span class="gradient" /> more
      </span>
    </>
  );
}

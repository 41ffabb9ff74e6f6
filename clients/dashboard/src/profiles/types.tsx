// The types of samples that a filter and a range have.
import type { VNode } from "preact";
import { get } from "../api/client";
import type { Caveats, Group, Stats } from "../api/types";
import { allOf, term } from "../base/filter-text";
import { formatAmount, formatCount } from "../base/format";
import { best, sum } from "../base/numbers";
import { writeLength, type Range } from "../base/time";
import { change } from "../state/place";
import { Choices } from "../widgets/choices";
import { Name } from "../widgets/name";

const TYPES_MAX = 40;
const USUAL = ["cpu", "wall", "contention", "blocked", "alloc", "heap", "exception"];

type TypeGroup = Group<{ name: string; unit: string | null }>;

export interface ProfileType {
  name: string;
  unit?: string;
  total: number;
  /** One, or with a step, one for each bucket. */
  groups: TypeGroup[];
  /** Picks the commonest unit, where the type has several and so cannot be added up. */
  filter?: string;
}

function rankOf({ name }: ProfileType): number {
  return USUAL.includes(name) ? USUAL.indexOf(name) : USUAL.length;
}

/** Of one name's groups. */
function typeOf(name: string, groups: TypeGroup[]): ProfileType {
  const units = new Set(groups.map(({ key }) => key.unit));
  const inUnit = (unit: string | null): TypeGroup[] =>
    groups.filter(({ key }) => key.unit === unit);
  const unit = best(units, (each) => -sum(inUnit(each), ({ count }) => count)) ?? null;
  return {
    name,
    unit: unit ?? undefined,
    groups: inUnit(unit),
    total: sum(inUnit(unit), totalOf),
    filter: units.size > 1 ? term("unit", unit) : undefined,
  };
}

/** Whether its samples say how things stand, so that those of two moments do not add up. */
export function isReading(name: string): boolean {
  return /^inuse_./i.test(name);
}

/** A sample without a value counts as 1. */
export function totalOf(group: TypeGroup): number {
  return group.sum ?? group.count;
}

export async function loadTypes(
  q: string,
  range: Range,
  signal: AbortSignal,
  { step, clip }: { step?: number; clip: boolean },
): Promise<Caveats & { types: ProfileType[] }> {
  const params = { q: allOf(q, "kind=sample"), ...range, clip, by: "name,unit", of: "value" };
  const { groups, warnings } = await get<Stats<TypeGroup["key"]>>(
    "stats",
    { ...params, step: step && writeLength(step) },
    signal,
  );
  const types = [...new Set(groups.map(({ key }) => key.name))]
    // The parameter `type` cannot hold these, so the server cannot be asked for such a profile.
    .filter((name) => !/[\0\r\n]/.test(name))
    .slice(0, TYPES_MAX)
    .map((name) =>
      typeOf(
        name,
        groups.filter(({ key }) => key.name === name),
      ),
    )
    .sort((a, b) => rankOf(a) - rankOf(b) || a.name.localeCompare(b.name));
  return { types, warnings: types.length === 0 ? warnings : undefined };
}

export function TypeChoices(props: { types: ProfileType[]; chosen?: ProfileType }): VNode {
  const choices = props.types.map(({ name, total, unit }) => ({
    value: name,
    face: (
      <>
        <Name text={name} />
        {!isReading(name) && (
          <span class="muted">{unit ? formatAmount(total, unit) : formatCount(total)}</span>
        )}
      </>
    ),
  }));
  return (
    <Choices
      label="Profile type"
      choices={choices}
      chosen={props.chosen?.name}
      onChoose={(type) => change({ type, focus: undefined })}
    />
  );
}

// The types of samples that a filter and a range have.
import type { VNode } from "preact";
import { get } from "../api/client";
import type { Caveats, Stats } from "../api/types";
import { allOf, term } from "../base/filter-text";
import { formatAmount, formatCount } from "../base/format";
import type { Range } from "../base/time";
import { change } from "../state/place";
import { Choices } from "../widgets/choices";
import { Name } from "../widgets/name";

const TYPES_MAX = 40;
const USUAL = ["cpu", "wall", "contention", "blocked", "alloc", "heap", "exception"];

export interface ProfileType {
  name: string;
  unit?: string;
  total: number;
  /** Picks the commonest unit, where the type has several and so cannot be added up. */
  filter?: string;
}

function rankOf({ name }: ProfileType): number {
  return USUAL.includes(name) ? USUAL.indexOf(name) : USUAL.length;
}

export async function loadTypes(
  q: string,
  range: Range,
  signal: AbortSignal,
): Promise<Caveats & { types: ProfileType[] }> {
  const params = { q: allOf(q, "kind=sample"), ...range, by: "name,unit", of: "value" };
  type Key = { name: string; unit: string | null };
  const { groups, lost, warnings } = await get<Stats<Key>>(
    "stats",
    { ...params, limit: TYPES_MAX },
    signal,
  );
  const types = new Map<string, ProfileType>();
  // The parameter `type` cannot hold these, so the server cannot be asked for such a profile.
  const askable = groups.filter(({ key }) => !/[\0\r\n]/.test(key.name));
  for (const { key, count, sum } of askable) {
    const commoner = types.get(key.name);
    if (commoner === undefined) {
      types.set(key.name, { name: key.name, unit: key.unit ?? undefined, total: sum ?? count });
    } else {
      commoner.filter = term("unit", commoner.unit ?? null);
    }
  }
  return {
    types: [...types.values()].sort((a, b) => rankOf(a) - rankOf(b)),
    lost,
    warnings: types.size === 0 ? warnings : undefined,
  };
}

export function TypeChoices(props: { types: ProfileType[]; chosen?: ProfileType }): VNode {
  const choices = props.types.map(({ name, total, unit }) => ({
    value: name,
    face: (
      <>
        <Name text={name} />
        <span class="muted">{unit ? formatAmount(total, unit) : formatCount(total)}</span>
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

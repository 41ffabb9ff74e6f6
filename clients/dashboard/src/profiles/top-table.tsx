import type { VNode } from "preact";
import type { Profile, Weights } from "../api/types";
import { formatBriefly, formatShare } from "../base/format";
import { useStore } from "../base/store";
import { change, place } from "../state/place";
import { Name } from "../widgets/name";
import { Table, type Column } from "../widgets/table";
import { formatChange } from "./flame-graph";
import { matcherOf } from "./tree";

function weightColumn(
  title: string,
  of: (row: Weights) => number,
  profile: Profile,
): Column<Weights> {
  const hasShare = profile.base === undefined;
  return {
    title,
    width: hasShare ? 128 : 84,
    isNumber: true,
    sortBy: of,
    cell: (row) => (
      <>
        {formatBriefly(of(row), profile.unit)}
        {hasShare && <span class="share">{formatShare(of(row), profile.total)}</span>}
      </>
    ),
  };
}

function changeColumn(title: string, part: "self" | "total", profile: Profile): Column<Weights> {
  const baseOf = (row: Weights): number => row[`base_${part}`] ?? 0;
  const toneOf = (growth: number): string => (growth > 0 ? "more" : growth < 0 ? "less" : "muted");
  return {
    title,
    width: 104,
    isNumber: true,
    sortBy: (row) => Math.abs(row[part] - baseOf(row)),
    cell: (row) => (
      <span class={toneOf(row[part] - baseOf(row))}>
        {formatChange(row[part], baseOf(row), profile)}
      </span>
    ),
  };
}

function columnsOf(profile: Profile): Column<Weights>[] {
  const name: Column<Weights> = {
    title: "Function",
    sortBy: (row) => row.name,
    cell: (row) => <Name text={row.name} />,
  };
  const self = weightColumn("Self", (row) => row.self, profile);
  return profile.base === undefined
    ? [name, self, weightColumn("Total", (row) => row.total, profile)]
    : [
        name,
        self,
        changeColumn("Self change", "self", profile),
        changeColumn("Total change", "total", profile),
      ];
}

/** A click on a function searches the flame graph for it. */
export function TopTable({ profile, search }: { profile: Profile; search: string }): VNode {
  const order = useStore(place).settings.sort ?? (profile.base ? "-Self change" : "-Self");
  const isOneFunction = profile.functions.some(({ name }) => name === search);
  // Picking a row must not take its neighbours away.
  const matches = matcherOf(isOneFunction ? "" : search);
  return (
    <Table
      label="Top functions"
      columns={columnsOf(profile)}
      rows={profile.functions.filter(({ name }) => matches(name))}
      keyOf={({ name }) => name}
      order={order}
      onOrder={(sort) => change({ sort })}
      isPicked={({ name }) => name === search}
      onPick={({ name }) => change({ search: name === search ? undefined : name })}
    />
  );
}

import type { ComponentChildren, VNode } from "preact";
import { useStore } from "../base/store";
import { change, place } from "../state/place";
import type { Answer } from "../state/use-query";
import { Name } from "../widgets/name";
import { Problem, Waiting } from "../widgets/notices";
import { Table, type Column } from "../widgets/table";

interface Props<Row> {
  label: string;
  answer: Answer<unknown>;
  /** Undefined until they have come. */
  rows: Row[] | undefined;
  columns: Column<Row>[];
  keyOf: (row: Row) => string;
  order?: string;
  empty: VNode;
  foot?: ComponentChildren;
}

/** A tab's table, whose order is kept in the URL. */
export function Listing<Row>({ answer, rows, empty, foot, order, ...table }: Props<Row>): VNode {
  const { sort = order } = useStore(place).settings;
  return (
    <section class="card">
      <Problem error={answer.error} />
      {rows === undefined && <Waiting answer={answer} />}
      {rows?.length === 0 && empty}
      {rows?.length ? (
        <Table {...table} rows={rows} order={sort} onOrder={(next) => change({ sort: next })} />
      ) : undefined}
      {foot ? <p class="table-foot">{foot}</p> : undefined}
    </section>
  );
}

export function textColumn<Row>(
  title: string,
  of: (row: Row) => string | null | undefined,
  width?: number | string,
): Column<Row> {
  return { title, width, sortBy: (row) => of(row) ?? "", cell: (row) => <Name text={of(row)} /> };
}

export function numberColumn<Row>(
  title: string,
  of: (row: Row) => number | undefined,
  format: (value: number, row: Row) => ComponentChildren,
  width = 104,
): Column<Row> {
  return {
    title,
    width,
    isNumber: true,
    sortBy: (row) => Math.abs(of(row) ?? 0),
    cell: (row) => {
      const value = of(row);
      return value === undefined ? <span class="muted">–</span> : format(value, row);
    },
  };
}

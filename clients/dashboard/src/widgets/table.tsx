import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { runKey } from "../base/hooks";

/** More rows are laid out as the end comes near. */
const PAGE_ROWS = 50;
const NEAR_PX = 300;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** Columns without one share what is left. */
  width?: number | string;
  isNumber?: boolean;
  sortBy?: (row: Row) => number | string;
  hint?: string;
  /** Shown in place of the title. */
  head?: VNode;
}

/** A column's title, with `-` in front for descending. */
export type Order = string;

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf: (row: Row, index: number) => string | number;
  order?: Order;
  onOrder?: (order: Order) => void;
  onPick?: (row: Row) => void;
  isPicked?: (row: Row) => boolean;
  classOf?: (row: Row) => string | undefined;
}

function sorted<Row>(rows: Row[], columns: Column<Row>[], order = ""): Row[] {
  const sortBy = columns.find((column) => column.title === order.replace(/^-/, ""))?.sortBy;
  if (sortBy === undefined) {
    return rows;
  }
  const sign = order.startsWith("-") ? -1 : 1;
  return rows.toSorted((a, b) => {
    const [left, right] = [sortBy(a), sortBy(b)];
    return sign * (left < right ? -1 : left > right ? 1 : 0);
  });
}

function Heading<Row>(
  props: { column: Column<Row> } & Pick<Props<Row>, "order" | "onOrder">,
): VNode {
  const { column, order, onOrder } = props;
  const { title, isNumber = false } = column;
  const direction =
    order === title ? "ascending" : order === `-${title}` ? "descending" : undefined;
  const descendsNext = direction === undefined ? isNumber : direction === "ascending";
  return (
    <th
      scope="col"
      class={isNumber ? "number" : undefined}
      style={{ width: column.width }}
      title={column.hint}
      aria-sort={direction}
    >
      {column.sortBy && onOrder ? (
        <button onClick={() => onOrder(descendsNext ? `-${title}` : title)}>{title}</button>
      ) : (
        (column.head ?? title)
      )}
    </th>
  );
}

function onRowKey(event: KeyboardEvent, pick: () => void): void {
  const row = event.currentTarget as HTMLElement;
  const focus = (next: Element | null | undefined) => () => (next as HTMLElement | null)?.focus();
  if (event.target === row) {
    runKey(event, {
      enter: pick,
      " ": pick,
      arrowdown: focus(row.nextElementSibling),
      arrowup: focus(row.previousElementSibling),
      home: focus(row.parentElement?.firstElementChild),
      end: focus(row.parentElement?.lastElementChild),
    });
  }
}

/** With `onPick`, its rows are one stop for Tab, and the arrow keys move among them. */
export function Table<Row>(props: Props<Row>): VNode {
  const { columns, onPick, isPicked } = props;
  const frame = useRef<HTMLDivElement>(null);
  const [wanted, setWanted] = useState(PAGE_ROWS);
  const all = sorted(props.rows, columns, props.order);
  const picked = isPicked ? all.findIndex(isPicked) : -1;
  const rows = all.slice(0, Math.max(wanted, picked + 1));
  const tabStop = Math.max(picked, 0);
  const extend = (): void => {
    const { scrollTop = 0, clientHeight = 0, scrollHeight = 0 } = frame.current ?? {};
    if (rows.length < all.length && scrollTop + clientHeight + NEAR_PX > scrollHeight) {
      setWanted(rows.length + PAGE_ROWS);
    }
  };
  useEffect(extend);
  // A link may name a row that is far down.
  useEffect(() => {
    frame.current?.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }, []);
  const pickingOf = (row: Row, index: number): object | undefined =>
    onPick && {
      tabIndex: index === tabStop ? 0 : -1,
      "aria-selected": isPicked?.(row) ?? false,
      onKeyDown: (event: KeyboardEvent) => onRowKey(event, () => onPick(row)),
      onClick: (event: MouseEvent) => {
        if ((event.target as Element).closest("a, button") === null) {
          onPick(row);
        }
      },
    };
  return (
    <div class="table" ref={frame} onScroll={extend}>
      <table
        aria-label={props.label}
        aria-rowcount={all.length + 1}
        role={onPick ? "grid" : undefined}
      >
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} column={column} {...props} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr
              key={props.keyOf(row, index)}
              class={props.classOf?.(row)}
              {...pickingOf(row, index)}
            >
              {columns.map((column) => (
                <td key={column.title} class={column.isNumber ? "number" : undefined}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

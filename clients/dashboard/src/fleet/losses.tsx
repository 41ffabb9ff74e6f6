import type { VNode } from "preact";
import { get } from "../api/client";
import type { Group, Stats } from "../api/types";
import { allOf, term } from "../base/filter-text";
import { formatCount } from "../base/format";
import { elsewhere, hrefOf } from "../state/place";
import { useScopeQuery } from "../state/scope";
import { Empty } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, numberColumn, textColumn } from "./listing";
import { REFRESH_MS } from "./parts";

type Row = Group<{ host: string | null; service: string | null; name: string }>;

function filterOf({ key }: Row): string {
  return allOf("kind=loss", ...Object.entries(key).map(([field, value]) => term(field, value)));
}

const COLUMNS: Column<Row>[] = [
  textColumn("Cause", ({ key }) => key.name),
  textColumn("Host", ({ key }) => key.host),
  textColumn("Service", ({ key }) => key.service),
  numberColumn("Events lost", ({ sum }) => sum, formatCount, 128),
  numberColumn("Reports", ({ count }) => count, formatCount),
  {
    title: "When",
    width: 96,
    cell: (row) => <a href={hrefOf(elsewhere("timeline", { q: filterOf(row) }))}>Timeline</a>,
  },
];

export function Losses(): VNode {
  const answer = useScopeQuery(
    "losses",
    (q, range, signal) => {
      const params = { q: allOf(q, "kind=loss"), ...range, by: "host,service,name", of: "value" };
      return get<Stats<Row["key"]>>("stats", params, signal);
    },
    REFRESH_MS,
  );
  const { lost = 0, more } = answer.data ?? {};
  const title =
    lost === 0
      ? "No events were lost in this range"
      : `The filter hides the losses of this range, ${formatCount(lost)} events in all`;
  return (
    <Listing
      label="Losses"
      answer={answer}
      rows={answer.data?.groups}
      columns={COLUMNS}
      keyOf={filterOf}
      order="-Events lost"
      empty={<Empty title={title} />}
      foot={more && `${formatCount(more)} more rows are left out.`}
    />
  );
}

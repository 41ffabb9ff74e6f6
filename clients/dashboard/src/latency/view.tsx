import type { VNode } from "preact";
import { get } from "../api/client";
import type { Caveats, Stats } from "../api/types";
import { theme } from "../base/colors";
import { allOf, anyOf, term } from "../base/filter-text";
import { formatCount, formatLength } from "../base/format";
import { useShortcuts } from "../base/hooks";
import { useStore } from "../base/store";
import { SECOND, writeLength, type Range } from "../base/time";
import { change, place } from "../state/place";
import { useScope, useScopeQuery } from "../state/scope";
import { rangeOf, readSelection } from "../state/selection";
import { bucketsOf } from "../widgets/buckets";
import { Checkbox, Choices } from "../widgets/choices";
import { Name, Swatch } from "../widgets/name";
import { AnswerNotices, NothingMatches, Waiting } from "../widgets/notices";
import { Table, type Column } from "../widgets/table";
import { colorOfSeries, LatencyCharts, QUANTILES, type History, type NameGroup } from "./charts";
import { Examples } from "./examples";

const NAMES_MAX = 2000;
const LINES_MAX = 8;
/** Keeps the filter for the lines within the server's limit. */
const LINE_NAME_LENGTH_MAX = 1500;
const REFRESH_MS = 2000;

interface Loaded extends Caveats {
  totals: NameGroup[];
  more?: number;
  history: History;
  isOneName: boolean;
}

/** Without a name it draws those that take the most time in all. */
async function load(
  q: string,
  name: string | undefined,
  range: Range,
  signal: AbortSignal,
): Promise<Loaded> {
  const ask = (params: object): Promise<Stats<{ name: string }>> =>
    get("stats", { ...range, by: "name", ...params }, signal);
  const { groups: totals, ...caveats } = await ask({ q, limit: NAMES_MAX });
  const heaviest = totals
    .filter((group) => group.key.name.length <= LINE_NAME_LENGTH_MAX)
    .sort((a, b) => (b.sum ?? 0) - (a.sum ?? 0))
    .slice(0, LINES_MAX);
  const names = name === undefined ? heaviest.map((group) => group.key.name) : [name];
  const buckets = bucketsOf(range, 120, SECOND);
  const ofNames = allOf(q, anyOf(names.map((each) => term("name", each))));
  const groups =
    names.length > 0 ? (await ask({ q: ofNames, step: writeLength(buckets.step) })).groups : [];
  return { ...caveats, totals, history: { buckets, names, groups }, isOneName: name !== undefined };
}

function columnsOf(drawn: string[]): Column<NameGroup>[] {
  const lengthColumn = (
    title: string,
    of: (typeof QUANTILES)[number] | "sum",
  ): Column<NameGroup> => ({
    title,
    width: 68,
    isNumber: true,
    sortBy: (group) => group[of] ?? 0,
    cell: (group) => formatLength(group[of] ?? 0),
  });
  return [
    {
      title: "Name",
      sortBy: ({ key }) => key.name,
      cell: ({ key }) => (
        <span class="line">
          <Swatch
            color={drawn.includes(key.name) ? colorOfSeries(drawn.indexOf(key.name)) : "none"}
          />
          <Name text={key.name} />
        </span>
      ),
    },
    {
      title: "Count",
      width: 80,
      isNumber: true,
      sortBy: ({ count }) => count,
      cell: ({ count }) => formatCount(count),
    },
    lengthColumn("p50", "p50"),
    lengthColumn("p99", "p99"),
    lengthColumn("Max", "max"),
    lengthColumn("Total", "sum"),
  ];
}

function pickName(name: string | undefined): void {
  change({ name, at: undefined, dur: undefined });
}

function Body({ loaded, q }: { loaded: Loaded; q: string }): VNode {
  useStore(theme);
  const settings = useStore(place).settings;
  const { name, sort = "-Total" } = settings;
  const quantile = QUANTILES.find((each) => each === settings.quantile) ?? "p99";
  const selection = readSelection(settings);
  const bucket = selection && rangeOf(selection);
  useShortcuts({ escape: () => pickName(bucket && name) });
  return (
    <div class="latency">
      <section class="card names">
        <header class="toolbar">
          <h2>Spans by name</h2>
          <span class="end" />
          <FlightSwitch />
        </header>
        <Table
          label="Spans by name"
          columns={columnsOf(loaded.history.names)}
          rows={loaded.totals}
          keyOf={({ key }) => key.name}
          order={sort}
          onOrder={(order) => change({ sort: order })}
          isPicked={({ key }) => key.name === name}
          onPick={({ key }) => pickName(key.name === name ? undefined : key.name)}
        />
        {loaded.more !== undefined && (
          <p class="table-foot">{formatCount(loaded.more)} rarer names are left out.</p>
        )}
      </section>
      <section class="card charts">
        <header class="toolbar">
          <h2 class="line">
            {name === undefined ? "The names that take the most time" : <Name text={name} />}
          </h2>
          <span class="end" />
          {name === undefined ? (
            <Choices
              label="Quantile"
              choices={QUANTILES.map((value) => ({ value, face: value }))}
              chosen={quantile}
              onChoose={(chosen) => change({ quantile: chosen })}
            />
          ) : (
            <button onClick={() => pickName(undefined)}>All names</button>
          )}
        </header>
        <LatencyCharts {...loaded} quantile={quantile} marked={bucket} />
      </section>
      <Examples q={allOf(q, name && term("name", name))} bucket={bucket} />
    </div>
  );
}

function FlightSwitch(): VNode {
  return (
    <span class="line" title="Snapshots are taken when things are slow, so they skew the quantiles">
      <Checkbox
        label="Include snapshots"
        isChecked={useStore(place).settings.flight === "true"}
        onChange={(isOn) => change({ flight: isOn ? "true" : undefined })}
      />
    </span>
  );
}

export function LatencyView(): VNode {
  const { name, flight } = useStore(place).settings;
  const scope = useScope();
  const takesFlight = flight === "true" || /\bflight\s*!?=/.test(scope.q);
  const q = allOf(scope.q, "kind=span", takesFlight ? "" : "flight=false");
  const answer = useScopeQuery(
    [q, name],
    (_, range, signal) => load(q, name, range, signal),
    REFRESH_MS,
  );
  return (
    <div class={`view ${answer.isStale ? "stale" : ""}`}>
      <AnswerNotices answer={answer} />
      {answer.data === undefined && <Waiting answer={answer} />}
      {answer.data?.totals.length === 0 && (
        <NothingMatches what="spans">
          <FlightSwitch />
        </NothingMatches>
      )}
      {answer.data?.totals.length ? <Body loaded={answer.data} q={q} /> : undefined}
    </div>
  );
}

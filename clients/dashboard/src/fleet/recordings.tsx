import type { VNode } from "preact";
import type { Recording } from "../api/types";
import { Empty } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, textColumn } from "./listing";
import { Field, Form, Relative, RemoveButton, useListing } from "./parts";

const PROFILERS = ["cpu", "wall", "contention", "blocked", "alloc", "heap", "exception", "process"];

interface Recordings {
  recordings: Recording[];
  created: Record<string, string>;
  ends: Record<string, string>;
}

type Row = Recording & { created?: string; ends?: string };

function profilersOf({ profile, providers, sample_every }: Row): string {
  const profilers = (profile ?? []).map((name) =>
    name === "cpu" ? `cpu every ${sample_every ?? "10ms"}` : name,
  );
  return [...profilers, ...(providers ?? [])].join(", ");
}

const COLUMNS: Column<Row>[] = [
  textColumn("Name", ({ name }) => name),
  textColumn("Where", ({ where }) => where ?? "everywhere", "17%"),
  textColumn(
    "Categories",
    (row) => row.categories?.join(", ") ?? (row.profile?.length ? "" : "all"),
  ),
  textColumn("Profilers", profilersOf, "18%"),
  textColumn("Mode", ({ mode }) => mode ?? "stream", 70),
  { title: "Started", width: 92, cell: ({ created }) => <Relative time={created} /> },
  { title: "Ends", width: 88, cell: ({ ends }) => <Relative time={ends} /> },
  {
    title: "",
    width: 92,
    isNumber: true,
    cell: ({ name }) => <RemoveButton verb="Stop" route="recordings" name={name} />,
  },
];

export function Recordings(): VNode {
  const answer = useListing<Recordings>("recordings");
  const [created, ends] = [answer.data?.created, answer.data?.ends].map(
    (times) => new Map(Object.entries(times ?? {})),
  );
  const rows = answer.data?.recordings.map((each) => ({
    ...each,
    created: created?.get(each.name),
    ends: ends?.get(each.name),
  }));
  const empty = (
    <Empty title="No recording is running">
      <p>A recording turns on categories and profilers in running programs, with no restart.</p>
    </Empty>
  );
  return (
    <>
      <Listing
        label="Recordings"
        answer={answer}
        rows={rows}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        empty={empty}
      />
      <Form
        title="Start a recording"
        route="recordings"
        verb="Start"
        lists={["categories", "profile", "providers"]}
        taken={rows?.map(({ name }) => name)}
      >
        <Field label="Name" name="name" isRequired />
        <Field
          label="Where: a filter on host, service, pid and labels"
          name="where"
          placeholder="everywhere"
        />
        <fieldset>
          <legend>Profilers</legend>
          {PROFILERS.map((name) => (
            <label key={name} class="checkbox">
              <input type="checkbox" name="profile" value={name} defaultChecked={name === "cpu"} />
              {name}
            </label>
          ))}
        </fieldset>
        <Field
          label="Categories, such as db,http"
          name="categories"
          placeholder="all, or none beside profilers"
        />
        <Field label="Providers of .NET, such as Shop-Orders:0x1:4" name="providers" />
        <div class="pair">
          <Field label="Sample every" name="sample_every" placeholder="10ms" />
          <Field label="For" name="for" value="10m" placeholder="no end" />
        </div>
        <label>
          Its events
          <select name="mode">
            <option value="stream">stream to the server</option>
            <option value="flight">stay on their host until a snapshot</option>
          </select>
        </label>
      </Form>
    </>
  );
}

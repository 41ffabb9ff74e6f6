import type { VNode } from "preact";
import type { Trigger } from "../api/types";
import { Empty } from "../widgets/notices";
import type { Column } from "../widgets/table";
import { Listing, textColumn } from "./listing";
import { Field, Form, Relative, RemoveButton, useListing } from "./parts";

type Row = Trigger & { fired?: string };

const COLUMNS: Column<Row>[] = [
  textColumn("Name", ({ name }) => name),
  textColumn("When", ({ when }) => when, "20%"),
  textColumn("Where", ({ where }) => where ?? "everywhere"),
  textColumn("Window", ({ before, after }) => `${before ?? "30s"} + ${after ?? "5s"}`, 90),
  textColumn("Cooldown", ({ cooldown }) => cooldown ?? "1m", 90),
  textColumn("Webhook", ({ webhook }) => webhook),
  { title: "Last fired", width: 104, cell: ({ fired }) => <Relative time={fired} /> },
  {
    title: "",
    width: 116,
    isNumber: true,
    cell: ({ name }) => <RemoveButton verb="Remove" route="triggers" name={name} />,
  },
];

export function Triggers(): VNode {
  const answer = useListing<{ triggers: Trigger[]; fired: Record<string, string> }>("triggers");
  const fired = new Map(Object.entries(answer.data?.fired ?? {}));
  const rows = answer.data?.triggers.map((each) => ({ ...each, fired: fired.get(each.name) }));
  const empty = (
    <Empty title="There are no triggers">
      <p>When an event matches one, each host sends what its flight ring holds of that moment.</p>
    </Empty>
  );
  return (
    <>
      <Listing
        label="Triggers"
        answer={answer}
        rows={rows}
        columns={COLUMNS}
        keyOf={({ name }) => name}
        empty={empty}
      />
      <Form title="Add a trigger" route="triggers" verb="Add" taken={rows?.map(({ name }) => name)}>
        <Field label="Name" name="name" isRequired />
        <Field label="When: a filter, such as name=checkout dur>2s" name="when" isRequired />
        <Field label="Where: whose events are taken" name="where" placeholder="everywhere" />
        <div class="pair">
          <Field label="Before" name="before" placeholder="30s" />
          <Field label="After" name="after" placeholder="5s" />
          <Field label="Cooldown" name="cooldown" placeholder="1m" />
        </div>
        <Field label="Webhook URL" name="webhook" placeholder="none" />
      </Form>
    </>
  );
}

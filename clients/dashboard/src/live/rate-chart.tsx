import type { VNode } from "preact";
import { get } from "../api/client";
import { KINDS, type Kind, type Stats } from "../api/types";
import { color, theme } from "../base/colors";
import { formatCompact, formatNumberOf } from "../base/format";
import { sum } from "../base/numbers";
import { useStore } from "../base/store";
import { SECOND, writeLength } from "../base/time";
import { useScopeQuery } from "../state/scope";
import { bucketsOf, valuesOf } from "../widgets/buckets";
import { Chart } from "../widgets/chart";
import { AnswerNotices, Waiting } from "../widgets/notices";

export function RateChart(): VNode {
  useStore(theme);
  const answer = useScopeQuery("rate", async (q, range, signal) => {
    const buckets = bucketsOf(range, 160, SECOND);
    const params = { q, ...range, by: "kind", measure: false, step: writeLength(buckets.step) };
    return { ...(await get<Stats<{ kind: Kind }>>("stats", params, signal)), buckets };
  });
  const { groups = [], buckets } = answer.data ?? {};
  const seriesOf = (kind: Kind): { label: string; color: string; values: (number | null)[] }[] => {
    const own = groups.filter((group) => group.key.kind === kind);
    if (buckets === undefined || own.length === 0) {
      return [];
    }
    const values = valuesOf(buckets, own, (group) => (group.count * SECOND) / buckets.step);
    return [{ label: kind, color: color(kind), values }];
  };
  const total = sum(groups, (group) => group.count);
  return (
    <>
      <AnswerNotices answer={answer} />
      <section class={`card short ${answer.isStale ? "stale" : ""}`}>
        {buckets === undefined ? (
          <Waiting answer={answer} />
        ) : (
          <Chart
            title="Events a second"
            hint={`${formatNumberOf(total, "event")} in the range`}
            shape="bars"
            buckets={buckets}
            series={KINDS.flatMap(seriesOf)}
            format={formatCompact}
          />
        )}
      </section>
    </>
  );
}

import type { VNode } from "preact";
import { get } from "../api/client";
import type { Profile } from "../api/types";
import { allOf } from "../base/filter-text";
import { best } from "../base/numbers";
import { useStore } from "../base/store";
import { lengthOf, type Range } from "../base/time";
import { FlameGraph } from "../profiles/flame-graph";
import { loadTypes, TypeChoices, type ProfileType } from "../profiles/types";
import { useDownload } from "../state/download";
import { elsewhere, hrefOf, place } from "../state/place";
import { rangeSettings, refreshMsOf } from "../state/scope";
import { useQuery } from "../state/use-query";
import { Empty, Notice, Problem, Waiting } from "../widgets/notices";

/** Where the time went: to a lock, or to work. The other types overlap those. */
function mostTelling(types: ProfileType[], range: Range): ProfileType | undefined {
  const timed = types.filter(({ name }) => name === "cpu" || name === "contention");
  const waits = timed.find(({ name }) => name === "contention");
  // Waits are exact, while one sample of `cpu` may weigh more than a short range lasts.
  const isMostlyWaits = waits !== undefined && waits.total > lengthOf(range) / 2;
  return isMostlyWaits ? waits : (best(timed, (type) => -type.total) ?? types[0]);
}

interface Props {
  q: string;
  range: Range;
  preferredType?: string;
}

/** The flame graph of a selection. Of a wait that crosses its edge, it has only the part within. */
export function Samples({ q, range, preferredType }: Props): VNode {
  const wanted = useStore(place).settings.type ?? preferredType;
  const answer = useQuery({
    key: JSON.stringify([q, rangeSettings(range), wanted]),
    load: async (signal) => {
      const { types } = await loadTypes(q, range, signal, { clip: true });
      const type = types.find(({ name }) => name === wanted) ?? mostTelling(types, range);
      const params = {
        q: allOf(q, type?.filter),
        type: type?.name,
        ...range,
        clip: true,
        limit: 1,
      };
      return { types, type, profile: type && (await get<Profile>("profile", params, signal)) };
    },
    refreshMs: () => refreshMsOf(range),
  });
  const { types = [], type, profile } = answer.data ?? {};
  useDownload({
    title: "The selection",
    q,
    range: () => range,
    profile: () => ({ q: allOf(q, type?.filter), type: type?.name, clip: true }),
  });
  if (answer.data === undefined) {
    return (
      <div class="samples">
        <Problem error={answer.error} />
        <Waiting answer={answer} />
      </div>
    );
  }
  if (profile === undefined) {
    return (
      <Empty title="No stack samples in the selection">
        <p>
          It may lie between two samples, or the filter may hide them. Samples come from{" "}
          <code>tailrace run</code>, <code>tailrace attach</code> or a recording.
        </p>
      </Empty>
    );
  }
  const inProfiles = elsewhere("profiles", {
    q,
    ...rangeSettings(range),
    type: type?.name,
    clip: "true",
  });
  return (
    <div class={`samples ${answer.isStale ? "stale" : ""}`}>
      <div class="toolbar">
        <TypeChoices types={types} chosen={type} />
        <a class="end" href={hrefOf(inProfiles)}>
          Open in Profiles
        </a>
      </div>
      {profile.own_lost > 0 && (
        <Notice tone="warn">Events were lost here, so it may lack some.</Notice>
      )}
      <FlameGraph profile={profile} search="" />
    </div>
  );
}

import type { VNode } from "preact";
import { get, type Params } from "../api/client";
import type { Profile } from "../api/types";
import { color, theme } from "../base/colors";
import { allOf } from "../base/filter-text";
import {
  formatAmount,
  formatBriefly,
  formatCount,
  formatLength,
  formatNumberOf,
  isolated,
} from "../base/format";
import { useStore } from "../base/store";
import type { Range } from "../base/time";
import { useDownload } from "../state/download";
import { adjust, change, elsewhere, hrefOf, place, type Settings } from "../state/place";
import { useScope, useScopeQuery } from "../state/scope";
import { bucketsOf, valuesOf, type Buckets } from "../widgets/buckets";
import { Chart } from "../widgets/chart";
import { Checkbox } from "../widgets/choices";
import { AnswerNotices, NothingMatches, Notice, Waiting } from "../widgets/notices";
import { baseParams, ComparisonBar, ComparisonSummary, setComparing } from "./comparison";
import { FlameGraph } from "./flame-graph";
import { TopTable } from "./top-table";
import { isReading, loadTypes, totalOf, TypeChoices, type ProfileType } from "./types";

/** A flame graph that changed every second could not be read. */
const REFRESH_MS = 5000;
const WAITS = ["contention", "blocked"];

function profileParams(settings: Settings, range: Range, type?: ProfileType): Params {
  const q = allOf(settings.q, type?.filter);
  return {
    q,
    type: type?.name,
    clip: settings.clip === "true",
    ...range,
    ...baseParams(settings, range, type?.filter),
  };
}

/** Leaves out what is said of the base as well as of the other side. */
function withoutEchoes(warnings: string[] = []): string[] {
  return [...new Set(warnings)].filter(
    (each) => !warnings.some((other) => each === `in the base, ${other}`),
  );
}

async function load(settings: Settings, range: Range, signal: AbortSignal): Promise<Loaded> {
  const buckets = bucketsOf(range, 150);
  const found = await loadTypes(settings.q ?? "", range, signal, {
    step: buckets.step,
    clip: settings.clip === "true",
  });
  const type = found.types.find(({ name }) => name === settings.type) ?? found.types[0];
  if (type === undefined) {
    return found;
  }
  const profile = await get<Profile>("profile", profileParams(settings, range, type), signal);
  return {
    types: found.types,
    warnings: withoutEchoes(profile.warnings),
    shown: { type, profile, buckets },
  };
}

interface Shown {
  type: ProfileType;
  profile: Profile;
  buckets: Buckets;
}

interface Loaded {
  types: ProfileType[];
  warnings?: string[];
  shown?: Shown;
}

function Summary({ profile }: { profile: Profile }): VNode {
  return (
    <span class="name">
      <b>{formatAmount(profile.total, profile.unit)}</b> from{" "}
      {formatNumberOf(profile.samples, "sample")}
      {isReading(profile.type) && ", in each source's latest reading"}
    </span>
  );
}

function remarkOn(type: string): string {
  if (isReading(type)) {
    return "A bar adds up the readings in it. ";
  }
  return WAITS.includes(type) ? "A wait counts where it starts. " : "";
}

function Body({ shown, search }: { shown: Shown; search: string }): VNode {
  const { type, profile, buckets } = shown;
  const totals = valuesOf(buckets, type.groups, totalOf);
  useStore(theme);
  return (
    <>
      <section class="card short">
        <Chart
          title={`${isolated(type.name, 40)} in each ${formatLength(buckets.step)}`}
          hint={`${remarkOn(type.name)}Drag to narrow the range`}
          shape="bars"
          isBytes={type.unit === "bytes"}
          buckets={buckets}
          series={[{ label: type.name, color: color("series-1"), values: totals }]}
          format={(value) => formatBriefly(value, type.unit)}
        />
      </section>
      <div class="columns profile-columns">
        <section class="card">
          <TopTable profile={profile} search={search} />
          {profile.more !== undefined && (
            <p class="table-foot">{formatCount(profile.more)} smaller functions are left out.</p>
          )}
        </section>
        <section class="card">
          <header class="toolbar">
            {profile.base ? <ComparisonSummary profile={profile} /> : <Summary profile={profile} />}
          </header>
          <FlameGraph profile={profile} search={search} />
        </section>
      </div>
    </>
  );
}

function NoSamples(): VNode {
  return (
    <NothingMatches what="stack samples">
      <p>
        Start a program with <code>tailrace run -- COMMAND</code>, use{" "}
        <code>tailrace attach PID</code> on one that runs, or{" "}
        <a href={hrefOf(elsewhere("fleet", { tab: "recordings" }))}>start a recording</a>.
      </p>
    </NothingMatches>
  );
}

export function ProfilesView(): VNode {
  const settings = useStore(place).settings;
  const scope = useScope();
  const { type, base, base_q, base_from, base_to, normalize, search = "" } = settings;
  const answer = useScopeQuery(
    [type, base, base_q, base_from, base_to, normalize, settings.clip],
    (_, range, signal) => load(settings, range, signal),
    REFRESH_MS,
  );
  const shown = answer.data?.shown;
  useDownload({
    title: "This filter and range",
    q: scope.q,
    range: scope.range,
    profile: () => profileParams(settings, scope.range(), shown?.type),
  });
  const lost = shown ? shown.profile.own_lost + (shown.profile.base?.own_lost ?? 0) : 0;
  return (
    <div class={`view ${answer.isStale ? "stale" : ""}`}>
      {shown && (
        <div class="toolbar">
          <TypeChoices types={answer.data?.types ?? []} chosen={shown.type} />
          {(settings.clip === "true" || WAITS.includes(shown.type.name)) && (
            <Checkbox
              label="Cut waits to the range"
              isChecked={settings.clip === "true"}
              onChange={(isOn) => change({ clip: isOn ? "true" : undefined })}
            />
          )}
          <input
            class="end search"
            type="search"
            aria-label="Search functions"
            placeholder="Search functions"
            value={search}
            onInput={(event) => adjust({ search: event.currentTarget.value })}
          />
          <button
            aria-pressed={base !== undefined}
            onClick={() => setComparing(base === undefined)}
          >
            Compare
          </button>
        </div>
      )}
      {base !== undefined && <ComparisonBar />}
      <AnswerNotices answer={{ ...answer, data: { warnings: answer.data?.warnings } }} />
      {type !== undefined && shown && !answer.isStale && shown.type.name !== type && (
        <Notice tone="warn">
          There are no {isolated(type, 40)} samples here, so this is {isolated(shown.type.name, 40)}
          .
        </Notice>
      )}
      {lost > 0 && (
        <Notice tone="warn">
          These processes lost {formatNumberOf(lost, "event")}, so the profile may lack samples.
        </Notice>
      )}
      {answer.data === undefined && <Waiting answer={answer} />}
      {answer.data && (shown ? <Body shown={shown} search={search} /> : <NoSamples />)}
    </div>
  );
}

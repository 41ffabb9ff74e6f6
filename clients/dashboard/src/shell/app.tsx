import type { FunctionComponent, VNode } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { get, isReachable, messageOf, refusals } from "../api/client";
import type { Storage } from "../api/types";
import { zone } from "../base/clock-face";
import { printable } from "../base/format";
import { useStore } from "../base/store";
import { FleetView } from "../fleet/view";
import { LatencyView } from "../latency/view";
import { LiveView } from "../live/view";
import { ProfilesView } from "../profiles/view";
import { place, type View } from "../state/place";
import { useScope } from "../state/scope";
import { may, refreshSession, session } from "../state/session";
import { storage } from "../state/storage";
import { unanswered, useQuery } from "../state/use-query";
import { TimelineView } from "../timeline/view";
import { TraceView } from "../trace/view";
import { Empty, Notice, Problem, Waiting } from "../widgets/notices";
import { Header, ScopeBar, TITLES } from "./header";
import { Imports } from "./imports";
import { SignIn } from "./sign-in";
import { Welcome } from "./welcome";

const COMPONENTS: Record<View, FunctionComponent> = {
  live: LiveView,
  timeline: TimelineView,
  latency: LatencyView,
  profiles: ProfilesView,
  fleet: FleetView,
  trace: TraceView,
};

/** Keeps a view's own fault from taking the way out with it. */
function Guarded({ view }: { view: View }): VNode {
  const [error, retry] = useErrorBoundary((caught) => console.error(caught)) as [
    unknown,
    () => void,
  ];
  useEffect(() => place.subscribe(retry), [retry]);
  const Component = COMPONENTS[view];
  return error === undefined ? (
    <Component />
  ) : (
    <Empty title="This view failed to draw">
      <p>{printable(messageOf(error), 300)}</p>
    </Empty>
  );
}

/** This also is how a page with nothing else to ask learns that the server has gone. */
function useStorage(): Storage | undefined {
  useQuery({
    key: "",
    load: async (signal) => storage.set(await get<Storage>("segments", {}, signal)),
    refreshMs: () => (storage.value?.reach.events ? 5000 : 1000),
  });
  return useStore(storage);
}

function Main({ children }: { children: VNode }): VNode {
  return <main aria-busy={useStore(unanswered) > 0}>{children}</main>;
}

function Dashboard(): VNode {
  const view = useStore(place).view;
  useStore(zone);
  const isEmpty = useStorage()?.reach.events === 0;
  useEffect(() => {
    document.title = `${TITLES[view]} · Tailrace`;
  }, [view]);
  return (
    <>
      <Header />
      <ScopeBar />
      <Imports />
      {!useStore(isReachable) && (
        <Notice tone="bad">
          <b>The server cannot be reached.</b> What is shown may be out of date. Trying again…
        </Notice>
      )}
      {useScope().isFallback && (
        <Notice tone="warn">
          The link's time range cannot be read, so this is the default one.
        </Notice>
      )}
      <Main>{isEmpty && view !== "fleet" ? <Welcome /> : <Guarded key={view} view={view} />}</Main>
    </>
  );
}

export function App(): VNode {
  const answer = useQuery({
    // A 401 means that the cookie has ended.
    key: String(useStore(refusals)),
    load: refreshSession,
    refreshMs: () => 30_000,
  });
  if (useStore(session) === undefined) {
    return (
      <main class="centre">
        <Problem error={answer.error} />
        <Waiting answer={answer} />
      </main>
    );
  }
  return may("read") ? <Dashboard /> : <SignIn />;
}

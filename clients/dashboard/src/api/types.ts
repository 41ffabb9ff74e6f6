// The answers of the HTTP API, as far as the dashboard reads them.

export type Kind = "span" | "mark" | "counter" | "sample" | "loss";
export const KINDS: Kind[] = ["span", "mark", "counter", "sample", "loss"];

/** An integer that a double cannot hold is a bigint. */
export type Scalar = string | number | bigint | boolean;

export interface Whereabouts {
  host?: string;
  service?: string;
  pid?: number;
  tid?: number;
  thread?: string;
}

export interface Frame {
  function: string;
  file?: string;
  line?: number;
  module?: string;
}

export interface TraceEvent extends Whereabouts {
  time: string;
  kind: Kind;
  name: string;
  category?: string;
  dur?: number;
  value?: number | bigint | string;
  unit?: string;
  labels?: Record<string, string>;
  attrs?: Record<string, Scalar>;
  stack?: string[];
  frames?: Frame[];
  spans?: string[];
  trace?: string;
  id?: string;
  parent?: string;
  unfinished?: boolean;
  flight?: boolean;
}

export interface Caveats {
  lost?: number;
  warnings?: string[];
}

export interface Page extends Caveats {
  events: TraceEvent[];
  next?: string;
}

export interface Delivery {
  cursor: string;
  events: TraceEvent[];
  skipped?: number;
  gap?: boolean;
}

export interface Group<Key> {
  key: Key;
  time?: string;
  count: number;
  sum?: number;
  max?: number;
  p50?: number;
  p90?: number;
  p99?: number;
  unit?: string;
}

export interface Stats<Key = object> extends Caveats {
  groups: Group<Key>[];
  more?: number;
}

export interface Fields {
  fields: { field: string; source: string; types: string[] }[];
}

export interface Values {
  values: { value: Scalar; count: number }[];
  more?: number;
}

export interface Verdict {
  valid: boolean;
  column?: number;
  message?: string;
}

export interface Weights {
  name: string;
  self: number;
  total: number;
  base_self?: number;
  base_total?: number;
}

export interface ProfileNode extends Weights {
  parent?: number;
  depth: number;
}

export interface Profile extends Caveats {
  type: string;
  unit?: string;
  total: number;
  samples: number;
  own_lost: number;
  nodes: ProfileNode[];
  cut_stacks: number;
  functions: Weights[];
  more?: number;
  base?: { total: number; samples: number; own_lost: number; scale: number };
}

export type TrackKind = Kind | "async" | "wait" | "activity" | "unfinished" | "other";

export interface TrackColumns {
  kind: TrackKind;
  title?: string;
  unit?: string;
  at: number[];
  count: number[];
  dur?: number[];
  name?: number[];
  depth?: number[];
  unfinished?: number[];
  lost?: number[];
  min?: (number | null)[];
  max?: (number | null)[];
  last?: (number | null)[];
}

export interface TimelineLane extends Whereabouts {
  events: number;
  threads?: number;
  processes?: number;
  tracks: TrackColumns[];
}

export interface Timeline extends Caveats {
  pixel: number;
  events: number;
  names: string[];
  lanes: TimelineLane[];
  more?: number;
}

export interface ProfilerState {
  state: "on" | "degraded" | "unsupported";
  reason?: string;
  interval?: number;
  samples: number;
}

export interface Host {
  host: string;
  labels: Record<string, string>;
  version?: string;
  connected: boolean;
  last_seen: string;
  events: number;
  lost: number;
  lag?: number;
  clock_offset?: number;
  clock_error?: number;
  flight?: { bytes: number; used_bytes: number; events: number; reach?: number };
  processes?: { pid: number; service: string; profilers: Record<string, ProfilerState> }[];
}

export interface Segment {
  name: string;
  state: "active" | "closed" | "missing";
  sealed: boolean;
  bytes: number;
  events: number;
  first_time?: string;
  last_time?: string;
  damage?: { lost: number };
}

export interface Storage {
  segments: Segment[];
  reach: {
    since?: string;
    first_time?: string;
    last_time?: string;
    events: number;
    removed: number;
    bytes: number;
    keep_size: number;
    keep_for: number;
  };
}

export interface Recording {
  name: string;
  where?: string | null;
  categories?: string[] | null;
  profile?: string[] | null;
  providers?: string[] | null;
  sample_every?: string | null;
  mode?: string | null;
}

export interface Trigger {
  name: string;
  when: string;
  where?: string | null;
  before?: string | null;
  after?: string | null;
  cooldown?: string | null;
  webhook?: string | null;
}

export interface Snapshot {
  id: string;
  from: string;
  to: string;
  state: "pending" | "complete" | "partial";
  where?: string;
  cause: string;
  trigger?: string;
  event?: TraceEvent;
  events: number;
  webhook?: { state: string; error?: string };
  hosts: { host: string; state: string; clock_offset?: number }[];
}

export interface Session {
  tokens: boolean;
  roles: string[];
  now: string;
  version: string;
}

export interface Imported {
  events: number;
  skipped: number;
  skipped_by_cause?: { cause: string; count: number }[];
  dashboard?: string;
  warnings?: string[];
}

// Every request to the server goes through here.
import { Store } from "../base/store";
import { writeTime } from "../base/time";

/** A bigint is a point in time. */
export type Params = Record<string, string | number | boolean | bigint | undefined>;

const UNREACHABLE = 0;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  get isUnreachable(): boolean {
    return this.status === UNREACHABLE;
  }

  /** Whether asking again may help. */
  get isPassing(): boolean {
    return this.isUnreachable || this.status >= 500;
  }
}

export const isReachable = new Store(true);
/** Counts the answers which said that a token is needed. */
export const refusals = new Store(0);

/** Relative to the page, which a proxy may serve under any path. */
export function urlOf(route: string, params: Params = {}): string {
  const url = new URL(`api/v1/${route}`, document.baseURI);
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== "") {
      url.searchParams.set(name, typeof value === "bigint" ? writeTime(value) : String(value));
    }
  }
  return url.href;
}

/** JSON.parse, but the values and attributes of events keep all the digits of an integer. */
export function parseEvents(text: string): unknown {
  if (!/":-?\d{16}/.test(text)) {
    return JSON.parse(text);
  }
  return JSON.parse(text, function (this: object, key, value: unknown, raw?: { source?: string }) {
    const isOwnField = key !== "value" && "kind" in this && "time" in this;
    const digits = typeof value === "number" && !Number.isSafeInteger(value) ? raw?.source : "";
    return !isOwnField && digits !== undefined && /^-?\d+$/.test(digits) ? BigInt(digits) : value;
  });
}

function refusalIn(status: number, body: string): ApiError {
  try {
    return new ApiError(status, (JSON.parse(body) as { error: Error }).error.message);
  } catch {
    // Not the server's own words, so a proxy's.
    return status >= 502 && status <= 504
      ? new ApiError(UNREACHABLE, "the server cannot be reached")
      : new ApiError(status, `the server answered with the status ${status}`);
  }
}

/** A server that takes this long has stopped, or the link to it has. */
const PATIENCE_MS = 120_000;
/** The same for the routes that it answers without a query. */
const SHORT_PATIENCE_MS = 6000;
const PROMPT_ROUTES = ["segments", "session", "filter"];

async function exchange(route: string, params: Params, init: RequestInit): Promise<string> {
  const headers = new Headers(init.headers);
  // Without it, a 401 would bring up the browser's own prompt.
  headers.set("X-Requested-With", "fetch");
  const patienceMs = PROMPT_ROUTES.includes(route) ? SHORT_PATIENCE_MS : PATIENCE_MS;
  // A file takes as long as it takes.
  const limit = init.body instanceof File ? [] : AbortSignal.timeout(patienceMs);
  const signal = AbortSignal.any([limit, init.signal ?? []].flat());
  let response: Response;
  let body: string;
  try {
    response = await fetch(urlOf(route, params), { ...init, headers, signal });
    body = await response.text();
  } catch {
    init.signal?.throwIfAborted();
    isReachable.set(false);
    throw new ApiError(UNREACHABLE, "the server cannot be reached");
  }
  const refusal = response.ok ? undefined : refusalIn(response.status, body);
  isReachable.set(refusal?.isUnreachable !== true);
  if (response.status === 401) {
    refusals.set(refusals.value + 1);
  }
  if (refusal !== undefined) {
    throw refusal;
  }
  return body;
}

export async function get<T>(route: string, params: Params, signal?: AbortSignal): Promise<T> {
  const body = await exchange(route, params, { signal });
  return (/^(events|values|traces)/.test(route) ? parseEvents(body) : JSON.parse(body)) as T;
}

export async function send<T>(route: string, init: RequestInit): Promise<T> {
  return JSON.parse(await exchange(route, {}, init)) as T;
}

export function upload<T>(route: string, file: File): Promise<T> {
  // A browser names a saved page `multipart/related`, which the server would take for a form.
  const headers = { "Content-Type": "application/octet-stream" };
  return send<T>(route, { method: "POST", headers, body: file });
}

export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.charAt(0).toUpperCase() + message.slice(1);
}

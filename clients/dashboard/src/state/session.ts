// Who is signed in, and what the server's clock says.
import { get, send } from "../api/client";
import type { Session } from "../api/types";
import { Store } from "../base/store";
import { readTime } from "../base/time";

export const session = new Store<Session | undefined>(undefined);

let serverAhead = 0n;

function browserNow(): bigint {
  return BigInt(Date.now()) * 1_000_000n;
}

/** By the server's clock, so that a wrong one in the browser hides no event. */
export function now(): bigint {
  return browserNow() + serverAhead;
}

function accept(answer: Session): void {
  serverAhead = readTime(answer.now) - browserNow();
  const old = session.value;
  if (old?.tokens !== answer.tokens || old.roles.join() !== answer.roles.join()) {
    session.set(answer);
  }
}

export async function refreshSession(signal?: AbortSignal): Promise<void> {
  accept(await get<Session>("session", {}, signal));
}

export async function signIn(token: string): Promise<void> {
  if (!/^[!-~]+$/.test(token)) {
    throw new Error("a token is one word of ASCII; leave out the role in front of it");
  }
  await send("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  await refreshSession();
  if (!may("read")) {
    throw new Error("the token is right, but this browser did not keep the cookie");
  }
}

export async function signOut(): Promise<void> {
  accept(await send<Session>("session", { method: "DELETE" }));
}

export function may(role: "ingest" | "read" | "admin"): boolean {
  return session.value?.roles.includes(role) ?? false;
}

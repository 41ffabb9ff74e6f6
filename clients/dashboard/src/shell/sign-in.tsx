import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { signIn } from "../state/session";
import { Notice } from "../widgets/notices";
import { Brand } from "./header";

export function SignIn(): VNode {
  const input = useRef<HTMLInputElement>(null);
  const [fault, setFault] = useState<string>();
  useEffect(() => input.current?.focus(), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    setFault(undefined);
    signIn(input.current?.value.trim() ?? "").catch((error: unknown) => setFault(messageOf(error)));
  };
  return (
    <main class="centre">
      <form class="card form sign-in" onSubmit={submit}>
        <h1>
          <Brand />
        </h1>
        <label>
          Token
          <input
            ref={input}
            name="token"
            type="password"
            autocomplete="current-password"
            required
          />
        </label>
        {fault !== undefined && <Notice tone="bad">{fault}</Notice>}
        <button class="primary">Sign in</button>
        <p class="hint">
          Use a <code>read</code> or <code>admin</code> token from the server's{" "}
          <code>--tokens</code> file.
        </p>
      </form>
    </main>
  );
}

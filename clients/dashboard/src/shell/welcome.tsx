import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { urlOf } from "../api/client";
import { session } from "../state/session";

function Command({ text }: { text: string }): VNode {
  const [isCopied, setCopied] = useState(false);
  const copy = (): void => {
    navigator.clipboard.writeText(text).then(
      () => setCopied(true),
      () => setCopied(false),
    );
  };
  return (
    <div class="command">
      <pre>{text}</pre>
      {isSecureContext && (
        <button onClick={copy} onBlur={() => setCopied(false)}>
          {isCopied ? "Copied" : "Copy"}
        </button>
      )}
    </div>
  );
}

function shellWord(text: string): string {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

const SDK_EXAMPLE = `#include <tailrace.h>

void checkout(void)
{
    TAILRACE_SCOPE("shop", "checkout");   /* a span, to the end of the block */
}`;

/** What a server without events shows in place of the views. */
export function Welcome(): VNode {
  const needsToken = session.value?.tokens ?? false;
  const server = shellWord(new URL(".", document.baseURI).href.replace(/\/$/, ""));
  const header = needsToken ? ` \\\n  -H "Authorization: Bearer $TAILRACE_TOKEN"` : "";
  const send = `curl ${shellWord(urlOf("import", { format: "ndjson" }))}${header} \\\n  -d '{"name":"hello","dur":"25ms"}'`;
  return (
    <div class="welcome">
      <h1>No events yet</h1>
      <p class="muted">
        This page changes by itself when the first one arrives.
        {needsToken && (
          <>
            {" "}
            First put an <code>ingest</code> token in <code>TAILRACE_TOKEN</code>.
          </>
        )}
      </p>
      <h2>Send one now</h2>
      <Command text={send} />
      <p>
        Or drop a Chrome trace or a profile onto this page, or point an OTLP/HTTP or Pyroscope
        exporter at <code>{server}</code>.
      </p>
      <h2>Profile any program</h2>
      <p>
        Each host needs a collector. <code>tailrace up</code> has one already.
      </p>
      <Command text={`tailrace collector --url ${server}`} />
      <p>Then, on that host:</p>
      <Command text="tailrace run -- gzip -c /bin/bash >/dev/null" />
      <h2>Trace your own code</h2>
      <Command text={SDK_EXAMPLE} />
      <p>
        Build it with <code>$(pkg-config --cflags --libs tailrace)</code>.
      </p>
    </div>
  );
}

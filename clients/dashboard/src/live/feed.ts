// The newest events of a subscription, in bounded memory.
import { get } from "../api/client";
import { Subscription } from "../api/subscription";
import type { Delivery, Page, TraceEvent } from "../api/types";
import { sum } from "../base/numbers";
import { Store } from "../base/store";
import type { Range } from "../base/time";

export const ROWS_MAX = 200;
/** Events a second. Nobody reads more, and the server only counts the rest. */
const RATE = 200;
const REDRAW_MS = 250;
/** How far back the share that is shown is judged. */
const MEMORY_MS = 5000;

export interface Row {
  key: number;
  event: TraceEvent;
}

export interface FeedState {
  /** Newest first. Undefined until the earlier events have come. */
  rows?: Row[];
  isConnected?: boolean;
  /** All that matched since it began, shown or not. */
  arrived: number;
  skipped: number;
  /** Of those that arrived lately, the share that was sent. */
  share: number;
  /** Some are missing that no count tells of. */
  hasGap: boolean;
}

export class Feed {
  readonly state = new Store<FeedState>({ arrived: 0, skipped: 0, share: 1, hasGap: false });
  private next = this.state.value;
  private rows: Row[] = [];
  private keys = 0;
  private lately: { at: number; sent: number; skipped: number }[] = [];
  /** The earlier events, as JSON. One that arrived while they were fetched comes twice. */
  private earlier?: Set<string>;
  private isFetching = false;
  private readonly ending = new AbortController();
  private readonly timer = setInterval(() => this.publish(), REDRAW_MS);
  private readonly subscription: Subscription;

  constructor(
    private readonly q: string,
    private readonly range: () => Range,
  ) {
    this.subscription = new Subscription(
      { q, rate: RATE },
      {
        deliver: (delivery) => this.take(delivery),
        setConnected: (isConnected) => this.update({ isConnected }),
        restart: () => this.update({ hasGap: true }),
      },
    );
  }

  close(): void {
    clearInterval(this.timer);
    this.ending.abort();
    this.subscription.close();
  }

  private update(changes: Partial<FeedState>): void {
    if (
      Object.entries(changes).some(([name, value]) => this.next[name as keyof FeedState] !== value)
    ) {
      this.next = { ...this.next, ...changes };
    }
  }

  private rowsOf(events: TraceEvent[]): Row[] {
    return events.map((event) => ({ key: this.keys++, event }));
  }

  private take({ events, skipped = 0, gap = false }: Delivery): void {
    // After the subscription has its cursor, so that no event falls between the two.
    if (this.earlier === undefined && !this.isFetching) {
      void this.fetchEarlier();
    }
    // A batch is in the order of its threads, not of time.
    const fresh = events
      .toSorted((a, b) => Number(a.time > b.time) - Number(a.time < b.time))
      .slice(-ROWS_MAX)
      .filter((event) => !(this.earlier?.size && this.earlier.delete(textOf(event))));
    if (fresh.length > 0) {
      this.rows = [...this.rowsOf(fresh).reverse(), ...this.rows].slice(0, ROWS_MAX);
    }
    this.lately.push({ at: performance.now(), sent: events.length, skipped });
    this.update({
      arrived: this.next.arrived + events.length + skipped,
      skipped: this.next.skipped + skipped,
      hasGap: this.next.hasGap || gap,
    });
  }

  private async fetchEarlier(): Promise<void> {
    this.isFetching = true;
    const params = { q: this.q, from: this.range().from, limit: ROWS_MAX };
    // Without them the table only starts empty.
    const { events } = await get<Page>("events", params, this.ending.signal).catch(() => NO_PAGE);
    const arrived = new Set(this.rows.map((row) => textOf(row.event)));
    const earlier = events.filter((event) => !arrived.has(textOf(event)));
    this.earlier = new Set(earlier.map(textOf));
    this.rows = [...this.rows, ...this.rowsOf(earlier)].slice(0, ROWS_MAX);
    this.publish();
  }

  private publish(): void {
    this.lately = this.lately.filter(({ at }) => at > performance.now() - MEMORY_MS);
    const sent = sum(this.lately, (each) => each.sent);
    const skipped = sum(this.lately, (each) => each.skipped);
    this.update({
      rows: this.earlier && this.rows,
      share: skipped === 0 ? 1 : sent / (sent + skipped),
    });
    this.state.set(this.next);
  }
}

const NO_PAGE: Page = { events: [] };

function textOf(event: TraceEvent): string {
  return JSON.stringify(event, (_, value: unknown) =>
    typeof value === "bigint" ? String(value) : value,
  );
}

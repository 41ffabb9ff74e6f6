import { parseEvents, urlOf, type Params } from "./client";
import type { Delivery } from "./types";

/** The server sends something every 10 s. */
const SILENCE_MS = 30_000;
const RETRY_MS_MIN = 500;
const RETRY_MS_MAX = 4000;

export interface Subscriber {
  deliver(delivery: Delivery): void;
  setConnected(isConnected: boolean): void;
  /** The server no longer takes the cursor, so the events since the last delivery are missed. */
  restart(): void;
}

/** A WebSocket that comes back after any failure, and goes on from its cursor. */
export class Subscription {
  private socket?: WebSocket;
  private cursor?: string;
  private timer?: number;
  private retryMs = RETRY_MS_MIN;
  private readonly ending = new AbortController();

  constructor(
    private readonly params: Params,
    private readonly subscriber: Subscriber,
  ) {
    this.connect();
  }

  close(): void {
    this.ending.abort();
    this.hangUp();
  }

  private url(): string {
    return urlOf("subscribe", { ...this.params, cursor: this.cursor });
  }

  private after(delayMs: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = this.ending.signal.aborted ? undefined : setTimeout(action, delayMs);
  }

  private connect(): void {
    this.socket = new WebSocket(this.url().replace(/^http/, "ws"));
    this.socket.onmessage = (message) => this.receive(message.data as string);
    this.socket.onclose = () => this.fail();
    this.after(SILENCE_MS, () => this.fail());
  }

  private hangUp(): void {
    clearTimeout(this.timer);
    const socket = this.socket;
    if (socket !== undefined) {
      socket.onmessage = null;
      socket.onclose = null;
      // Closing one that is still opening puts a warning in the console.
      socket.onopen = () => socket.close();
      if (socket.readyState === WebSocket.OPEN) {
        socket.close();
      }
    }
  }

  private receive(text: string): void {
    const delivery = parseEvents(text) as Delivery;
    this.cursor = delivery.cursor;
    this.retryMs = RETRY_MS_MIN;
    this.after(SILENCE_MS, () => this.fail());
    this.subscriber.setConnected(true);
    this.subscriber.deliver(delivery);
  }

  private fail(): void {
    this.hangUp();
    this.subscriber.setConnected(false);
    this.after(this.retryMs, () => void this.reconnect());
    this.retryMs = Math.min(2 * this.retryMs, RETRY_MS_MAX);
  }

  /** A browser does not say why a WebSocket was refused, so this first asks over HTTP. */
  private async reconnect(): Promise<void> {
    const signal = AbortSignal.any([this.ending.signal, AbortSignal.timeout(SILENCE_MS)]);
    const init = { method: "HEAD", headers: { "X-Requested-With": "fetch" }, signal };
    const status = await fetch(this.url(), init).then(
      (response) => response.status,
      () => 0,
    );
    if (this.ending.signal.aborted) {
      return;
    }
    if (status === 400 && this.cursor !== undefined) {
      this.cursor = undefined;
      this.subscriber.restart();
      this.connect();
    } else if (status === 200) {
      this.connect();
    } else {
      this.fail();
    }
  }
}

import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the components, and redraws those that use it. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(private current: T) {}

  get value(): T {
    return this.current;
  }

  set(value: T): void {
    if (value !== this.current) {
      this.current = value;
      this.listeners.forEach((listener) => listener());
    }
  }

  /** Returns the function that ends the subscription. */
  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => {
    setSeen(store.value);
    return store.subscribe(() => setSeen(store.value));
  }, [store]);
  return store.value;
}

/** A choice that this browser remembers. The first is the default. */
export function preference<T extends string>(name: string, choices: [T, ...T[]]): Store<T> {
  const key = `tailrace.${name}`;
  const store = new Store(choices[0]);
  try {
    store.set(choices.find((choice) => choice === localStorage.getItem(key)) ?? choices[0]);
    store.subscribe(() => localStorage.setItem(key, store.value));
  } catch {
    // A browser that blocks storage keeps the choice until the page closes.
  }
  return store;
}

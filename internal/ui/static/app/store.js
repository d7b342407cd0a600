import { useLayoutEffect, useState } from './view.js';

/** A value that components can follow. */
export class Store {
  #listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** Returns the function that ends the subscription. */
  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore(store) {
  const [, update] = useState(store.value);
  useLayoutEffect(() => {
    update(store.value);
    return store.subscribe(update);
  }, [store]);
  return store.value;
}

import { useLayoutEffect, useState } from './preact.js';

// A store is one value shared by the whole page. A component that calls use() is redrawn when it changes.
export function createStore(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      listeners.forEach((listener) => listener(value));
    },
    use() {
      const [, setSeen] = useState(value);
      useLayoutEffect(() => {
        listeners.add(setSeen);
        setSeen(value);
        return () => listeners.delete(setSeen);
      }, []);
      return value;
    },
  };
}

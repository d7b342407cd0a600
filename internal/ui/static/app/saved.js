// What the browser keeps between visits. A browser may refuse storage, and the UI then works without it.
import settings from './settings.js';

/** Where the API is. Two clusters behind one host differ in it, and so keep their tokens apart. */
export const root = new URL(settings.Root, location.href);

function storage(area) {
  const attempt = (use) => (name, value) => {
    try {
      return use(window[area], `legate:${root.pathname}:${name}`, value);
    } catch {
      return null;
    }
  };
  return {
    get: attempt((kept, key) => kept.getItem(key)),
    set: attempt((kept, key, value) => (value ? kept.setItem(key, value) : kept.removeItem(key))),
  };
}

export const forTab = storage('sessionStorage');
export const forBrowser = storage('localStorage');

// A page's address is in the fragment, #/page/name?query, so that no path prefix can disturb it.
import { Store, useStore } from './store.js';

function unescape(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // typed by hand, with a bare %
  }
}

function parse() {
  const [, page, name, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { page, name: unescape(name), query: new URLSearchParams(query) };
}

export const address = new Store(parse());
addEventListener('hashchange', () => address.set(parse()));

export function href(page, name = '', query = {}) {
  const search = new URLSearchParams(query).toString();
  return `#/${page}${name && `/${encodeURIComponent(name).replaceAll('%2F', '/')}`}${search && `?${search}`}`;
}

export function go(...target) {
  location.hash = href(...target);
}

/** Changes the page's query without a new entry in the history. An empty value removes its name. */
export function setQuery(changes) {
  const { page, name, query } = address.value;
  const next = Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value);
  history.replaceState(null, '', href(page, name, next));
  address.set(parse());
}

export const useQuery = (name) => useStore(address).query.get(name) ?? '';

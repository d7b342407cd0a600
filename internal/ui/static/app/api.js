// Requests to the agent, and the token that they carry.
import { forBrowser, forTab, root } from './saved.js';
import { Store } from './store.js';

export const token = new Store(forTab.get('token') ?? forBrowser.get('token') ?? '');

export function setToken(secret, remember = false) {
  forTab.set('token', remember ? '' : secret);
  forBrowser.set('token', remember ? secret : '');
  token.set(secret);
}

/** A refusal. Its status is 0 if no answer came. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether asking again may help. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** Returns a route under /v1/ with its query. */
export const route = (path, query) => `${path}?${new URLSearchParams(query)}`;

/** Sends a request, and returns the answer whatever its status. */
export async function send(method, path, { body, signal, query = {}, secret = token.value } = {}) {
  const url = new URL(`v1/${path}`, root);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  try {
    // With a cache, a browser makes equal requests from two tabs wait for each other.
    const response = await fetch(url, { method, body, signal, cache: 'no-store', headers: secret ? { 'X-Consul-Token': secret } : {} });
    return { status: response.status, headers: response.headers, text: await response.text() };
  } catch {
    throw new ApiError(0, method === 'GET' ? 'The agent does not answer.' : 'The agent did not answer, so the change may or may not have been made.');
  }
}

/** Returns what an answer holds, or throws its refusal. */
export function decode({ status, headers, text }) {
  const isPage = headers.get('Content-Type')?.startsWith('text/html');
  if (isPage) throw new ApiError(status === 200 ? 502 : status, `Something in front of the agent answered with a web page (status ${status}).`);
  if (status !== 200) throw new ApiError(status, text.trim() || `Status ${status}`);
  // A key's flags have 64 bits, more than a JavaScript number holds.
  return text ? JSON.parse(text.replace(/"Flags":(\d+)/g, '"Flags":"$1"')) : null;
}

export async function call(method, path, body) {
  return decode(await send(method, path, { body: body && JSON.stringify(body) }));
}

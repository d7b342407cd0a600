// Live data. A browser has six connections to a host for all its tabs, so a
// page follows one route, and a tab that is hidden follows none.
import { decode, send, token } from './api.js';
import { Store, useStore } from './store.js';
import { useEffect, useState } from './view.js';

const WAIT = '50s'; // under the 60 s after which many ingresses drop a silent request
const MIN_GAP_MS = 250; // a busy cluster redraws a page no more often than this
const POLL_MS = 2000; // for a route that cannot block
const MAX_BACKOFF_MS = 5000;

const visible = new Store(!document.hidden);
document.addEventListener('visibilitychange', () => visible.set(!document.hidden));

function pause(ms, signal) {
  return new Promise((resolve) => {
    const timer = setTimeout(done, ms);
    signal.addEventListener('abort', done);
    function done() {
      clearTimeout(timer);
      signal.removeEventListener('abort', done);
      resolve();
    }
  });
}

async function follow(path, { poll }, signal, report) {
  let index = 0;
  let failures = 0;
  while (!signal.aborted) {
    const began = Date.now();
    let gap = MIN_GAP_MS;
    try {
      // A stale read works without a leader, which is when a UI is most needed.
      const answer = await send('GET', path, { signal, query: index ? { stale: '', index, wait: WAIT } : { stale: '' } });
      const answerIndex = Number(answer.headers.get('X-Consul-Index'));
      const leaderless = answer.headers.get('X-Consul-KnownLeader') === 'false';
      report({
        data: answer.status === 404 && answerIndex ? null : decode(answer),
        filtered: answer.headers.has('X-Consul-Results-Filtered-By-ACLs'),
        leaderless,
      });
      // A leader's return may change no answer, and so would end no wait.
      if (poll || leaderless) gap = POLL_MS;
      index = poll || leaderless || answerIndex < index ? 0 : answerIndex;
      failures = 0;
    } catch (error) {
      report({ error });
      index = 0;
      gap = Date.now() - began + Math.min(500 * 2 ** failures++, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2);
    }
    if (!signal.aborted) await pause(began + gap - Date.now(), signal);
  }
}

/**
 * Follows a route. `data` is undefined until an answer comes, and null for what
 * does not exist. It outlasts a passing `error`, but not a refusal.
 */
export function useLive(path, { poll = false } = {}) {
  const key = `${useStore(token)} ${path}`;
  const shown = useStore(visible);
  const [state, setState] = useState({});
  useEffect(() => {
    if (!shown) return undefined;
    const stop = new AbortController();
    follow(path, { poll }, stop.signal, (next) => {
      if (stop.signal.aborted) return;
      setState((last) => ({ ...(next.error?.passing && last.key === key ? last : {}), ...next, key }));
    });
    return () => stop.abort();
  }, [key, shown]);
  return state.key === key ? state : {};
}

/** Reads a route once, and again when `version` changes. With no path it reads nothing. */
export function useRead(path, version) {
  const key = `${useStore(token)} ${path}`;
  const [state, setState] = useState({});
  useEffect(() => {
    if (!path) return undefined;
    const stop = new AbortController();
    const report = (next) => stop.signal.aborted || setState({ ...next, key });
    send('GET', path, { signal: stop.signal }).then(decode).then((data) => report({ data }), (error) => report({ error }));
    return () => stop.abort();
  }, [key, version]);
  return state.key === key ? state : {};
}

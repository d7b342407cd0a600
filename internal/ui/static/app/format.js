// Words for numbers, times and states.

export const count = (n, noun, plural = `${noun}s`) => `${n.toLocaleString('en')} ${n === 1 ? noun : plural}`;

export const date = (time) => new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });

export const hostPort = (host, port) => (port ? `${host.includes(':') ? `[${host}]` : host}:${port}` : host);

/** Quotes text unless a shell would take it as it is. */
export const shellWord = (text) => (/^[\w.-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

/** The worst status in a summary's counts. */
export const worstOf = ({ Critical, Warning }) => (Critical ? 'critical' : Warning ? 'warning' : 'passing');

export const instancesOf = ({ Passing = 0, Warning = 0, Critical = 0 }) => Passing + Warning + Critical;

/** Orders statuses from worst to best. */
export const severity = (status) => ['critical', 'warning', 'passing'].indexOf(status);

export function worstCheck(checks) {
  return worstOf({ Critical: checks.some((c) => c.Status === 'critical'), Warning: checks.some((c) => c.Status === 'warning') });
}

/** Returns the test of a search: each of its words must be in the text, in any letter case. */
export function matcher(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => {
    const folded = text.toLowerCase();
    return words.every((word) => folded.includes(word));
  };
}

// Small marks of state. Each has a shape as well as a colour.
import { html } from '../view.js';
import { Icon } from './icon.js';

export const toneIcons = { good: 'check', warn: 'warning', bad: 'cross', info: 'filter', plain: 'unknown' };
export const statusTones = { passing: 'good', warning: 'warn', critical: 'bad' };
export const verdicts = {
  allowed: { tone: 'good', label: 'Allowed' },
  denied: { tone: 'bad', label: 'Denied' },
  'per-request': { tone: 'info', label: 'Per request' },
};

export const Badge = ({ tone, children }) => html`<span class="badge ${tone}"><${Icon} name=${toneIcons[tone]} />${children}</span>`;

export const Status = ({ status }) => html`<${Badge} tone=${statusTones[status]}>${status}<//>`;

export const Verdict = ({ verdict }) => html`<${Badge} tone=${verdicts[verdict].tone}>${verdicts[verdict].label}<//>`;

export function HealthCounts({ of }) {
  const counts = [['critical', of.Critical], ['warning', of.Warning], ['passing', of.Passing]].filter(([, n]) => n);
  if (!counts.length) return html`<span class="faint">none</span>`;
  return html`<span class="tags">${counts.map(([status, n]) => html`<${Badge} tone=${statusTones[status]}>${n} ${status}<//>`)}</span>`;
}

export function Tags({ tags, limit = 8 }) {
  if (!tags?.length) return null;
  return html`<span class="tags">
    ${tags.slice(0, limit).map((tag) => html`<span class="tag" title=${tag}>${tag}</span>`)}
    ${tags.length > limit && html`<span class="faint" title=${tags.slice(limit).join(', ')}>+${tags.length - limit}</span>`}
  </span>`;
}

export const Pairs = ({ of }) => html`<${Tags} limit=${64} tags=${Object.entries(of ?? {}).filter(([, value]) => value).map(([key, value]) => `${key}=${value}`)} />`;

export function LinkState({ link }) {
  if (!link) return html`<span class="faint">no agent</span>`;
  return html`<${Badge} tone=${link.Up ? 'good' : 'bad'}>${link.Up ? 'linked' : 'lost'}<//>`;
}

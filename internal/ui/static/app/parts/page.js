// The parts that every page is made of.
import { token } from '../api.js';
import { setQuery, useQuery } from '../router.js';
import { html } from '../view.js';
import { Icon } from './icon.js';
import { LoginButton } from './login.js';
import { Empty, Notice } from './notices.js';

/** `trail` lists the [label, href] of the pages above this one. */
export const Heading = ({ title, note, trail = [], children }) => html`<div class="heading">
  <div class="grow">
    ${trail.length > 0 && html`<nav class="trail" aria-label="Breadcrumbs">${trail.map(([label, to]) => html`<a href=${to}>${label}</a>`)}</nav>`}
    <h1>${title}</h1>
    ${note && html`<p>${note}</p>`}
  </div>
  ${children}
</div>`;

export function Search({ label }) {
  return html`<label class="search">
    <${Icon} name="search" />
    <input type="search" aria-label=${label} placeholder=${label} spellcheck=${false} value=${useQuery('q')} onInput=${(e) => setQuery({ q: e.target.value })} />
    <kbd>/</kbd>
  </label>`;
}

export const NewButton = ({ onClick, children }) => html`<button class="primary" data-new onClick=${onClick}><${Icon} name="plus" />${children}</button>`;

/** Lists [label, value] pairs, without those that have no value. */
export const Facts = ({ facts }) =>
  html`<dl class="facts card">${facts.filter(([, value]) => value || value === 0).map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>`;

function Failure({ error }) {
  if (error.status === 401 && error.message.includes('ACL support disabled')) {
    return html`<${Empty} icon="lock" title="ACLs are off" command='acl { enabled = true, default_policy = "deny" }'>
      Anyone who can reach this agent may do anything. To use tokens, put this in every agent's configuration, and then run <code>legate acl bootstrap</code>.
    <//>`;
  }
  if (error.status === 403) {
    const title = error.message.startsWith('ACL not found') ? 'Your token was deleted or has expired' : token.value ? 'Your token may not see this' : 'Log in to see this';
    return html`<${Empty} icon="lock" title=${title}><p>${error.message}</p><${LoginButton} /><//>`;
  }
  return html`<${Empty} icon="warning" title="This could not be loaded"><p>${error.message}</p><//>`;
}

/** Shows the state of a read, and its data through the function that is its child. */
export function Loaded({ from: { data, error, filtered, leaderless }, children: draw }) {
  if (data === undefined) return error ? html`<${Failure} error=${error} />` : html`<div class="loading" role="status">Loading…</div>`;
  return html`
    ${error && html`<${Notice} tone="bad" icon="warning">${error.message} This is the last known state; trying again.<//>`}
    ${leaderless && !error && html`<${Notice} tone="warn">This agent knows of no leader. What you see may be out of date, and changes will fail.<//>`}
    ${filtered && html`<${Notice} tone="plain" icon="lock">
      ${token.value ? 'Your token hides some of this.' : html`Some of this is hidden until you log in. <${LoginButton} kind="link" />`}
    <//>`}
    ${draw(data)}`;
}

// What tokens and roles confer: the fields that edit it, and its summary.
import { matcher } from '../format.js';
import { useRead } from '../live.js';
import settings from '../settings.js';
import { html, useState } from '../view.js';
import { Tags } from './badges.js';
import { Checkbox, Input, words } from './form.js';

const MAX_OPTIONS = 50;

/** Picks among the policies or roles that `path` lists. Its value is a list of links. */
export function LinkPicker({ label, path, value, set }) {
  const { data: all, error } = useRead(path);
  const [search, setSearch] = useState('');
  const matches = matcher(search);
  const isPicked = (item) => value.some((link) => link.ID === item.ID);
  const shown = (all ?? value).filter((item) => isPicked(item) || matches(item.Name)).filter((item, i) => i < MAX_OPTIONS || isPicked(item));
  const toggle = (item) => (on) => set(on ? [...value, { ID: item.ID, Name: item.Name }] : value.filter((link) => link.ID !== item.ID));
  return html`<fieldset class="field">
    <legend>${label}</legend>
    ${all?.length > 8 && html`<input aria-label=${`Search ${label}`} placeholder=${`Search ${all.length}`} value=${search} onInput=${(e) => setSearch(e.target.value)} />`}
    <div class="picker" aria-busy=${!all && !error}>
      ${shown.map((item) => html`<${Checkbox} key=${item.ID} label=${item.Name} name=${item.Name} value=${isPicked(item)} set=${toggle(item)} />`)}
      ${!shown.length && html`<span class="faint">${error?.message ?? (all ? 'None' : 'Loading…')}</span>`}
    </div>
  </fieldset>`;
}

export const grantsDraft = (holder) => ({
  policies: holder.Policies ?? [],
  services: (holder.ServiceIdentities ?? []).map((i) => i.ServiceName).join(', '),
  nodes: (holder.NodeIdentities ?? []).map((i) => i.NodeName).join(', '),
});

/** Returns a draft's grants. An identity that the holder had keeps its datacenters. */
export function grantsOf(draft, holder) {
  const identities = (text, had, field, rest) => [...new Set(words(text))].flatMap((name) => {
    const kept = (had ?? []).filter((identity) => identity[field] === name);
    return kept.length ? kept : [{ [field]: name, ...rest }];
  });
  return {
    Policies: draft.policies.map(({ ID }) => ({ ID })),
    ServiceIdentities: identities(draft.services, holder.ServiceIdentities, 'ServiceName'),
    NodeIdentities: identities(draft.nodes, holder.NodeIdentities, 'NodeName', { Datacenter: settings.Datacenter }),
  };
}

const templateNames = (holder) => (holder.TemplatedPolicies ?? []).map((t) => [t.TemplateName, t.TemplateVariables?.Name].filter(Boolean).join(': '));

export const GrantFields = ({ bind, holder }) => html`
  <${LinkPicker} label="Policies" path="acl/policies" ...${bind('policies')} />
  <div class="columns">
    <${Input} label="Service identities" placeholder="web, api" hint="May register and act as these." ...${bind('services')} />
    <${Input} label="Node identities" placeholder="node-1" hint="May keep these in the catalog." ...${bind('nodes')} />
  </div>
  ${holder.TemplatedPolicies && html`<p class="faint">Its templated policies stay as they are: ${templateNames(holder).join(', ')}.</p>`}`;

export const grantNames = (holder) => [
  ...(holder.Policies ?? []).map((p) => p.Name),
  ...(holder.Roles ?? []).map((r) => `role: ${r.Name}`),
  ...(holder.ServiceIdentities ?? []).map((i) => `service: ${i.ServiceName}`),
  ...(holder.NodeIdentities ?? []).map((i) => `node: ${i.NodeName}`),
  ...templateNames(holder),
];

export function Grants({ holder }) {
  const names = grantNames(holder);
  return names.length ? html`<${Tags} tags=${names} />` : html`<span class="faint">nothing</span>`;
}

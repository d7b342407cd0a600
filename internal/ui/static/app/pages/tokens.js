import { call, token as ownSecret } from '../api.js';
import { count, date } from '../format.js';
import { useLive } from '../live.js';
import { DeleteButton, Dialog, FormDialog, openDialog } from '../parts/dialog.js';
import { Input, useDraft } from '../parts/form.js';
import { GrantFields, Grants, LinkPicker, grantNames, grantsDraft, grantsOf } from '../parts/grants.js';
import { Copyable } from '../parts/notices.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { html } from '../view.js';

const ANONYMOUS = '00000000-0000-0000-0000-000000000002';
const HIDDEN = '<hidden>'; // the secret, to a caller without acl:write

const nameOf = (token) => token.Description || token.Name || token.AccessorID;
const isOwn = (token) => token.SecretID === ownSecret.value;

const showSecret = (token) => openDialog(html`<${Dialog} title=${`Secret of ${nameOf(token)}`}>
  <p>Whoever has it can do all that the token may. Programs take it from <code>LEGATE_HTTP_TOKEN</code>.</p>
  <${Copyable} text=${token.SecretID} />
<//>`);

function TokenForm({ token }) {
  const [draft, bind] = useDraft({ description: token.Description ?? '', roles: token.Roles ?? [], ttl: '', ...grantsDraft(token) });
  async function save() {
    const changed = { ...token, Description: draft.description, Roles: draft.roles.map(({ ID }) => ({ ID })), ...grantsOf(draft, token) };
    if (token.AccessorID) await call('PUT', `acl/token/${token.AccessorID}`, { ...changed, SecretID: undefined });
    else showSecret(await call('PUT', 'acl/token', { ...changed, ExpirationTTL: draft.ttl.trim() || undefined }));
  }
  return html`<${FormDialog} title=${token.AccessorID ? 'Edit token' : 'New token'} save=${save} done="Saved the token">
    <${Input} label="Description" ...${bind('description')} />
    <${GrantFields} bind=${bind} holder=${token} />
    <${LinkPicker} label="Roles" path="acl/roles" ...${bind('roles')} />
    ${!token.AccessorID && html`<${Input} label="Expires after" placeholder="Never" hint="Such as 30m or 24h. It cannot be changed later." ...${bind('ttl')} />`}
  <//>`;
}

const edit = (token) => openDialog(html`<${TokenForm} token=${token} />`);

function Actions({ token }) {
  const what = `the token ${nameOf(token)}`;
  const isReal = token.AccessorID !== ANONYMOUS;
  return html`
    <button class="link" aria-label=${`Edit ${what}`} onClick=${() => edit(token)}>Edit</button>
    ${isReal && token.SecretID && token.SecretID !== HIDDEN && html`<button class="link" aria-label=${`Secret of ${what}`} onClick=${() => showSecret(token)}>Secret</button>`}
    ${isReal && !isOwn(token) && html`<${DeleteButton} what=${what} effect="Every program that uses it is refused at once."
      remove=${() => call('DELETE', `acl/token/${token.AccessorID}`)} />`}`;
}

const columns = [
  {
    title: 'Token', order: nameOf,
    cell: (t) => html`<div><strong>${t.Description || t.Name || 'No description'}</strong> ${isOwn(t) && html`<span class="tag">yours</span>`}</div><code class="faint unbroken">${t.AccessorID}</code>`,
  },
  { title: 'Grants', cell: (t) => html`<${Grants} holder=${t} />` },
  { title: 'Created', order: (t) => Date.parse(t.CreateTime), kind: 'unbroken', cell: (t) => date(t.CreateTime) },
  { title: 'Expires', kind: 'unbroken', cell: (t) => (t.ExpirationTime ? date(t.ExpirationTime) : html`<span class="faint">never</span>`) },
  { title: '', kind: 'actions', cell: (t) => html`<${Actions} token=${t} />` },
];

export function TokensPage() {
  const live = useLive('acl/tokens');
  return html`
    <${Heading} title="Tokens" note=${live.data && count(live.data.length, 'token')}>
      ${live.data && html`<${Search} label="Search tokens" /><${NewButton} onClick=${() => edit({})}>New token<//>`}
    <//>
    <${Loaded} from=${live}>${(tokens) => html`<${Table} rows=${tokens.toSorted((a, b) => b.CreateIndex - a.CreateIndex)} columns=${columns} rowKey=${(t) => t.AccessorID}
      text=${(t) => [t.Description, t.Name, t.AccessorID, t.AuthMethod, ...grantNames(t)].join(' ')} />`}
    <//>`;
}

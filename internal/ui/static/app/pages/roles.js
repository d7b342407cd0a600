import { call } from '../api.js';
import { count } from '../format.js';
import { useLive } from '../live.js';
import { DeleteButton, FormDialog, openDialog } from '../parts/dialog.js';
import { Input, useDraft } from '../parts/form.js';
import { GrantFields, Grants, grantNames, grantsDraft, grantsOf } from '../parts/grants.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { html } from '../view.js';

function RoleForm({ role }) {
  const [draft, bind] = useDraft({ name: role.Name ?? '', description: role.Description ?? '', ...grantsDraft(role) });
  const save = () => call('PUT', role.ID ? `acl/role/${role.ID}` : 'acl/role', { ...role, Name: draft.name.trim(), Description: draft.description, ...grantsOf(draft, role) });
  return html`<${FormDialog} title=${role.ID ? 'Edit role' : 'New role'} save=${save} done="Saved the role">
    <${Input} label="Name" required ...${bind('name')} />
    <${Input} label="Description" ...${bind('description')} />
    <${GrantFields} bind=${bind} holder=${role} />
  <//>`;
}

const edit = (role) => openDialog(html`<${RoleForm} role=${role} />`);

const columns = [
  { title: 'Role', order: (r) => r.Name, cell: (r) => html`<strong>${r.Name}</strong>` },
  { title: 'Description', cell: (r) => r.Description },
  { title: 'Grants', cell: (r) => html`<${Grants} holder=${r} />` },
  {
    title: '', kind: 'actions',
    cell: (r) => html`
      <button class="link" aria-label=${`Edit the role ${r.Name}`} onClick=${() => edit(r)}>Edit</button>
      <${DeleteButton} what=${`the role ${r.Name}`} effect="The tokens that have it lose its grants at once." remove=${() => call('DELETE', `acl/role/${r.ID}`)} />`,
  },
];

export function RolesPage() {
  const live = useLive('acl/roles');
  return html`
    <${Heading} title="Roles" note=${live.data && count(live.data.length, 'role')}>
      ${live.data && html`<${Search} label="Search roles" /><${NewButton} onClick=${() => edit({})}>New role<//>`}
    <//>
    <${Loaded} from=${live}>${(roles) => html`<${Table} rows=${roles.toSorted((a, b) => a.Name.localeCompare(b.Name))} columns=${columns} rowKey=${(r) => r.ID}
      text=${(r) => [r.Name, r.Description, ...grantNames(r)].join(' ')}
      empty=${html`<${Empty} icon="roles" title="No roles">A role is a set of policies and identities that many tokens share.<//>`} />`}
    <//>`;
}

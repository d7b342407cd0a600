import { call } from '../api.js';
import { count } from '../format.js';
import { useLive, useRead } from '../live.js';
import { DeleteButton, Dialog, FormDialog, openDialog } from '../parts/dialog.js';
import { Input, TextArea, useDraft } from '../parts/form.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { html } from '../view.js';

const EXAMPLE = 'key_prefix "web/" { policy = "read" }\nservice "web"     { policy = "write" }';

const isBuiltIn = (policy) => /^00000000-0000-0000-0000-00000000000[12]$/.test(policy.ID);

function PolicyForm({ policy }) {
  const [draft, bind] = useDraft({ name: policy.Name ?? '', description: policy.Description ?? '', rules: policy.Rules ?? '' });
  const save = () => call('PUT', policy.ID ? `acl/policy/${policy.ID}` : 'acl/policy', { ...policy, Name: draft.name.trim(), Description: draft.description, Rules: draft.rules });
  return html`<${FormDialog} title=${policy.ID ? 'Edit policy' : 'New policy'} save=${save} done="Saved the policy">
    <${Input} label="Name" required ...${bind('name')} />
    <${Input} label="Description" ...${bind('description')} />
    <${TextArea} label="Rules" placeholder=${EXAMPLE} readonly=${isBuiltIn(policy)}
      hint=${isBuiltIn(policy) ? 'The rules of a built-in policy are fixed.' : 'HCL or JSON. A change reaches every agent at once.'} ...${bind('rules')} />
  <//>`;
}

/** The list has no rules, so they are read first. */
function StoredPolicy({ id }) {
  const read = useRead(`acl/policy/${id}`);
  return read.data ? html`<${PolicyForm} policy=${read.data} />` : html`<${Dialog} title="Edit policy"><${Loaded} from=${read} /><//>`;
}

const columns = [
  { title: 'Policy', order: (p) => p.Name, cell: (p) => html`<strong>${p.Name}</strong> ${isBuiltIn(p) && html`<span class="tag">built in</span>`}` },
  { title: 'Description', cell: (p) => p.Description },
  {
    title: '', kind: 'actions',
    cell: (p) => html`
      <button class="link" aria-label=${`Edit the policy ${p.Name}`} onClick=${() => openDialog(html`<${StoredPolicy} id=${p.ID} />`)}>Edit</button>
      ${!isBuiltIn(p) && html`<${DeleteButton} what=${`the policy ${p.Name}`} effect="The tokens and roles that have it lose its rules at once."
        remove=${() => call('DELETE', `acl/policy/${p.ID}`)} />`}`,
  },
];

export function PoliciesPage() {
  const live = useLive('acl/policies');
  return html`
    <${Heading} title="Policies" note=${live.data && count(live.data.length, 'policy', 'policies')}>
      ${live.data && html`<${Search} label="Search policies" /><${NewButton} onClick=${() => openDialog(html`<${PolicyForm} policy=${{}} />`)}>New policy<//>`}
    <//>
    <${Loaded} from=${live}>${(policies) => html`<${Table} rows=${policies.toSorted((a, b) => a.Name.localeCompare(b.Name))} columns=${columns}
      rowKey=${(p) => p.ID} text=${(p) => [p.Name, p.Description, p.ID].join(' ')} />`}
    <//>`;
}

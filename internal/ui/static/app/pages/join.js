// Adding a node: a join token, and the command that uses it.
import { call } from '../api.js';
import { count, date, shellWord } from '../format.js';
import { useLive } from '../live.js';
import { Badge } from '../parts/badges.js';
import { DeleteButton } from '../parts/dialog.js';
import { Choice, Input, TextArea, useAction, useDraft } from '../parts/form.js';
import { Copyable, Notice } from '../parts/notices.js';
import { Heading, Loaded } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import { root } from '../saved.js';
import { html, useState } from '../view.js';

// A page that came over HTTPS or under a prefix came through a door that nodes can use too.
const ingress = root.protocol === 'https:' || root.pathname !== '/' ? root.href.replace(/\/$/, '') : '';

function commandFor({ Role, Node, Token }) {
  return ['legate agent', Role === 'server' && '-server', Node && `-node ${shellWord(Node)}`, '-data-dir /var/lib/legate -join-token', Token].filter(Boolean).join(' ');
}

function Issued({ issued, used }) {
  return html`<section class="card padded" aria-label="Join command">
    <h2>On the new node, run</h2>
    <${Copyable} text=${commandFor(issued)} />
    <p class="faint">It admits ${count(issued.Uses, `${issued.Role} node`)} through ${issued.Address} until ${date(issued.ExpirationTime)}, and is shown only this once.</p>
    ${!issued.ACLEnabled && html`<${Notice} tone="warn">ACLs are off, so an ingress in front of the servers exposes the whole API.<//>`}
    ${used > 0 && html`<${Notice} tone="good">${count(used, 'node has', 'nodes have')} joined with it. <a href=${href('nodes')}>See the nodes</a><//>`}
  </section>`;
}

function TokenForm({ onIssued }) {
  const [draft, bind] = useDraft({ Address: ingress, CACert: '', Role: 'client', Node: '', TTL: '24h', Uses: '1' });
  const { busy, error, run } = useAction();
  const isHTTPS = /^https:/i.test(draft.Address.trim());
  function submit(event) {
    event.preventDefault();
    run(async () => onIssued(await call('PUT', 'join-token', {
      Address: draft.Address.trim(), CACert: isHTTPS ? draft.CACert : '', Role: draft.Role, Node: draft.Node.trim(), TTL: draft.TTL.trim(), Uses: Number(draft.Uses),
    })));
  }
  return html`<form class="card padded" onSubmit=${submit}>
    <${Input} label="Address that the node dials" placeholder="The leader's cluster port" hint="An ingress's URL, or a server's HOST:PORT." ...${bind('Address')} />
    ${isHTTPS && html`<${TextArea} label="The ingress's CA" rows="3" hint="As PEM. Only if the node's system does not trust it." ...${bind('CACert')} />`}
    <div class="columns">
      <${Choice} label="Role" options=${[['client', 'Client'], ['server', 'Server']]} ...${bind('Role')} />
      <${Input} label="Node name" placeholder="Any" ...${bind('Node')} />
      <${Input} label="Valid for" required ...${bind('TTL')} />
      <${Input} label="Number of nodes" type="number" min="1" required ...${bind('Uses')} />
    </div>
    ${error && html`<${Notice} tone="bad" icon="warning">${error.message}<//>`}
    <div class="row"><button type="submit" class="primary" aria-busy=${busy}>Make the join command</button></div>
  </form>`;
}

function standing(token) {
  if (token.Used >= token.Uses) return html`<span class="faint">spent</span>`;
  return new Date(token.ExpirationTime) > Date.now() ? html`<${Badge} tone="good">usable<//>` : html`<span class="faint">expired</span>`;
}

const columns = [
  { title: 'ID', cell: (t) => html`<code>${t.ID}</code>` },
  { title: 'State', cell: standing },
  { title: 'Admits', cell: (t) => [t.Role, t.Node].filter(Boolean).join(' ') },
  { title: 'Used', cell: (t) => `${t.Used} of ${t.Uses}` },
  { title: 'Expires', order: (t) => Date.parse(t.ExpirationTime), cell: (t) => date(t.ExpirationTime) },
  {
    title: '', kind: 'actions',
    cell: (t) => html`<${DeleteButton} verb="Revoke" done="Revoked" what=${`the join token ${t.ID}`} effect="It admits no more nodes. Those that have joined stay."
      remove=${() => call('DELETE', `join-token/${t.ID}`)} />`,
  },
];

export function JoinPage() {
  const live = useLive('join-tokens');
  const [issued, setIssued] = useState(null);
  return html`
    <${Heading} title="Add a node" trail=${[['Nodes', href('nodes')]]} note="A node dials out once, so it needs no open port: only the binary and one command." />
    <${Loaded} from=${live}>${(tokens) => html`
      <${TokenForm} onIssued=${setIssued} />
      ${issued && html`<${Issued} issued=${issued} used=${tokens?.find((t) => t.ID === issued.ID)?.Used} />`}
      <h2>Join tokens</h2>
      <${Table} rows=${tokens ?? []} columns=${columns} rowKey=${(t) => t.ID} empty=${html`<p class="faint">There are none.</p>`} />`}
    <//>`;
}

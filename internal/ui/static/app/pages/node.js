import { route } from '../api.js';
import { date, severity, worstCheck } from '../format.js';
import { useLive } from '../live.js';
import { LinkState, Pairs, Status, Tags } from '../parts/badges.js';
import { Empty } from '../parts/notices.js';
import { Facts, Heading, Loaded, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import { html } from '../view.js';

const proofs = {
  'join-token': 'a join token', secret: 'the shared key or certificate', 'agent-token': 'an agent token',
  management: 'the management token', none: 'no proof',
};

const checkColumns = [
  { title: 'Check', order: (c) => c.Name, cell: (c) => html`<strong>${c.Name || c.CheckID}</strong>${c.Notes && html`<div class="faint">${c.Notes}</div>`}` },
  { title: 'Status', order: (c) => severity(c.Status), cell: (c) => html`<${Status} status=${c.Status} />` },
  { title: 'Of', order: (c) => c.ServiceID, cell: (c) => c.ServiceID || html`<span class="faint">the node</span>` },
  { title: 'Output', kind: 'wide', cell: (c) => c.Output && html`<pre>${c.Output}</pre>` },
];

function Detail({ Node, Services, Checks, Link }) {
  const checksOf = Map.groupBy(Checks, (check) => check.ServiceID);
  const statusOf = (service) => worstCheck([...checksOf.get('') ?? [], ...checksOf.get(service.ID) ?? []]);
  const serviceColumns = [
    { title: 'Service', kind: 'name', order: (s) => s.Service, cell: (s) => html`<a href=${href('services', s.Service)}>${s.Service}</a>` },
    { title: 'Instance', order: (s) => s.ID, cell: (s) => s.ID },
    { title: 'Health', order: (s) => severity(statusOf(s)), cell: (s) => html`<${Status} status=${statusOf(s)} />` },
    { title: 'Port', order: (s) => s.Port, cell: (s) => s.Port || '' },
    { title: 'Tags', cell: (s) => html`<${Tags} tags=${s.Tags} />` },
  ];
  return html`
    <${Facts} facts=${[
      ['Address', html`<code>${Node.Address}</code>`],
      ['Link', html`<${LinkState} link=${Link} />`],
      ['Since', Link && date(Link.Since)],
      ['Role', Link?.Role],
      ['Joined with', proofs[Link?.Proof]],
      ['Version', Link?.Version],
      ['ID', Node.ID && html`<code>${Node.ID}</code>`],
      ['Metadata', Object.values(Node.Meta ?? {}).some(Boolean) && html`<${Pairs} of=${Node.Meta} />`],
    ]} />
    <h2>Services</h2>
    <${Table} rows=${Services} columns=${serviceColumns} rowKey=${(s) => s.ID} text=${(s) => [s.Service, s.ID, statusOf(s), ...s.Tags].join(' ')}
      empty=${html`<p class="faint">No services run here.</p>`} />
    <h2>Checks</h2>
    <${Table} rows=${Checks.toSorted((a, b) => severity(a.Status) - severity(b.Status))} columns=${checkColumns} rowKey=${(c) => c.CheckID}
      text=${(c) => [c.Name, c.ServiceID, c.Status].join(' ')} empty=${html`<p class="faint">No health checks.</p>`} />`;
}

export function NodePage({ name }) {
  const live = useLive(route('internal/ui/node-detail', { name }));
  return html`
    <${Heading} title=${name} trail=${[['Nodes', href('nodes')]]}><${Search} label="Search services and checks" /><//>
    <${Loaded} from=${live}>${(detail) => (detail.Node
      ? html`<${Detail} ...${detail} />`
      : html`<${Empty} icon="nodes" title="No such node">It has left, has not yet joined, or is hidden from your token.<//>`)}
    <//>`;
}

import { count, date } from '../format.js';
import { useLive } from '../live.js';
import { Badge } from '../parts/badges.js';
import { Notice } from '../parts/notices.js';
import { Facts, Heading, Loaded } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import { html } from '../view.js';

const nameColumn = (nameOf) => ({ title: 'Server', kind: 'name', cell: (s) => html`<a href=${href('nodes', nameOf(s))}>${nameOf(s)}</a>` });
const addressColumn = { title: 'Address', cell: (s) => html`<code>${s.Address}</code>` };

const columns = [
  nameColumn((s) => s.Name),
  addressColumn,
  { title: 'Role', cell: (s) => (s.Status === 'leader' ? html`<strong>leader</strong>` : s.ReadReplica ? 'read replica' : s.Status) },
  { title: 'Health', cell: (s) => html`<${Badge} tone=${s.Healthy ? 'good' : 'bad'}>${s.Healthy ? 'healthy' : s.NodeStatus === 'alive' ? 'behind' : s.NodeStatus}<//>` },
  { title: 'Last contact', cell: (s) => (s.Status === 'leader' ? '' : s.LastContact?.replace(/\.\d+/, '')) },
  { title: 'Term', cell: (s) => s.LastTerm },
  { title: 'Log index', cell: (s) => s.LastIndex.toLocaleString('en') },
  { title: 'Stable since', cell: (s) => date(s.StableSince) },
];

function Standing({ Healthy, FailureTolerance, Leader, Voters, Servers }) {
  return html`
    <${Facts} facts=${[
      ['Cluster', html`<${Badge} tone=${Healthy ? 'good' : 'bad'}>${Healthy ? 'healthy' : 'degraded'}<//>`],
      ['Leader', Servers[Leader]?.Name],
      ['Voters', Voters?.length],
      ['Can lose', FailureTolerance ? count(FailureTolerance, 'server') : 'no server'],
    ]} />
    <${Table} rows=${Object.values(Servers).sort((a, b) => a.Name.localeCompare(b.Name))} columns=${columns} rowKey=${(s) => s.ID} />`;
}

/** Only a leader knows the servers' health. Without one, any server still knows who should be there. */
function Peers({ cause }) {
  const peerColumns = [nameColumn((s) => s.Node), addressColumn, { title: 'Role', cell: (s) => (s.Voter ? 'voter' : 'non-voter') }];
  return html`<${Loaded} from=${useLive('operator/raft/configuration', { poll: true })}>${({ Servers }) => html`
    <${Notice} tone="bad" icon="warning">${cause.message}. A leader needs ${Math.floor(Servers.filter((s) => s.Voter).length / 2) + 1} of these voters.<//>
    <${Table} rows=${Servers} columns=${peerColumns} rowKey=${(s) => s.ID} />`}
  <//>`;
}

export function ServersPage() {
  const live = useLive('operator/autopilot/state', { poll: true });
  return html`
    <${Heading} title="Servers" note="They hold the cluster's state, and elect one leader." />
    ${live.error?.status === 500 ? html`<${Peers} cause=${live.error} />` : html`<${Loaded} from=${live}>${(state) => html`<${Standing} ...${state} />`}<//>`}`;
}

import { count, date, severity, worstOf } from '../format.js';
import { useLive } from '../live.js';
import { HealthCounts, LinkState } from '../parts/badges.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { go, href } from '../router.js';
import { html } from '../view.js';

const linkWord = ({ Link }) => (Link ? (Link.Up ? 'linked' : 'lost') : 'no agent');

const columns = [
  { title: 'Node', kind: 'name', order: (n) => n.Name, cell: (n) => html`<a href=${href('nodes', n.Name)}>${n.Name}</a>` },
  { title: 'Address', order: (n) => n.Address, cell: (n) => html`<code>${n.Address}</code>` },
  { title: 'Role', order: (n) => n.Link?.Role ?? '', cell: (n) => n.Link?.Role ?? html`<span class="faint">external</span>` },
  { title: 'Link', order: linkWord, cell: (n) => html`<${LinkState} link=${n.Link} /> ${n.Link && html`<span class="faint">since ${date(n.Link.Since)}</span>`}` },
  { title: 'Checks', order: (n) => severity(worstOf(n)), cell: (n) => html`<${HealthCounts} of=${n} />` },
  { title: 'Services', order: (n) => n.Services, cell: (n) => n.Services },
];

export function NodesPage() {
  const live = useLive('internal/ui/links');
  return html`
    <${Heading} title="Nodes" note=${live.data && `${count(live.data.length, 'node')}, ${live.data.filter((n) => n.Link?.Up).length} linked`}>
      <${Search} label="Search name, address or link" />
      <${NewButton} onClick=${() => go('join')}>Add a node<//>
    <//>
    <${Loaded} from=${live}>${(nodes) => html`<${Table} rows=${nodes} columns=${columns} rowKey=${(n) => n.Name}
      text=${(n) => [n.Name, n.Address, n.Link?.Role, linkWord(n), worstOf(n)].join(' ')}
      empty=${html`<${Empty} icon="nodes" title="No nodes">Seeing a node takes <code>node:read</code> on it.<//>`} />`}
    <//>`;
}

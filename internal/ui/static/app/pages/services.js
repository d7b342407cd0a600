import { count, instancesOf, severity, worstOf } from '../format.js';
import { useLive } from '../live.js';
import { HealthCounts, Tags } from '../parts/badges.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import { html } from '../view.js';

const meshRole = (s) => s.Kind ?? [s.Sidecar && 'sidecar', s.Native && 'native'].filter(Boolean).join(', ');

const columns = [
  { title: 'Service', kind: 'name', order: (s) => s.Name, cell: (s) => html`<a href=${href('services', s.Name)}>${s.Name}</a>` },
  { title: 'Health', order: (s) => severity(worstOf(s)), cell: (s) => html`<${HealthCounts} of=${s} />` },
  { title: 'Instances', order: instancesOf, cell: instancesOf },
  { title: 'Mesh', order: meshRole, cell: (s) => meshRole(s) || html`<span class="faint">no</span>` },
  { title: 'Tags', cell: (s) => html`<${Tags} tags=${s.Tags} />` },
];

function summary(services) {
  const troubled = services.filter((s) => worstOf(s) !== 'passing').length;
  return `${count(services.length, 'service')}${troubled ? `, ${troubled.toLocaleString('en')} in trouble` : ''}`;
}

export function ServicesPage() {
  const live = useLive('internal/ui/mesh');
  return html`
    <${Heading} title="Services" note=${live.data && summary(live.data.Services)}><${Search} label="Search name, tag or health" /><//>
    <${Loaded} from=${live}>${({ Services }) => html`<${Table} rows=${Services} columns=${columns} rowKey=${(s) => s.Name}
      text=${(s) => [s.Name, worstOf(s), meshRole(s), ...s.Tags ?? []].join(' ')}
      empty=${html`<${Empty} icon="services" title="No services" command="legate services register -name web -port 8080">Register one with an agent, and it appears here.<//>`} />`}
    <//>`;
}

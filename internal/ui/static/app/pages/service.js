import { route } from '../api.js';
import { count, hostPort, severity, worstCheck } from '../format.js';
import { useLive } from '../live.js';
import { MeshMap } from '../map/mesh.js';
import { Pairs, Status, Tags } from '../parts/badges.js';
import { Checks } from '../parts/checks.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import { html, useMemo } from '../view.js';

const addressOf = ({ Node, Service }) => Service.SocketPath || hostPort(Service.Address || Node.Address, Service.Port);

/** Gives each instance its sidecars, and the checks of both. */
function withSidecars({ Instances, Sidecars }) {
  const byNode = Map.groupBy(Sidecars, (sidecar) => sidecar.Node.Node);
  return Instances.map((instance) => {
    const sidecars = (byNode.get(instance.Node.Node) ?? []).filter(({ Service }) => (Service.Proxy.DestinationServiceID || instance.Service.ID) === instance.Service.ID);
    const checks = [...instance.Checks ?? [], ...sidecars.flatMap((sidecar) => (sidecar.Checks ?? []).filter((check) => check.ServiceID))];
    return { ...instance, sidecars, checks, status: worstCheck(checks) };
  });
}

function InstanceChecks({ instance: { Service, checks, status } }) {
  const scope = (check) => (!check.ServiceID ? 'node' : check.ServiceID === Service.ID ? 'service' : 'sidecar');
  return html`<details open=${status !== 'passing'}>
    <summary><${Status} status=${status} /> <span class="faint">${count(checks.length, 'check')}</span></summary>
    <${Checks} checks=${checks} scope=${scope} />
  </details>`;
}

function Mesh({ instance: { Service, sidecars } }) {
  if (!sidecars.length) return Service.Connect?.Native ? 'native' : html`<span class="faint">no</span>`;
  return sidecars.map((sidecar) => html`
    <div>sidecar <code>${addressOf(sidecar)}</code></div>
    <${Tags} tags=${sidecar.Service.Proxy.Upstreams?.map((u) => `${u.LocalBindSocketPath || `:${u.LocalBindPort ?? ''}`} → ${u.DestinationName}`)} />`);
}

const columns = [
  {
    title: 'Instance', order: (i) => i.Service.ID,
    cell: (i) => html`<div><strong>${i.Service.ID}</strong></div><div><code>${addressOf(i)}</code></div><${Tags} tags=${i.Service.Tags} /> <${Pairs} of=${i.Service.Meta} />`,
  },
  { title: 'Node', order: (i) => i.Node.Node, cell: (i) => html`<a href=${href('nodes', i.Node.Node)}>${i.Node.Node}</a>` },
  { title: 'Mesh', cell: (i) => html`<${Mesh} instance=${i} />` },
  { title: 'Health', kind: 'wide', order: (i) => severity(i.status), cell: (i) => html`<${InstanceChecks} instance=${i} />` },
];

function Detail({ detail }) {
  const instances = useMemo(() => withSidecars(detail), [detail]);
  return html`
    <${Table} rows=${instances} columns=${columns} rowKey=${(i) => JSON.stringify([i.Node.Node, i.Service.ID])}
      text=${(i) => [i.Service.ID, i.Node.Node, addressOf(i), i.status, ...i.Service.Tags].join(' ')}
      empty=${html`<${Empty} icon="services" title="No instances">Nothing that you may see is registered under this name. This page fills in when something is.<//>`} />
    ${detail.Mesh.Edges.length > 0 && html`<h2>Calls</h2><${MeshMap} mesh=${detail.Mesh} />`}`;
}

export function ServicePage({ name }) {
  const live = useLive(route('internal/ui/service-detail', { name }));
  return html`
    <${Heading} title=${name} trail=${[['Services', href('services')]]} note=${live.data && count(live.data.Instances.length, 'instance')}>
      <${Search} label="Search instances" />
      <a class="button" href=${href('intentions', '', { q: name })}>Intentions</a>
    <//>
    <${Loaded} from=${live}>${(detail) => html`<${Detail} detail=${detail} />`}<//>`;
}

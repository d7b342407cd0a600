// The map with its explanation, for the whole mesh or for one service.
import { count } from '../format.js';
import { Empty, Notice } from '../parts/notices.js';
import { useQuery } from '../router.js';
import { html, useMemo } from '../view.js';
import { Canvas } from './canvas.js';
import { choose } from './choose.js';
import { Explanation, explain } from './explain.js';

function Nothing({ search }) {
  if (search) return html`<${Empty} icon="search" title="Nothing matches">No service's name holds “${search}”.<//>`;
  return html`<${Empty} icon="map" title="No services to draw" command="legate run -service web -upstream api:9191 -- ./web">
    Services appear here as they register, with an arrow for each upstream and each intention.
  <//>`;
}

export function MeshMap({ mesh, search = '' }) {
  const graph = useMemo(() => choose(mesh, search), [mesh, search]);
  const pair = { Source: useQuery('source'), Destination: useQuery('destination') };
  const { nodes, edges, total } = graph;
  return html`
    ${(nodes.length < total.services || edges.length < total.edges) && html`<${Notice} tone="plain" icon="filter">
      Showing ${nodes.length} of ${count(total.services, 'service')} and ${edges.length} of ${count(total.edges, 'call')}, those in trouble first.
      ${' '}Drag to move around, or search the map for a service.
    <//>`}
    <div class="mesh" onKeyDown=${(event) => event.key === 'Escape' && explain(null)}>
      ${nodes.length ? html`<${Canvas} graph=${graph} subject=${search} selected=${pair} onSelect=${explain} />` : html`<${Nothing} search=${search} />`}
      ${pair.Source && pair.Destination && html`<${Explanation} mesh=${mesh} ...${pair} />`}
    </div>`;
}

import { useLive } from '../live.js';
import { askForPair } from '../map/explain.js';
import { MeshMap } from '../map/mesh.js';
import { Heading, Loaded, Search } from '../parts/page.js';
import { useQuery } from '../router.js';
import { html } from '../view.js';

export function MapPage() {
  const live = useLive('internal/ui/mesh');
  const search = useQuery('q');
  return html`
    <${Heading} title="Map" note="Who calls whom. Click an arrow to see why the call works or fails.">
      <${Search} label="Search the map" />
      <button onClick=${() => askForPair(live.data?.Services)}>Explain a call</button>
    <//>
    <${Loaded} from=${live}>${(mesh) => html`<${MeshMap} mesh=${mesh} search=${search} />`}<//>`;
}

// The frame: navigation, and the page that the address names.
import { token } from './api.js';
import { listenToKeys } from './keyboard.js';
import { CAPage } from './pages/ca.js';
import { IntentionsPage } from './pages/intentions.js';
import { JoinPage } from './pages/join.js';
import { KeyPage } from './pages/key.js';
import { KeysPage } from './pages/keys.js';
import { MapPage } from './pages/map.js';
import { NodePage } from './pages/node.js';
import { NodesPage } from './pages/nodes.js';
import { PoliciesPage } from './pages/policies.js';
import { RolesPage } from './pages/roles.js';
import { ServersPage } from './pages/servers.js';
import { ServicePage } from './pages/service.js';
import { ServicesPage } from './pages/services.js';
import { TokensPage } from './pages/tokens.js';
import { Dialog, DialogHost, openDialog } from './parts/dialog.js';
import { Icon } from './parts/icon.js';
import { Account } from './parts/login.js';
import { Empty, Toast } from './parts/notices.js';
import { address, href } from './router.js';
import settings from './settings.js';
import { useStore } from './store.js';
import { switchTheme, theme } from './theme.js';
import { html, render, useEffect, useErrorBoundary } from './view.js';

// A page with a `key` is in the menu; one with a `parent` lights that entry.
const pages = [
  { id: 'map', title: 'Map', key: 'm', group: 'Mesh', List: MapPage },
  { id: 'services', title: 'Services', key: 's', List: ServicesPage, Detail: ServicePage },
  { id: 'intentions', title: 'Intentions', key: 'i', List: IntentionsPage },
  { id: 'ca', title: 'Certificates', key: 'c', List: CAPage },
  { id: 'nodes', title: 'Nodes', key: 'n', group: 'Cluster', List: NodesPage, Detail: NodePage },
  { id: 'join', title: 'Add a node', parent: 'nodes', List: JoinPage },
  { id: 'servers', title: 'Servers', key: 'e', List: ServersPage },
  { id: 'kv', title: 'Key/Value', key: 'k', List: KeysPage },
  { id: 'key', title: 'Key/Value', parent: 'kv', Detail: KeyPage },
  { id: 'tokens', title: 'Tokens', key: 't', group: 'Access', List: TokensPage },
  { id: 'policies', title: 'Policies', key: 'p', List: PoliciesPage },
  { id: 'roles', title: 'Roles', key: 'r', List: RolesPage },
];
const menu = pages.filter((page) => page.key);

function Shortcuts() {
  const keys = [
    [['/'], 'Search'], [['↓', '↑'], 'Move through the results'], [['n'], 'Add to this page'], [['Esc'], 'Close, or leave a field'],
    ...menu.map((page) => [['g', page.key], page.title]),
  ];
  return html`<${Dialog} title="Keyboard shortcuts">
    <dl class="shortcuts">${keys.map(([chord, meaning]) => html`<div><dt>${chord.map((key) => html`<kbd>${key}</kbd>`)}</dt><dd>${meaning}</dd></div>`)}</dl>
  <//>`;
}
const showShortcuts = () => openDialog(html`<${Shortcuts} />`);

function Sidebar({ current }) {
  const other = useStore(theme) === 'dark' ? 'light' : 'dark';
  return html`<header class="sidebar">
    <a class="brand" href=${href('map')}><img src="icon.svg" alt="" width="28" height="28" />Legate<span class="tag" title="Datacenter">${settings.Datacenter}</span></a>
    <nav aria-label="Pages">
      ${menu.map(({ id, title, group }) => html`
        ${group && html`<p>${group}</p>`}
        <a href=${href(id)} aria-current=${id === current ? 'page' : null}><${Icon} name=${id} />${title}</a>`)}
    </nav>
    <footer>
      ${settings.ACLs && html`<${Account} />`}
      <div class="row">
        <small class="grow">Version ${settings.Version}</small>
        <button class="quiet" aria-label="Keyboard shortcuts" title="Keyboard shortcuts" onClick=${showShortcuts}><${Icon} name="keyboard" /></button>
        <button class="quiet" aria-label=${`Use the ${other} theme`} title=${`Use the ${other} theme`} onClick=${switchTheme}><${Icon} name=${other} /></button>
      </div>
    </footer>
  </header>`;
}

function Content({ page, name }) {
  const [crash] = useErrorBoundary((error) => console.error(error));
  const Page = (name && page?.Detail) || page?.List;
  if (crash) return html`<${Empty} icon="warning" title="This page could not be drawn">${String(crash)}<//>`;
  if (!Page) return html`<${Empty} icon="search" title="There is no such page"><a href=${href('map')}>Go to the map</a><//>`;
  return html`<${Page} name=${name} />`;
}

function App() {
  const { page: id, name } = useStore(address);
  const page = pages.find((p) => p.id === (id || 'map'));
  useEffect(() => listenToKeys(new Map(menu.map((p) => [p.key, p.id])), showShortcuts), []);
  useEffect(() => {
    document.title = [name, page?.title, 'Legate'].filter(Boolean).join(' · ');
    scrollTo(0, 0);
  }, [page, name]);
  // A new key makes a new page, so that nothing read with one token shows under another.
  return html`
    <button class="skip" onClick=${() => document.querySelector('main').focus()}>Skip to the content</button>
    <${Sidebar} current=${page?.parent ?? page?.id} />
    <main tabindex="-1"><${Content} key=${`${useStore(token)} ${id}/${name}`} page=${page} name=${name} /></main>
    <${DialogHost} />
    <${Toast} />`;
}

render(html`<${App} />`, document.getElementById('app'));

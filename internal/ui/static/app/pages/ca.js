import { count, date } from '../format.js';
import { useLive, useRead } from '../live.js';
import { Badge } from '../parts/badges.js';
import { Dialog, openDialog } from '../parts/dialog.js';
import { Copyable } from '../parts/notices.js';
import { Facts, Heading, Loaded } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { html } from '../view.js';

const DAY_MS = 24 * 60 * 60 * 1000;
const WARNING_DAYS = 30;

function expiry({ NotAfter }) {
  const days = Math.floor((Date.parse(NotAfter) - Date.now()) / DAY_MS);
  const left = days < 0 ? 'expired' : `in ${count(days, 'day')}`;
  return html`${date(NotAfter)} ${days < WARNING_DAYS ? html`<${Badge} tone="warn">${left}<//>` : html`<span class="faint">${left}</span>`}`;
}

const showPEM = (root) => openDialog(html`<${Dialog} title="Root certificate"><${Copyable} text=${root.RootCert} /><//>`);

const columns = [
  { title: 'Fingerprint', cell: (r) => html`<code title=${r.ID}>${r.ID.slice(0, 23)}…</code>` },
  { title: 'State', cell: (r) => (r.Active ? html`<${Badge} tone="good">active<//>` : html`<span class="faint">still trusted</span>`) },
  { title: 'Key', cell: (r) => `${r.PrivateKeyType.toUpperCase()} ${r.PrivateKeyBits}` },
  { title: 'Valid from', cell: (r) => date(r.NotBefore) },
  { title: 'Expires', cell: expiry },
  { title: '', kind: 'actions', cell: (r) => html`<button class="link" onClick=${() => showPEM(r)}>Show PEM</button>` },
];

export function CAPage() {
  const live = useLive('connect/ca/roots');
  // The settings take operator:write. Without that they are left out.
  const config = useRead('connect/ca/configuration', live.data).data?.Config;
  return html`
    <${Heading} title="Certificates" note="The mesh's certificate authority (CA) gives each service its identity." />
    <${Loaded} from=${live}>${({ TrustDomain, Roots }) => html`
      <${Facts} facts=${[['Trust domain', html`<code>${TrustDomain}</code>`], ['A leaf lasts', config?.LeafCertTTL], ['A root lasts', config?.RootCertTTL]]} />
      <h2>Roots</h2>
      <${Table} rows=${Roots.toReversed()} columns=${columns} rowKey=${(r) => r.ID} />
      <p class="faint"><code>legate connect ca rotate</code> replaces the active root, and breaks no connection.</p>`}
    <//>`;
}

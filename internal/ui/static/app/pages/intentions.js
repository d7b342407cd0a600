import { call } from '../api.js';
import { useLive } from '../live.js';
import { Verdict } from '../parts/badges.js';
import { DeleteButton } from '../parts/dialog.js';
import { editIntention, intentionRoute, newIntention, verdictOf } from '../parts/intention.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { href } from '../router.js';
import settings from '../settings.js';
import { html } from '../view.js';

const serviceLink = (name) => (name === '*' ? html`<span class="faint">* all services</span>` : html`<a href=${href('services', name)}>${name}</a>`);
const describe = (i) => `the intention from ${i.SourceName} to ${i.DestinationName}`;

const columns = [
  { title: 'Source', kind: 'name', order: (i) => i.SourceName, cell: (i) => (i.SourcePeer ? `${i.SourceName} in peer ${i.SourcePeer}` : serviceLink(i.SourceName)) },
  { title: 'Destination', kind: 'name', order: (i) => i.DestinationName, cell: (i) => serviceLink(i.DestinationName) },
  { title: 'Action', order: verdictOf, cell: (i) => html`<${Verdict} verdict=${verdictOf(i)} />` },
  { title: 'Precedence', order: (i) => i.Precedence, cell: (i) => i.Precedence },
  { title: 'Description', cell: (i) => i.Description },
  {
    title: '', kind: 'actions',
    cell: (i) => html`
      <button class="link" aria-label=${`Edit ${describe(i)}`} onClick=${() => editIntention(i)}>Edit</button>
      <${DeleteButton} what=${describe(i)} effect="A wider intention, or the default, then decides these calls." remove=${() => call('DELETE', intentionRoute(i))} />`,
  },
];

export function IntentionsPage() {
  const live = useLive('connect/intentions');
  return html`
    <${Heading} title="Intentions" note=${`The highest precedence decides. With no intention, a call is ${settings.DefaultAllow ? 'allowed' : 'denied'}.`}>
      <${Search} label="Search intentions" />
      <${NewButton} onClick=${() => newIntention()}>New intention<//>
    <//>
    <${Loaded} from=${live}>${(intentions) => html`<${Table} rows=${intentions} columns=${columns} rowKey=${intentionRoute}
      text=${(i) => [i.SourceName, i.DestinationName, verdictOf(i), i.Action, i.Description].join(' ')}
      empty=${html`<${Empty} icon="intentions" title="No intentions" command="legate intention create web db">An intention allows or denies calls from one service to another.<//>`} />`}
    <//>`;
}

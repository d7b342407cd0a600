// Editing one intention, from the list or from the map.
import { call, route } from '../api.js';
import { useRead } from '../live.js';
import { html } from '../view.js';
import { FormDialog, openDialog } from './dialog.js';
import { Choice, Input, TextArea, useDraft } from './form.js';

// A bare slash would be read as the end of a namespace.
const scoped = (name) => (name.includes('/') ? `default/default/${name}` : name);

export function intentionRoute({ SourcePeer, SourceName, DestinationName }) {
  const source = SourcePeer ? `peer:${SourcePeer}/${scoped(SourceName)}` : scoped(SourceName);
  return route('connect/intentions/exact', { source, destination: scoped(DestinationName) });
}

export const verdictOf = (intention) => (intention.Permissions?.length ? 'per-request' : intention.Action === 'allow' ? 'allowed' : 'denied');

/** Returns the stored intention between a pair, or null. */
export function findIntention(pair) {
  return call('GET', intentionRoute(pair)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

const examplePermissions = [{ Action: 'allow', HTTP: { PathPrefix: '/', Methods: ['GET'] } }];

function parsePermissions(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The permissions are not JSON: ${error.message}`);
  }
}

function IntentionForm({ intention, exists }) {
  const [draft, bind] = useDraft({
    source: intention.SourceName ?? '',
    destination: intention.DestinationName ?? '',
    action: intention.Permissions?.length ? 'http' : intention.Action ?? 'allow',
    permissions: JSON.stringify(intention.Permissions?.length ? intention.Permissions : examplePermissions, null, 2),
    description: intention.Description ?? '',
  });
  const { data: services } = useRead(!exists && 'catalog/services');
  const names = ['*', ...Object.keys(services ?? {}).filter((name) => !name.endsWith('-sidecar-proxy'))];

  async function save() {
    const pair = exists ? intention : { SourceName: draft.source.trim(), DestinationName: draft.destination.trim() };
    if (!exists && await findIntention(pair)) throw new Error('These two already have an intention. Edit that one instead.');
    const rule = draft.action === 'http' ? { Permissions: parsePermissions(draft.permissions) } : { Action: draft.action };
    await call('PUT', intentionRoute(pair), { ...rule, Description: draft.description, Meta: intention.Meta });
  }
  return html`<${FormDialog} title=${exists ? 'Edit intention' : 'New intention'} save=${save} done="Saved the intention">
    <div class="columns">
      <${Input} label="Source" required disabled=${exists} suggestions=${names} hint="The caller, or * for all." ...${bind('source')} />
      <${Input} label="Destination" required disabled=${exists} suggestions=${names} hint="The callee, or * for all." ...${bind('destination')} />
    </div>
    <${Choice} label="Action" options=${[['allow', 'Allow'], ['deny', 'Deny'], ['http', 'Decide per request']]} ...${bind('action')} />
    ${draft.action === 'http' && html`<${TextArea} label="HTTP permissions" required
      hint="The first that matches decides. The destination's protocol must be http, http2 or grpc." ...${bind('permissions')} />`}
    <${Input} label="Description" ...${bind('description')} />
  <//>`;
}

export const editIntention = (intention) => openDialog(html`<${IntentionForm} intention=${intention} exists />`);

export const newIntention = (pair = {}) => openDialog(html`<${IntentionForm} intention=${pair} />`);

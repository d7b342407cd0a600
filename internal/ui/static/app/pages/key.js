// One key's editor. It follows the stored value until the user types, and then never drops the draft.
import { token } from '../api.js';
import { date } from '../format.js';
import { applyKV, folderOf, kvPath, toEditable, toStored, trailTo } from '../kv.js';
import { useLive } from '../live.js';
import { DeleteButton } from '../parts/dialog.js';
import { TextArea, useAction } from '../parts/form.js';
import { Empty, Notice, toast } from '../parts/notices.js';
import { Facts, Heading, Loaded } from '../parts/page.js';
import { go } from '../router.js';
import { html, useLayoutEffect, useMemo, useState } from '../view.js';

const hints = { base64: 'This value is not plain text, so it is shown as Base64.', crlf: 'Its lines end in CR LF, and are saved that way.' };

// Unsaved drafts by key, so that a visit to another page loses none.
const unsaved = new Map();
token.subscribe(() => unsaved.clear());
addEventListener('beforeunload', (event) => unsaved.size > 0 && event.preventDefault());

/** A write replaces the TTL, so it has to carry the time that is left. */
const timeLeft = (entry) => entry?.ExpiresAt && `${Math.max(1, Math.round((Date.parse(entry.ExpiresAt) - Date.now()) / 1000))}s`;

function Editor({ name, entry, draft, setDraft }) {
  const index = entry?.ModifyIndex ?? 0;
  const stored = useMemo(() => ({ ...toEditable(entry?.Value ?? ''), index }), [entry]);
  const { busy, error, run } = useAction();
  const dirty = Boolean(draft && !draft.saved);
  // What was just saved shows until the watch has caught up with it.
  const shown = dirty || (entry && draft?.index > index) ? draft : stored;
  const overtaken = dirty && !busy && (entry ? index > draft.index : true);
  if (!entry && !dirty) return html`<${Empty} icon="kv" title="No such key">It was deleted, or never written.<//>`;

  function save(event) {
    event.preventDefault();
    run(async () => {
      const written = await applyKV({ Verb: 'cas', Key: name, Index: overtaken ? index : shown.index, Value: toStored(shown), Flags: entry?.Flags, TTL: timeLeft(entry) });
      unsaved.delete(name); // the page may have been left meanwhile
      setDraft((now) => now && { ...now, index: written.ModifyIndex, saved: now.text === shown.text });
      toast('Saved the key');
    });
  }
  async function remove() {
    await applyKV({ Verb: 'delete', Key: name });
    setDraft(null);
    go('kv', folderOf(name));
  }
  return html`
    <form class="card padded" onSubmit=${save}>
      <${TextArea} label="Value" name="value" rows="16" hint=${hints[shown.form]} value=${shown.text} set=${(text) => setDraft({ ...shown, text, saved: false })} />
      ${entry?.Session && html`<${Notice} tone="warn" icon="lock">A session holds this key as a lock.<//>`}
      ${overtaken && html`<${Notice} tone="warn">Someone else ${entry ? 'changed' : 'deleted'} this key while you were editing it.<//>`}
      ${error && html`<${Notice} tone="bad" icon="warning">${error.message}<//>`}
      <div class="row">
        <button type="submit" class="primary" disabled=${!dirty} aria-busy=${busy}>${overtaken ? 'Overwrite' : 'Save'}</button>
        <button type="button" disabled=${!dirty} onClick=${() => setDraft(null)}>Discard my changes</button>
        <span class="grow" />
        ${entry && html`<${DeleteButton} kind="" what=${`the key ${name}`} effect="This cannot be undone." remove=${remove} />`}
      </div>
    </form>
    ${entry && html`<${Facts} facts=${[
      ['Flags', entry.Flags], ['Created at index', entry.CreateIndex], ['Changed at index', index],
      ['Session', entry.Session && html`<code>${entry.Session}</code>`], ['Expires', entry.ExpiresAt && date(entry.ExpiresAt)],
    ]} />`}`;
}

export function KeyPage({ name }) {
  const live = useLive(kvPath(name));
  const [draft, setDraft] = useState(unsaved.get(name));
  useLayoutEffect(() => void (draft && !draft.saved ? unsaved.set(name, draft) : unsaved.delete(name)), [draft]);
  const folder = folderOf(name);
  return html`
    <${Heading} title=${name.slice(folder.length) || name} trail=${trailTo(folder)} />
    <${Loaded} from=${live}>${(found) => html`<${Editor} name=${name} entry=${found?.find((entry) => entry.Key === name)} draft=${draft} setDraft=${setDraft} />`}<//>`;
}

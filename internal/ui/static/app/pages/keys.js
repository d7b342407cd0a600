// One folder of the key-value store.
import { route } from '../api.js';
import { applyKV, folderOf, kvPath, toStored, trailTo } from '../kv.js';
import { useLive } from '../live.js';
import { DeleteButton, FormDialog, openDialog } from '../parts/dialog.js';
import { Input, TextArea, useDraft } from '../parts/form.js';
import { Icon } from '../parts/icon.js';
import { Empty } from '../parts/notices.js';
import { Heading, Loaded, NewButton, Search } from '../parts/page.js';
import { Table } from '../parts/table.js';
import { go, href } from '../router.js';
import { html } from '../view.js';

function NewKey({ folder }) {
  const [draft, bind] = useDraft({ key: folder, value: '' });
  async function save() {
    try {
      await applyKV({ Verb: 'cas', Index: 0, Key: draft.key, Value: toStored({ text: draft.value, form: 'text' }) });
    } catch (error) {
      throw error.message.includes('index is stale') ? new Error('That key exists. Open it to change its value.') : error;
    }
    go('kv', folderOf(draft.key));
  }
  return html`<${FormDialog} title="New key" save=${save} done="Saved the key">
    <${Input} label="Key" required hint="Slashes make folders." ...${bind('key')} />
    <${TextArea} label="Value" ...${bind('value')} />
  <//>`;
}

function columnsOf(folder) {
  // A key may be named just as its folder is.
  const isFolder = (key) => key.endsWith('/') && key !== folder;
  const link = (key) => html`<a href=${href(isFolder(key) ? 'kv' : 'key', key)}>
    <${Icon} name=${isFolder(key) ? 'folder' : 'file'} />${key.slice(folder.length) || "(the folder's own key)"}
  </a>`;
  const remove = (key) => html`<${DeleteButton} what=${`the ${isFolder(key) ? 'folder' : 'key'} ${key}`}
    effect=${isFolder(key) ? 'Every key in it goes too. This cannot be undone.' : 'This cannot be undone.'}
    remove=${() => applyKV({ Verb: isFolder(key) ? 'delete-tree' : 'delete', Key: key })} />`;
  return [{ title: 'Name', kind: 'name', order: (key) => key, cell: link }, { title: '', kind: 'actions', cell: remove }];
}

export function KeysPage({ name: folder }) {
  const live = useLive(route(kvPath(folder), { keys: '', separator: '/' }));
  const trail = trailTo(folderOf(folder));
  return html`
    <${Heading} title=${trail.at(-1)[0]} trail=${trail.slice(0, -1)}>
      <${Search} label="Search this folder" />
      <${NewButton} onClick=${() => openDialog(html`<${NewKey} folder=${folder} />`)}>New key<//>
    <//>
    <${Loaded} from=${live}>${(keys) => html`<${Table} rows=${keys ?? []} columns=${columnsOf(folderOf(folder))} rowKey=${(key) => key} text=${(key) => key.slice(folder.length)}
      empty=${html`<${Empty} icon="kv" title="No keys here" command="legate kv put web/config/port 8080">Keys hold configuration that programs can read and watch.<//>`} />`}
    <//>`;
}

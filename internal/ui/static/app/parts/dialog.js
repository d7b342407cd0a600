// The one modal dialog. It lives outside the page, so a live update cannot disturb a draft.
import { Store, useStore } from '../store.js';
import { html, useId, useLayoutEffect, useRef } from '../view.js';
import { useAction } from './form.js';
import { Icon } from './icon.js';
import { Notice, toast } from './notices.js';

const current = new Store(null);
let opened = 0;

export const openDialog = (content) => current.set({ content, key: ++opened });
const closeDialog = () => current.set(null);
addEventListener('hashchange', closeDialog);

export function DialogHost() {
  const shown = useStore(current);
  return shown && html`<div key=${shown.key}>${shown.content}</div>`;
}

export function Dialog({ title, children }) {
  const element = useRef();
  const titleID = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement;
    const dialog = element.current;
    dialog.showModal();
    dialog.querySelector('input:enabled, textarea:enabled')?.focus();
    return () => {
      dialog.close();
      opener.focus();
    };
  }, []);
  return html`<dialog ref=${element} aria-labelledby=${titleID} onCancel=${closeDialog}>
    <header class="row">
      <h2 id=${titleID} class="grow">${title}</h2>
      <button class="quiet" aria-label="Close" onClick=${closeDialog}><${Icon} name="cross" /></button>
    </header>
    ${children}
  </dialog>`;
}

/** A dialog that closes once save() has worked, and says `done`. If it fails, the draft stays. */
export function FormDialog({ title, action = 'Save', kind = 'primary', save, done, children }) {
  const { busy, error, run } = useAction();
  function submit(event) {
    event.preventDefault();
    const mine = current.value;
    run(async () => {
      await save();
      if (done) toast(done);
      if (current.value === mine) closeDialog(); // save may have opened the next one
    });
  }
  return html`<${Dialog} title=${title}>
    <form onSubmit=${submit}>
      ${children}
      ${error && html`<${Notice} tone="bad" icon="warning">${error.message}<//>`}
      <footer class="row end">
        <button type="button" onClick=${closeDialog}>Cancel</button>
        <button type="submit" class=${kind} aria-busy=${busy}>${action}</button>
      </footer>
    </form>
  <//>`;
}

/** A button that asks before it calls remove(). `what` is as in "the policy web". */
export function DeleteButton({ what, effect, remove, verb = 'Delete', done = 'Deleted', kind = 'link danger' }) {
  const ask = () => openDialog(html`<${FormDialog} title=${`${verb} ${what}?`} action=${verb} kind="danger" save=${remove} done=${`${done} ${what}`}><p>${effect}</p><//>`);
  return html`<button type="button" class=${kind} aria-label=${`${verb} ${what}`} onClick=${ask}>${verb}</button>`;
}

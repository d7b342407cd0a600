// Words to the user that are not data.
import { Store, useStore } from '../store.js';
import { html, useEffect, useRef, useState } from '../view.js';
import { toneIcons } from './badges.js';
import { Icon } from './icon.js';

export const Empty = ({ icon, title, command, children }) => html`<div class="empty">
  <${Icon} name=${icon} />
  <h2>${title}</h2>
  <div>${children}</div>
  ${command && html`<${Copyable} text=${command} />`}
</div>`;

export const Notice = ({ tone, icon = toneIcons[tone], children }) =>
  html`<div class="notice ${tone}" role=${tone === 'bad' ? 'alert' : 'status'}><${Icon} name=${icon} /><div>${children}</div></div>`;

export function Copyable({ text }) {
  const code = useRef();
  const [copied, setCopied] = useState(false);
  async function copy() {
    getSelection().selectAllChildren(code.current);
    // The clipboard's API exists only under HTTPS and on localhost.
    setCopied(await (navigator.clipboard?.writeText(text).then(() => true, () => false) ?? document.execCommand('copy')));
  }
  return html`<div class="copyable">
    <code ref=${code}>${text}</code>
    <button type="button" class="quiet" aria-label=${copied ? 'Copied' : 'Copy'} title="Copy" onClick=${copy} onBlur=${() => setCopied(false)}>
      <${Icon} name=${copied ? 'check' : 'copy'} />
    </button>
  </div>`;
}

const TOAST_MS = 3000;
const latest = new Store(null);

export const toast = (text) => latest.set({ text });

export function Toast() {
  const shown = useStore(latest);
  useEffect(() => {
    const timer = setTimeout(() => latest.set(null), TOAST_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`<div role="status">${shown && html`<div class="toast"><${Icon} name="check" />${shown.text}</div>`}</div>`;
}

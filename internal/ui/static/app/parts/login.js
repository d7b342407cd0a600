import { decode, send, setToken, token } from '../api.js';
import { useRead } from '../live.js';
import { useStore } from '../store.js';
import { html } from '../view.js';
import { FormDialog, openDialog } from './dialog.js';
import { Checkbox, Input, useDraft } from './form.js';
import { Icon } from './icon.js';

function Login() {
  const [draft, bind] = useDraft({ secret: '', remember: false });
  async function logIn() {
    const secret = draft.secret.trim();
    if (!/^[\x20-\x7e]+$/.test(secret)) throw new Error('That is not a token: paste only its SecretID.');
    const answer = await send('GET', 'acl/token/self', { secret, query: { stale: '' } });
    if (answer.status === 403) throw new Error('No token has that secret. Use its SecretID, not its AccessorID.');
    decode(answer);
    setToken(secret, draft.remember);
  }
  return html`<${FormDialog} title="Log in" action="Log in" save=${logIn} done="Logged in">
    <${Input} label="Token" type="password" required hint="A token's SecretID. The first one comes from: legate acl bootstrap" ...${bind('secret')} />
    <${Checkbox} label="Stay logged in after this tab closes" ...${bind('remember')} />
  <//>`;
}

export const LoginButton = ({ kind = 'primary' }) =>
  html`<button class=${kind} onClick=${() => openDialog(html`<${Login} />`)}>${token.value ? 'Use another token' : 'Log in'}</button>`;

export function Account() {
  const secret = useStore(token);
  const { data: self, error } = useRead(secret && 'acl/token/self');
  if (!secret) return html`<${LoginButton} />`;
  const name = self ? self.Description || self.AccessorID.slice(0, 8) : error?.status === 403 ? 'Unknown token' : 'Token';
  return html`<div class="account row">
    <${Icon} name="roles" /><span class="grow clipped" title=${name}>${name}</span>
    <button class="link" onClick=${() => setToken('')}>Log out</button>
  </div>`;
}

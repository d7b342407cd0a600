// Keys and their values. Changes go through a transaction, whose body carries the
// key: in a path, a browser or an ingress may rewrite "..", and so change another key.
import { decode, send } from './api.js';
import { href } from './router.js';

/** Applies one KV operation, and returns the stored entry if there is one. `Flags` is a string of digits. */
export async function applyKV(operation) {
  const body = JSON.stringify([{ KV: operation }]).replace(/"Flags":"(\d+)"/, '"Flags":$1');
  const answer = await send('PUT', 'txn', { body });
  if (answer.status === 409) throw new Error(JSON.parse(answer.text).Errors[0].What);
  return decode(answer).Results?.[0]?.KV;
}

export const kvPath = (key) => `kv/${encodeURIComponent(key)}`;

export const folderOf = (key) => key.slice(0, key.lastIndexOf('/') + 1);

/** The breadcrumbs down to a folder. */
export function trailTo(folder) {
  const parts = folder.split('/').slice(0, -1);
  return [['Key/Value', href('kv')], ...parts.map((part, i) => [part || '(empty)', href('kv', `${parts.slice(0, i + 1).join('/')}/`)])];
}

/**
 * Turns a stored value into {text, form} for a text area, which knows only Unicode
 * and "\n". The form is "text", "crlf", or "base64" for all that would not survive it.
 */
export function toEditable(base64) {
  const binary = { text: base64, form: 'base64' };
  let text;
  try {
    text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)));
  } catch {
    return binary;
  }
  if (text.includes('\0')) return binary;
  if (!text.includes('\r')) return { text, form: 'text' };
  return /\r(?!\n)|(?<!\r)\n/.test(text) ? binary : { text: text.replaceAll('\r\n', '\n'), form: 'crlf' };
}

export function toStored({ text, form }) {
  if (form !== 'base64') {
    const bytes = new TextEncoder().encode(form === 'crlf' ? text.replaceAll('\n', '\r\n') : text);
    return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(''));
  }
  try {
    return btoa(atob(text));
  } catch {
    throw new Error('The value is not valid Base64.');
  }
}

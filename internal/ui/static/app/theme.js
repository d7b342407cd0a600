// Light or dark: the system's choice, until the user makes one.
import { forBrowser } from './saved.js';
import { Store } from './store.js';

const system = matchMedia('(prefers-color-scheme: dark)');
const wanted = () => forBrowser.get('theme') ?? (system.matches ? 'dark' : 'light');

export const theme = new Store(wanted());
document.documentElement.dataset.theme = theme.value;
theme.subscribe((value) => (document.documentElement.dataset.theme = value));
system.addEventListener('change', () => theme.set(wanted()));

export function switchTheme() {
  theme.set(theme.value === 'dark' ? 'light' : 'dark');
  forBrowser.set('theme', theme.value);
}

// Shortcuts. All else that a mouse can do is a link, a button or a field.
import { go } from './router.js';

const CHORD_MS = 1500;

/** Moves the focus among the search field and the rows of the page's tables. */
function moveRow(step) {
  const stops = [...document.querySelectorAll('main input[type=search], main tbody tr')]
    .map((stop) => (stop.matches('input') ? stop : stop.querySelector('a, button')))
    .filter(Boolean);
  const holder = document.activeElement.closest('tr') ?? document.activeElement;
  const at = stops.findIndex((stop) => (stop.closest('tr') ?? stop) === holder);
  stops[at + step]?.focus();
  return at >= 0;
}

/** `pages` gives the page for each key that may follow "g". */
export function listenToKeys(pages, showHelp) {
  let chordUntil = 0;
  const onKey = (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    const typing = target.matches('input, textarea, select');
    const inChord = Date.now() < chordUntil;
    chordUntil = 0;
    if ((key === 'ArrowDown' || key === 'ArrowUp') && target.matches('input[type=search], tr *')) {
      if (!moveRow(key === 'ArrowDown' ? 1 : -1)) return;
    } else if (typing) {
      if (key !== 'Escape') return;
      target.blur();
    } else if (inChord && pages.has(key)) go(pages.get(key));
    else if (key === 'g') chordUntil = Date.now() + CHORD_MS;
    else if (key === '/') document.querySelector('main input[type=search]')?.focus();
    else if (key === 'n') document.querySelector('main [data-new]')?.click();
    else if (key === '?') showHelp();
    else return;
    event.preventDefault();
  };
  addEventListener('keydown', onKey);
  return () => removeEventListener('keydown', onKey);
}

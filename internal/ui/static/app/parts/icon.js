import { html } from '../view.js';

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a grid of 16.
export const strokes = {
  map: `${ring(3.5, 8, 2)}${ring(12.5, 3.5, 2)}${ring(12.5, 12.5, 2)}M5.4 7.1l5.2-2.7M5.4 8.9l5.2 2.7`,
  services: 'M8 1.5l5.6 3.2v6.6L8 14.5l-5.6-3.2V4.7zM2.6 4.9L8 8l5.4-3.1M8 8v6.3',
  intentions: 'M2 5h11M10.5 2.5L13 5l-2.5 2.5M14 11H3M5.5 8.5L3 11l2.5 2.5',
  ca: `${ring(8, 6, 4.2)}M5.5 9.6L4.8 14.5L8 13l3.2 1.5l-.7-4.9`,
  nodes: 'M2 3h12v8H2zM5.5 14h5M8 11v3',
  servers: 'M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1',
  kv: 'M2 3h12v10H2zM6.5 3v10M2 8h12',
  tokens: `${ring(5, 11, 3)}M7.2 8.8L13.5 2.5M11.5 4.5l2 2`,
  policies: 'M8 1.5l5.5 2v4.3c0 3.2-2.3 5.5-5.5 6.7c-3.2-1.2-5.5-3.5-5.5-6.7V3.5z',
  roles: `${ring(8, 5, 2.8)}M2.5 14c.5-2.8 2.6-4 5.5-4s5 1.2 5.5 4`,
  folder: 'M1.8 3.2h4.4L7.7 5h6.5v7.8H1.8z',
  file: 'M3.5 1.8h5.5l3.5 3.5v8.9h-9zM9 1.8v3.5h3.5',
  search: `${ring(7, 7, 4.5)}M10.4 10.4L14 14`,
  plus: 'M8 3v10M3 8h10',
  minus: 'M3 8h10',
  fit: 'M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10',
  check: 'M3.5 8.5l3 3l6-7',
  cross: 'M4 4l8 8M12 4l-8 8',
  warning: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.6v.1',
  unknown: 'M5.7 5.8a2.3 2.3 0 1 1 3.5 2c-.8.5-1.2.9-1.2 1.9M8 12.4v.1',
  filter: 'M3 4.5h10M5 8h6M7 11.5h2',
  lock: 'M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7',
  copy: 'M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3',
  keyboard: 'M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5.5 9.5h5',
  dark: 'M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z',
  light: `${ring(8, 8, 2.8)}M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7`,
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${strokes[name]} /></svg>`;

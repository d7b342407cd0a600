// Draws a chosen part of the mesh.
import { count, instancesOf, worstOf } from '../format.js';
import { statusTones, toneIcons, verdicts } from '../parts/badges.js';
import { Icon, strokes } from '../parts/icon.js';
import { href } from '../router.js';
import { html, useMemo } from '../view.js';
import { BOX_HEIGHT, place } from './layout.js';
import { useViewport } from './viewport.js';

const BOX = { minWidth: 150, maxWidth: 250, padding: 56 };

const ruler = document.createElement('canvas').getContext('2d');
ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
const widthFor = (label) => Math.ceil(ruler.measureText(label).width) + BOX.padding;

/** Shortens a name to the widest box. SVG text cannot do that by itself. */
function shorten(name) {
  if (widthFor(name) <= BOX.maxWidth) return name;
  const letters = [...name].slice(0, 60);
  while (widthFor(`${letters.join('')}…`) > BOX.maxWidth) letters.pop();
  return `${letters.join('')}…`;
}

const boxWidthFor = (names) => Math.min(BOX.maxWidth, Math.max(BOX.minWidth, ...names.map(widthFor)));

const Mark = ({ x, y, radius, tone }) => html`<g class="mark" transform=${`translate(${x} ${y})`}>
  <circle r=${radius} /><path d=${strokes[toneIcons[tone]]} transform=${`scale(${radius / 13}) translate(-8 -8)`} />
</g>`;

function describe(service) {
  if (!service) return 'not registered';
  const total = instancesOf(service);
  return service.Passing === total ? count(total, 'instance') : `${service.Passing ?? 0} of ${total} passing`;
}

function ServiceBox({ name, service, centre, width, reveal }) {
  const tone = service ? statusTones[worstOf(service)] : 'plain';
  const label = useMemo(() => shorten(name), [name]);
  return html`<a class="box ${tone}" href=${href('services', name)} aria-label=${`${name}: ${describe(service)}`}
      onKeyUp=${() => reveal(centre)} transform=${`translate(${centre.x - width / 2} ${centre.y - BOX_HEIGHT / 2})`}>
    <title>${name}</title>
    <rect width=${width} height=${BOX_HEIGHT} rx="10" />
    <${Mark} x=${23} y=${BOX_HEIGHT / 2} radius=${12} tone=${tone} />
    <text class="name" x="44" y="23">${label}</text>
    <text class="state" x="44" y="39">${describe(service)}</text>
  </a>`;
}

function Arrow({ edge, route, selected, onSelect, reveal }) {
  const { tone } = verdicts[edge.Verdict];
  const label = `${edge.Source} to ${edge.Destination}: ${edge.Verdict}`;
  function onKeyDown(event) {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    onSelect(edge);
  }
  return html`<g class="edge ${tone}" role="button" tabindex="0" aria-label=${label} aria-pressed=${selected}
      onClick=${() => onSelect(edge)} onKeyDown=${onKeyDown} onKeyUp=${() => reveal(route.middle)}>
    <title>${label}</title>
    <path class="reach" d=${route.path} />
    <path class="line" d=${route.path} marker-end=${`url(#head-${tone})`} />
    <${Mark} ...${route.middle} radius=${9} tone=${tone} />
  </g>`;
}

/** `graph` comes from choose(). `selected` and what onSelect gets are {Source, Destination}. */
export function Canvas({ graph: { nodes, edges, first }, subject, selected, onSelect }) {
  const names = nodes.map((node) => node.name);
  const pairs = edges.map((edge) => [edge.Source, edge.Destination]);
  const placed = useMemo(() => place(names, pairs, boxWidthFor(names)), [JSON.stringify([names, pairs])]);
  const selectedAt = edges.findIndex((edge) => edge.Source === selected.Source && edge.Destination === selected.Destination);
  const viewport = useViewport(placed, placed.routes[selectedAt]?.middle ?? placed.centres.get(first), subject);
  const tool = (icon, label, onClick) => html`<button class="quiet" aria-label=${label} title=${label} onClick=${onClick}><${Icon} name=${icon} /></button>`;
  return html`<div class="canvas card">
    <svg role="group" aria-label="Map of the mesh" ...${viewport.props}>
      <defs>
        ${Object.values(verdicts).map(({ tone }) => html`
          <marker id="head-${tone}" class=${tone} markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="10" refX="7" refY="5" orient="auto"><path d="M0 .5L9 5L0 9.5z" /></marker>`)}
      </defs>
      <g transform=${viewport.transform}>
        ${edges.map((edge, i) => html`<${Arrow} key=${JSON.stringify(pairs[i])} edge=${edge} route=${placed.routes[i]} onSelect=${onSelect}
          selected=${i === selectedAt} reveal=${viewport.reveal} />`)}
        ${nodes.map((node) => html`<${ServiceBox} key=${node.name} ...${node} centre=${placed.centres.get(node.name)} width=${placed.boxWidth} reveal=${viewport.reveal} />`)}
      </g>
    </svg>
    <div class="legend">${Object.values(verdicts).map(({ tone, label }) => html`<span class=${tone}>${label}</span>`)}</div>
    <div class="tools">
      ${tool('plus', 'Zoom in', () => viewport.zoomBy(1.3))}${tool('minus', 'Zoom out', () => viewport.zoomBy(1 / 1.3))}${tool('fit', 'Fit the map', viewport.showAll)}
    </div>
  </div>`;
}

// Places a graph: callers to the left of their callees, and services without an edge in rows below.
import { Graph, layout } from '../../lib/dagre.js';

export const BOX_HEIGHT = 52;
const GAP = 22;
const MARGIN = 32;

/** A level S-curve through the points. */
function curve(points) {
  return points.map(({ x, y }, i) => {
    if (i === 0) return `M${x} ${y}`;
    const before = points[i - 1];
    const middle = (before.x + x) / 2;
    return `C${middle} ${before.y} ${middle} ${y} ${x} ${y}`;
  }).join('');
}

function routeEdge(from, to, { points, x, y }) {
  if (from === to) {
    const top = from.y - BOX_HEIGHT / 2;
    return { path: `M${from.x - 24} ${top}c0 -24 48 -24 48 -2`, middle: { x: from.x, y: top - 18 } };
  }
  // An edge meets the side of a box, a little toward where it comes from, so that arrowheads stay apart.
  const port = (box, toward, clearance) => ({
    x: box.x + Math.sign(toward.x - box.x) * (box.width / 2 + clearance),
    y: box.y + Math.max(-16, Math.min(16, (toward.y - box.y) / 5)),
  });
  const between = points.slice(1, -1);
  return { path: curve([port(from, between[0], 0), ...between, port(to, between.at(-1), 2)]), middle: { x, y } };
}

/** Returns the centre of each name, the route of each [source, destination], and the size of it all. */
export function place(names, pairs, boxWidth) {
  // The library keeps its nodes in plain objects, so it gets numbers and not users' names.
  const ids = new Map(names.map((name, i) => [name, String(i)]));
  const joined = new Set(pairs.flat());
  const links = pairs.map((pair) => pair.map((name) => ids.get(name)));
  const graph = new Graph().setGraph({ rankdir: 'LR', nodesep: GAP + 8, edgesep: 14, ranksep: 76, marginx: MARGIN, marginy: MARGIN });
  for (const name of joined) graph.setNode(ids.get(name), { width: boxWidth, height: BOX_HEIGHT });
  for (const [from, to] of links) if (from !== to) graph.setEdge(from, to, { width: 20, height: 20, labelpos: 'c' });
  if (joined.size) layout(graph);

  const centres = new Map([...joined].map((name) => [name, graph.node(ids.get(name))]));
  let { width, height } = joined.size ? graph.graph() : { width: 0, height: MARGIN };
  const alone = names.filter((name) => !joined.has(name));
  if (alone.length) {
    const step = { x: boxWidth + GAP, y: BOX_HEIGHT + GAP };
    const columns = Math.min(alone.length, Math.max(Math.ceil(Math.sqrt(alone.length / 2)), 3, Math.floor((width - MARGIN) / step.x)));
    width = Math.max(width, columns * step.x - GAP + 2 * MARGIN);
    const left = (width - (columns - 1) * step.x) / 2;
    alone.forEach((name, i) => centres.set(name, { x: left + (i % columns) * step.x, y: height + BOX_HEIGHT / 2 + Math.floor(i / columns) * step.y }));
    height += Math.ceil(alone.length / columns) * step.y - GAP + MARGIN;
  }
  const routes = links.map(([from, to]) => routeEdge(graph.node(from), graph.node(to), graph.edge(from, to) ?? {}));
  return { centres, routes, boxWidth, width, height };
}

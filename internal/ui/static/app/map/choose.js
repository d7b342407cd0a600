// Chooses the part of the mesh to draw: a picture of thousands of services shows nothing.
import { matcher, severity, worstOf } from '../format.js';

const MAX_SERVICES = 100;
const MAX_EDGES = 150;
const SERVER_SERVICE = 'consul';

/**
 * Returns {nodes, edges, first, total}: the services that match a search with their
 * neighbours, and if those are too many, the troubled ones first. A node is
 * {name, service}, with no service if the name is not registered.
 */
export function choose({ Services, Edges }, search) {
  const registered = new Map(Services.map((service) => [service.Name, service]));
  const matches = matcher(search);
  const exact = registered.has(search.trim()) && search.trim();
  const isWanted = (name) => (exact ? name === exact : matches(name));
  const rank = (name) => (registered.has(name) ? severity(worstOf(registered.get(name))) : 1);
  const edgeRank = (edge) => Math.min(edge.Verdict === 'denied' ? 0 : 2, rank(edge.Source), rank(edge.Destination));

  const wantedEdges = Edges.filter((edge) => isWanted(edge.Source) || isWanted(edge.Destination));
  const joined = new Set(wantedEdges.flatMap((edge) => [edge.Source, edge.Destination]));
  const alone = [...registered.keys()].filter((name) => !joined.has(name) && name !== SERVER_SERVICE && isWanted(name));
  const candidates = [
    ...wantedEdges.map((edge) => ({ edge, ends: [edge.Source, edge.Destination], rank: edgeRank(edge) })),
    ...alone.map((name) => ({ ends: [name], rank: rank(name) })),
  ].sort((a, b) => a.rank - b.rank);

  const names = new Set();
  const edges = new Set();
  for (const { edge, ends } of candidates) {
    if (names.size + ends.filter((name) => !names.has(name)).length > MAX_SERVICES || (edge && edges.size === MAX_EDGES)) continue;
    for (const name of ends) names.add(name);
    if (edge) edges.add(edge);
  }
  // In a fixed order, so that a change of health moves nothing.
  return {
    nodes: [...names].sort().map((name) => ({ name, service: registered.get(name) })),
    edges: wantedEdges.filter((edge) => edges.has(edge)),
    first: names.has(exact) ? exact : candidates[0]?.ends.at(-1), // where to look, if not all of it fits
    total: { services: joined.size + alone.length, edges: wantedEdges.length },
  };
}

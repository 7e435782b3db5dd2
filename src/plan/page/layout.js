// Where everything goes. dagre places the operators of each vertex, and then the vertices.
"use strict";

const BOX = { narrowest: 184, widest: 280, height: 46 };
const FONTS = { name: "600 14px system-ui, sans-serif", small: "12px system-ui, sans-serif" };
const ruler = document.createElement("canvas").getContext("2d");

/** As much of `text` as fits on one line of that `width`, and the width that it takes. */
function clipped(text, font, width) {
  ruler.font = font;
  const characters = [...text.replace(/\s/g, " ")].slice(0, 200);
  let shown = characters.join("");
  while (ruler.measureText(shown).width > width) {
    characters.pop();
    shown = `${characters.join("")}…`;
  }
  return { text: shown, width: ruler.measureText(shown).width };
}

function boxOf(operator) {
  const { text, width } = clipped(operator.name, FONTS.name, BOX.widest - 24);
  return { text, width: Math.max(BOX.narrowest, width + 24), height: BOX.height };
}

function labelOf(words) {
  const { text, width } = clipped(words, FONTS.small, 240);
  return text ? { text, width: width + 14, height: 20, labelpos: "c" } : {};
}

/**
 * Places `boxes`, a map from anything to its size, and routes `links` between them.
 * A spot has the middle of its box or label. The points of a link leave out both its ends.
 */
function arrange(boxes, links, spacing) {
  const graph = new dagre.graphlib.Graph({ multigraph: true }).setGraph({ nodesep: 24, edgesep: 16, ...spacing });
  const names = new Map([...boxes.keys()].map((key, place) => [key, `${place}`]));
  for (const [key, box] of boxes) graph.setNode(names.get(key), box);
  links.forEach(({ from, to, spot }, place) => graph.setEdge(names.get(from), names.get(to), spot, `${place}`));
  dagre.layout(graph);
  // dagre puts what came first on the right.
  for (const point of [...boxes.values(), ...links.flatMap(({ spot }) => [spot, ...spot.points])]) point.x = graph.graph().width - point.x;

  // A link passes a row of boxes straight down, so that it runs behind none.
  const rows = new Map();
  for (const { y, height } of boxes.values()) rows.set(y, Math.max(height, rows.get(y) ?? 0));
  const passing = ({ x, y }) => (rows.has(y) ? [-1, 1].map((side) => ({ x, y: y + (side * rows.get(y)) / 2 })) : [{ x, y }]);
  for (const { from, spot } of links) {
    spot.points = spot.points.slice(1, -1).flatMap(passing);
    spot.rowEnd = passing(boxes.get(from))[1].y;
  }
  for (const box of boxes.values()) box.y += (box.height - rows.get(box.y)) / 2;
  return graph.graph();
}

const topOf = ({ x, y, height }) => ({ x, y: y - height / 2 });
const bottomOf = ({ x, y, height }) => ({ x, y: y + height / 2 });

function shift(spot, by) {
  for (const point of [spot, ...(spot.points ?? [])]) Object.assign(point, { x: point.x + by.x, y: point.y + by.y });
}

/** Returns its size, and the spot of each operator and edge. */
function layOutStreamGraph({ operators, edges }) {
  const boxes = new Map(operators.map((operator) => [operator, boxOf(operator)]));
  const links = edges.map((edge) => ({ ...edge, spot: labelOf(edge.label) }));
  const { width, height } = arrange(boxes, links, { ranksep: 44, marginx: 16, marginy: 16 });
  for (const { from, to, spot } of links) spot.points = [bottomOf(boxes.get(from)), ...spot.points, topOf(boxes.get(to))];
  return { width, height, spots: new Map([...boxes, ...edges.map((edge, place) => [edge, links[place].spot])]) };
}

/** A frame, with a way from its top to its head and one to its bottom from each operator that sends. */
function layOutVertex(members, edges) {
  const boxes = new Map(members.map((operator) => [operator, boxOf(operator)]));
  const fused = edges.filter((edge) => edge.fused && boxes.has(edge.to)).map((edge) => ({ ...edge, edge, spot: labelOf(edge.short_label) }));
  const depths = new Map(members.map((operator) => [operator, 1]));
  for (const operator of members) {
    for (const { from } of fused.filter(({ to }) => to === operator)) depths.set(operator, depths.get(from) + 1);
  }
  const floor = Math.max(...depths.values()) + 1;
  const [entries, exits, ways] = [new Map(), new Map(), []];
  function addWay(doors, operator, link) {
    const door = { width: 0, height: 0 };
    const way = { from: door, to: door, door, ...link };
    boxes.set(door, door);
    doors.set(operator, way);
    ways.push(way);
  }
  for (const operator of members) {
    const [depth, cut] = [depths.get(operator), edges.filter((edge) => !edge.fused)];
    if (depth === 1 || cut.some(({ to }) => to === operator)) addWay(entries, operator, { to: operator, spot: { minlen: depth } });
    if (depth === floor - 1 || cut.some(({ from }) => from === operator)) addWay(exits, operator, { from: operator, spot: { minlen: floor - depth } });
  }
  const { width, height } = arrange(boxes, [...fused, ...ways], { ranksep: 24, marginx: 14 });
  for (const { from, to, spot } of [...fused, ...ways]) spot.points = [bottomOf(boxes.get(from)), ...spot.points, topOf(boxes.get(to))];
  const spots = new Map([...members.map((it) => [it, boxes.get(it)]), ...fused.map(({ edge, spot }) => [edge, spot])]);
  return { width, height, spots, entries, exits, ways };
}

/** Returns its size, and the spot of each vertex, operator and edge. */
function layOutJobGraph({ vertices, operators, edges }) {
  const members = Map.groupBy(operators, (operator) => operator.vertex);
  const touching = (vertex) => edges.filter(({ from, to }) => from.vertex === vertex || to.vertex === vertex);
  const frames = new Map(vertices.map((vertex) => [vertex, layOutVertex(members.get(vertex), touching(vertex))]));
  const links = edges.filter((edge) => !edge.fused).map((edge) => ({ edge, from: edge.from.vertex, to: edge.to.vertex, spot: labelOf(edge.label) }));
  const { width, height } = arrange(frames, links, { ranksep: 36, marginx: 16, marginy: 16 });
  for (const frame of frames.values()) {
    const corner = { x: frame.x - frame.width / 2, y: frame.y - frame.height / 2 };
    for (const spot of [...frame.spots.values(), ...frame.ways.map((way) => way.spot)]) shift(spot, corner);
  }
  for (const { edge, from, to, spot } of links) {
    const [exit, entry] = [frames.get(from).exits.get(edge.from).spot.points, frames.get(to).entries.get(edge.to).spot.points];
    spot.points = [...exit, { x: exit.at(-1).x, y: spot.rowEnd }, ...spot.points, ...entry];
  }
  const inner = [...frames.values()].flatMap((frame) => [...frame.spots]);
  return { width, height, spots: new Map([...frames, ...inner, ...links.map(({ edge, spot }) => [edge, spot])]) };
}

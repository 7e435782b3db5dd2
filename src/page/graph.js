// Draws one graph of a job, where dagre places its parts.
"use strict";

const BOX = { width: 176, height: 46 };
const FONTS = { name: "600 14px system-ui, sans-serif", small: "12px system-ui, sans-serif" };
const ruler = document.createElement("canvas").getContext("2d");

function widthOf(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

/** As much of `text` as fits on one line of that `width`. */
function clipped(text, font, width) {
  const characters = [...text.replace(/\s/g, " ")].slice(0, 200);
  if (widthOf(characters.join(""), font) <= width) return characters.join("");
  while (widthOf(`${characters.join("")}…`, font) > width) characters.pop();
  return `${characters.join("")}…`;
}

/** With `framed`, the operators of each vertex stay together. */
function layOut(job, framed) {
  const layout = new dagre.graphlib.Graph({ compound: true, multigraph: true });
  layout.setGraph({ nodesep: 24, edgesep: 12, ranksep: 40, marginx: 16, marginy: 16 });
  if (framed) job.vertices.forEach((_, place) => layout.setNode(`vertex ${place}`, {}));
  for (const operator of job.operators) {
    layout.setNode(`${operator.node}`, { ...BOX });
    if (framed) layout.setParent(`${operator.node}`, `vertex ${operator.vertex}`);
  }
  job.edges.forEach((edge, place) => {
    const text = clipped(framed && edge.fused ? edge.short_label : edge.label, FONTS.small, 200);
    const size = text ? { width: widthOf(text, FONTS.small) + 14, height: 20, labelpos: "c" } : {};
    layout.setEdge(`${edge.from}`, `${edge.to}`, { text, weight: edge.fused ? 4 : 1, ...size }, `${place}`);
  });
  dagre.layout(layout);
  return layout;
}

const around = ({ x, y, width, height }) => ({ x: x - width / 2, y: y - height / 2, width, height });

function drawVertex(vertex, place, spot) {
  const { x, y } = around(spot);
  const caption = svg("text", { x: x + 8, y: y + 14 }, `#${place} ×${vertex.parallelism}`);
  return svg("g", { class: "vertex" }, svg("rect", { ...around(spot), rx: 10 }), caption);
}

function drawOperator(operator, spot) {
  const { x, y } = around(spot);
  const line = (kind, below, text) => svg("text", { class: kind, x: spot.x, y: y + below, "text-anchor": "middle" }, text);
  const kind = operator.kind.toLowerCase();
  return svg(
    "g",
    { class: "operator", "aria-label": `${kind} ${operator.name}` },
    svg("title", {}, operator.name),
    svg("rect", { class: "box", ...around(spot), rx: kind === "operator" ? 5 : 16 }),
    line("name", 19, clipped(operator.name, FONTS.name, BOX.width - 20)),
    line("detail", 35, kind === "operator" ? operator.strategy : kind),
    svg("rect", { class: "load", x: x + 14, y: y + BOX.height - 6, width: 0, height: 3 }),
  );
}

/** Rounds the corners between `points`. */
function curve([first, ...rest]) {
  const last = rest.pop();
  const bend = (point, index) => {
    const next = rest[index + 1] ?? last;
    return `Q${point.x} ${point.y} ${(point.x + next.x) / 2} ${(point.y + next.y) / 2}`;
  };
  const second = rest[0] ?? last;
  return `M${first.x} ${first.y}L${(first.x + second.x) / 2} ${(first.y + second.y) / 2}${rest.map(bend).join("")}L${last.x} ${last.y}`;
}

function drawEdge(edge, spot, arrow) {
  const d = curve(spot.points);
  const label = svg("text", { x: spot.x, y: spot.y + 4, "text-anchor": "middle" }, spot.text);
  return svg(
    "g",
    { class: `edge ${edge.fused ? "fused" : "cut"}`, "aria-label": edge.title },
    svg("path", { class: "reach", d }),
    svg("path", { class: "line", d, "marker-end": `url(#${arrow})` }),
    ...(spot.text ? [svg("rect", { ...around(spot), rx: 10 }), label] : []),
  );
}

/** Returns the picture, its size, and the element of each vertex, operator and edge. */
function drawGraph(job, view) {
  const layout = layOut(job, view === "job");
  const arrow = `arrow-${view}`;
  const elements = new Map([
    ...(view === "job" ? job.vertices : []).map((it, place) => [it, drawVertex(it, place, layout.node(`vertex ${place}`))]),
    ...job.edges.map((it, place) => [it, drawEdge(it, layout.edge(`${it.from}`, `${it.to}`, `${place}`), arrow)]),
    ...job.operators.map((it) => [it, drawOperator(it, layout.node(`${it.node}`))]),
  ]);
  const { width, height } = layout.graph();
  const tip = { id: arrow, refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" };
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "listbox", "aria-label": `The ${view} graph` },
    svg("marker", tip, svg("path", { d: "M0 0L8 4L0 8Z" })),
    ...elements.values(),
  );
  return { picture, width, height, elements };
}

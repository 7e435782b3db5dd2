// Draws one graph of a job.
"use strict";

const around = ({ x, y, width, height }) => ({ x: x - width / 2, y: y - height / 2, width, height });

function drawVertex(vertex, spot) {
  const { x, y } = around(spot);
  const caption = svg("text", { x: x + 8, y: y + 16 }, `${vertex.stage ? `stage ${vertex.stage}` : `#${vertex.place}`} ×${vertex.parallelism}`);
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
    line("name", 19, spot.text),
    line("detail", 35, kind === "operator" ? operator.strategy : kind),
    svg("line", { class: "load", x1: x + 14, x2: x + spot.width - 14, y1: y + 41, y2: y + 41, pathLength: 1 }),
  );
}

/** Goes straight down through each of `points`. */
function curve([first, ...rest]) {
  const bend = (point, index) => {
    const before = rest[index - 1] ?? first;
    const middle = (before.y + point.y) / 2;
    return `C${before.x} ${middle} ${point.x} ${middle} ${point.x} ${point.y}`;
  };
  return `M${first.x} ${first.y}${rest.map(bend).join("")}`;
}

function drawEdge(edge, spot, arrow) {
  const d = curve(spot.points);
  const label = () => svg("text", { x: spot.x, y: spot.y + 4, "text-anchor": "middle" }, spot.text);
  return svg(
    "g",
    { class: `edge ${edge.fused ? "fused" : "cut"}`, "aria-label": edge.title },
    svg("path", { class: "reach", d }),
    svg("path", { class: "line", d, "marker-end": `url(#${arrow})` }),
    ...(spot.text ? [svg("rect", { ...around(spot), rx: 10 }), label()] : []),
  );
}

/** Returns the picture, its size, and the element of each vertex, operator and edge. */
function drawGraph(job, view) {
  const { width, height, spots } = view === "job" ? layOutJobGraph(job) : layOutStreamGraph(job);
  const arrow = `arrow-${view}`;
  const elements = new Map([
    ...(view === "job" ? job.vertices : []).map((it) => [it, drawVertex(it, spots.get(it))]),
    ...job.edges.map((it) => [it, drawEdge(it, spots.get(it), arrow)]),
    ...job.operators.map((it) => [it, drawOperator(it, spots.get(it))]),
  ]);
  const tip = { id: arrow, refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: 90 };
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "listbox", "aria-label": `The ${view} graph` },
    svg("marker", tip, svg("path", { d: "M0 0L8 4L0 8Z" })),
    ...elements.values(),
  );
  return { picture, width, height, elements };
}

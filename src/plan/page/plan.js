// The views of the plan, the selection, and what is said of it.
"use strict";

/** Beyond this, the layout takes too long and recurses too deeply. */
const MOST_OPERATORS = 1000;

const job = JSON.parse(one("#data").textContent);
const operatorAt = new Map(job.operators.map((operator) => [operator.node, operator]));
job.vertices.forEach((vertex, place) => Object.assign(vertex, { place }));
for (const operator of job.operators) operator.vertex = job.vertices[operator.vertex];
for (const edge of job.edges) {
  [edge.from, edge.to] = [operatorAt.get(edge.from), operatorAt.get(edge.to)];
  edge.title = `${edge.from.name} → ${edge.to.name}: ${edge.fused ? "fused" : "cut"}`;
}

/** What can be selected, in the order of the arrow keys: each operator after the edges into it. */
const order = job.operators.flatMap((operator) => [...job.edges.filter((edge) => edge.to === operator), operator]);

/** By view, those that have been drawn. */
const graphs = new Map();
let selected = null;
/** Null while each graph fits the width of its section. */
let zoom = null;

const elementsOf = (part) => [...graphs.values()].flatMap((graph) => graph.elements.get(part) ?? []);

function describeOperator(operator) {
  const { vertex } = operator;
  const rows = [
    ["uid", operator.uid ?? "none, so its id is generated"],
    ["id", operator.id],
    ["strategy", operator.strategy],
    ["location", operator.location],
    ["vertex", `#${vertex.place}, parallelism ${vertex.parallelism}`],
    ["stage", vertex.stage && `${vertex.stage}`],
    ["slot group", vertex.slot_sharing_group],
    ["state", operator.states.join(", ")],
  ];
  return [html("h2", {}, operator.name), facts(rows)];
}

const describeEdge = (edge) => [html("h2", {}, edge.title), ...[edge.label, ...edge.notes].map((note) => html("p", {}, note.trim()))];

/** Each graph is one stop for Tab, at the selection. */
function markSelection() {
  for (const part of order) {
    for (const element of elementsOf(part)) {
      fill(element, { "aria-selected": part === selected, tabindex: part === (selected ?? order[0]) ? 0 : -1 }, []);
    }
  }
}

function select(part) {
  selected = part;
  markSelection();
  for (const element of elementsOf(part)) {
    if (element !== document.activeElement) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  one("#details").replaceChildren(...(part.notes ? describeEdge(part) : describeOperator(part)));
  one("aside").scrollTop = 0;
  dispatchEvent(new Event("redraw"));
}

function addGraph(view) {
  const graph = drawGraph(job, view);
  for (const part of order) {
    fill(graph.elements.get(part), { role: "option" }, []).addEventListener("focus", () => select(part));
  }
  graph.picture.addEventListener("keydown", (event) => {
    const at = order.indexOf(selected);
    const places = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: order.length - 1 };
    if (event.key in places && !event.altKey) {
      event.preventDefault();
      graph.elements.get(order[places[event.key]])?.focus();
    }
  });
  graphs.set(view, graph);
  one(`#${view} .canvas`).append(graph.picture);
}

/** Text is never made too small to read unasked. */
function resize() {
  for (const graph of graphs.values()) {
    const room = graph.picture.parentElement.offsetWidth - 16;
    graph.scale = zoom ?? Math.max(0.75, Math.min(1, room / graph.width));
    fill(graph.picture, { width: graph.width * graph.scale, height: graph.height * graph.scale }, []);
  }
}

const shownGraphs = () => [...graphs.values()].filter((graph) => !graph.picture.closest("section").hidden);

function zoomTo(scale) {
  zoom = Math.max(0.02, Math.min(3, scale));
  resize();
}

function zoomToFit() {
  const scales = ({ picture: { parentElement: canvas }, width, height }) => [canvas.offsetWidth / width, canvas.offsetHeight / height];
  zoomTo(Math.min(1, ...shownGraphs().flatMap(scales)) * 0.99);
}

function show(wanted) {
  one(`#views [value=${wanted}]`).checked = true;
  for (const view of ["stream", "job"]) {
    one(`#${view}`).hidden = wanted !== view && wanted !== "both";
    if (one(`#${view}`).hidden || graphs.has(view)) continue;
    if (job.operators.length <= MOST_OPERATORS) addGraph(view);
    else one(`#${view} > h2`).textContent = `The page draws at most ${MOST_OPERATORS} operators. \`explain\` lists any number.`;
  }
  markSelection();
  resize();
  dispatchEvent(new Event("redraw"));
}

const shape = `${counted(job.operators.length, "operator")} in ${counted(job.vertices.length, "vertex", "vertices")}`;
document.title = `${job.name} – Chainfuse`;
one("h1").textContent = job.name;
one("#summary").textContent = shape;
one("#views").addEventListener("change", (event) => show(event.target.value));
one("#zoom-in").addEventListener("click", () => zoomTo((shownGraphs()[0]?.scale ?? 1) * 1.25));
one("#zoom-out").addEventListener("click", () => zoomTo((shownGraphs()[0]?.scale ?? 1) / 1.25));
one("#zoom-fit").addEventListener("click", zoomToFit);
addEventListener("resize", resize);
show(job.view);

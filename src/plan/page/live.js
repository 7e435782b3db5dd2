// Asks for the job's status every second, and shows it on the plan.
"use strict";

/** Batches and sampled times are steady only over a few seconds. */
const SMOOTHING = 3;

/** An operator that is busy for more of the time sets the pace. */
const BOTTLENECK = 0.5;

/** The latest answers, oldest first. */
let answers = [];
/** The rates of each operator, and those of the job. */
const trends = new Map([job, ...job.operators].map((part) => [part, []]));
let isReachable = true;

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const least = (items, value) => items.reduce((best, item) => (value(item) < value(best) ? item : best), items[0]);
const ofKind = (kind) => job.operators.filter((operator) => operator.kind.toLowerCase() === kind);
const subtasksOf = (part, list = "operators") => answers.at(-1)[list].get(part.id) ?? [];
/** A timestamp is a number where no calendar reaches. */
const millis = (time) => (typeof time === "number" ? time : Date.parse(time));
const timeOfDay = (time) => new Date(time).toLocaleTimeString();

/** For each subtask of `part`, by how much `field` has grown a second of late. */
function growth(part, list, field) {
  const before = answers[0];
  const seconds = answers.at(-1).elapsed_seconds - before.elapsed_seconds;
  // The subtasks of a stage that has just started had no figures before.
  const old = before[list].get(part.id) ?? [];
  return subtasksOf(part, list).map((now, index) => (seconds > 0 ? (now[field] - (old[index]?.[field] ?? 0)) / seconds : 0));
}

const rate = (operator, field) => sum(growth(operator, "operators", field), (each) => each);
const load = (operator) => Math.min(1, Math.max(0, ...growth(operator, "operators", "busy_seconds")));

function take(status) {
  const byId = (list) => Map.groupBy(list, (each) => each.id);
  // Counts start anew once a restart has deployed its tasks.
  const comparable = answers.filter((old) => old.restarts === status.restarts && old.state !== "restarting" && old.elapsed_seconds < status.elapsed_seconds);
  answers = [...comparable.slice(-SMOOTHING), { ...status, operators: byId(status.operators), tasks: byId(status.tasks) }];
  if (answers.length < 2) return;
  const time = status.elapsed_seconds;
  for (const [part, points] of trends) {
    const rates =
      part === job
        ? { in: sum(ofKind("source"), (it) => rate(it, "records_out")), out: sum(ofKind("sink"), (it) => rate(it, "records_in")) }
        : { in: rate(part, "records_in"), out: rate(part, "records_out") };
    trends.set(part, [...points.filter((old) => old.time < time && old.time >= time - SPAN), { time, ...rates }]);
  }
}

function verdict(bottleneck) {
  const { state, last_failure, stage } = answers.at(-1);
  if (!isReachable) return [true, "The job does not answer. It may have ended. These are its last figures."];
  if (state === "restarting" || state === "failed") return [true, `The job has failed: ${last_failure.message}`];
  if (stage) return [false, `Stage ${stage.number} of ${stage.count} is running, and ${stage.percent_done}% done.`];
  if (bottleneck) return [true, `The bottleneck is “${bottleneck.name}”, which is busy ${percent(load(bottleneck))} of the time.`];
  const latest = trends.get(job).at(-1);
  if (!latest) return [false, "Measuring…"];
  return [false, latest.in > 0 ? "No single operator takes most of the time." : "No records are arriving from the sources."];
}

function paintOperator(operator, isBottleneck) {
  const latest = trends.get(operator).at(-1);
  if (!latest) return;
  const kind = operator.kind.toLowerCase();
  const rates = [kind !== "source" && `in ${perSecond(latest.in)}`, kind !== "sink" && `out ${perSecond(latest.out)}`];
  for (const element of elementsOf(operator)) {
    element.classList.toggle("bottleneck", isBottleneck);
    element.querySelector(".detail").textContent = rates.filter(Boolean).join(" · ");
    element.style.setProperty("--load", load(operator));
  }
}

function paintVertex(vertex) {
  const pressure = Math.min(1, Math.max(0, ...growth(vertex, "tasks", "back_pressured_seconds")));
  for (const element of elementsOf(vertex)) {
    element.style.setProperty("--share", percent(pressure));
    element.classList.toggle("running", vertex.stage === answers.at(-1).stage?.number);
  }
}

/** The watermark of the subtask that is furthest behind, and what holds that back. */
function timeFacts(subtasks) {
  const timed = subtasks.filter((each) => each.watermark !== null || each.slowest_split !== null);
  const holding = timed.filter((each) => each.slowest_split !== null);
  const last = least(holding.length ? holding : timed, (each) => (each.watermark === null ? -Infinity : millis(each.watermark)));
  if (!last) return [];
  return [
    ["watermark", `${last.watermark ?? "none yet"}`],
    ["lag", last.lag_seconds !== null && timeSpan(last.lag_seconds)],
    ["held back by", last.slowest_split !== null && `${last.slowest_split} (${last.name}, subtask ${last.subtask})`],
  ];
}

function chartOf(part) {
  return trends.get(part).length ? [drawChart(trends.get(part))] : [];
}

function operatorStatus(operator) {
  const subtasks = subtasksOf(operator);
  const total = (field) => sum(subtasks, (each) => each[field]);
  const named = (field, show) =>
    [...Map.groupBy(subtasks.flatMap((each) => Object.entries(each[field])), ([name]) => name)].map(([name, all]) => show(name, all.map(([, value]) => value)));
  const added = (values) => whole(sum(values, (each) => each));
  const rows = [
    ["records in", whole(total("records_in"))],
    ["records out", whole(total("records_out"))],
    ...named("side_outputs", (name, counts) => [`of them to ${name}`, added(counts)]),
    ...["late_records", "future_records", "failed_records", "state_entries"].map((field) => [field.replace("_", " "), total(field) && whole(total(field))]),
    ...timeFacts(subtasks),
    ...named("counters", (name, counts) => [name, added(counts)]),
    ...named("gauges", (name, values) => [name, values.map((value) => value ?? "not finite").join(", ")]),
    ...named("histograms", (name, all) => [name, `${whole(sum(all, (it) => it.count))} values, sum ${compact(sum(all, (it) => it.sum))}`]),
  ];
  const ofTask = (field) => growth(operator.vertex, "tasks", field);
  const shares = [growth(operator, "operators", "busy_seconds"), ...["busy_seconds", "idle_seconds", "back_pressured_seconds"].map(ofTask)];
  const times = subtasks.map((_, index) => [`${index}`, ...shares.map((share) => percent(Math.min(1, share[index])))]);
  return [html("h2", {}, "This operator"), ...chartOf(operator), facts(rows), table(["subtask", "own", "task busy", "idle", "back-pressured"], times)];
}

function jobStatus() {
  const { checkpoints, last_failure } = answers.at(-1);
  const row = (it) => [timeOfDay(it.at), `${compact(it.bytes)} bytes`, timeSpan(it.duration_seconds), timeSpan(it.pause_seconds)];
  return [
    html("h2", {}, "The job, from sources to sinks"),
    ...chartOf(job),
    facts(timeFacts(ofKind("source").flatMap((source) => subtasksOf(source)))),
    html("p", { class: "hint" }, "A bar is an operator's share of the time. A frame turns amber under backpressure."),
    ...(last_failure ? [html("h2", {}, `Last failure, at ${timeOfDay(last_failure.at)}`), html("p", {}, last_failure.message)] : []),
    html("h2", {}, `Checkpoints: ${checkpoints.completed} completed, ${checkpoints.failed} failed`),
    ...(checkpoints.recent.length ? [table(["at", "size", "duration", "pause"], checkpoints.recent.toReversed().map(row))] : []),
  ];
}

function paint() {
  if (!answers.length) return;
  const { state, elapsed_seconds, restarts } = answers.at(-1);
  const busiest = least(job.operators, (operator) => -load(operator));
  const bottleneck = load(busiest) > BOTTLENECK ? busiest : null;
  const [isAlarm, sentence] = verdict(bottleneck);
  Object.assign(one("#verdict"), { hidden: false, className: isAlarm ? "alarm" : "" });
  if (one("#verdict").textContent !== sentence) one("#verdict").textContent = sentence;
  one("#summary").textContent = `${shape} · ${isReachable ? state : "last seen"} after ${timeSpan(elapsed_seconds)} · ${counted(restarts, "restart")}`;
  for (const operator of job.operators) paintOperator(operator, operator === bottleneck);
  job.vertices.forEach(paintVertex);
  // Replacing the text would take it from someone who is about to copy it.
  if (getSelection().isCollapsed || !one("#live").contains(getSelection().anchorNode)) {
    one("#live").replaceChildren(...(trends.has(selected) ? operatorStatus(selected) : []), ...jobStatus());
  }
}

async function poll() {
  try {
    take(await (await fetch("status", { signal: AbortSignal.timeout(5000) })).json());
    isReachable = true;
  } catch {
    isReachable = false;
  }
  setTimeout(poll, 1000);
  paint();
}

addEventListener("redraw", paint);
poll();

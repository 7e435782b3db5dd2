// Asks for the job's status every second, and shows it on the plan.
"use strict";

/** An operator that is busy for more of the time sets the pace. */
const BOTTLENECK = 0.5;

/** When the job last answered, by this machine's clock. */
let answeredAt = 0;
/** The part that the panel was last drawn for. */
let shown;

/** A timestamp is a number where no calendar reaches. */
const millis = (time) => (typeof time === "number" ? time : Date.parse(time));
const timeOfDay = (time) => new Date(time).toLocaleTimeString();

const isReachable = () => Date.now() - answeredAt < 2500;
const isRunning = () => isReachable() && ["running", "stopping"].includes(answers.at(-1).state);
/** Whether there are rates, and they are those of the present. */
const hasRates = () => isRunning() && answers.length > 1;

function verdict(bottleneck) {
  const { state, last_failure, stage } = answers.at(-1);
  if (state === "ended") return [false, "The job has ended without a failure. These are its final figures."];
  if (state === "failed") return [true, `The job has failed: ${last_failure.message}`];
  if (!isReachable()) return [true, `The job does not answer. These are its figures of ${timeOfDay(answeredAt)}.`];
  if (state === "restarting") return [true, `The job has failed, and is about to restart: ${last_failure.message}`];
  if (stage) return [false, `Stage ${stage.number} of ${stage.count} is running, and ${stage.percent_done}% done.`];
  if (bottleneck) return [true, `The bottleneck is “${bottleneck.name}”, which is busy ${percent(load(bottleneck))} of the time.`];
  if (!hasRates() || isSilent() === undefined) return [false, "Measuring…"];
  return [false, isSilent() ? "No records are arriving from the sources." : "No single operator takes most of the time."];
}

function paintOperator(operator, isBottleneck) {
  const latest = hasRates() && trends.get(operator).at(-1);
  const kind = operator.kind.toLowerCase();
  const rates = latest ? [kind !== "source" && `in ${perSecond(latest.in)}`, kind !== "sink" && `out ${perSecond(latest.out)}`] : ["–"];
  for (const element of elementsOf(operator)) {
    element.classList.toggle("bottleneck", isBottleneck);
    element.querySelector(".detail").textContent = rates.filter(Boolean).join(" · ");
    element.style.setProperty("--load", latest ? load(operator) : 0);
  }
}

function paintVertex(vertex) {
  const pressure = hasRates() ? Math.min(1, Math.max(0, ...growth(vertex, "tasks", "back_pressured_seconds"))) : 0;
  for (const element of elementsOf(vertex)) {
    element.style.setProperty("--share", percent(pressure));
    element.classList.toggle("running", isRunning() && vertex.stage === answers.at(-1).stage?.number);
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
    ["lag", isRunning() && last.lag_seconds !== null && timeSpan(last.lag_seconds)],
    ["held back by", last.slowest_split !== null && `${last.slowest_split} (${last.name}, subtask ${last.subtask})`],
  ];
}

function chartOf(part) {
  return hasRates() ? [drawChart(trends.get(part))] : [];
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
  const timeTable = hasRates() ? [table(["subtask", "own", "task busy", "idle", "back-pressured"], times)] : [];
  return [html("h2", {}, "This operator"), ...chartOf(operator), facts(rows), ...timeTable];
}

function jobStatus() {
  const { checkpoints, last_failure } = answers.at(-1);
  const row = (it) => [timeOfDay(it.at), size(it.bytes), timeSpan(it.duration_seconds), timeSpan(it.pause_seconds)];
  return [
    html("h2", {}, "The job, from sources to sinks"),
    ...chartOf(job),
    facts(timeFacts(ofKind("source").flatMap((source) => subtasksOf(source)))),
    html("p", { class: "hint" }, "A bar is an operator's share of the time. A frame turns amber under backpressure."),
    ...(last_failure ? [html("h2", {}, `Last failure, at ${timeOfDay(last_failure.at)}`), html("p", {}, last_failure.message)] : []),
    html("h2", {}, checkpoints.enabled ? `Checkpoints: ${checkpoints.completed} completed, ${checkpoints.failed} failed` : "Checkpoints are off"),
    ...(checkpoints.recent.length ? [table(["at", "size", "duration", "pause"], checkpoints.recent.toReversed().map(row))] : []),
  ];
}

function paintPanel() {
  const selection = getSelection();
  // Replacing the text would take it from someone who is about to copy it.
  const isHeld = shown === selected && !selection.isCollapsed && selection.containsNode(one("#live"), true);
  one("#paused").hidden = !isHeld;
  one("#live").classList.toggle("stale", isHeld || !isRunning());
  if (isHeld) return;
  shown = selected;
  one("#live").replaceChildren(...(trends.has(selected) ? operatorStatus(selected) : []), ...jobStatus());
}

function paint() {
  if (!answers.length) return;
  const { state, elapsed_seconds, restarts } = answers.at(-1);
  const busiest = least(job.operators, (operator) => -load(operator));
  const bottleneck = hasRates() && load(busiest) > BOTTLENECK ? busiest : null;
  const [isAlarm, sentence] = verdict(bottleneck);
  Object.assign(one("#verdict"), { hidden: false, className: isAlarm ? "alarm" : "" });
  if (one("#verdict").textContent !== sentence) one("#verdict").textContent = sentence;
  const isKnown = isReachable() || ["ended", "failed"].includes(state);
  one("#summary").textContent = `${shape} · ${isKnown ? state : "last seen"} after ${timeSpan(elapsed_seconds)} · ${counted(restarts, "restart")}`;
  for (const operator of job.operators) paintOperator(operator, operator === bottleneck);
  job.vertices.forEach(paintVertex);
  paintPanel();
}

async function poll() {
  // A job that hangs gives no answer and no error, and its figures grow stale all the same.
  const waiting = setInterval(paint, 1000);
  const request = fetch("status", { signal: AbortSignal.timeout(5000) });
  const status = await request.then((answer) => answer.json()).catch(() => null);
  clearInterval(waiting);
  if (status?.run === job.run) {
    take(status);
    answeredAt = Date.now();
  } else if (status?.run) {
    location.reload();
  }
  setTimeout(poll, 1000);
  paint();
}

addEventListener("redraw", paint);
document.addEventListener("visibilitychange", paint);
document.addEventListener("selectionchange", () => getSelection().isCollapsed && !one("#paused").hidden && paint());
poll();

// The job's latest answers, and the rates that follow from them.
"use strict";

/** Batches and sampled times are steady only over a few seconds. */
const SMOOTHING = 3;

/** After this many seconds without a record, the sources are silent. A trickle is averaged over as long. */
const SILENCE = 15;

/** Fewer records than this within `SMOOTHING` seconds are a trickle. */
const TRICKLE = 10;

/** The latest answers whose counts can be compared, oldest first. */
let answers = [];
/** The rates of each operator, and those of the job. */
const trends = new Map([job, ...job.operators].map((part) => [part, []]));

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const least = (items, value) => items.reduce((best, item) => (value(item) < value(best) ? item : best), items[0]);
const ofKind = (kind) => job.operators.filter((operator) => operator.kind.toLowerCase() === kind);
const subtasksOf = (part, list = "operators") => answers.at(-1)[list].get(part.id) ?? [];
const secondsSince = (answer) => answers.at(-1).elapsed_seconds - answer.elapsed_seconds;
const recentAnswer = () => answers.at(-1 - SMOOTHING) ?? answers[0];

/** For each subtask of `part`, by how much `field` has grown a second since the answer `before`. */
function growth(part, list, field, before = recentAnswer()) {
  const seconds = secondsSince(before);
  // The subtasks of a stage that has just started had no figures before.
  const old = before[list].get(part.id) ?? [];
  return subtasksOf(part, list).map((now, index) => (seconds > 0 ? (now[field] - (old[index]?.[field] ?? 0)) / seconds : 0));
}

function rate(operator, field) {
  const since = (before) => sum(growth(operator, "operators", field, before), (each) => each);
  const recent = since(recentAnswer());
  return recent * secondsSince(recentAnswer()) < TRICKLE ? since(answers[0]) : recent;
}

const load = (operator) => Math.min(1, Math.max(0, ...growth(operator, "operators", "busy_seconds")));

/** Whether no record has ever come, or none for long. Undefined while it is too soon to tell. */
function isSilent() {
  if (trends.get(job).at(-1).in > 0) return false;
  const total = sum(ofKind("source").flatMap((source) => subtasksOf(source)), (each) => each.records_out);
  return total === 0 || secondsSince(answers[0]) >= SILENCE || undefined;
}

function take(status) {
  const byId = (list) => Map.groupBy(list, (each) => each.id);
  const time = status.elapsed_seconds;
  // Counts start anew once a restart has deployed its tasks.
  const isComparable = (old) => old.restarts === status.restarts && ![old.state, status.state].includes("restarting");
  // An answer from before a gap, as after a tab has slept, would blur the present.
  const kept = answers.filter((old) => isComparable(old) && old.elapsed_seconds < time && old.elapsed_seconds > time - SILENCE - 2);
  answers = [...kept, { ...status, operators: byId(status.operators), tasks: byId(status.tasks) }];
  if (answers.length < 2) return;
  for (const [part, points] of trends) {
    const rates =
      part === job
        ? { in: sum(ofKind("source"), (it) => rate(it, "records_out")), out: sum(ofKind("sink"), (it) => rate(it, "records_in")) }
        : { in: rate(part, "records_in"), out: rate(part, "records_out") };
    trends.set(part, [...points.filter((old) => old.time < time && old.time >= time - SPAN), { time, ...rates }]);
  }
}

//! Runs recorded event-time scenarios through the product's own operators.

use std::ops::Bound;

use chainfuse::prelude::*;
use chainfuse::window::Assigner;
use serde_json::{Value as Json, json};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Scenario {
    Tumbling { size: u64, offset: i64, allowed_lateness: u64 },
    Sliding { size: u64, slide: u64, offset: i64, allowed_lateness: u64 },
    Session { gap: u64, allowed_lateness: u64 },
    CountTumbling { size: usize },
    CountSliding { size: usize, slide: usize },
    Reduce,
    Inactivity(Inactivity),
    WindowJoin { size: u64, offset: i64 },
    IntervalJoin { lower: i64, upper: i64, lower_inclusive: bool, upper_inclusive: bool },
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    key: String,
    ts: i64,
    value: i64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Step {
    Watermark { watermark: i64 },
    Event(Event),
}

/// How windows hold their records. Flink's answer has to come out of each.
#[derive(Debug, Clone, Copy)]
pub enum Holding {
    /// `aggregate`, and so in panes.
    Merged,
    /// All the records of each window.
    Listed,
    /// The same with a trigger that never fires, and so window by window for each key.
    Triggered,
}

/// The answer to `scenario`, in the form in which Flink's was recorded.
///
/// With `restarts`, an operator with one input is stored and restored before every step. State may take so
/// many bytes of `memory`.
pub fn answer(scenario: &Json, holding: Holding, restarts: bool, memory: u64) -> Result<Json> {
    let input = scenario["input"].as_array().ok_or("a scenario has a list of inputs")?;
    let steps = |side: Option<&str>| -> Result<Vec<Step>> {
        Ok(input
            .iter()
            .filter(|step| step["side"].as_str() == side)
            .map(Step::deserialize)
            .collect::<Result<_, _>>()?)
    };
    let mode = Option::<Mode>::deserialize(&scenario["mode"])?.unwrap_or_default();
    let config = Config::new().mode(mode).parallelism(1).state_memory(memory);
    let script = Script {
        steps: steps(None)?,
        holding,
        restarts,
        memory,
        batch: (mode == Mode::Batch).then(|| config.clone()),
    };
    let ms = Duration::from_millis;
    let forwards =
        |offset: i64, period: u64| ms(offset.rem_euclid(period.cast_signed()).cast_unsigned());
    let sides = [steps(Some("left"))?, steps(Some("right"))?];
    let (output, late) = match Scenario::deserialize(&scenario["operator"])? {
        Scenario::Tumbling { size, offset, allowed_lateness } => script.in_time_windows(
            Tumbling::event_time(ms(size)).offset(forwards(offset, size)),
            ms(allowed_lateness),
        ),
        Scenario::Sliding { size, slide, offset, allowed_lateness } => script.in_time_windows(
            Sliding::event_time(ms(size), ms(slide)).offset(forwards(offset, slide)),
            ms(allowed_lateness),
        ),
        Scenario::Session { gap, allowed_lateness } => {
            script.in_time_windows(Session::event_time(ms(gap)), ms(allowed_lateness))
        }
        Scenario::CountTumbling { size } => script.in_count_windows(Count::tumbling(size)),
        Scenario::CountSliding { size, slide } => {
            script.in_count_windows(Count::sliding(size, slide))
        }
        Scenario::Reduce => script.play(false, |events, _| {
            (events.map(|event| (event.key, (1, event.value))).key_by(|total| &total.0))
                .reduce(|total, next| add(&mut total.1, next.1))
                .map(|(key, total)| totals(&key, total))
        }),
        Scenario::Inactivity(operator) => script.play(true, |events, _| {
            events.key_by(|event| &event.key).apply(operator).drop_pending()
        }),
        Scenario::WindowJoin { size, offset } => joined(sides, config, |left, right| {
            let both = left.key_by(|event| &event.key).connect(right.key_by(|event| &event.key));
            both.window(Tumbling::event_time(ms(size)).offset(forwards(offset, size)))
                .join(pair)
                .drop_late()
                .boxed()
        }),
        Scenario::IntervalJoin { lower, upper, lower_inclusive, upper_inclusive } => {
            joined(sides, config, |left, right| {
                let bound = |millis, inclusive| {
                    if inclusive { Bound::Included(millis) } else { Bound::Excluded(millis) }
                };
                let both =
                    left.key_by(|event| &event.key).connect(right.key_by(|event| &event.key));
                both.interval_join(
                    (bound(lower, lower_inclusive), bound(upper, upper_inclusive)),
                    pair,
                )
                .drop_late()
                .boxed()
            })
        }
    }?;
    Ok(json!({ "id": scenario["id"], "output": output, "late": late }))
}

/// A count and a sum.
type Total = (u64, i64);
/// The output and the late records.
type Outcome = Result<(Vec<Json>, Vec<Json>)>;
type Late = chainfuse::connectors::Collect<Event>;

fn add(total: &mut Total, more: Total) {
    *total = (total.0 + more.0, total.1 + more.1);
}

fn totals(key: &str, (count, sum): Total) -> Json {
    json!({ "key": key, "count": count, "sum": sum })
}

fn in_window(key: &str, window: Window, total: Total) -> Json {
    let mut record = totals(key, total);
    (record["start"], record["end"]) = (shown(window.start()), shown(window.end()));
    record
}

#[operator]
fn summarize(window: Window, events: &[Event], #[key] key: &str) -> Json {
    in_window(key, window, (events.len() as u64, events.iter().map(|event| event.value).sum()))
}

fn shown(time: Timestamp) -> Json {
    match time {
        Timestamp::MIN => json!("min"),
        Timestamp::MAX => json!("max"),
        _ => json!(time.as_millis()),
    }
}

struct Script {
    steps: Vec<Step>,
    holding: Holding,
    restarts: bool,
    memory: u64,
    /// Present for a scenario in batch mode, which a `Harness` does not have.
    batch: Option<Config>,
}

impl Script {
    fn in_time_windows<W: Assigner<Event> + chainfuse::__private::TimeWindows>(
        &self,
        windows: W,
        lateness: Duration,
    ) -> Outcome {
        self.play(true, |events, sink| {
            let windowed =
                events.key_by(|event| &event.key).window(windows).allowed_lateness(lateness);
            let (results, late) = match self.holding {
                Holding::Merged => {
                    let (results, late) = windowed
                        .aggregate((0, 0), |total, event| add(total, (1, event.value)), add)
                        .split_late();
                    (
                        results
                            .map(|result| in_window(&result.key, result.window, result.value))
                            .boxed(),
                        late,
                    )
                }
                Holding::Listed => {
                    let (results, late) = windowed.apply(summarize()).split_late();
                    (results.boxed(), late)
                }
                Holding::Triggered => {
                    let (results, late) =
                        windowed.trigger(Every::records(u64::MAX)).apply(summarize()).split_late();
                    (results.boxed(), late)
                }
            };
            late.sink(sink);
            results
        })
    }

    fn in_count_windows(&self, windows: Count) -> Outcome {
        self.play(false, |events, _| {
            (events.key_by(|event| &event.key).window(windows))
                .fold((0, 0), |total, event| add(total, (1, event.value)))
                .drop_pending()
                .map(|result| totals(&result.key, result.value))
        })
    }

    /// Feeds the steps to what `build` makes, and notes the watermark at which each record comes out.
    fn play<S: Stream<Item = Json>>(
        &self,
        notes_forwarded: bool,
        build: impl FnOnce(BoxStream<Event>, Late) -> S,
    ) -> Outcome {
        if let Some(config) = &self.batch {
            return self
                .run(config.clone(), notes_forwarded, |events, late| build(events, late).boxed());
        }
        let late_events = collect();
        let mut harness = Harness::new(|events| build(events, late_events.clone()))?;
        harness.set_state_memory(self.memory);
        let (mut output, mut late, mut watermark) = (Vec::new(), Vec::new(), Timestamp::MIN);
        for step in self.steps.iter().map(Some).chain([None]) {
            if self.restarts {
                harness.restart()?;
            }
            match step {
                Some(Step::Event(event)) => {
                    harness.push(Timestamp::from_millis(event.ts), event.clone())?;
                }
                Some(&Step::Watermark { watermark: millis }) => {
                    watermark = watermark.max(Timestamp::from_millis(millis));
                    harness.watermark(watermark)?;
                }
                None => (watermark, ()) = (Timestamp::MAX, harness.finish()?),
            }
            for mut emitted in harness.take_emitted() {
                (emitted.record["ts"], emitted.record["watermark"]) =
                    (shown(emitted.time), shown(watermark));
                if notes_forwarded {
                    emitted.record["forwarded"] = shown(emitted.watermark);
                }
                output.push(emitted.record);
            }
            for Event { key, ts, value } in late_events.take() {
                late.push(
                    json!({ "key": key, "value": value, "ts": ts, "watermark": shown(watermark) }),
                );
            }
        }
        Ok((output, late))
    }

    /// Runs what `build` makes as a job over the steps.
    fn run(
        &self,
        config: Config,
        notes_forwarded: bool,
        build: impl FnOnce(BoxStream<Event>, Late) -> BoxStream<Json>,
    ) -> Outcome {
        let (output, late) = (collect(), collect());
        let job = Job::build("scenario", |env| {
            let results = build(events(env, self.steps.clone()), late.clone());
            results
                .apply(with_timestamp())
                .apply(with_watermarks(notes_forwarded))
                .sink(output.clone());
        });
        job?.run(config)?;
        Ok((output.take(), late.take().iter().map(|event| json!(event)).collect()))
    }
}

/// Adds the watermark that this operator has, and that of the one before unless it has said its own.
///
/// The function of a window cannot ask for one. But a window with an end fires only once the watermark has passed
/// that, and Flink's only such watermark in batch mode is the last.
#[operator]
fn with_watermarks(mut record: Json, #[param] notes_forwarded: bool, context: &Context) -> Json {
    if record["watermark"].is_null() {
        record["watermark"] =
            shown(if record["end"].is_null() { context.watermark() } else { Timestamp::MAX });
    }
    if notes_forwarded {
        record["forwarded"] = shown(context.watermark());
    }
    record
}

#[derive(Clone, Deserialize)]
struct Inactivity {
    timeout: u64,
    delete_previous: bool,
    reminders: u64,
}

#[derive(Serialize, Deserialize)]
struct Watch {
    total: Total,
    deadline: Timestamp,
    remaining: u64,
}

#[operator]
impl Inactivity {
    #[input]
    fn event(
        &self,
        event: Event,
        #[state] watch: &mut Value<Watch>,
        timers: &mut EventTimers,
        context: &Context,
    ) {
        let mut total = (1, event.value);
        if let Some(previous) = watch.take() {
            add(&mut total, previous.total);
            if self.delete_previous {
                timers.cancel(previous.deadline);
            }
        }
        let deadline = context.timestamp() + Duration::from_millis(self.timeout);
        watch.set(Watch { total, deadline, remaining: self.reminders });
        timers.set(deadline);
    }

    #[timer(event_time)]
    fn silence(
        &self,
        time: Timestamp,
        #[key] key: &str,
        #[state] watch: &mut Value<Watch>,
        timers: &mut EventTimers,
        context: &Context,
    ) -> Json {
        let mut report = totals(key, watch.get().map_or((0, 0), |watch| watch.total));
        report["watermark"] = shown(context.watermark());
        match watch.get_mut().filter(|watch| watch.deadline == time) {
            Some(Watch { remaining: 0, .. }) => watch.clear(),
            Some(Watch { remaining, deadline, .. }) => {
                (*remaining, *deadline) =
                    (*remaining - 1, time + Duration::from_millis(self.timeout));
                timers.set(*deadline);
            }
            None => {}
        }
        report
    }
}

fn pair(left: &Event, right: &Event) -> Json {
    json!({ "key": left.key, "left_ts": left.ts, "left_value": left.value, "right_ts": right.ts, "right_value": right.value })
}

#[operator]
fn with_timestamp(mut record: Json, context: &Context) -> Json {
    record["ts"] = shown(context.timestamp());
    record
}

/// The events among the `steps`, from a source that carries their watermarks.
fn events(env: &Env, steps: Vec<Step>) -> BoxStream<Event> {
    let time = |step: &Step| match *step {
        Step::Watermark { watermark: millis } | Step::Event(Event { ts: millis, .. }) => {
            Timestamp::from_millis(millis)
        }
    };
    let watermarks = Watermarks::custom(|step: &Step, time| {
        matches!(step, Step::Watermark { .. }).then_some(time)
    })
    .max_ahead(Duration::MAX);
    let steps = env.source(iter(steps).event_time(time, watermarks));
    steps.filter_map(|step| if let Step::Event(event) = step { Some(event) } else { None }).boxed()
}

/// A join has two inputs, so it runs as a job.
fn joined(
    sides: [Vec<Step>; 2],
    config: Config,
    join: impl FnOnce(BoxStream<Event>, BoxStream<Event>) -> BoxStream<Json>,
) -> Outcome {
    let pairs = collect();
    let job = Job::build("join", |env| {
        let [left, right] = sides.map(|steps| events(env, steps));
        join(left, right).apply(with_timestamp()).sink(pairs.clone());
    });
    job?.run(config)?;
    Ok((pairs.take(), Vec::new()))
}

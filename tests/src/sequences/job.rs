//! A [`Scenario`] as a job.

use std::{fs, io, thread};

use chainfuse::connectors::Source;
use chainfuse::prelude::*;

use super::{BOUND, Event, Input, PERIOD, Scenario, Step, mix, next_period};

/// What lets a test find the job in the middle of its input.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Pace {
    /// Creates the file `reached` at the record with this number, and is slow before it.
    #[arg(long)]
    reach: Option<u64>,
    /// Goes no further than that record.
    #[arg(long)]
    stall: bool,
}

impl Pace {
    fn keep(self, number: u64) {
        if self.reach.is_some() && number.is_multiple_of(64) {
            thread::sleep(SECOND / 1000);
        }
        if self.reach == Some(number) {
            fs::write("reached", "").expect("the working directory can be written");
            if self.stall {
                thread::sleep(HOUR);
            }
        }
    }
}

const fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

const fn span(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

fn parse(line: &str) -> Event {
    serde_json::from_str(line).expect("the test writes whole lines")
}

impl Scenario {
    /// Describes the job, which reads the folder `in` or from `port`, and writes to the folder `out`.
    pub fn describe(&self, env: &Env, port: u16, pace: Pace) {
        let events = match self.input {
            Input::File => self.read(env, files("in/0").lines(), pace),
            Input::Folder => self.read(env, files("in").lines(), pace),
            Input::Stdin => self.read(env, stdin_text(), pace),
            Input::Socket => self.read(env, socket_text("127.0.0.1", port), pace),
            Input::Iterator => {
                let line = || io::stdin().lines().next()?.ok();
                self.read(env, iter(std::iter::from_fn(line)), pace)
            }
        };
        let results = self.steps.iter().map(|&step| {
            let results = env.scope(format!("{step:?}"), || apply(step, events.clone()));
            results.map(move |(key, a, b)| format!("{step:?} {key} {a} {b}")).boxed()
        });
        if let Some(all) = results.reduce(|all, more| all.union(more).boxed()) {
            all.sink(file_sink("out").lines()).uid("out");
        }
    }

    fn read(&self, env: &Env, lines: impl Source<Item = String>, pace: Pace) -> BoxStream<Event> {
        let watermarks = Watermarks::bounded(span(BOUND)).after_every_record();
        let lines = if self.time_on_source {
            let timed = lines.event_time(|line| ms(parse(line).time), watermarks.clone());
            env.source(timed).uid("in").boxed()
        } else {
            env.source(lines).uid("in").boxed()
        };
        let events = lines.map(move |line| {
            let event = parse(&line);
            pace.keep(event.number);
            event
        });
        let events = match self.parsers {
            Some(subtasks) => events.parallelism(subtasks).boxed(),
            None => events.boxed(),
        };
        if self.time_on_source {
            events
        } else {
            events.event_time(|it| ms(it.time), watermarks).boxed()
        }
    }
}

/// A key, a time or 0, and a hash or a count.
type Outcome = (u32, i64, u64);

fn outcomes(results: impl Stream<Item = Windowed<u32, u64>>) -> BoxStream<Outcome> {
    let end =
        |window: Window| if window.end() == Timestamp::MAX { 0 } else { window.end().as_millis() };
    results.map(move |it| (it.key, end(it.window), it.value)).boxed()
}

fn apply(step: Step, events: BoxStream<Event>) -> BoxStream<Outcome> {
    let (keyed, periods) = (events.key_by(|event| &event.key), Tumbling::event_time(span(PERIOD)));
    match step {
        Step::RunningHash => keyed.apply(running_hash()).boxed(),
        Step::CountWindow => outcomes(keyed.window(Count::tumbling(7)).fold(0, mix).uid("w")),
        Step::SlidingCountWindow => {
            outcomes(keyed.window(Count::sliding(5, 3)).fold(0, mix).uid("w"))
        }
        Step::TriggeredWindow => {
            outcomes(keyed.window(Global).trigger(Every::records(9)).fold(0, mix).uid("w"))
        }
        Step::ProcessingTimer => keyed.apply(Tomorrow).boxed(),
        Step::WindowWithoutLate => outcomes(keyed.window(periods).count().uid("w").drop_late()),
        Step::WindowCount => outcomes(keyed.window(periods).count().uid("w")),
        Step::WindowFold => outcomes(keyed.window(periods).fold(0, mix).uid("w")),
        Step::Sessions => {
            outcomes(keyed.window(Session::event_time(span(PERIOD))).count().uid("w"))
        }
        Step::Silence => keyed.apply(Silence).boxed(),
        Step::Ticker => keyed.apply(Ticker).boxed(),
    }
}

#[operator(uid = "hash")]
fn running_hash(event: Event, #[state] hash: &mut Value<u64>) -> Outcome {
    mix(hash.or_default(), event);
    (event.key, 0, *hash.or_default())
}

/// Reports the hash of each key by a timer whose time never comes.
#[derive(Clone)]
struct Tomorrow;

#[operator(uid = "tomorrow")]
impl Tomorrow {
    #[input]
    fn event(
        event: Event,
        #[state] hash: &mut Value<u64>,
        timers: &mut ProcessingTimers,
        context: &Context,
    ) {
        if hash.get().is_none() {
            timers.set(context.now() + DAY);
        }
        mix(hash.or_default(), event);
    }

    #[timer(processing_time)]
    fn report(#[key] key: &u32, #[state] hash: &mut Value<u64>) -> Option<Outcome> {
        Some((*key, 0, hash.take()?))
    }
}

/// Reports a key whose last record is a period old by the watermark.
#[derive(Clone)]
struct Silence;

#[operator(uid = "silence")]
impl Silence {
    #[input]
    fn event(event: Event, #[state] due: &mut Value<i64>, timers: &mut EventTimers) {
        if let Some(earlier) = due.take() {
            timers.cancel(ms(earlier));
        }
        due.set(event.time + PERIOD);
        timers.set(ms(event.time + PERIOD));
    }

    #[timer(event_time)]
    fn report(time: Timestamp, #[key] key: &u32) -> Outcome {
        (*key, time.as_millis(), 0)
    }
}

/// Reports the hash of each key once a period, from its first record until time ends.
#[derive(Clone)]
struct Ticker;

#[operator(uid = "ticker")]
impl Ticker {
    #[input]
    fn event(event: Event, #[state] hash: &mut Value<u64>, timers: &mut EventTimers) {
        if hash.get().is_none() {
            timers.set(ms(next_period(event.time)));
        }
        mix(hash.or_default(), event);
    }

    #[timer(event_time)]
    fn report(
        time: Timestamp,
        #[key] key: &u32,
        #[state] hash: &mut Value<u64>,
        timers: &mut EventTimers,
        context: &Context,
    ) -> Outcome {
        if context.watermark() < Timestamp::MAX {
            timers.set(time + span(PERIOD));
        }
        (*key, time.as_millis(), *hash.or_default())
    }
}

//! Random jobs whose results depend on the order and the time of their records, each with its input
//! and the output of a plain loop.

mod job;
mod model;

use std::path::Path;
use std::{fs, io};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

pub use job::Pace;

/// How far a record may lie behind a later one, unless it is a straggler.
const BOUND: i64 = 50;

/// The length of a window, of a timer's period, and of a gap that counts as silence.
const PERIOD: i64 = 400;

/// One record.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Event {
    /// Its place in the whole input.
    pub number: u64,
    key: u32,
    time: i64,
}

impl Event {
    /// Its line of text, which is long so that few records make a file worth cutting.
    pub fn line(&self) -> String {
        format!("{:<120}\n", serde_json::json!(self).to_string())
    }
}

/// Where the records come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are named after their sources")]
pub enum Input {
    File,
    Folder,
    Stdin,
    Socket,
    Iterator,
}

/// A keyed operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    RunningHash,
    CountWindow,
    SlidingCountWindow,
    TriggeredWindow,
    ProcessingTimer,
    /// The one step that accepts stragglers in event time.
    WindowWithoutLate,
    WindowCount,
    WindowFold,
    Sessions,
    Silence,
    Ticker,
}

const WITHOUT_EVENT_TIME: [Step; 5] = [
    Step::RunningHash,
    Step::CountWindow,
    Step::SlidingCountWindow,
    Step::TriggeredWindow,
    Step::ProcessingTimer,
];

const IN_EVENT_TIME: [Step; 5] =
    [Step::WindowCount, Step::WindowFold, Step::Sessions, Step::Silence, Step::Ticker];

/// A job and its input.
#[derive(Debug)]
pub struct Scenario {
    /// Where its records come from.
    pub input: Input,
    time_on_source: bool,
    /// The parallelism of the operator that parses lines, unless that is the job's.
    parsers: Option<usize>,
    steps: Vec<Step>,
    files: Vec<Vec<Event>>,
}

impl Scenario {
    /// The one with this number. Any five in a row have every kind of input.
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let input = match seed % 5 {
            0 => Input::File,
            1 => Input::Folder,
            2 => Input::Stdin,
            3 => Input::Socket,
            _ => Input::Iterator,
        };
        let (time_on_source, has_stragglers) = (seed.is_multiple_of(2), seed % 7 == 3);
        let mut steps =
            [&WITHOUT_EVENT_TIME[..], if has_stragglers { &[] } else { &IN_EVENT_TIME }].concat();
        random.shuffle(&mut steps);
        steps.truncate(random.usize(1..=3));
        if has_stragglers {
            steps.push(Step::WindowWithoutLate);
        } else if seed % 7 == 1 {
            // Only then are files cut.
            steps = vec![Step::WindowCount];
        }

        let sizes: &[u32] = match input {
            Input::File => &[27_000],
            Input::Folder => &[2000, 18_000, 10, 3000],
            _ => &[6000],
        };
        let mut numbers = 0..;
        let file = |(file, &size): (u32, _)| {
            // Files with event time are concurrent, so a key has an order only within one.
            let (keys, start) =
                (if time_on_source { 100 * file } else { 0 }, random.i64(0..20_000));
            let event = |(place, number)| {
                let is_straggler = has_stragglers && random.u8(..100) == 0;
                let behind = random.i64(0..=if is_straggler { 3 * PERIOD } else { BOUND });
                let key = keys + random.u32(..60).min(random.u32(..60));
                Event { number, key, time: start + 3 * i64::from(place) - behind }
            };
            (0..size).zip(numbers.by_ref()).map(event).collect()
        };
        let files = (0_u32..).zip(sizes).map(file).collect();
        let parsers = random.bool().then(|| random.usize(1..=3));
        Self { input, time_on_source, parsers, steps, files }
    }

    /// Its records, in the order of the input.
    pub fn events(&self) -> Vec<Event> {
        self.files.concat()
    }

    /// Writes its records into files in a new `folder`.
    pub fn write_files(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        self.files.iter().enumerate().try_for_each(|(number, events)| {
            fs::write(
                folder.join(number.to_string()),
                events.iter().map(Event::line).collect::<String>(),
            )
        })
    }
}

/// Adds `event` to a hash that differs for every order of the same events.
fn mix(hash: &mut u64, event: Event) {
    *hash = (hash.rotate_left(5) ^ event.number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
}

fn hash(events: &[Event]) -> u64 {
    let mut hash = 0;
    for &event in events {
        mix(&mut hash, event);
    }
    hash
}

fn next_period(time: i64) -> i64 {
    time.div_euclid(PERIOD) * PERIOD + PERIOD
}

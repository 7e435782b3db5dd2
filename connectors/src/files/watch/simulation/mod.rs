//! Follows a log on one thread, while a [`Rotator`] gets its turn between any two system calls.
//!
//! A seed decides on those turns, on how old a listing is when it is taken, and on restarts and
//! crashes. Time is simulated, so that a race needs no busy machine to show.

mod rotator;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::connector::Progress;
use fastrand::Rng;

use super::followed::Followed;
use super::listing::{Lister, Listing};
use super::pass::{Outcome, Pass};
use super::tracker::Tracker;
use crate::files::cursor::{Cursor, Step};
use crate::files::options::Options;
use crate::files::preemption::ON_PREEMPTION;
use crate::files::split::FileSplit;
use crate::files::{Files, files};
use crate::formats::Lines;
use crate::storage::nanoseconds;
use rotator::{BANNER, Rotator};

const SHORT_PAUSE: Duration = Duration::from_millis(5);
const LONG_PAUSE: Duration = Duration::from_millis(110);

/// Decides when the rotator runs, and for how long.
struct Scheduler {
    rotator: Rotator,
    random: Rng,
    /// One in so many preemption points is used.
    rarity: usize,
    most_calls: usize,
}

thread_local! {
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
}

fn preempt() {
    SCHEDULER.with_borrow_mut(|scheduler| {
        if let Some(Scheduler { rotator, random, rarity, most_calls }) = scheduler
            && random.usize(..*rarity) == 0
        {
            rotator.make_calls(random.usize(1..=*most_calls));
        }
    });
}

fn with_rotator<R>(act: impl FnOnce(&mut Rotator) -> R) -> R {
    SCHEDULER.with_borrow_mut(|scheduler| act(&mut scheduler.as_mut().unwrap().rotator))
}

/// One run of a job.
struct Run {
    files: Files,
    lister: Lister,
    /// Those that have been made and not taken.
    listings: VecDeque<Listing>,
    tracker: Tracker,
    now: Instant,
    lines: Vec<usize>,
}

#[derive(Clone, Default)]
struct Checkpoint {
    splits: Vec<FileSplit>,
    lines: Vec<usize>,
}

impl Run {
    fn restore(files: &Files, Checkpoint { splits, lines }: Checkpoint) -> Self {
        let mut tracker = Tracker::new(files.path.clone(), None);
        for split in &splits {
            let tracking = split.tracking.unwrap();
            let file = Followed::restore(files.resolve(&split.path), split, tracking);
            tracker.restore(file, tracking.original);
        }
        tracker.link_copies();
        let restored = tracker.files.values().filter_map(|it| Some((it.id?, it.path.clone())));
        let lister = Lister::new(files.clone(), Duration::ZERO, restored.collect(), true);
        let (listings, now) = (VecDeque::new(), Instant::now());
        Self { files: files.clone(), lister, listings, tracker, now, lines }
    }

    fn checkpoint(&self) -> Checkpoint {
        let (files, base) = (&self.tracker.files, self.files.base());
        let split =
            |file: &Followed| file.to_split(&base, file.original.and_then(|it| files.get(&it)));
        Checkpoint { splits: files.values().map(split).collect(), lines: self.lines.clone() }
    }

    /// Makes looks until `waiting` listings are left over, takes one, and reads what is due.
    fn step(&mut self, pause: Duration, waiting: usize, keeps_handles: bool) {
        while self.listings.len() <= waiting {
            self.now += pause;
            let clock = nanoseconds(with_rotator(|rotator| {
                // A rotator that rests for a second is taken to have finished.
                rotator.make_calls(usize::from(pause > SHORT_PAUSE));
                rotator.clock += pause;
                rotator.clock
            }));
            let files = self.lister.look().unwrap().0.files;
            self.listings.push_back(Listing { began: self.now, clock, files });
        }
        let listing = self.listings.pop_front().unwrap();
        if self.tracker.update(&listing, self.now, None).unwrap().is_none() {
            return;
        }
        for key in self.tracker.due(false) {
            let file = self.tracker.files.get_mut(&key).unwrap();
            let split = file.to_split(&self.files.base(), None);
            let pass = Pass::<String, Lines>::new(file, split, &Options::default()).unwrap();
            let Some(mut pass) = pass else { continue };
            file.handle = keeps_handles.then(|| Arc::clone(&pass.view().file));
            let outcome = loop {
                let outcome = pass.poll(|cursor| match cursor.step()? {
                    Step::Record(line) => {
                        assert_eq!(line.len(), 7, "half a line");
                        self.lines.push(line.parse()?);
                        Ok(Progress::More)
                    }
                    Step::Bad(bad) => Err(bad.error.into()),
                    Step::Skipped => Ok(Progress::More),
                    Step::End => Ok(Progress::End),
                });
                if let Some(outcome) = outcome.unwrap() {
                    break outcome;
                }
            };
            pass.advance(file);
            file.backlog = pass.backlog(&outcome, file);
            if matches!(outcome, Outcome::Outdated) {
                file.verified_at = None;
            }
        }
    }
}

/// Returns the lines that were read, sorted, and how many were written.
fn simulate(seed: u64) -> (Vec<usize>, usize) {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let pattern = ["", "*.log", "a.log"][random.usize(..3)];
    let files = files(folder.path().join(pattern));
    // Generations from before the first start are not read, unless they are inside the watch.
    let old = if pattern.is_empty() { 0 } else { random.usize(..3) };
    let rotator = Rotator::new(folder.path().to_owned(), old, random.fork());
    let (written, keeps_handles) = (rotator.lines, random.bool());
    let scheduler = Scheduler {
        rotator,
        random: random.fork(),
        rarity: usize::MAX,
        most_calls: 1 << random.u8(..5),
    };
    SCHEDULER.set(Some(scheduler));
    ON_PREEMPTION.set(preempt);
    let mut run = Run::restore(&files, Checkpoint::default());
    run.step(Duration::ZERO, 0, keeps_handles);
    let mut checkpoint = run.checkpoint();

    let rarity = 1 << random.u8(1..7);
    SCHEDULER.with_borrow_mut(|scheduler| scheduler.as_mut().unwrap().rarity = rarity);
    while !with_rotator(|rotator| rotator.is_done()) {
        let pause = if random.u8(..4) == 0 { LONG_PAUSE } else { SHORT_PAUSE };
        run.step(pause, random.usize(..3), keeps_handles);
        if random.u8(..4) == 0 {
            checkpoint = run.checkpoint();
        }
        if random.u8(..16) == 0 {
            (0..random.usize(..4 * rarity)).for_each(|_| preempt());
            run = Run::restore(&files, checkpoint.clone());
        }
    }
    (0..12).for_each(|_| run.step(Duration::from_millis(500), 0, keeps_handles));
    SCHEDULER.set(None);
    run.lines.retain(|&line| line != BANNER);
    run.lines.sort_unstable();
    (run.lines, written)
}

#[test]
fn every_line_comes_once_wherever_a_rotation_interrupts_the_watch() {
    for seed in 0..300 {
        let (read, written) = simulate(seed);
        assert_eq!(read, (0..written).collect::<Vec<_>>(), "seed {seed}");
    }
}

//! Watermarks through the whole runtime.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::{fs, thread};

use chainfuse::connectors::{Progress, Source, SourceOutput, SourceReader};
use chainfuse::prelude::*;

use crate::support::{DEADLINE, assert_contains, at, configs, job, output, run, sorted};

const MS: Duration = Duration::from_millis(1);

#[allow(clippy::trivially_copy_pass_by_ref, reason = "`event_time` lends its records")]
fn ms(millis: &i64) -> Timestamp {
    Timestamp::from_millis(*millis)
}

fn in_order() -> Watermarks {
    Watermarks::bounded(Duration::ZERO).after_every_record()
}

#[operator]
fn dealt_out(subtask: Subtask, #[param] events: Vec<(u8, i64)>) -> Vec<(u8, i64)> {
    events.into_iter().skip(subtask.index()).step_by(subtask.count()).collect()
}

#[test]
fn random_windows_are_the_same_at_any_parallelism_fused_and_cut() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let events: Vec<_> =
            (-200..400).map(|n| (random.u8(..5), 3 * n + random.i64(0..40))).collect();
        let (size, slide, gap) = (random.u32(1..90), random.u32(5..60), random.u32(1..30));
        let mut expected: BTreeMap<_, u64> = BTreeMap::new();
        for &(key, time) in &events {
            let starts = (time - i64::from(size) + 1..=time)
                .filter(|start| start.rem_euclid(slide.into()) == 0);
            starts.for_each(|start| *expected.entry((false, key, start)).or_default() += 1);
        }
        for session in sorted(events.clone()).chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= gap.into())
        {
            expected.insert((true, session[0].0, session[0].1), session.len() as u64);
        }
        for config in (1..=4).flat_map(|subtasks| {
            [true, false].map(|fuse| at(subtasks).chaining(fuse).batch_size(7))
        }) {
            let counts = output(config, |env| {
                let watermarks =
                    Watermarks::bounded(40 * MS).every(MS * (1 + 10 * u32::from(seed % 2 == 0)));
                let source = dealt_out(events.clone()).event_time(|event| ms(&event.1), watermarks);
                let (a, b) = env
                    .source(source)
                    .flat_map(|event| [event])
                    .filter(|_| true)
                    .key_by(|event| &event.0)
                    .tee();
                let sliding = a
                    .window(Sliding::event_time(size * MS, slide * MS))
                    .count()
                    .map(|count| (false, count));
                let sessions =
                    b.key_by(|event| &event.0).window(Session::event_time(gap * MS)).count();
                sliding.union(sessions.map(|count| (true, count))).boxed()
            });
            let counts = counts
                .unwrap()
                .into_iter()
                .map(|(kind, c)| ((kind, c.key, c.window.start().as_millis()), c.value));
            assert_eq!(sorted(counts.collect()), Vec::from_iter(expected.clone()), "seed {seed}");
        }
    }
}

#[test]
fn two_files_with_overlapping_times_give_no_late_record_in_either_order() {
    for names in [["a", "b"], ["b", "a"]] {
        let folder = tempfile::tempdir().unwrap();
        for (name, times) in names.into_iter().zip([0..3000, 1000..4000]) {
            fs::write(
                folder.path().join(name),
                times.map(|time| time.to_string() + "\n").collect::<String>(),
            )
            .unwrap();
        }
        for config in configs() {
            let counts = collect();
            let job = job(|env| {
                let times =
                    env.source(files(folder.path()).json_lines::<i64>().event_time(ms, in_order()));
                times
                    .window_all(Tumbling::event_time(SECOND))
                    .count()
                    .map(|count| count.value)
                    .sink(counts.clone());
            });
            assert_eq!(
                (run(job, config).unwrap().late_records, sorted(counts.take())),
                (0, vec![1000, 1000, 2000, 2000])
            );
        }
    }
}

/// Never ends. Its first split has the times 0 and 2000, and the others are silent.
#[derive(Clone)]
struct Endless {
    splits: usize,
    unread: Vec<i64>,
}

impl Source for Endless {
    type Item = i64;
    type Split = usize;
    type Reader = Self;
    const NAME: &str = "endless";

    fn splits(&self, _: usize) -> Result<Vec<usize>> {
        Ok((0..self.splits).collect())
    }

    fn open(self, _: &Setup) -> Result<Self> {
        Ok(self)
    }
}

impl SourceReader for Endless {
    type Item = i64;
    type Split = usize;

    fn remaining(&mut self) -> Result<Vec<usize>> {
        unreachable!("these tests take no checkpoints")
    }

    fn add_split(&mut self, split: usize) -> Result<()> {
        self.unread.extend([0, 2000].into_iter().filter(|_| split == 0));
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<i64>) -> Result<Progress> {
        out.extend(self.unread.drain(..));
        Ok(Progress::Pending)
    }
}

fn assert_first_window_fires(stream: impl Fn(&Env) -> BoxStream<i64>) {
    for config in configs() {
        let (results, fired) = mpsc::channel();
        let job = job(|env| {
            _ = stream(env)
                .window_all(Tumbling::event_time(SECOND))
                .count()
                .for_each(move |c| _ = results.send(c.value));
        });
        let _running = job.start(config).unwrap();
        assert_eq!(fired.recv_timeout(DEADLINE), Ok(1));
    }
}

fn endless(splits: usize) -> Endless {
    Endless { splits, unread: Vec::new() }
}

#[test]
fn neither_spare_subtasks_nor_idle_splits_hold_time_back() {
    assert_first_window_fires(|env| env.source(endless(1).event_time(ms, in_order())).boxed());
    assert_first_window_fires(|env| {
        env.source(endless(5).event_time(ms, in_order().idle_after(30 * MS))).boxed()
    });
    assert_first_window_fires(|env| {
        env.source(endless(1)).event_time(ms, in_order().idle_after(30 * MS)).boxed()
    });
    assert_first_window_fires(|env| {
        env.source(endless(1).event_time(ms, in_order()))
            .union(env.source(endless(0)).ignore_time())
            .boxed()
    });
}

#[test]
fn time_in_a_slow_operator_is_not_idleness() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), "1000\n2000\n3000\n").unwrap();
    fs::write(folder.path().join("b"), "0\n").unwrap();
    let job = job(|env| {
        let times = env.source(
            files(folder.path()).json_lines::<i64>().event_time(ms, in_order().idle_after(SECOND)),
        );
        times
            .map(|_| thread::sleep(400 * MS))
            .window_all(Tumbling::event_time(SECOND))
            .count()
            .discard();
    });
    assert_eq!(run(job, at(1)).unwrap().late_records, 0);
}

#[test]
fn late_records_are_counted_and_can_be_split_off() {
    for chaining in [true, false] {
        let late_ones = collect();
        let job = job(|env| {
            let times = env.source(iter([0, 1500, 999, 2500, 1999, 5])).event_time(ms, in_order());
            let (counts, late) =
                times.window_all(Tumbling::event_time(SECOND)).count().split_late();
            counts.discard();
            late.sink(late_ones.clone());
        });
        assert_contains(
            run(job, at(1).chaining(chaining)).unwrap(),
            "6 records in, 3 out, 3 late, ",
        );
        assert_eq!(late_ones.take(), [999, 1999, 5]);
    }
}

#[test]
fn event_time_without_timestamps_is_refused() {
    let refused = Job::build("test", |env| {
        let partly = env.source(iter([1]).event_time(ms, in_order())).union(env.source(iter([2])));
        partly.window_all(Tumbling::event_time(SECOND)).count().discard();
    });
    assert_contains(
        refused.unwrap_err(),
        "the window of `count` is invalid: it goes by event time, but its records have no timestamps",
    );
}

#[test]
fn triggers_fire_early_and_windows_are_released() -> Result<()> {
    let sums = |trigger: Every| {
        Harness::new(|n: BoxStream<i64>| {
            let windows = n.window_all(Tumbling::event_time(SECOND)).trigger(trigger);
            windows.reduce(|sum, n| *sum += n)
        })
    };
    for (trigger, expected) in [(Every::records(2), [3, 7]), (Every::records(2).purging(), [3, 4])]
    {
        let mut harness = sums(trigger)?;
        [1, 2, 4].into_iter().try_for_each(|n| harness.push(ms(&n), n))?;
        harness.watermark(ms(&999))?;
        assert_eq!((harness.take_output(), harness.state_count()), (expected.to_vec(), 0));
    }
    let mut harness = sums(Every::processing_time(MINUTE))?;
    harness.push(ms(&0), 1)?;
    harness.advance(MINUTE.checked_sub(MS).unwrap())?;
    assert_eq!(harness.take_output(), [0; 0]);
    harness.advance(HOUR)?;
    assert_eq!(harness.take_output(), [1]);

    let mut pairs = Harness::new(|n: BoxStream<i64>| {
        n.window_all(Global).trigger(Every::records(2).purging()).reduce(|sum, n| *sum += n)
    })?;
    (1..=5).try_for_each(|n| pairs.push(Timestamp::MIN, n))?;
    pairs.finish()?;
    assert_eq!(pairs.take_output(), [3, 7, 5]);
    Ok(())
}

#[test]
fn processing_time_sessions_follow_the_clock() -> Result<()> {
    let mut counts = Harness::new(|n: BoxStream<u8>| {
        n.window_all(Session::processing_time(MINUTE)).count().map(|count| count.value)
    })?;
    for pause in [59 * SECOND, 61 * SECOND, MINUTE] {
        counts.push(Timestamp::MIN, 0)?;
        counts.advance(pause)?;
    }
    assert_eq!((counts.take_output(), counts.state_count()), (vec![2, 1], 0));
    Ok(())
}

#[derive(Clone)]
struct Farewell;

#[operator]
impl Farewell {
    #[input]
    fn pass(n: u8) -> u8 {
        n
    }

    #[finish]
    fn last() -> u8 {
        0
    }
}

#[test]
fn what_an_operator_emits_as_it_finishes_has_the_last_timestamp() -> Result<()> {
    let mut harness = Harness::new(|numbers| numbers.apply(Farewell))?;
    harness.push(ms(&5), 1)?;
    harness.finish()?;
    let times: Vec<_> = harness.take_emitted().iter().map(|emitted| emitted.time).collect();
    assert_eq!(times, [ms(&5), Timestamp::MAX]);
    Ok(())
}

#[test]
fn a_record_without_a_timestamp_fails_whatever_goes_by_event_time() {
    type Step = fn(BoxStream<i64>) -> BoxStream<i64>;
    let steps: [Step; 4] = [
        |s| s.key_by(|n| n).window(Tumbling::event_time(SECOND)).reduce(|_, _| {}).boxed(),
        |s| {
            s.key_by(|n| n).window(Sliding::event_time(HOUR, MINUTE)).count().map(|c| c.key).boxed()
        },
        |s| s.key_by(|n| n).window(Session::event_time(SECOND)).reduce(|_, _| {}).boxed(),
        |s| s.clone().key_by(|n| n).connect(s.key_by(|n| n)).interval_join(0..1, |n, _| *n).boxed(),
    ];
    for (step, config) in steps.into_iter().flat_map(|step| configs().map(move |it| (step, it))) {
        let mixed = output(config, |env| {
            let timed = env.source(iter([1]).event_time(ms, in_order()));
            step(timed.union(env.source(iter([2])).ignore_time()).boxed())
        });
        assert_contains(mixed.unwrap_err(), "got a record with no timestamp");
    }
}

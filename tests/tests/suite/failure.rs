//! An error or a panic anywhere stops the whole job.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use chainfuse::ErrorKind;
use chainfuse::prelude::*;

use crate::support::{assert_contains, at, configs, job, numbers, output, run, sorted};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Moment {
    Open,
    Record,
    Finish,
    Close,
}

/// When to fail, and whether by a panic.
type Plot = Option<(Moment, bool)>;

struct Fragile {
    plot: Plot,
    log: Sender<&'static str>,
}

#[operator]
impl Fragile {
    #[open]
    fn new(#[param] plot: Plot, #[param] log: Sender<&'static str>) -> Result<Self> {
        let this = Self { plot, log };
        this.pass(Moment::Open)?;
        this.log.send("open")?;
        Ok(this)
    }

    #[input]
    fn record(&self, n: u64) -> Result<u64> {
        if n == 500 { self.pass(Moment::Record).map(|()| n) } else { Ok(n) }
    }

    #[finish]
    fn finish(&self) -> Result<()> {
        self.pass(Moment::Finish)
    }

    #[close]
    fn close(&self) -> Result<()> {
        self.log.send("close")?;
        self.pass(Moment::Close)
    }

    fn pass(&self, now: Moment) -> Result<()> {
        match self.plot {
            Some((moment, true)) if moment == now => panic!("broke at {now:?}"),
            Some((moment, false)) if moment == now => Err(format!("broke at {now:?}").into()),
            _ => Ok(()),
        }
    }
}

#[test]
fn the_culprit_is_named_and_whatever_opened_is_closed() {
    for moment in [Moment::Open, Moment::Record, Moment::Finish, Moment::Close] {
        for (config, panics) in
            configs().flat_map(|config| [(config.clone(), false), (config, true)])
        {
            let (log, logged) = mpsc::channel();
            let error = output(config, |env| {
                let before = env
                    .source(numbers(1000))
                    .apply(Fragile::new(None, log.clone()))
                    .flat_map(|n| [n]);
                let culprit = before
                    .apply(Fragile::new(Some((moment, panics)), log.clone()))
                    .name("culprit")
                    .uid("c");
                culprit
                    .apply(Fragile::new(None, log.clone()))
                    .key_by(|n| n)
                    .apply(Fragile::new(None, log))
                    .boxed()
            })
            .unwrap_err();
            let (kind, verb) = if panics {
                (ErrorKind::Panicked, "panicked")
            } else {
                (ErrorKind::Failed, "failed")
            };
            assert_eq!(
                (error.kind(), error.operator(), error.uid()),
                (kind, Some("culprit"), Some("c")),
                "{error}"
            );
            let subtask = error.subtask().unwrap();
            assert_eq!(
                error.to_string(),
                format!(
                    "operator `culprit` (uid \"c\", subtask {subtask}) {verb}: broke at {moment:?}"
                )
            );

            let log: Vec<_> = logged.try_iter().collect();
            assert_eq!(
                2 * log.iter().filter(|&&event| event == "close").count(),
                log.len(),
                "{moment:?}: {log:?}"
            );
            assert!(logged.recv().is_err(), "every operator has been dropped");
        }
    }
}

#[operator]
fn refuse(n: u64, #[param] refused: u64) -> Result<u64, String> {
    if n == refused { Err(format!("no {n}")) } else { Ok(n) }
}

#[test]
fn the_failing_subtask_is_named() {
    let error =
        output(at(4), |env| env.source(numbers(100)).apply(refuse(42)).boxed()).unwrap_err();
    assert_eq!(error.to_string(), "operator `refuse` (subtask 2) failed: no 42");
}

#[test]
fn records_before_an_error_go_on_and_later_ones_do_not() {
    let passed = collect();
    let job = job(|env| {
        _ = env.source(numbers(5000)).apply(refuse(3001)).map(|n| n).sink(passed.clone());
    });
    run(job, at(1)).unwrap_err();
    assert_eq!(passed.take(), (0..3001).collect::<Vec<_>>());
}

#[test]
fn of_two_errors_in_one_chunk_the_earlier_record_wins() {
    let error = output(at(1), |env| {
        env.source(numbers(5000)).apply(refuse(3003)).apply(refuse(3001)).boxed()
    });
    assert_contains(error.unwrap_err(), "no 3001");
}

#[test]
fn an_error_keeps_its_type_and_tells_its_causes() {
    #[derive(Debug)]
    struct Outer(std::fmt::Error);
    impl std::fmt::Display for Outer {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("outer")
        }
    }
    impl std::error::Error for Outer {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    #[operator]
    fn fail(_: u64) -> Result<(), Outer> {
        Err(Outer(std::fmt::Error))
    }
    let error = run(job(|env| _ = env.source(numbers(1)).sink(fail())), at(1)).unwrap_err();
    assert!(error.downcast_ref::<Outer>().is_some());
    assert_contains(error, "failed: outer: an error occurred when formatting");
}

#[test]
fn full_channels_and_endless_operators_do_not_keep_a_failed_job_alive() {
    for config in configs() {
        let job = job(|env| {
            let endless = env.source(iter([0])).flat_map(|from| from..).rebalance().boxed();
            endless.clone().for_each(|_| thread::sleep(Duration::from_millis(20)));
            env.source(iter(0_u64..)).for_each(drop);
            env.source(numbers(100_000))
                .key_by(|n| n)
                .apply(refuse(99_999))
                .union(endless)
                .for_each(drop);
        });
        assert_contains(run(job, config).unwrap_err(), "no 99999");
    }
}

#[test]
fn a_blocked_source_does_not_keep_a_failed_job_alive() {
    let (_silent, records) = mpsc::channel::<u64>();
    let (_also_silent, inline) = mpsc::channel::<u64>();
    let (inline, blocked) = (Mutex::new(inline), Arc::new(Barrier::new(2)));
    let is_blocked = Arc::clone(&blocked);
    let job = job(|env| {
        env.source(iter(records)).sink(print());
        let promises_items = (0..9).map(move |_| {
            blocked.wait();
            inline.lock().unwrap().recv().unwrap_or(0)
        });
        env.source(iter(promises_items)).for_each(drop);
        env.source(numbers(1)).map(move |n| (is_blocked.wait(), n).1).apply(refuse(0)).discard();
    });
    assert_contains(run(job, at(1)).unwrap_err(), "no 0");
}

#[test]
fn a_source_may_fail_or_panic_on_either_thread() {
    #[operator]
    fn parsed(
        #[param] promises_items: bool,
        #[param] panics: bool,
    ) -> impl Iterator<Item = Result<u64>> {
        let words: Box<dyn Iterator<Item = &str> + Send> = if promises_items {
            Box::new(["1", "2", "x", "4"].into_iter())
        } else {
            Box::new("1 2 x 4".split(' '))
        };
        words.map(
            move |word| {
                if panics { Ok(word.parse().expect("a number")) } else { Ok(word.parse()?) }
            },
        )
    }
    for (promises_items, panics) in [(true, true), (true, false), (false, true), (false, false)] {
        let passed = collect();
        let error = run(
            job(|env| _ = env.source(parsed(promises_items, panics)).sink(passed.clone())),
            at(1),
        )
        .unwrap_err();
        assert_eq!(error.operator(), Some("parsed"));
        assert_contains(error, if panics { "panicked: a number" } else { "failed: invalid digit" });
        let passed = sorted(passed.take());
        assert!(if panics { [1, 2].starts_with(&passed) } else { passed == [1, 2] }, "{passed:?}");
    }
}

#[test]
fn dropping_a_running_job_closes_it() {
    let (log, logged) = mpsc::channel();
    let running = job(|env| env.source(iter(0..)).apply(Fragile::new(None, log)).discard())
        .start(at(1))
        .unwrap();
    assert_eq!(logged.recv(), Ok("open"));
    drop(running);
    assert_eq!(logged.try_iter().collect::<Vec<_>>(), ["close"]);
}

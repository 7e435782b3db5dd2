//! Sinks that wrap the writer of an exactly-once sink.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use chainfuse::connectors::{FileSink, Sink, SinkState, SinkWriter, formats::Lines};
use chainfuse::prelude::*;

use crate::checkpoints::paced::{ALL, Paced};
use crate::support::{
    assert_contains, at, configs, files_in, job, numbers, published, run, sorted,
};

/// Holds records back until a flush, and forwards every method that takes `self`.
#[derive(Clone)]
struct Buffered<Inner>(Inner, Vec<u64>);

impl<S: Sink<u64>> Sink<u64> for Buffered<S> {
    type Writer = Buffered<S::Writer>;
    const NAME: &str = "buffered";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        Ok(Buffered(self.0.open(setup)?, self.1))
    }
}

impl<W: SinkWriter<u64>> SinkWriter<u64> for Buffered<W> {
    fn write(&mut self, n: u64) -> Result<()> {
        self.1.push(n);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.1.drain(..).try_for_each(|n| self.0.write(n))?;
        self.0.flush()
    }

    fn sync(&mut self) -> Result<()> {
        self.0.sync()
    }

    fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}

#[test]
fn a_wrapped_file_sink_publishes() {
    for config in configs() {
        let out = tempfile::tempdir().unwrap();
        let sink = Buffered(file_sink(out.path()).lines(), Vec::new());
        run(job(|env| _ = env.source(numbers(100)).sink(sink)), config).unwrap();
        assert_eq!(published(out.path()).len(), 100);
    }
}

#[test]
fn a_wrapper_that_keeps_the_state_from_checkpoints_is_refused() {
    let (out, saved) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sink = Buffered(file_sink(out.path()).lines(), Vec::new());
    let job = job(|env| _ = env.source(iter(0..3)).sink(sink).uid("out"));
    let error = run(job, at(1).checkpoint_dir(saved.path())).unwrap_err();
    assert_eq!(error.operator(), Some("buffered"));
    assert_contains(error, "help: forward `SinkWriter::state`");
    assert!(files_in(out.path()).is_empty());
}

/// Forwards the state too, and fails at every 50th record that any subtask writes.
#[derive(Clone)]
struct Flaky<Inner>(Inner, Arc<AtomicUsize>);

impl<S: Sink<u64>> Sink<u64> for Flaky<S> {
    type Writer = Flaky<S::Writer>;
    const NAME: &str = "flaky";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        Ok(Flaky(self.0.open(setup)?, self.1))
    }
}

impl<W: SinkWriter<u64>> SinkWriter<u64> for Flaky<W> {
    fn write(&mut self, n: u64) -> Result<()> {
        if self.1.fetch_add(1, SeqCst) % 50 == 49 { Err("flaky".into()) } else { self.0.write(n) }
    }

    fn state() -> SinkState {
        W::state()
    }
}

#[test]
fn a_wrapper_that_forwards_the_state_is_exactly_once() {
    let (out, saved) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sink = Flaky(file_sink(out.path()).lines(), Arc::default());
    let job = job(|env| _ = env.source(Paced).uid("in").sink(sink).uid("out"));
    let config = at(2).checkpoint_dir(saved.path()).checkpoint_interval(SECOND / 1000);
    assert!(run(job, config.restarts(10)).unwrap().restarts > 0);
    assert_eq!(sorted(published(out.path())), sorted(ALL.map(|n| n.to_string()).collect()));
}

type FileWriter = <FileSink<u64, Lines> as Sink<u64>>::Writer;

#[test]
fn a_record_that_is_passed_on_after_the_last_commit_is_refused() {
    struct Footer(FileWriter);

    #[operator]
    impl Footer {
        #[open]
        fn to(#[param] folder: PathBuf, setup: &Setup) -> Result<Self> {
            file_sink(folder).lines().open(setup).map(Self)
        }

        #[input]
        fn write(&mut self, n: u64) -> Result<()> {
            self.0.write(n)
        }

        #[close]
        fn close(&mut self) -> Result<()> {
            self.0.write(0)
        }
    }
    let out = tempfile::tempdir().unwrap();
    let job = job(|env| _ = env.source(iter(0..3)).sink(Footer::to(out.path().into())));
    assert_contains(run(job, at(1)).unwrap_err(), "in `flush` or `finish`, not in `close`");
}

#[test]
fn a_writer_that_no_barrier_would_reach_refuses_records() {
    struct Tap(FileWriter);

    #[operator]
    impl Tap {
        #[open]
        fn to(#[param] folder: PathBuf, setup: &Setup) -> Result<Self> {
            file_sink(folder).lines().open(setup).map(Self)
        }

        #[input]
        fn copy(&mut self, n: u64) -> Result<u64> {
            self.0.write(n).map(|()| n)
        }
    }
    let out = tempfile::tempdir().unwrap();
    let job = job(|env| env.source(iter(0..3)).apply(Tap::to(out.path().into())).discard());
    assert_contains(run(job, at(1)).unwrap_err(), "help: open that writer inside `Sink::open`");
}

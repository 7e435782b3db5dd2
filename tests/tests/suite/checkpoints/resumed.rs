//! A job that stops at a known record and is run again.

use std::sync::{Arc, OnceLock};

use chainfuse::prelude::*;
use chainfuse::{Error, Stopper};

use crate::support::{job, wait_until};

/// The stopper of a job, once that has started.
pub type Brake = Arc<OnceLock<Stopper>>;

/// A filter that keeps every line, and stops the job at the line `stop`.
pub fn stops(brake: &Brake) -> impl Fn(&String) -> bool + Clone + Send + use<> {
    let brake = Arc::clone(brake);
    move |line| {
        if line == "stop" {
            brake.wait().stop();
        }
        true
    }
}

/// What the stream yields until its input ends or the brake is used.
pub fn run_until_stopped(
    config: Config,
    body: impl FnOnce(&Env, &Brake) -> BoxStream<String>,
) -> Result<Vec<String>, Error> {
    let (brake, lines) = (Arc::default(), collect());
    // Chunks of one record, so that none is read after the stop.
    let running =
        job(|env| _ = body(env, &brake).sink(lines.clone())).start(config.batch_size(1))?;
    brake.set(running.stopper()).unwrap();
    wait_until(|| running.ends_within(Duration::ZERO));
    running.wait().map(|_| lines.take())
}

//! Finds where the time goes by looking at each thread now and then.
//!
//! That costs the tasks nothing, tells the operators of a chain apart, and also sees one that never
//! returns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::status::Status;
use crate::task::view::TaskView;

/// The pause between two looks is random, so that it cannot keep step with an operator. Each look
/// interrupts a busy core, and three times as many would cost that a percent more.
const PAUSE_MICROS: std::ops::Range<u64> = 10_000..40_000;

const STATE_COUNT_INTERVAL: Duration = Duration::from_millis(500);

/// Runs until the job ends.
pub fn sample(status: &Status) {
    let (mut sampled, mut counted) = (Instant::now(), Instant::now());
    while !status.ends_within(Duration::from_micros(fastrand::u64(PAUSE_MICROS))) {
        let (threads, Some(control)) = status.attempt() else { return };
        let now = Instant::now();
        let time = now - std::mem::replace(&mut sampled, now);
        threads.iter().for_each(|tasks| attribute(tasks, time));
        if now - counted >= STATE_COUNT_INTERVAL {
            counted = now;
            threads.iter().flatten().for_each(|task| task.request_metrics());
            control.wake_tasks();
        }
    }
}

/// Of the `tasks` of one thread, those before the one that runs wait for it, and those after for input.
fn attribute(tasks: &[Arc<TaskView>], time: Duration) {
    let running = tasks.iter().rposition(|task| task.is_running());
    for (index, task) in tasks.iter().enumerate() {
        if Some(index) > running {
            task.times.idle.add(time);
        } else if Some(index) < running || task.is_blocked() {
            task.times.back_pressured.add(time);
        } else {
            task.times.busy.add(time);
            task.current_operator().busy.add(time);
        }
    }
}

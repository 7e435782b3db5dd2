//! Measures busy, idle and back-pressured time by sampling what each thread is doing.
//!
//! Unlike timers in the tasks, sampling costs nothing per record, tells the fused operators of a
//! chain apart, and also sees an operator that never returns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::status::Status;
use crate::task::view::TaskView;

/// The pause between samples. It is random, so that it cannot fall into step with a periodic
/// operator. Each sample interrupts a busy core: three times as many would cost it one percent
/// more.
const PAUSE_MICROS: std::ops::Range<u64> = 10_000..40_000;

/// How often the tasks are asked to count their state entries.
const STATE_COUNT_INTERVAL: Duration = Duration::from_millis(500);

/// The body of the sampler's thread. It returns when the job ends.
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

/// Adds `time` to the `tasks` of one thread, which are in upstream-first order. Those before the
/// running task are back-pressured by it, and those after it are idle.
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

//! Timers that keep setting timers.
//!
//! A timer may set another that is due at once. At the end of the input every time is due, so one
//! that always does would keep its job from ending. So would, at any watermark, one that sets
//! itself again for the same time.

use std::time::Duration;

use crate::fusion::{Signal, Task};
use crate::time::SECOND;
use crate::{Result, Timestamp};

/// The most timers in a row that one key may set with no end in sight.
const LONGEST_CHAIN: u32 = 1_000_000;

/// A timer that has more steps than this left to the watermark has no end in sight.
const MOST_STEPS: u32 = 1_000_000_000;

/// How long timers that set timers may go on after the job has been asked to stop.
const STOP_GRACE: Duration = SECOND;

/// The same past the end of a drained input, where they have been asked to fire.
const DRAIN_GRACE: Duration = Duration::from_secs(10);

/// What is left for a key after one of its timers has fired.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pending {
    /// The time at which the key has just been queued again.
    pub next: Option<Timestamp>,
    /// Whether the timer has set another.
    pub has_repeated: bool,
}

/// Watches the timers that fire as time moves to one point.
///
/// Many keys with a few repeats each look like one key that never stops. So beyond a total, keys are
/// followed to their end one at a time, which tells the two apart quickly.
pub(crate) struct Runaway {
    /// What messages call such a timer.
    noun: &'static str,
    until: Timestamp,
    /// The repeats with no end in sight: of all keys, and of the one that is being followed.
    total: u32,
    chain: u32,
    stop_noticed_at: Option<Timestamp>,
}

impl Runaway {
    pub fn new(noun: &'static str, until: Timestamp) -> Self {
        Self { noun, until, total: 0, chain: 0, stop_noticed_at: None }
    }

    /// Hears that the timer at `fired` has left `pending`. It returns the time of the key's next timer
    /// if that is to fire out of turn, before those of other keys.
    #[inline]
    pub fn follow(
        &mut self,
        fired: Timestamp,
        pending: Pending,
        task: &Task,
    ) -> Result<Option<Timestamp>> {
        let Some(next) = pending.next.filter(|&next| next <= self.until) else {
            self.chain = 0;
            return Ok(None);
        };
        if pending.has_repeated {
            self.check_stop(task)?;
            self.count(fired, next)?;
        }
        Ok((self.chain > 0).then_some(next))
    }

    fn check_stop(&mut self, task: &Task) -> Result<()> {
        let grace = match task.stopping() {
            Some(Signal::Stop) => STOP_GRACE,
            Some(_) if self.until == Timestamp::MAX => DRAIN_GRACE,
            _ => return Ok(()),
        };
        let (now, noun) = (task.now(), self.noun);
        if now - *self.stop_noticed_at.get_or_insert(now) > grace {
            let problem =
                format!("it cannot stop in good order, since one {noun} keeps setting the next");
            return Err(problem.into());
        }
        Ok(())
    }

    fn count(&mut self, fired: Timestamp, next: Timestamp) -> Result<()> {
        let has_ended = self.until == Timestamp::MAX;
        if !has_ended && self.until - next < (next - fired).saturating_mul(MOST_STEPS) {
            return Ok(());
        }
        if self.total < LONGEST_CHAIN {
            self.total += 1;
        } else if self.chain < LONGEST_CHAIN {
            self.chain += 1;
        } else {
            let (noun, until) = (self.noun, self.until);
            let problem = format!("one {noun} has set the next {LONGEST_CHAIN} times in a row");
            return Err(if has_ended {
                format!("{problem} since the input ended\nhelp: set none when `context.watermark()` is `Timestamp::MAX`")
            } else {
                format!("{problem}, and at {next} is not getting past {until}\nhelp: set it for a time that is still to come")
            }
            .into());
        }
        Ok(())
    }
}

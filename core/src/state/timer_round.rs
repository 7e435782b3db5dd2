//! One pass over the timers that are due, and the guard against timers that never stop setting timers.
//!
//! A timer may set another that is due at once. At the end of the input every time is due, so one
//! that always does would keep its job from ending. So would, at any watermark, one that sets
//! itself again for the same time.

use std::time::Duration;

use super::Clock;
use crate::task::{Ending, Host};
use crate::time::{SECOND, Timestamp};

/// The most timers in a row that one key may set with no end in sight.
const LONGEST_CHAIN: u32 = 1_000_000;

/// A timer that has more steps than this left to the watermark has no end in sight.
const MOST_STEPS: u32 = 1_000_000_000;

/// How long timers that set timers may go on after the job has been asked to stop.
const STOP_GRACE: Duration = SECOND;

/// How long such timers may go on after a drained input has ended, where they have been asked to fire.
const DRAIN_GRACE: Duration = Duration::from_secs(10);

/// The firing of all the timers on one clock up to a time. See [`KeyedStore::fire_next`](super::KeyedStore::fire_next).
///
/// Many keys with a few repeats each look like one key that never stops. So beyond a total, keys are
/// followed to their end one at a time, which tells the two apart quickly.
pub struct TimerRound {
    pub(super) clock: Clock,
    pub(super) until: Timestamp,
    /// The time of the next timer of the key that is being followed, which fires out of turn.
    pub(super) followed: Option<Timestamp>,
    /// What messages call such a timer.
    noun: &'static str,
    /// The repeats with no end in sight: of all keys, and of the one that is being followed.
    total: u32,
    chain: u32,
    stop_noticed_at: Option<Timestamp>,
}

/// Timers that keep setting timers. Each variant starts with what they are called.
#[derive(Debug, thiserror::Error)]
pub(super) enum EndlessTimers {
    #[error("it cannot stop in good order, since one {0} keeps setting the next")]
    WhileStopping(&'static str),
    #[error(
        "one {0} has set the next {LONGEST_CHAIN} times in a row since the input ended\n\
         help: set none when `context.watermark()` is `Timestamp::MAX`"
    )]
    AfterTheEnd(&'static str),
    #[error(
        "one {0} has set the next {LONGEST_CHAIN} times in a row, and at {1} is not getting past {2}\n\
         help: set it for a time that is still to come"
    )]
    Stuck(&'static str, Timestamp, Timestamp),
}

impl TimerRound {
    /// A round that ends at `until`. Errors call each of its timers a `noun`.
    pub fn new(clock: Clock, until: Timestamp, noun: &'static str) -> Self {
        Self { clock, until, followed: None, noun, total: 0, chain: 0, stop_noticed_at: None }
    }

    /// Hears that a key's timer at `fired` has been handled, after which the key was queued for `next`.
    /// `has_repeated` says whether the timer has set another.
    #[inline]
    pub(super) fn note(
        &mut self,
        (fired, next): (Timestamp, Option<Timestamp>),
        has_repeated: bool,
        host: &dyn Host,
    ) -> Result<(), EndlessTimers> {
        let next = next.filter(|&next| next <= self.until);
        match next {
            None => self.chain = 0,
            Some(next) if has_repeated => {
                self.check_stop(host).and_then(|()| self.count(fired, next))?;
            }
            Some(_) => {}
        }
        self.followed = next.filter(|_| self.chain > 0);
        Ok(())
    }

    fn check_stop(&mut self, host: &dyn Host) -> Result<(), EndlessTimers> {
        let grace = match host.stopping() {
            Some(Ending::Stop) => STOP_GRACE,
            Some(Ending::Finish) if self.until == Timestamp::MAX => DRAIN_GRACE,
            _ => return Ok(()),
        };
        let now = host.now();
        let is_overdue = now - *self.stop_noticed_at.get_or_insert(now) > grace;
        if is_overdue { Err(EndlessTimers::WhileStopping(self.noun)) } else { Ok(()) }
    }

    fn count(&mut self, fired: Timestamp, next: Timestamp) -> Result<(), EndlessTimers> {
        let has_ended = self.until == Timestamp::MAX;
        if !has_ended && self.until - next < (next - fired).saturating_mul(MOST_STEPS) {
            return Ok(());
        }
        if self.total < LONGEST_CHAIN {
            self.total += 1;
        } else if self.chain < LONGEST_CHAIN {
            self.chain += 1;
        } else if has_ended {
            return Err(EndlessTimers::AfterTheEnd(self.noun));
        } else {
            return Err(EndlessTimers::Stuck(self.noun, next, self.until));
        }
        Ok(())
    }
}

//! A `ttl` in event time, and one whose length is known only at run time.

use std::collections::BTreeMap;

use chainfuse::prelude::*;
use fastrand::Rng;

use crate::support::{configs, output};
use crate::{ms, time};

#[operator(uid = "first")]
fn first_of_a_day(_: &Timestamp, #[state(ttl = DAY, event_time)] seen: &mut Value<()>) -> bool {
    seen.set_if_empty(())
}

#[test]
fn old_records_expire_by_their_own_times_however_far_behind_the_watermark_is() {
    let times = [
        "2024-01-01T10:00:00Z",
        "2024-01-01T11:00:00Z",
        "2024-01-05T10:00:00Z",
        "2024-02-01T10:00:00Z",
    ]
    .map(time);
    for config in configs().chain([Config::new().mode(Mode::Batch)]) {
        let passed = output(config, |env| {
            let source = iter(times).event_time(|at| *at, Watermarks::bounded(100 * DAY));
            env.source(source).key_with(|_| 0).apply(first_of_a_day()).boxed()
        });
        assert_eq!(passed.unwrap(), [times[0], times[2], times[3]]);
    }
}

/// Counts the pages that a user has seen within `keep`.
#[derive(Clone)]
struct Pages {
    keep: Duration,
}

#[operator(uid = "pages")]
impl Pages {
    #[input]
    fn view(
        (_, page): (u8, u8),
        #[state(ttl = self.keep, event_time)] pages: &mut Map<u8, ()>,
        #[state(ttl = 2 * self.keep)] by_the_clock: &mut Value<u32>,
    ) -> (bool, usize, u32) {
        *by_the_clock.or_default() += 1;
        (pages.insert(page, ()).is_some(), pages.len(), *by_the_clock.or_default())
    }
}

fn pages(keep: Duration) -> Harness<(u8, u8), (bool, usize, u32)> {
    Harness::new(|views: BoxStream<(u8, u8)>| views.key_by(|(user, _)| user).apply(Pages { keep }))
        .unwrap()
}

/// The model never drops an entry, and only compares its expiry with the record's time.
#[test]
fn disordered_records_see_the_same_whenever_state_is_swept_spilled_or_restored() {
    for seed in 0..6 {
        let (mut random, mut test) = (Rng::with_seed(seed), pages(Duration::from_millis(40)));
        test.set_state_memory([0, u64::MAX][usize::from(seed % 2 == 0)]);
        let mut expiries = BTreeMap::new();
        for step in 0..400 {
            let (at, user, page) = (2 * step + random.i64(1..60), random.u8(..2), random.u8(..12));
            let old = expiries.get(&(user, page)).copied().unwrap_or(0);
            expiries.insert((user, page), old.max(at + 40));
            let count =
                expiries.iter().filter(|((own, _), expiry)| *own == user && **expiry > at).count();
            test.push(ms(at), (user, page)).unwrap();
            let (was_there, len, _) = test.take_output()[0];
            assert_eq!((was_there, len), (old > at, count), "seed {seed}, step {step}");
            match random.u8(..60) {
                0 => test.restart().unwrap(),
                1..20 => test.watermark(ms(2 * step)).unwrap(),
                _ => {}
            }
        }
        test.watermark(ms(2000)).unwrap();
        assert_eq!(test.state_count(), 2);
        test.advance(SECOND).unwrap();
        assert_eq!(test.state_count(), 0);
    }
}

#[test]
fn the_length_of_a_ttl_by_the_clock_may_come_from_a_field() {
    for (keep, expected) in [(MINUTE, 1), (HOUR, 2)] {
        let mut test = pages(keep);
        test.push(ms(0), (0, 0)).unwrap();
        test.advance(2 * MINUTE).unwrap();
        test.push(ms(0), (0, 0)).unwrap();
        assert_eq!(test.take_output()[1], (true, 1, expected));
    }
}

#[test]
fn what_is_written_before_there_is_any_time_expires_from_the_first_watermark_on() {
    for memory in [0, u64::MAX] {
        let mut test = pages(SECOND);
        test.set_state_memory(memory);
        test.push(Timestamp::MIN, (0, 0)).unwrap();
        test.push(Timestamp::MIN, (1, 0)).unwrap();
        test.restart().unwrap();
        test.watermark(ms(5000)).unwrap();
        test.push(ms(5999), (0, 1)).unwrap();
        test.push(ms(6000), (1, 1)).unwrap();
        assert!(test.take_output().iter().map(|(_, len, _)| *len).eq([1, 1, 2, 1]));
    }
}

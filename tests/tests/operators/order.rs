//! The edges of sorting and joining: late records, the times of results, and hot keys.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use chainfuse::Either;
use chainfuse::prelude::*;

use crate::ms;
use crate::support::{assert_contains, at, output};

type Pair = (u8, char);

#[test]
fn a_known_copy_is_never_late_and_any_other_record_behind_the_watermark_is() {
    let mut test =
        Harness::new(|ids: BoxStream<u8>| ids.key_by(|id| id).deduplicate(SECOND).split_late())
            .unwrap();
    test.push(ms(100), 1).unwrap();
    test.watermark(ms(900)).unwrap();
    test.restart().unwrap();
    for (at, id) in [(100, 1), (99, 1), (900, 2), (901, 3)] {
        test.push(ms(at), id).unwrap();
    }
    test.finish().unwrap();
    assert_eq!((test.take_output(), test.take_sides()), (vec![1, 3], vec![1, 2]));
}

#[test]
fn a_late_version_fails_the_run_but_serves_later_records_unless_it_is_split_off() {
    for (splits, drops) in [(false, false), (false, true), (true, false)] {
        let late = collect();
        let mut test = Harness::with_two_inputs(|sales: BoxStream<u8>, prices: BoxStream<Pair>| {
            let both = sales.key_by(|item| item).connect(prices.key_by(|(item, _)| item));
            let priced = both.as_of_join(|_, price| price.map(|(_, price)| *price));
            if !splits {
                return if drops { priced.drop_late() } else { priced };
            }
            let (priced, too_late) = priced.split_late();
            too_late.sink(late.clone());
            priced
        })
        .unwrap();
        test.push_second(ms(1), (0, 'a')).unwrap();
        test.watermark(ms(10)).unwrap();
        test.push_second(ms(5), (0, 'b')).unwrap();
        test.push(ms(20), 0).unwrap();
        assert_eq!(test.finish().is_ok(), splits || drops);
        assert_eq!(test.take_output(), [Some(if splits { 'a' } else { 'b' })]);
        assert_eq!(late.take(), Vec::from_iter(splits.then_some(Either::Right((0, 'b')))));
    }
}

#[test]
fn an_unmatched_record_comes_at_the_end_of_its_interval_and_ahead_of_that_watermark() {
    let mut test = Harness::with_two_inputs(|left: BoxStream<u8>, right: BoxStream<u8>| {
        let both = left.key_by(|key| key).connect(right.key_by(|key| key));
        both.full_interval_join(SECOND..2 * SECOND, |l, r| (l.copied(), r.copied()))
    })
    .unwrap();
    test.push(ms(0), 1).unwrap();
    test.push_second(ms(2000), 2).unwrap();
    for watermark in [1000, 1998, 1999] {
        test.watermark(ms(watermark)).unwrap();
    }
    let emitted = test.take_emitted().into_iter().map(|it| (it.record, it.time, it.watermark));
    assert!(
        emitted.eq([
            ((None, Some(2)), ms(2000), Timestamp::MIN),
            ((Some(1), None), ms(1999), ms(1998))
        ])
    );
    test.push_second(ms(1999), 1).unwrap();
    assert_contains(test.finish().unwrap_err(), "dropped 1 late record");
}

static COMPARISONS: AtomicU64 = AtomicU64::new(0);

/// A rank that counts how often it is looked at.
fn counted(n: i64) -> i64 {
    COMPARISONS.fetch_add(1, Relaxed);
    n
}

/// All the records wait at once and come in reverse, so a list in place of a tree would take minutes.
#[test]
fn one_key_with_very_many_records_is_not_quadratic() {
    const COUNT: i64 = 150_000;
    let top = output(at(1), |env| {
        let source = || {
            env.source(iter((0..COUNT).rev()).event_time(|n| ms(*n), Watermarks::bounded(DAY)))
                .key_with(|_| 0)
        };
        let priced =
            source().sort_by_time().connect(source()).as_of_join(|n, version| n + version.unwrap());
        let both = priced.key_with(|_| 0).deduplicate(Duration::from_millis(2)).connect(source());
        let pairs = both.left_interval_join(0..=0, |n, _| *n).window_all(EndOfInput);
        pairs.top_n(100, |n| counted(*n)).map(|top| top.value[99]).boxed()
    });
    assert_eq!(top.unwrap(), [2 * (COUNT - 200)]);
    assert!(COMPARISONS.load(Relaxed) < 6 * COUNT.unsigned_abs());
}

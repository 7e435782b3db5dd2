//! Keyed state, its time to live, state without a key, and dead letters.

use std::collections::HashMap;

use chainfuse::prelude::*;

use crate::support::{assert_contains, assert_yields, numbers, sorted};

const ANY: Timestamp = Timestamp::MIN;

#[operator]
fn remember(
    (_, n): (char, u8),
    #[state(ttl = HOUR)] first: &mut Value<u8>,
    #[state(ttl = HOUR)] all: &mut List<u8>,
    #[state(ttl = HOUR, name = "counts")] seen: &mut Map<u8, u8>,
) -> (u8, Vec<u8>, usize) {
    first.set_if_empty(n);
    all.push(n);
    *seen.entry(n).or_default() += 1;
    (*first.or_default(), all.iter().collect(), seen.len())
}

#[test]
fn each_entry_expires_after_its_last_write_and_untouched_keys_are_swept() -> Result<()> {
    let mut harness = Harness::new(|pairs: BoxStream<(char, u8)>| {
        pairs.key_by(|pair| &pair.0).apply(remember())
    })?;
    for (pair, minutes) in
        [(('a', 1), 0), (('b', 9), 40), (('a', 2), 40), (('a', 3), 61), (('a', 4), 0)]
    {
        harness.push(ANY, pair)?;
        harness.advance(minutes * MINUTE)?;
    }
    let expected =
        [(1, vec![1], 1), (9, vec![9], 1), (1, vec![1, 2], 2), (1, vec![2, 3], 2), (4, vec![4], 1)];
    assert_eq!((harness.take_output(), harness.state_count()), (expected.to_vec(), 1));
    harness.advance(2 * HOUR)?;
    assert_eq!(harness.state_count(), 0);
    Ok(())
}

#[derive(Clone)]
struct InTens;

#[operator(parallelism = 1)]
impl InTens {
    #[input]
    fn gather(n: u64, #[state] batch: &mut SubtaskList<u64>) -> Option<usize> {
        batch.push(n);
        (batch.len() == 10).then(|| batch.drain().count())
    }

    #[finish]
    fn rest(#[state] batch: &mut SubtaskList<u64>) -> usize {
        batch.len()
    }
}

#[test]
fn state_without_a_key_is_there_at_the_finish() {
    assert_yields([10, 10, 3], |env| env.source(numbers(23)).apply(InTens).boxed());
}

#[derive(Clone)]
struct Debounce;

#[operator]
impl Debounce {
    #[input]
    fn touch(
        _: char,
        #[state] due: &mut Value<Timestamp>,
        timers: &mut ProcessingTimers,
        context: &Context,
    ) {
        timers.cancel(due.take().unwrap_or(ANY));
        due.set(context.now() + MINUTE);
        timers.set(context.now() + MINUTE);
    }

    #[timer(processing_time)]
    fn quiet(
        time: Timestamp,
        #[key] key: &char,
        #[state] due: &mut Value<Timestamp>,
    ) -> (char, i64) {
        due.clear();
        (*key, time.as_millis())
    }
}

#[test]
fn processing_timers_fire_by_the_clock_unless_cancelled() -> Result<()> {
    let mut harness = Harness::new(|keys: BoxStream<char>| keys.key_by(|key| key).apply(Debounce))?;
    for key in ['a', 'b', 'a'] {
        harness.push(ANY, key)?;
        harness.advance(20 * SECOND)?;
    }
    assert_eq!((harness.take_output(), harness.timer_count()), (vec![], 2));
    harness.advance(HOUR)?;
    assert_eq!(
        (harness.take_output(), harness.state_count()),
        (vec![('b', 80_000), ('a', 100_000)], 0)
    );
    Ok(())
}

#[test]
fn failed_records_become_a_stream() {
    #[operator]
    fn parse(text: &str) -> Result<u8, std::num::ParseIntError> {
        text.parse()
    }
    #[operator]
    fn is_odd(n: &u8) -> Result<bool> {
        if *n == 0 { Err("zero".into()) } else { Ok(n % 2 == 1) }
    }
    assert_yields(["1", "x: invalid digit found in string", "0: zero"].map(String::from), |env| {
        let (numbers, garbled) =
            env.source(iter(["0", "1", "2", "x"].map(String::from))).apply(parse()).split_failed();
        let (odd, zero) = numbers.apply(is_odd()).split_failed();
        (odd.map(|n| n.to_string()))
            .union(garbled.map(|failed| format!("{}: {}", failed.input, failed.error)))
            .union(zero.map(|failed| format!("{}: {}", failed.input, failed.error)))
            .boxed()
    });
}

#[test]
fn a_harness_names_a_failing_operator() {
    #[operator]
    fn refuse(_: u8) -> Result<u8> {
        Err("no".into())
    }
    let mut failing = Harness::new(|n| n.apply(refuse())).unwrap();
    assert_contains(failing.push(ANY, 1).unwrap_err(), "operator `refuse` (subtask 0) failed: no");
}

#[test]
fn a_harness_follows_forks_and_unions() -> Result<()> {
    let mut harness = Harness::new(|n: BoxStream<u8>| n.clone().map(|n| n * 10).union(n))?;
    harness.push(ANY, 1)?;
    assert_eq!(sorted(harness.take_output()), [1, 10]);
    Ok(())
}

#[test]
fn a_map_with_a_ttl_agrees_with_a_model() -> Result<()> {
    type Answer = (Option<u32>, usize);

    #[operator]
    fn edit(
        (step, key, n): (u8, u8, u32),
        #[state(ttl = MINUTE)] map: &mut Map<u8, u32>,
    ) -> Answer {
        match step {
            0 => (map.get(&key).copied(), 0),
            1 => (map.remove(&key), 0),
            2 => (None, map.len()),
            3 => (Some(*map.entry(key).or_insert_with(|| n)), 0),
            _ => (map.insert(key, n), 0),
        }
    }

    let mut random = fastrand::Rng::with_seed(11);
    let mut harness = Harness::new(|steps| steps.key_by(|_| &()).apply(edit()))?;
    // Each value with the second of its last write.
    let (mut model, mut now) = (HashMap::<u8, (u32, u32)>::new(), 0);
    for n in 0..3000 {
        let (step, key) = (random.u8(..6), random.u8(..8));
        model.retain(|_, (_, written)| now - *written < 60);
        let old = model.get(&key).map(|entry| entry.0);
        let expected = match step {
            0 => (old, 0),
            1 => (model.remove(&key).and(old), 0),
            2 => (None, model.len()),
            3 => (Some(model.entry(key).insert_entry((old.unwrap_or(n), now)).get().0), 0),
            _ => (model.insert(key, (n, now)).and(old), 0),
        };
        harness.push(ANY, (step, key, n))?;
        assert_eq!(harness.take_output(), [expected], "at step {n}");
        let pause = random.u32(..9);
        now += pause;
        harness.advance(pause * SECOND)?;
    }
    Ok(())
}

#[derive(Clone)]
struct AtOnce;

#[operator]
impl AtOnce {
    #[input]
    fn touch(_: char, timers: &mut ProcessingTimers, context: &Context) {
        timers.set(context.now());
    }

    #[timer(processing_time)]
    fn ring(#[key] key: &char) -> char {
        *key
    }
}

#[test]
fn a_harness_fires_by_the_clock_only_as_that_moves_and_takes_nothing_after_its_end() -> Result<()> {
    let mut harness = Harness::new(|keys: BoxStream<char>| keys.key_by(|key| key).apply(AtOnce))?;
    harness.push(ANY, 'a')?;
    harness.watermark(ANY)?;
    harness.restart()?;
    assert_eq!((harness.take_output(), harness.timer_count()), (vec![], 1));
    harness.advance(Duration::ZERO)?;
    assert_eq!(harness.take_output(), ['a']);
    harness.finish()?;
    let error = harness.push(ANY, 'b').unwrap_err();
    assert_eq!(error.to_string(), "the input of the harness has ended, since `finish` was called");
    Ok(())
}

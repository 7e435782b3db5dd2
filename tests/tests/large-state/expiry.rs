//! State with a `ttl` goes from the disk as it does from memory.

use chainfuse::prelude::*;

#[operator(uid = "seen")]
fn count(
    _: u32,
    #[state(ttl = HOUR)] last: &mut Value<()>,
    #[state(ttl = 4 * HOUR)] all: &mut List<()>,
    #[state(ttl = 2 * HOUR)] numbered: &mut Map<usize, ()>,
) -> (bool, usize, usize) {
    let found = (!last.set_if_empty(()), all.len(), numbered.len());
    numbered.insert(all.len(), ());
    all.push(());
    found
}

#[test]
fn rows_that_nothing_touches_expire_wherever_they_are() -> Result<()> {
    for (memory, restarts) in [(u64::MAX, false), (0, false), (0, true)] {
        let mut seen = Harness::new(|keys: BoxStream<u32>| keys.key_by(|key| key).apply(count()))?;
        seen.set_state_memory(memory);
        (0..300).try_for_each(|key| seen.push(Timestamp::MIN, key))?;
        assert_eq!(seen.take_output().len(), 300);
        let mut rows = Vec::new();
        for hour in 1..=14_u32 {
            seen.advance(HOUR)?;
            if restarts {
                seen.restart()?;
            }
            if hour == 3 {
                seen.push(Timestamp::MIN, 7)?;
                assert_eq!(seen.take_output(), [(false, 1, 0)]);
            }
            rows.push(seen.state_count());
        }
        assert_eq!((rows[2], rows[5], rows[13]), (300, 1, 0), "{rows:?}");
    }
    Ok(())
}

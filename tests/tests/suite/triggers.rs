//! Triggers of one's own, and what their windows leave behind.

use chainfuse::prelude::*;
use chainfuse::window::{Alarm, Firing, Trigger, TriggerContext};

/// Fires ten seconds of event time into its window, and purges after a minute by the clock.
#[derive(Clone)]
struct Preview;

impl Trigger<char> for Preview {
    type State = ();

    fn on_record(&self, (): &mut (), _: &char, context: &mut TriggerContext) -> Firing {
        context.alarm_at_watermark(context.window().start() + 10 * SECOND);
        context.alarm_after(MINUTE);
        Firing::Wait
    }

    fn on_alarm(&self, (): &mut (), alarm: Alarm, context: &mut TriggerContext) -> Firing {
        let preview = Alarm::EventTime(context.window().start() + 10 * SECOND);
        if alarm == preview { Firing::Fire } else { Firing::Purge }
    }
}

#[test]
fn a_trigger_is_told_which_alarm_has_come_due() -> Result<()> {
    let mut counts = Harness::new(|letters: BoxStream<char>| {
        let windows = letters.key_by(|letter| letter).window(Tumbling::event_time(HOUR));
        windows.trigger(Preview).count().map(|count| count.value)
    })?;
    let start = Timestamp::from_millis(0);
    counts.push(start, 'a')?;
    counts.push(start, 'a')?;
    counts.watermark(start + 9 * SECOND)?;
    assert!(counts.take_output().is_empty());
    counts.watermark(start + 10 * SECOND)?;
    assert_eq!(counts.take_output(), [2]);
    counts.advance(MINUTE)?;
    counts.finish()?;
    assert!(counts.take_output().is_empty());
    Ok(())
}

#[test]
fn a_purged_global_window_takes_no_memory() -> Result<()> {
    let mut pairs = Harness::new(|numbers: BoxStream<u32>| {
        numbers.key_with(|n| n / 2).window(Global).trigger(Every::records(2).purging()).count()
    })?;
    (0..101).try_for_each(|n| pairs.push(Timestamp::MIN, n))?;
    assert_eq!((pairs.take_output().len(), pairs.state_count()), (50, 1));
    Ok(())
}

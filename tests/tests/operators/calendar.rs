//! Local days, and timestamps as the times of other libraries.

use std::time::SystemTime;

use chainfuse::prelude::*;
use serde_json::{Value as Json, json};

use crate::support::{Sandbox, published, sorted};
use crate::{ms, time};

#[test]
fn a_day_takes_late_records_and_triggers_like_any_window() {
    for has_trigger in [false, true] {
        let mut days = Harness::new(|visits: BoxStream<()>| {
            let days = visits.window_all(Calendar::days("Europe/Berlin")).allowed_lateness(HOUR);
            let (counts, late) = if has_trigger {
                let (counts, late) = days.trigger(Every::records(2)).count().split_late();
                (counts.boxed(), late)
            } else {
                let (counts, late) = days.count().split_late();
                (counts.boxed(), late)
            };
            (counts.map(|day| (day.window.end() - day.window.start(), day.value)), late)
        })
        .unwrap();
        for at in ["2024-10-27T00:00:00+02:00", "2024-10-27T23:59:59+01:00"] {
            days.push(time(at), ()).unwrap();
        }
        assert_eq!(days.take_output().len(), usize::from(has_trigger));
        for (watermark, counts) in
            [("2024-10-28T00:30:00+01:00", &[2, 3][..]), ("2024-10-28T01:00:00+01:00", &[])]
        {
            days.watermark(time(watermark)).unwrap();
            days.restart().unwrap();
            days.push(time("2024-10-27T12:00:00Z"), ()).unwrap();
            assert_eq!(
                days.take_output(),
                counts.iter().map(|&it| (25 * HOUR, it)).collect::<Vec<_>>()
            );
        }
        assert_eq!(days.take_sides(), [()]);
    }
}

#[test]
fn the_clickstream_example_gives_the_same_in_both_modes() {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/data");
    for flags in ["", "--mode batch --parallelism 3", "--no-chaining --checkpoint-dir saved"] {
        let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-clickstream"));
        for name in ["clicks.csv", "prices.csv"] {
            sandbox.write(name, std::fs::read(format!("{data}/{name}")).unwrap());
        }
        sandbox
            .succeed(&format!("run --clicks clicks.csv --prices prices.csv --output out {flags}"));
        let read = |folder: &str, pick: fn(&Json) -> Json| {
            let lines = published(&sandbox.path("out").join(folder));
            sorted(
                lines
                    .iter()
                    .map(|it| pick(&serde_json::from_str(it).unwrap()).to_string())
                    .collect(),
            )
        };
        assert_eq!(
            read("visits", |it| json!([it["key"], it["value"]])),
            [r#"["ann",1750]"#, r#"["bob",450]"#, r#"["bob",900]"#]
        );
        let best = read("top", |it| json!([it["value"][0]["key"], it["value"][1]["key"]]));
        assert_eq!(
            best,
            [r#"["mug","tea"]"#, r#"["mug","tea"]"#, r#"["pot",null]"#, r#"["tea",null]"#]
        );
        assert_eq!(
            read("days", |it| json!([it["window"]["end"], it["value"]])),
            [
                r#"["2025-03-09T05:00:00Z",1300]"#,
                r#"["2025-03-10T04:00:00Z",1350]"#,
                r#"["2025-03-11T04:00:00Z",450]"#
            ]
        );
    }
}

#[test]
fn a_timestamp_goes_to_other_libraries_and_back_rounded_down() {
    for millis in [-86_400_001, -1, 0, 1, 1_700_000_000_123] {
        let own = ms(millis);
        let system = SystemTime::from(own) + Duration::from_nanos(999_999);
        let (jiff, chrono) = (
            jiff::Timestamp::try_from(system).unwrap(),
            chrono::DateTime::<chrono::Utc>::from(system),
        );
        assert_eq!([Timestamp::from(system), jiff.into(), chrono.into()], [own; 3]);
        assert_eq!(jiff::Timestamp::try_from(own).unwrap().as_millisecond(), millis);
        assert_eq!(
            chrono::DateTime::<chrono::Utc>::try_from(own).unwrap().timestamp_millis(),
            millis
        );
    }
    assert!(chrono::DateTime::<chrono::Utc>::try_from(Timestamp::MIN).is_err());
}

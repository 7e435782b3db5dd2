//! Records arrive in another process as they are, or are refused by the one that sends them.

use std::collections::BTreeSet;

use chainfuse_core::exchange::{Batch, Packing};
use chainfuse_core::record::Chunk;
use chainfuse_core::{Record, Result, Timestamp};
use chainfuse_tests::family::{self, Check, Sample};
use serde::{Deserialize, Deserializer, Serialize};

/// What arrives of `records`, or the sender's error.
fn send<T: Record>(records: Vec<T>) -> Result<Vec<T>> {
    let (packing, mut batch, mut packets) = (Packing::of::<T>(), Batch::default(), Vec::new());
    batch.load(&mut Chunk { records, times: Vec::new() }, &mut Vec::new());
    (packing.pack)(&mut batch, &mut packets)?;
    let mut arrived = Vec::new();
    for packet in packets {
        (packing.unpack)(&packet, &mut batch).expect("it has been accepted");
        arrived.append(&mut batch.take(batch.ready()).records);
    }
    Ok(arrived)
}

#[test]
fn each_type_of_the_family_arrives_the_same_or_is_refused_when_it_is_sent() {
    #[derive(Default)]
    struct Refused(BTreeSet<String>);

    impl Check for Refused {
        fn check<T: Sample>(&mut self, name: &str, values: Vec<T>) {
            (Packing::of::<T>().check)().unwrap();
            match send(values.clone()) {
                Ok(arrived) => assert!(arrived.is_same(&values), "{values:?} became {arrived:?}"),
                Err(error) => {
                    assert!(error.to_string().contains("unsigned`, a 128-bit integer"), "{error}");
                    self.0.insert(name.to_owned());
                }
            }
        }
    }

    for seed in 0..8 {
        let mut refused = Refused::default();
        family::each(seed, &mut refused);
        let wide = ["buffered_wide_integers", "flatten_huge_integers", "flatten_wide_integers"];
        assert_eq!(Vec::from_iter(refused.0), wide, "seed {seed}");
    }
}

#[test]
fn a_record_that_would_change_is_refused_by_its_type_or_at_its_value() {
    fn trimmed<'de, D: Deserializer<'de>>(text: D) -> Result<String, D::Error> {
        String::deserialize(text).map(|text| text.trim().to_owned())
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(deserialize = "Coupon"))]
        coupon: Option<String>,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Trimmed {
        #[serde(deserialize_with = "trimmed")]
        name: String,
    }

    let error = (Packing::of::<Renamed>().check)().unwrap_err().to_string();
    assert!(error.starts_with("in `Renamed`, the field `coupon` comes back changed"), "{error}");

    let names = |last: &str| {
        let names = std::iter::repeat_n("ann", 5000).chain([last]);
        names.map(|name| Trimmed { name: name.to_owned() }).collect()
    };
    assert_eq!(send::<Trimmed>(names("bob")).unwrap().len(), 5001);
    let error = send::<Trimmed>(names("bob ")).unwrap_err().to_string();
    assert!(error.starts_with("in `Trimmed`, the field `name` comes back changed"), "{error}");
}

#[test]
fn a_timestamp_is_not_taken_for_a_number() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Cell {
        Number(i64),
        Time(Timestamp),
    }
    let row = vec![vec![Cell::Number(5), Cell::Time(Timestamp::from_millis(5))]];
    assert_eq!(send(row.clone()).unwrap(), row);
}

//! Records arrive in another process as they are, or are refused by the one that sends them.

use std::collections::BTreeSet;
use std::fmt::Debug;

use chainfuse_core::exchange::{Batch, Packing};
use chainfuse_core::record::Chunk;
use chainfuse_core::time::Mark;
use chainfuse_core::{Record, Result, Timestamp};
use chainfuse_tests::family::{self, Check, Sample};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

#[track_caller]
fn assert_arrive<T: Record + Clone + PartialEq + Debug>(records: &[T]) {
    assert_eq!(send(records.to_vec()).unwrap(), records);
}

#[test]
fn numbers_texts_and_times_travel_without_names_or_tags() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Click {
        at: Timestamp,
        user: (u32, Option<i16>),
        page: String,
    }
    let click = |n: u16| Click {
        at: Timestamp::from_millis(i64::from(n) << 40),
        user: (u32::MAX - u32::from(n), Some(-1).filter(|_| n.is_multiple_of(2))),
        page: "/ü".to_owned(),
    };
    let records: Vec<_> = (0..1000).map(click).collect();
    assert_arrive(&records);
    let (mut batch, mut packets) = (Batch::default(), Vec::new());
    batch.load(&mut Chunk { records, times: Vec::new() }, &mut Vec::new());
    (Packing::of::<Click>().pack)(&mut batch, &mut packets).unwrap();
    assert_eq!(packets.concat().len() / 1000, 8 + 4 + 2 + 7);
}

#[test]
fn a_type_that_writes_in_another_way_than_it_reads_arrives_the_same() {
    #[derive(Debug, Clone, PartialEq, Deserialize)]
    struct Fickle {
        low: u32,
        high: u32,
    }
    impl Serialize for Fickle {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut fields = serializer.serialize_struct("Fickle", 2)?;
            match self.low {
                500 => fields
                    .serialize_field("high", &self.high)
                    .and_then(|()| fields.serialize_field("low", &self.low)),
                700 => fields
                    .serialize_field("low", &700_u16)
                    .and_then(|()| fields.serialize_field("high", &u64::from(self.high))),
                _ => fields
                    .serialize_field("low", &self.low)
                    .and_then(|()| fields.serialize_field("high", &self.high)),
            }?;
            fields.end()
        }
    }
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "String::is_empty")]
        first: String,
        #[serde(default, alias = "a", skip_serializing_if = "String::is_empty")]
        last: String,
    }
    for lows in [0..600, 600..1000] {
        assert_arrive(&lows.map(|low| Fickle { low, high: 7 }).collect::<Vec<_>>());
    }
    let sparse = |(first, last): (&str, &str)| Sparse { first: first.into(), last: last.into() };
    assert_arrive(&[("a", "b"), ("", "b"), ("a", ""), ("", "")].map(sparse));
}

#[test]
fn a_record_that_nests_too_deep_is_refused() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Link {
        next: Option<Box<Self>>,
    }
    let chain =
        |length| (0..length).fold(Link { next: None }, |next, _| Link { next: Some(next.into()) });
    assert_arrive(&[0, 3, 100, 1].map(chain));
    assert!(send(vec![chain(300)]).unwrap_err().to_string().contains("more than 256 levels deep"));
}

#[test]
fn records_keep_their_times_keys_and_marks_however_they_are_packed() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (count, longest, gaps) = (random.usize(..300), 1 << random.u8(..16), random.u8(..128));
        // Enough options that some batches stop going flat midway.
        let mut record = || {
            let options = [(); 8].map(|()| (random.u8(..) >= gaps).then(|| random.i8(..)));
            (options, "x".repeat(random.usize(..longest)))
        };
        let records: Vec<_> = (0..count).map(|_| record()).collect();
        let times: Vec<_> = (0..count).map(|_| Timestamp::from_millis(random.i64(..))).collect();
        let keys: Vec<_> = (0..count).map(|_| random.u64(..)).collect();
        let places = (0..count).filter(|_| random.u8(..) < 9);
        let marks: Vec<_> = places.map(|place| (place, Mark::Peak(times[place]))).collect();

        let (packing, mut batch, mut packets) =
            (Packing::of::<([Option<i8>; 8], String)>(), Batch::default(), Vec::new());
        batch.load(
            &mut Chunk { records: records.clone(), times: times.clone() },
            &mut marks.clone(),
        );
        batch.keys.clone_from(&keys);
        assert_eq!((packing.pack)(&mut batch, &mut packets).unwrap(), count);
        let mut arrived = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for packet in packets {
            assert!(packet.len() < (1 << 20) + (1 << 16));
            (packing.unpack)(&packet, &mut batch).unwrap();
            arrived.2.append(&mut batch.keys);
            loop {
                arrived.3.extend(
                    std::iter::from_fn(|| batch.take_mark()).map(|it| (arrived.0.len(), it)),
                );
                let chunk = batch.take(batch.ready());
                if chunk.records.is_empty() {
                    break;
                }
                arrived.0.append(&mut chunk.records);
                arrived.1.append(&mut chunk.times);
            }
        }
        assert!((records, times, keys, marks) == arrived, "seed {seed}");
    }
}

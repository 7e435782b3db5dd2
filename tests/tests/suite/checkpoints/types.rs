//! Whatever serde can express is stored whole, and a type may change only in ways that are safe.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::marker::PhantomData;

use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use chainfuse_tests::family::{self, Check, Sample};
use serde_json::json;

use super::RUNNING_TOTALS;
use crate::support::{Sandbox, assert_contains, at, job, run};

/// Emits what it held before.
#[operator(uid = "swap", map)]
fn swap<V: Record>(new: V, #[state] held: &mut SubtaskList<V>) -> Vec<V> {
    let old = held.drain().collect();
    held.push(new);
    old
}

/// What a build whose type is `New` finds of `old`. It stores `filler` in turn.
fn restored<Old: Record, New: Record>(old: Old, filler: New) -> Result<New, Error> {
    let (folder, found) = (tempfile::tempdir().unwrap(), collect());
    run(
        job(|env| env.source(iter([old])).uid("old").apply(swap()).discard()),
        at(1).savepoint(folder.path()),
    )?;
    let new =
        job(|env| _ = env.source(iter([filler])).uid("new").apply(swap()).sink(found.clone()));
    run(new, at(1).restore_from(folder.path()))?;
    Ok(found.take().remove(0).remove(0))
}

#[track_caller]
fn assert_survives<V: Record + Clone + PartialEq + Debug>(value: V) {
    assert_eq!(value.clone(), restored(value.clone(), value).unwrap());
}

#[track_caller]
fn assert_refused<Old: Record, New: Record + Debug>(old: Old, new: New, reason: &str) {
    assert_contains(restored(old, new).unwrap_err(), reason);
}

#[test]
fn every_form_of_serde_survives() {
    records! {
        enum Plain { Unit, Newtype(u8), Tuple(i8, char), Struct { tree: Vec<Plain> } }
        #[serde(untagged)]
        enum Untagged { Number(i64), Text(String), Pair { a: bool, when: Timestamp } }
        #[serde(tag = "type")]
        enum Tagged { Open { id: u32 }, Shut }
        struct Flat {
            #[serde(flatten)]
            tagged: Tagged,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            note: Option<String>,
        }
    }
    assert_survives((None::<Option<()>>, Some(None::<()>), Some(Some(())), PhantomData::<u8>));
    assert_survives((u64::MAX, i64::MIN, u128::MAX, i128::MIN, -1_i8, 127_u8, 128_u8, 256_u16));
    assert_survives((
        0.1_f32,
        f64::MIN_POSITIVE,
        f64::NEG_INFINITY,
        '\u{10ffff}',
        "é\0".to_owned(),
    ));
    assert_survives((Timestamp::MIN, Timestamp::MAX, std::net::Ipv4Addr::LOCALHOST, 3 * HOUR));
    assert_survives(Plain::Struct {
        tree: vec![Plain::Unit, Plain::Newtype(1), Plain::Tuple(-1, 'x')],
    });
    let pair = Untagged::Pair { a: true, when: Timestamp::from_millis(5) };
    assert_survives([Untagged::Number(-5), Untagged::Text("5".into()), pair]);
    assert_survives(
        [Tagged::Open { id: 1 }, Tagged::Shut].map(|tagged| Flat { tagged, note: None }),
    );
    assert_survives(BTreeMap::from([((1, 'a'), json!({ "deep": [null, 1.5, { "x": -2 }] }))]));
    assert!(restored(f64::NAN, 0.0_f64).unwrap().is_nan());
}

#[test]
fn random_json_survives() {
    fn random_value(random: &mut fastrand::Rng, depth: u8) -> serde_json::Value {
        let (length, shift) = (random.usize(..5), random.u32(..64));
        match random.u8(..if depth == 0 { 5 } else { 7 }) {
            0 => json!(random.bool().then(|| random.bool())),
            1 => json!(random.u64(..) >> shift),
            2 => json!(random.i64(..) >> shift),
            3 => json!(random.f64()),
            4 => json!((0..length * length * 10).map(|_| random.char(..)).collect::<String>()),
            5 => (0..length).map(|_| random_value(random, depth - 1)).collect(),
            _ => {
                (0..length).map(|key| (key.to_string(), random_value(random, depth - 1))).collect()
            }
        }
    }
    let mut random = fastrand::Rng::with_seed(4);
    assert_survives((0..500).map(|_| random_value(&mut random, 4)).collect::<Vec<_>>());
}

records! {
    struct Account { cents: u64, owner: String }
}

fn account() -> Account {
    Account { cents: 7, owner: "a".into() }
}

#[test]
fn fields_may_be_reordered_and_added_with_defaults() {
    records! {
        struct Renamed { owner: String, #[serde(default)] payments: u64, note: Option<String>, cents: u64 }
    }
    let new = |cents, payments| vec![Renamed { owner: "a".into(), payments, note: None, cents }];
    assert_eq!(restored(vec![account()], new(0, 9)).unwrap(), new(7, 0));
}

#[test]
fn a_change_that_loses_something_is_refused_with_its_place() {
    records! {
        struct Required { cents: u64, owner: String, payments: u64 }
        struct Dropped { cents: u64 }
        struct Signed { cents: i64, owner: String }
        #[serde(untagged)]
        enum Loose { Account(Account) }
        #[serde(untagged)]
        enum Looser { Dropped(Dropped) }
    }
    let required = Required { cents: 0, owner: String::new(), payments: 0 };
    assert_refused(
        account(),
        required,
        "the new field `value.payments` has no `#[serde(default)]`",
    );
    assert_refused(account(), Dropped { cents: 0 }, "the field `value.owner` is gone");
    let signed = Signed { cents: 0, owner: String::new() };
    assert_refused(account(), signed, "`value.cents` was u64 and is now i64");
    assert_refused((1_u8, 2_u8), [0_u8; 3], "`value` was (u8, u8) and is now (u8, u8, u8)");
    // Its shape says nothing, so only the data can show that a field would be dropped.
    let looser = Looser::Dropped(Dropped { cents: 0 });
    assert_refused(Loose::Account(account()), looser, "an entry cannot be read");
}

#[test]
fn a_value_that_could_not_be_restored_fails_its_checkpoint() {
    records! {
        struct Lopsided { #[serde(skip_serializing_if = "Vec::is_empty")] items: Vec<u8> }
    }
    assert_refused(
        Lopsided { items: Vec::new() },
        (),
        "the state `held` cannot read back what it stores",
    );
    let deep = (0..300).fold(json!(0), |inner, _| json!([inner]));
    assert_refused(deep, (), "nests more than 256 levels deep");
}

#[test]
fn each_type_of_the_family_comes_back_the_same_or_is_refused_when_it_is_stored() {
    #[derive(Default)]
    struct Refused(BTreeSet<String>);

    impl Check for Refused {
        fn check<T: Sample>(&mut self, name: &str, values: Vec<T>) {
            let mut test = Harness::new(|values: BoxStream<Vec<T>>| values.apply(swap())).unwrap();
            test.push(Timestamp::MIN, values.clone()).unwrap();
            if let Err(error) = test.restart() {
                assert_contains(
                    &error,
                    "the state `held` cannot read back what it stores: in `Vec<",
                );
                assert_contains(
                    &error,
                    "unsigned`, a 128-bit integer cannot be read inside `flatten`",
                );
                self.0.insert(name.to_owned());
                return;
            }
            test.push(Timestamp::MIN, Vec::new()).unwrap();
            let restored = test.take_output().concat().concat();
            assert!(restored.is_same(&values), "{name}: {values:?} became {restored:?}");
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
fn a_dump_tells_apart_what_json_has_no_form_for() {
    let value = (
        [f64::NAN, f64::NEG_INFINITY, -0.0],
        0.1_f32,
        (u128::MAX, i128::MIN, 5_u128),
        [None, Some(None), Some(Some(1_u8))],
        [None, Some(())],
        BTreeMap::from([(None, 1), (Some("null".to_owned()), 2)]),
    );
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    let storing = job(|env| env.source(iter([value])).uid("source").apply(swap()).discard());
    run(storing, at(1).savepoint(sandbox.path("kept"))).unwrap();
    let expected = concat!(
        r#""value":[["NaN","-inf",-0.0],0.1,"#,
        r#"["340282366920938463463374607431768211455","-170141183460469231731687303715884105728",5],"#,
        r#"[null,{"Some":null},{"Some":1}],[null,{"Some":null}],{"null":1,"\"null\"":2}]}"#
    );
    assert_contains(sandbox.succeed("state dump kept --operator swap").stdout, expected);
}

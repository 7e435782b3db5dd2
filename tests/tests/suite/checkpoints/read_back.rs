//! A type that does not read back what it writes is refused where it would be stored, and only there.

use std::collections::{BinaryHeap, HashMap, HashSet};

use chainfuse::prelude::*;
use chainfuse::{Error, ErrorKind, Key, Record};
use serde::{Deserializer, Serializer};

use crate::support::{assert_contains, at, folder, job, output, run};

#[operator(uid = "hoard")]
fn hoard<V: Record>(value: V, #[state] values: &mut SubtaskList<V>) {
    values.push(value);
}

/// Stores `values`, and restores them.
fn store<V: Record>(values: Vec<V>) -> Result<(), Error> {
    let savepoint = tempfile::tempdir().unwrap();
    let hoarding = |values| job(|env| env.source(iter(values)).uid("in").apply(hoard()).discard());
    run(hoarding(values), at(1).savepoint(savepoint.path()))?;
    run(hoarding(Vec::new()), at(1).restore_from(savepoint.path())).expect("it has been accepted");
    Ok(())
}

#[track_caller]
fn assert_refused_at_start<V: Record>(reason: &str) {
    let error = store::<V>(Vec::new()).unwrap_err();
    assert_eq!((error.kind(), error.uid()), (ErrorKind::Setup, Some("hoard")));
    assert_contains(&error, "the state `values` cannot read back what it stores");
    assert_contains(error, reason);
}

/// The one `bad` value comes after many that are fine.
#[track_caller]
fn assert_refused_at_value<V: Record + Clone>(fine: V, bad: V, reason: &str) {
    let mut values = vec![fine; 5000];
    store(values.clone()).unwrap();
    values.insert(4321, bad);
    let error = store(values).unwrap_err();
    assert_eq!(error.uid(), Some("hoard"));
    assert_contains(&error, "the state `values` cannot read back what it stores");
    assert_contains(error, reason);
}

fn euros_as_cents<'de, D: Deserializer<'de>>(euros: D) -> Result<u64, D::Error> {
    u64::deserialize(euros).map(|euros| euros * 100)
}

fn lowercase<'de, D: Deserializer<'de>>(text: D) -> Result<String, D::Error> {
    String::deserialize(text).map(|text| text.to_lowercase())
}

records! {
    struct Input {
        #[serde(rename(deserialize = "userId"))]
        user: u32,
        #[serde(deserialize_with = "euros_as_cents")]
        cents: u64,
    }
}

#[test]
fn what_the_type_alone_shows_is_refused_at_the_start() {
    records! {
        struct Optional { #[serde(rename(deserialize = "Coupon"))] coupon: Option<String> }
        struct Defaulted { #[serde(default, rename(serialize = "Paid"))] paid: bool }
        struct Price { id: uuid::Uuid, at: Timestamp, #[serde(deserialize_with = "euros_as_cents")] cents: u64 }
        enum Nested { Empty, Prices { all: Vec<Price> } }
        enum Kind { View, #[serde(rename(deserialize = "buy"))] Buy }
        struct Hidden { id: u8, #[serde(skip_serializing)] secret: String }
        struct HiddenOption { id: u8, #[serde(skip_serializing)] secret: Option<String> }
    }
    assert_refused_at_start::<Input>(
        "in `Input`, the field `userId` has no default and was not written, and `user` is not read",
    );
    assert_refused_at_start::<Optional>("in `Optional`, the field `coupon` comes back changed");
    assert_refused_at_start::<Defaulted>("the field `Paid` comes back changed");
    assert_refused_at_start::<Nested>("in `Nested`, the field `all.cents` comes back changed");
    assert_refused_at_start::<Kind>("the variant `Buy` was written, and the type does not read it");
    assert_refused_at_start::<Hidden>("the field `secret` has no default and was not written");
    assert_refused_at_start::<HiddenOption>(
        "the field `secret` has no default and is never written",
    );
}

#[test]
fn a_conversion_is_refused_at_the_first_value_that_it_changes() {
    records! {
        struct User { #[serde(deserialize_with = "lowercase")] email: String }
        struct Email(#[serde(deserialize_with = "lowercase")] String);
        #[serde(from = "Vec<u8>")]
        struct Sorted(Vec<u8>);
        struct Unread { #[serde(skip_deserializing)] score: u8 }
    }
    impl From<Vec<u8>> for Sorted {
        fn from(mut items: Vec<u8>) -> Self {
            items.sort_unstable();
            Self(items)
        }
    }
    let user = |email: &str| User { email: email.to_owned() };
    assert_refused_at_value(user("a@b"), user("A@b"), "in `User`, the field `email` comes back");
    let email = |email: &str| Some(Box::new(Email(email.to_owned())));
    assert_refused_at_value(email("a@b"), email("A@b"), "in `Option<Box<Email>>`, a value comes");
    assert_refused_at_value(Sorted(vec![1, 2]), Sorted(vec![2, 1]), "in `Sorted`, a value comes");
    assert_refused_at_value(Unread { score: 0 }, Unread { score: 1 }, "the field `score` comes");
}

#[test]
fn a_value_that_cannot_be_read_is_refused_however_rare() {
    records! {
        struct Inner { total: Option<u128> }
        struct Flat { #[serde(flatten)] inner: Inner }
        struct Sparse { #[serde(skip_serializing_if = "is_seven")] number: u8 }
        enum Secret { Open, #[serde(skip_deserializing)] Shut }
    }
    #[allow(clippy::trivially_copy_pass_by_ref)]
    fn is_seven(number: &u8) -> bool {
        *number == 7
    }
    let flat = |total| Flat { inner: Inner { total } };
    assert_refused_at_value(flat(None), flat(Some(1)), "in `Flat`, at `total`, a 128-bit integer");
    assert_refused_at_value(Sparse { number: 1 }, Sparse { number: 7 }, "`number` has no default");
    assert_refused_at_value(Secret::Open, Secret::Shut, "the variant `Shut` was written");
}

#[test]
fn an_untagged_variant_that_an_earlier_one_swallows_is_refused() {
    records! {
        #[serde(untagged)]
        enum Shape { Point { x: u8 }, Line { x: u8, length: u8 } }
        #[serde(untagged)]
        enum Number { Small(u32), Large(u64) }
        struct Count { count: Number }
        #[serde(untagged)]
        enum Id { Name(String), Uuid(uuid::Uuid) }
    }
    let line = Shape::Line { x: 1, length: 2 };
    assert_refused_at_value(Shape::Point { x: 1 }, line, "in `Shape`, the field `length` comes");
    let [small, large] = [Number::Small(1), Number::Large(1)].map(|count| Count { count });
    assert_refused_at_value(small, large, "in `Count`, the field `count` comes back changed");
    assert_refused_at_value(
        Id::Name("a".into()),
        Id::Uuid(uuid::Uuid::max()),
        "as another variant",
    );
}

#[test]
fn keys_have_to_come_back_equal() {
    fn count<K: Key>(key: K) -> Result<(), Error> {
        let mut test =
            Harness::new(|keys: BoxStream<K>| keys.key_by(|key| key).window(EndOfInput).count())?;
        test.push(Timestamp::MIN, key)?;
        test.restart()
    }
    records! {
        #[derive(Eq, Hash)]
        struct Name(#[serde(deserialize_with = "lowercase")] String);
        #[derive(Eq, Hash)]
        struct Tenant { id: u8, #[serde(skip)] region: u8 }
    }
    count(Name("ann".into())).unwrap();
    assert_contains(count(Name("Ann".into())).unwrap_err(), "`windows` cannot read back what it");
    assert_contains(count(Tenant { id: 1, region: 2 }).unwrap_err(), "in `Tenant`, a value comes");
}

#[test]
fn order_nan_and_caches_are_no_changes() {
    fn joined<S: Serializer>(tags: &HashSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&tags.iter().cloned().collect::<Vec<_>>().join(","))
    }
    fn split<'de, D: Deserializer<'de>>(text: D) -> Result<HashSet<String>, D::Error> {
        Ok(String::deserialize(text)?.split(',').map(String::from).collect())
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    struct Busy {
        by_name: HashMap<String, HashSet<u32>>,
        heap: BinaryHeap<u32>,
        #[serde(serialize_with = "joined", deserialize_with = "split")]
        tags: HashSet<String>,
        mean: f64,
        refund: rust_decimal::Decimal,
        #[serde(skip)]
        _cache: Vec<u8>,
        #[serde(default, skip_serializing)]
        _raw: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    }
    let busy = |size| Busy {
        by_name: (0..size).map(|name: u32| (name.to_string(), (0..name).collect())).collect(),
        heap: (0..size).map(|n| n * 7 % 11).collect(),
        tags: (0..=size).map(|tag| format!("tag {tag}")).collect(),
        mean: f64::NAN,
        refund: -rust_decimal::Decimal::new(0, 2),
        _cache: vec![1],
        _raw: "raw".to_owned(),
        note: None,
    };
    store((0..30).map(busy).collect()).unwrap();
    store(vec![std::borrow::Cow::Borrowed("owned after a restore")]).unwrap();
}

#[test]
fn a_list_may_change_its_order_only_if_it_is_a_hash_table() {
    fn as_it_is<S: Serializer>(ranks: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        ranks.serialize(serializer)
    }
    fn ascending<'de, D: Deserializer<'de>>(ranks: D) -> Result<Vec<u8>, D::Error> {
        Vec::deserialize(ranks).map(crate::support::sorted)
    }
    records! {
        struct Listed { items: Vec<u8> }
        #[serde(from = "Listed", into = "Listed")]
        struct Tags(HashSet<u8>);
        struct Post {
            tags: Tags,
            #[serde(serialize_with = "as_it_is", deserialize_with = "ascending")]
            ranks: Vec<u8>,
        }
    }
    impl From<Listed> for Tags {
        fn from(listed: Listed) -> Self {
            Self(listed.items.into_iter().collect())
        }
    }
    impl From<Tags> for Listed {
        fn from(tags: Tags) -> Self {
            Self { items: tags.0.into_iter().collect() }
        }
    }
    let post = |tags, ranks: [u8; 2]| Post { tags: Tags((0..tags).collect()), ranks: ranks.into() };
    store((0..250).map(|number| post(number % 10, [1, 2])).collect()).unwrap();
    assert_contains(store(vec![post(0, [2, 1])]).unwrap_err(), "the field `ranks` comes back");
    assert_contains(store(vec![post(9, [2, 1])]).unwrap_err(), "comes back changed");
}

#[test]
fn a_record_that_is_never_stored_may_be_read_in_any_way() {
    let input =
        folder(&[("in.jsonl", b"{\"userId\":1,\"cents\":2}\n{\"userId\":1,\"cents\":3}\n")]);
    let by_user = |env: &Env| {
        let records = env.source(files(input.path()).json_lines::<Input>()).uid("in");
        records.key_by(|input| &input.user).boxed()
    };
    let checkpoints = tempfile::tempdir().unwrap();
    let sums = output(at(2).checkpoint_dir(checkpoints.path()), |env| {
        let pairs = by_user(env).key_by(|input| &input.user).window(Count::tumbling(2));
        pairs.fold(0, |sum, input| *sum += input.cents).uid("sum").map(|sum| sum.value).boxed()
    });
    assert_eq!(sums.unwrap(), [500]);

    let totals = |env: &Env| {
        let records = by_user(env).key_by(|input| &input.user).window(EndOfInput);
        records.reduce(|total, next| total.cents += next.cents).uid("total").boxed()
    };
    assert_eq!(output(at(2), totals).unwrap(), [Input { user: 1, cents: 500 }]);
    let totals = job(|env| totals(env).discard());
    let refusal = totals.check_against(&totals.plan(&at(2)).unwrap().job_graph, &at(2));
    assert_contains(
        refusal.unwrap_err(),
        "(uid \"total\") failed: the state `windows` cannot read",
    );
}

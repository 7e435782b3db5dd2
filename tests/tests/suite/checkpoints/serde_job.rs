//! The job whose state is in `data/savepoints/1-serde` and `1-notes`. Its types never change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use chainfuse::Record;
use chainfuse::connectors::Collect;
use chainfuse::prelude::*;

records! {
    #[serde(tag = "type")]
    enum Internal { Leave, View { page: String }, Buy { cents: u64, by_shop: BTreeMap<i32, char> } }
    #[serde(tag = "kind", content = "body")]
    enum Adjacent { Unit, Wide(u128), Pair(i8, bool), Struct { share: f32 } }
    #[serde(untagged)]
    enum Untagged { Nothing, Number(i64), Text(String), Point { x: f64, at: Timestamp } }
    struct Flattened { id: u8, #[serde(flatten)] event: Internal, #[serde(flatten)] extra: Extra }
    struct Extra { seen: Option<()>, kind: Kind }
    enum Kind { View, #[serde(alias = "Purchase")] Buy }
    struct Aliased { #[serde(alias = "Coupon", alias = "voucher")] coupon: Option<String>, kind: Kind }
    struct Libraries { id: uuid::Uuid, price: rust_decimal::Decimal, tags: BTreeSet<u8> }
}

/// Each value, with the one that its key had in an earlier run.
type Lines = Collect<(String, Option<String>)>;

#[operator(map)]
fn replace<V: Record + Debug>(
    keyed: (u8, V),
    #[state] last: &mut Value<V>,
) -> (String, Option<String>) {
    let line = (format!("{:?}", keyed.1), last.get().map(|last| format!("{last:?}")));
    last.set(keyed.1);
    line
}

/// Stores each of `values` under a key of its own. A source is read anew in each `run`.
pub fn keep<V: Record + Debug>(env: &Env, run: &str, uid: &str, values: Vec<V>, lines: &Lines) {
    let values = env.source(iter((0..).zip(values))).uid(format!("{run} {uid}"));
    values.key_by(|(key, _)| key).apply(replace()).uid(uid).sink(lines.clone());
}

pub fn describe(env: &Env, run: &str, lines: &Lines) {
    let buy = Internal::Buy { cents: u64::MAX, by_shop: [(-1, 'é'), (7, 'x')].into() };
    let internal = vec![Internal::Leave, Internal::View { page: "home".to_owned() }, buy];
    keep(env, run, "internal", internal.clone(), lines);

    let wide = Adjacent::Wide(u128::MAX);
    let adjacent =
        vec![Adjacent::Unit, wide, Adjacent::Pair(-1, true), Adjacent::Struct { share: 0.1 }];
    keep(env, run, "adjacent", adjacent, lines);

    let point = Untagged::Point { x: -0.0, at: Timestamp::from_millis(1_517_364_000_123) };
    let untagged = vec![Untagged::Nothing, Untagged::Number(-5), Untagged::Text("5".into()), point];
    keep(env, run, "untagged", untagged, lines);

    let flattened =
        |event| Flattened { id: 1, event, extra: Extra { seen: Some(()), kind: Kind::Buy } };
    keep(env, run, "flattened", internal.into_iter().map(flattened).collect(), lines);

    let buy = Aliased { coupon: Some("SAVE10".to_owned()), kind: Kind::Buy };
    keep(env, run, "aliased", vec![buy, Aliased { coupon: None, kind: Kind::View }], lines);

    let (id, price) = (uuid::Uuid::from_u128(0xfeed), rust_decimal::Decimal::new(1050, 2));
    keep(env, run, "libraries", vec![Libraries { id, price, tags: [3, 1].into() }], lines);
}

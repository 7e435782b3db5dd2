//! A job whose state has the values that JSON has no form for, for the tests of `state load`.

use std::collections::BTreeMap;

use chainfuse::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
#[allow(clippy::option_option, reason = "it is one of the oddities")]
enum Tree {
    Leaf,
    Weighed { weight: f32 },
    Fork(Vec<Tree>, Option<Option<u8>>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Event { at: Timestamp, note: Option<String>, none: Option<u8>, share: f64, ratio: f32 },
}

type Oddities = (
    [f64; 4],
    (u128, i128),
    [Option<()>; 2],
    BTreeMap<Option<String>, Tree>,
    BTreeMap<String, std::ffi::CString>,
    (Tagged, uuid::Uuid, rust_decimal::Decimal),
);

#[operator(uid = "oddities")]
fn keep(
    at: Timestamp,
    #[state(ttl = DAY)] odd: &mut Map<(u8, bool), Oddities>,
    #[state] all: &mut SubtaskList<Tree>,
) {
    let tree = Tree::Fork(
        vec![Tree::Leaf, Tree::Weighed { weight: 0.1 }, Tree::Fork(Vec::new(), None)],
        Some(None),
    );
    let event = Tagged::Event { at, note: Some("1".into()), none: None, share: 2.0, ratio: 0.5 };
    all.push(Tree::Fork(vec![tree.clone()], Some(Some(1))));
    odd.insert(
        (1, true),
        (
            [f64::NAN, f64::NEG_INFINITY, -0.0, 1e300],
            (u128::MAX, -5),
            [None, Some(())],
            [(None, tree), (Some("null".to_owned()), Tree::Leaf)].into(),
            [("1".to_owned(), c"bytes".into())].into(),
            (event, uuid::Uuid::max(), rust_decimal::Decimal::new(150, 2)),
        ),
    );
}

#[job]
fn oddities(env: &Env) {
    env.source(iter([Timestamp::from_millis(1)]))
        .uid("source")
        .key_by(|at| at)
        .apply(keep())
        .discard();
}

fn main() -> ExitCode {
    chainfuse::main()
}

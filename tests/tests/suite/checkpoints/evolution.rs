//! A change of a stored type that loses nothing is restored, any other is refused, and `check` says which.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Debug;

use chainfuse::checkpoint::{Checkpoint, Fate};
use chainfuse::connectors::Collect;
use chainfuse::plan::JobGraph;
use chainfuse::prelude::*;
use chainfuse::{Key, Record};
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::{assert_contains, at, job, run, sorted};

/// Stores each record as a value.
#[operator(uid = "held")]
fn values<V: Record + Debug>(new: Option<V>, #[state] held: &mut SubtaskList<V>) -> Option<String> {
    let Some(new) = new else { return held.drain().next().map(|old| format!("{old:?}")) };
    held.push(new);
    None
}

/// Stores each record as a key, and emits those that it knows.
#[operator(uid = "held")]
fn keys<K: Key + Debug>(key: K, #[state] held: &mut Value<()>) -> Option<String> {
    let is_known = held.get().is_some();
    held.set(());
    is_known.then(|| format!("{key:?}"))
}

/// A job, and where its output goes.
type Build = (Job, Collect<String>);

fn holding<V: Record + Debug>(run: &str, value: Option<V>) -> Build {
    let found = collect();
    (job(|env| _ = env.source(iter([value])).uid(run).apply(values()).sink(found.clone())), found)
}

fn keyed<K: Key + Debug>(run: &str, all: Vec<K>) -> Build {
    let found = collect();
    let keyed = job(|env| {
        env.source(iter(all)).uid(run).key_by(|key| key).apply(keys()).sink(found.clone());
    });
    (keyed, found)
}

/// The plan and the savepoint of an earlier build.
struct Stored(JobGraph, TempDir);

fn stored<V: Record + Debug>(value: V) -> Stored {
    Stored::by(holding("old", Some(value)), 1)
}

/// What the plan says, and the output or the reason for the refusal.
#[derive(Debug)]
struct Upgrade(Fate, Result<Vec<String>, String>);

impl Stored {
    fn by((old, _): Build, subtasks: usize) -> Self {
        let (plan, folder) =
            (old.plan(&at(subtasks)).unwrap().job_graph, tempfile::tempdir().unwrap());
        run(old, at(subtasks).savepoint(folder.path())).unwrap();
        Self(serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap(), folder)
    }

    #[track_caller]
    fn read_as<V: Record + Debug>(&self) -> Upgrade {
        self.upgrade(holding::<V>("new", None), 1)
    }

    /// Also asserts that neither check contradicts the restore.
    #[track_caller]
    fn upgrade(&self, (new, found): Build, subtasks: usize) -> Upgrade {
        let (Self(plan, folder), config) = (self, at(subtasks));
        let by_plan = new.check_against(plan, &config).unwrap().remove(0).fate;
        let savepoint = Checkpoint::open(folder.path()).unwrap();
        let by_entries = new.check_from(&savepoint, &config).unwrap().remove(0).fate;
        let restored = run(new, config.restore_from(folder.path()));
        assert!(!matches!(by_entries, Fate::Unknown(_)));
        assert_eq!(by_entries.is_loss(), restored.is_err(), "{by_entries:?}");
        assert!(matches!(by_plan, Fate::Unknown(_)) || by_plan == by_entries, "{by_entries:?}");
        Upgrade(by_plan, restored.map(|_| sorted(found.take())).map_err(|error| error.to_string()))
    }
}

impl Upgrade {
    #[track_caller]
    fn gives(self, expected: &str) -> Fate {
        assert_eq!(self.1.unwrap().join(" "), expected);
        self.0
    }

    #[track_caller]
    fn fails_with(self, reason: &str) -> Fate {
        assert_contains(self.1.unwrap_err(), reason);
        self.0
    }
}

trait Said {
    fn says(self, change: &str);
    fn is_a_loss(&self);
    fn cannot_tell(&self);
}

impl Said for Fate {
    #[track_caller]
    fn says(self, change: &str) {
        assert_eq!(self, Self::Migrated(change.to_owned()));
    }

    #[track_caller]
    fn is_a_loss(&self) {
        assert!(self.is_loss(), "{self:?}");
    }

    #[track_caller]
    fn cannot_tell(&self) {
        assert!(matches!(self, Self::Unknown(why) if why.contains("cannot tell")), "{self:?}");
    }
}

#[test]
fn numbers_may_widen() {
    let unsigned = stored(u32::MAX);
    unsigned.read_as::<u64>().gives("4294967295").says("`value` widens from u32 to u64");
    unsigned.read_as::<i64>().gives("4294967295").says("`value` widens from u32 to i64");
    unsigned.read_as::<i128>().gives("4294967295").says("`value` widens from u32 to i128");
    unsigned.read_as::<f64>().gives("4294967295.0").says("`value` widens from u32 to f64");
    stored(0.5_f32).read_as::<f64>().gives("0.5").says("`value` widens from f32 to f64");

    unsigned.read_as::<f32>().fails_with("`value` was u32 and is now f32").is_a_loss();
    stored(1_u64).read_as::<u32>().fails_with("`value` was u64 and is now u32").is_a_loss();
    stored(1_i64).read_as::<f64>().fails_with("`value` was i64 and is now f64").is_a_loss();
    stored(1_i64).read_as::<u128>().fails_with("`value` was i64 and is now u128").is_a_loss();
    stored(0.5_f64).read_as::<f32>().fails_with("`value` was f64 and is now f32").is_a_loss();
}

#[test]
fn a_value_may_become_optional() {
    let optional = "`value` becomes optional";
    stored(7_u32).read_as::<Option<u32>>().gives("Some(7)").says(optional);
    stored(()).read_as::<Option<()>>().gives("Some(())").says(optional);
    let time = stored(Timestamp::from_millis(0)).read_as::<Option<Timestamp>>();
    time.gives("Some(1970-01-01T00:00:00Z)").says(optional);
    let options = stored(vec![None, Some(7_u32)]);
    options.read_as::<Vec<Option<Option<u32>>>>().gives("[None, Some(Some(7))]").says(optional);
    options.read_as::<Vec<u32>>().fails_with("was Option<u32> and is now u32").is_a_loss();
}

#[test]
fn variants_may_be_added_and_renamed_with_an_alias() {
    records! {
        enum Old { View, Buy(u8) }
        enum More { Refund, View, Buy(u8) }
        enum Renamed { View, #[serde(alias = "Buy")] Purchase(u8) }
        enum Fewer { Buy(u8), #[serde(other)] Other }
        enum Merged { #[serde(alias = "View")] Refund, Buy(u8) }
    }
    let old = stored(Old::Buy(1));
    old.read_as::<More>().gives("Buy(1)").says("the variant `value.Refund` is new");
    old.read_as::<Renamed>().gives("Purchase(1)").says("the variant `value.Buy` is now `Purchase`");
    old.read_as::<Fewer>().fails_with("the variant `value.View` is gone").is_a_loss();
    stored(More::View).read_as::<Merged>().fails_with("`value.Refund` and `View` are now one");
}

#[test]
fn a_field_may_be_renamed_with_an_alias_which_can_go_once_it_is_stored_anew() {
    records! {
        struct Old { coupon: String, cents: u8 }
        struct Aliased { #[serde(alias = "coupon")] voucher: String, cents: u8 }
        struct New { voucher: String, cents: u8 }
    }
    let old = stored(Old { coupon: "A".into(), cents: 1 });
    let renamed = old.read_as::<Aliased>().gives(r#"Aliased { voucher: "A", cents: 1 }"#);
    renamed.says("the field `value.coupon` is now `voucher`");
    old.read_as::<New>().fails_with("the field `value.coupon` is gone").is_a_loss();

    let aliased = stored(Aliased { voucher: "A".into(), cents: 1 });
    assert_eq!(aliased.read_as::<New>().gives(r#"New { voucher: "A", cents: 1 }"#), Fate::Kept);
    aliased.read_as::<Old>().fails_with("the field `value.voucher` is gone").is_a_loss();
}

#[test]
fn inside_flatten_the_entries_decide() {
    records! {
        struct Flat<T> { #[serde(flatten)] inner: T }
        struct Old { coupon: String, cents: u64, share: f32 }
        struct Better { #[serde(alias = "coupon")] voucher: String, cents: Option<u64>, share: f64 }
        struct Renamed { voucher: Option<String>, cents: u64, share: f32 }
        struct Rounded { coupon: String, cents: f64, share: f32 }
    }
    let old = stored(Flat { inner: Old { coupon: "A".into(), cents: u64::MAX, share: 0.5 } });
    let better = r#"Better { voucher: "A", cents: Some(18446744073709551615), share: 0.5 }"#;
    old.read_as::<Flat<Better>>().gives(&format!("Flat {{ inner: {better} }}")).cannot_tell();
    old.read_as::<Better>().gives(better).cannot_tell();
    old.read_as::<Flat<Renamed>>().fails_with("the field `coupon` is gone").cannot_tell();
    old.read_as::<Flat<Rounded>>().fails_with("the field `cents` would be altered").cannot_tell();
}

#[test]
fn a_removed_field_is_refused_whatever_it_holds() {
    records! {
        struct Flat<T> { #[serde(flatten)] inner: T }
        struct Old<T> { retries: T }
        struct Removed {}
        struct Replaced { #[serde(default = "one")] weight: u8 }
        struct Renamed { #[serde(default = "one", alias = "retries")] weight: u8 }
        struct Sparse { #[serde(default, skip_serializing_if = "String::is_empty")] retries: String }
        #[serde(tag = "t")]
        enum Tagged<A, B> { A(A), B(B) }
        #[serde(untagged)]
        enum Untagged { Renamed(Renamed), Other(Removed) }
    }
    fn one() -> u8 {
        1
    }
    fn flat<T: Record + Debug>(retries: T) -> Stored {
        stored(Flat { inner: Old { retries } })
    }
    let gone = "the field `retries` is gone; keep its name as an `alias`";
    flat(1).read_as::<Flat<Replaced>>().fails_with(gone);
    flat(1).read_as::<Flat<Renamed>>().gives("Flat { inner: Renamed { weight: 1 } }");
    flat(1).read_as::<Untagged>().gives("Renamed(Renamed { weight: 1 })");
    for blank in [flat(0), flat(false), flat(String::new())] {
        blank.read_as::<Flat<Removed>>().fails_with(gone);
    }
    flat(None::<u8>).read_as::<Flat<Removed>>().gives("Flat { inner: Removed }");
    flat(String::new())
        .read_as::<Flat<Sparse>>()
        .gives(r#"Flat { inner: Sparse { retries: "" } }"#);

    let both = stored(vec![Tagged::A(Old { retries: 1 }), Tagged::B(Old { retries: 1 })]);
    let renamed = "[A(Renamed { weight: 1 }), B(Renamed { weight: 1 })]";
    both.read_as::<Vec<Tagged<Renamed, Renamed>>>().gives(renamed);
    both.read_as::<Vec<Tagged<Renamed, Replaced>>>().fails_with(gone);
}

#[test]
fn the_keys_of_a_map_inside_flatten_may_be_renamed_variants() {
    records! {
        struct Flat<T> { #[serde(flatten)] inner: T }
        #[derive(Eq, PartialOrd, Ord)] enum Kind { #[serde(alias = "Buy")] Sale }
    }
    let old = stored(Flat { inner: BTreeMap::from([("Buy".to_owned(), 1)]) });
    old.read_as::<Flat<BTreeMap<Kind, i32>>>().gives("Flat { inner: {Sale: 1} }");
}

/// Comparing each element with every other would outlast the deadline of the run.
#[test]
fn large_hash_tables_of_a_changed_struct_are_restored() {
    records! {
        #[derive(Eq, Hash)] struct Old { a: u32, b: u32 }
        #[derive(Eq, Hash)] struct New { b: u64, #[serde(alias = "a")] z: u32, c: Option<u8> }
        struct Tables<T: Eq + std::hash::Hash> { set: HashSet<T>, map: HashMap<T, u8> }
        struct Flat<T> { #[serde(flatten)] inner: T }
    }
    let all = || (0..10_000).map(|a| Old { a, b: 100_000 - a });
    let inner = Tables { set: all().collect(), map: all().map(|key| (key, 1)).collect() };
    let restored = stored(Flat { inner }).read_as::<Flat<Tables<New>>>().1.unwrap();
    assert_eq!(restored[0].matches("New {").count(), 20_000);
    assert_eq!(restored[0].matches("New { b: 99993, z: 7, c: None }").count(), 2);
}

#[test]
fn inside_tagged_enums_the_entries_decide() {
    records! {
        #[serde(tag = "t")]
        enum Old { View { page: String }, Buy { cents: u8 } }
        #[serde(tag = "t")]
        enum New {
            Refund,
            View { #[serde(alias = "page")] url: String },
            #[serde(alias = "Buy")]
            Purchase { cents: i64, #[serde(default)] tip: u8 },
        }
        #[serde(tag = "t")]
        enum Open { View { page: String }, #[serde(alias = "Buy")] Sale { cents: u8 }, #[serde(other)] Other }
        #[serde(tag = "t")]
        enum Swallowing { Buy { cents: u8 }, #[serde(other)] Other }
        #[serde(tag = "t")]
        enum Fewer { View { page: String } }
    }
    let old = stored(vec![Old::View { page: String::new() }, Old::Buy { cents: 1 }]);
    let new = r#"[View { url: "" }, Purchase { cents: 1, tip: 0 }]"#;
    old.read_as::<Vec<New>>().gives(new).cannot_tell();
    old.read_as::<Vec<Open>>().gives(r#"[View { page: "" }, Sale { cents: 1 }]"#).cannot_tell();
    old.read_as::<Vec<Swallowing>>().fails_with("the field `t` would be altered").cannot_tell();
    old.read_as::<Vec<Fewer>>().fails_with("the variant `Buy` was written").cannot_tell();
}

#[test]
fn a_type_that_parses_or_merges_is_judged_by_the_entries() {
    let nil = Uuid::nil().to_string();
    stored(nil.clone()).read_as::<Uuid>().gives(&nil).cannot_tell();
    stored("abc".to_owned()).read_as::<Uuid>().fails_with("an entry cannot be read").cannot_tell();
    assert_eq!(stored(Uuid::nil()).read_as::<Uuid>().gives(&nil), Fate::Kept);
    assert_eq!(stored(Uuid::nil()).read_as::<String>().gives(&format!("{nil:?}")), Fate::Kept);
    let decimal = stored(1.5_f64).read_as::<rust_decimal::Decimal>();
    decimal.fails_with("`value` was f64 and is now Decimal").is_a_loss();
    stored(vec![1_u8, 1]).read_as::<BTreeSet<u8>>().fails_with("would be altered").cannot_tell();
    let map = stored(BTreeMap::from([(1_u8, 2_u8)])).read_as::<BTreeMap<u64, u8>>();
    map.gives("{1: 2}").says("`value` widens from u8 to u64");
}

#[test]
fn a_new_field_behind_one_that_cannot_be_made_up_is_not_taken_to_have_a_default() {
    records! {
        #[serde(try_from = "u8")]
        struct Even(u8);
        struct Old { even: Even }
        struct New { even: Even, more: u8 }
    }
    impl TryFrom<u8> for Even {
        type Error = &'static str;

        fn try_from(number: u8) -> Result<Self, Self::Error> {
            number.is_multiple_of(2).then_some(Self(number)).ok_or("it is odd")
        }
    }
    stored(Old { even: Even(2) })
        .read_as::<New>()
        .fails_with("`more` has no default")
        .cannot_tell();
}

#[test]
fn a_key_may_change_only_if_its_hash_stays() {
    records! {
        #[derive(Eq, Hash)] enum Kind { View, Buy }
        #[derive(Eq, Hash)] enum More { Refund, View, Buy }
        #[derive(Eq, Hash)] enum Renamed { View, #[serde(alias = "Buy")] Sale }
        #[derive(Eq, Hash)] struct Old { id: u32, kind: Kind }
        #[derive(Eq, Hash)] struct New<N, K> { #[serde(alias = "id")] user: N, kind: K }
        #[derive(Eq, Hash)] struct Swapped { kind: Kind, id: u32 }
    }
    let old = Stored::by(keyed("old", (0..40).map(|id| Old { id, kind: Kind::Buy }).collect()), 2);
    let same_users = (0..40_i64).map(|user| New { user, kind: More::Buy }).collect();
    assert_eq!(old.upgrade(keyed("new", same_users), 3).1.unwrap().len(), 40);

    let refuses = |new, reason| old.upgrade(new, 3).fails_with(reason).is_a_loss();
    refuses(keyed::<New<u128, Kind>>("new", vec![]), "hashes otherwise: `key.id` was u32");
    refuses(keyed::<New<Option<u32>, Kind>>("new", vec![]), "and is now Option<u32>");
    refuses(keyed::<New<u32, Renamed>>("new", vec![]), "`key.kind.Buy` is now `Sale`");
    refuses(keyed::<Swapped>("new", vec![]), "the fields of `key` have another order");

    let by_id = Stored::by(keyed("old", (0..40).map(Uuid::from_u128).collect()), 2);
    let by_text = by_id.upgrade(keyed::<String>("new", vec![]), 2);
    by_text.fails_with("a key no longer serializes as it did").cannot_tell();
}

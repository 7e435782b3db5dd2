//! Windows, reduces and joins convert the state of their earlier versions.

use std::sync::mpsc;

use chainfuse::checkpoint::{Checkpoint, Fate};
use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use tempfile::TempDir;

use crate::support::{DEADLINE, assert_contains, at, job, output, sorted};

records! {
    struct Old { shop: u8, euros: u32 }
    #[serde(tag = "type")]
    enum New { Sale { shop: u8, cents: u64 } }
    struct Cents(u64);
}

#[allow(clippy::needless_pass_by_value)]
fn convert(old: Old) -> New {
    New::Sale { shop: old.shop, cents: u64::from(old.euros) * 100 }
}

fn shop(New::Sale { shop, .. }: &New) -> &u8 {
    shop
}

fn cents(New::Sale { cents, .. }: &New) -> u64 {
    *cents
}

fn add(New::Sale { cents: total, .. }: &mut New, New::Sale { cents, .. }: New) {
    *total += cents;
}

const NOON: Timestamp = Timestamp::from_millis(43_200_000);

/// The savepoint of a job that is stopped after two sales of one euro in each of ten shops.
fn stopped(body: impl FnOnce(BoxStream<Old>)) -> TempDir {
    let (folder, (seen, all_seen)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let (_open, rest) = mpsc::channel();
    let sales = (0..20).map(|sale| Old { shop: sale % 10, euros: 1 }).chain(rest).filter(|_| true);
    let old = job(|env| {
        let sales =
            env.source(iter(sales)).uid("old").event_time(|_| NOON, Watermarks::bounded(HOUR));
        body(sales.filter(move |_| seen.send(()).is_ok()).boxed());
    });
    let running = old.start(at(2).savepoint(folder.path())).unwrap();
    (0..20).for_each(|_| all_seen.recv_timeout(DEADLINE).unwrap());
    running.stopper().stop();
    running.wait().unwrap();
    folder
}

/// One sale of five cents in each shop.
fn sales(env: &Env) -> BoxStream<New> {
    let sales = env.source(iter((0..10).map(|shop| New::Sale { shop, cents: 5 }))).uid("new");
    sales.event_time(|_| NOON, Watermarks::bounded(HOUR)).boxed()
}

/// Asserts that each shop gives `expected` after a restore of `old`, however the job is run.
#[track_caller]
fn assert_resumes<T: Record + Ord + Clone + std::fmt::Debug>(
    old: &TempDir,
    expected: &[T],
    body: impl Fn(BoxStream<New>) -> BoxStream<T>,
) {
    let new = job(|env| body(sales(env)).discard());
    let fates = new.check_from(&Checkpoint::open(old.path()).unwrap(), &at(1)).unwrap();
    assert_eq!(fates[0].fate, Fate::Migrated("version 1 becomes 2".to_owned()));
    for config in crate::support::configs() {
        let results = output(config.restore_from(old.path()), |env| body(sales(env))).unwrap();
        assert_eq!(sorted(results), sorted(vec![expected.to_vec(); 10].concat()));
    }
}

#[test]
fn a_rolling_reduce_converts_its_totals() {
    let old = stopped(|sales| {
        sales
            .key_by(|sale| &sale.shop)
            .reduce(|sum, sale| sum.euros += sale.euros)
            .uid("it")
            .discard();
    });
    let new = |sales: BoxStream<New>| sales.key_by(shop).reduce(add).uid("it").state_version(2);
    assert_resumes(&old, &[205], |sales| {
        new(sales).migrate_state(1, convert).map(|sum| cents(&sum)).boxed()
    });

    let from = at(1).restore_from(old.path());
    let error = output(from.clone(), |env| new(sales(env)).boxed()).unwrap_err();
    assert_contains(
        error,
        "it has version 1, and this build has version 2 with no migration from 1",
    );
    let error = output(from.clone(), |env| {
        new(sales(env)).migrate_state(1, |shop: u8| New::Sale { shop, cents: 0 }).boxed()
    });
    assert_contains(error.unwrap_err(), "`value` was { shop: u8, euros: u32 } and is now u8");
    let error = output(from, |env| {
        new(sales(env)).migrate_state(1, |_: Old| -> New { panic!("no way") }).boxed()
    });
    assert_contains(error.unwrap_err(), "(uid \"it\"): an entry cannot be read: no way");
}

#[test]
fn a_combined_window_converts_its_values_once() {
    let sliding = Sliding::event_time(2 * HOUR, HOUR);
    let old = stopped(|sales| {
        sales.key_by(|sale| &sale.shop).window(sliding).count().uid("it").discard();
    });
    let new = |sales: BoxStream<New>| {
        (sales.key_by(shop).window(sliding))
            .aggregate(Cents(0), |sum, sale| sum.0 += cents(&sale), |sum, more| sum.0 += more.0)
            .uid("it")
            .state_version(2)
            .migrate_state(1, |sales: u64| Cents(sales * 100))
            .map(|sum| sum.value.0)
            .boxed()
    };
    assert_resumes(&old, &[205, 205], new);

    let mut test = Harness::new(new).unwrap();
    test.push(NOON, New::Sale { shop: 1, cents: 5 }).unwrap();
    test.restart().unwrap();
    test.finish().unwrap();
    assert_eq!(test.take_output(), [5, 5]);
}

#[test]
fn sessions_convert_each_of_their_records() {
    let sessions = Session::event_time(MINUTE);
    let old = stopped(|sales| {
        sales
            .key_by(|sale| &sale.shop)
            .window(sessions)
            .process(|_, _, all| all)
            .uid("it")
            .discard();
    });
    assert_resumes(&old, &[vec![100, 100, 5]], |sales| {
        let all = sales
            .key_by(shop)
            .window(sessions)
            .process(|_, _, all| [all.iter().map(cents).collect()]);
        all.uid("it").state_version(2).migrate_state(1, convert).boxed()
    });
}

#[test]
fn a_sliding_count_window_converts_its_latest_records() {
    let old = stopped(|sales| {
        sales.key_by(|sale| &sale.shop).window(Count::sliding(3, 1)).count().uid("it").discard();
    });
    assert_resumes(&old, &[205], |sales| {
        let sums = sales
            .key_by(shop)
            .window(Count::sliding(3, 1))
            .fold(0, |sum, sale| *sum += cents(&sale));
        sums.uid("it").state_version(2).migrate_state(1, convert).map(|sum| sum.value).boxed()
    });
}

#[test]
fn a_tumbling_count_window_converts_its_value_and_not_its_own_count() {
    let old = stopped(|sales| {
        let threes = sales.key_by(|sale| &sale.shop).window(Count::tumbling(3));
        threes.fold(0_usize, |sum, _| *sum += 1).uid("it").discard();
    });
    assert_resumes(&old, &[201, 1], |sales| {
        let twice = sales.flat_map(|sale| [sale.clone(), sale]);
        (twice.key_by(shop).window(Count::tumbling(3)).fold(0_usize, |sum, _| *sum += 1))
            .uid("it")
            .state_version(2)
            .migrate_state(1, |sum: usize| sum * 100)
            .map(|sum| sum.value)
            .boxed()
    });
    // Its records, which it does not keep, now have the type of its value.
    assert_resumes(&old, &[205], |sales| {
        let amounts = sales.map(|sale| u64::from(*shop(&sale)));
        let amounts = amounts.key_with(|&shop| u8::try_from(shop).unwrap());
        (amounts.window(Count::tumbling(3)).fold(0_u64, |sum, _| *sum += 5))
            .uid("it")
            .state_version(2)
            .migrate_state(1, |sum: usize| sum as u64 * 100)
            .map(|sum| sum.value)
            .boxed()
    });
}

#[test]
fn a_join_leaves_an_input_alone_that_only_contains_the_converted_type() {
    fn pairs(shops: BoxStream<u8>) -> (BoxStream<u64>, BoxStream<Option<u64>>) {
        let (left, right) = shops.tee();
        (left.map(u64::from).boxed(), right.map(|shop| Some(u64::from(shop))).boxed())
    }
    let old = stopped(|sales| {
        let (left, right) = pairs(sales.map(|sale| sale.shop).boxed());
        let both = left.key_with(|&shop| shop).connect(right.key_with(|shop| shop.unwrap()));
        both.window(EndOfInput).join(|_, _| ()).uid("it").discard();
    });
    assert_resumes(&old, &[(2, 0)], |sales| {
        let (left, right) = pairs(sales.map(|sale| *shop(&sale)).boxed());
        (left.key_with(|&shop| shop).connect(right.key_with(|shop| shop.unwrap())))
            .window(EndOfInput)
            .co_group(|_, left, right| {
                let converted = |shop: &&u64| **shop >= 100;
                let right = right.iter().flatten().filter(converted).count();
                [(left.iter().filter(converted).count(), right)]
            })
            .uid("it")
            .state_version(2)
            .migrate_state(1, |shop: u64| shop + 100)
            .boxed()
    });
}

#[test]
fn joins_convert_the_input_that_has_changed_or_both() {
    fn with_names<T: Record + Clone>(
        sales: BoxStream<T>,
        shop: fn(&T) -> &u8,
    ) -> (impl KeyedStream<Item = T, Key = u8>, BoxStream<(u8, char)>) {
        let (sales, again) = sales.tee();
        (sales.key_by(shop), again.map(move |sale| (*shop(&sale), 'a')).boxed())
    }
    let old = stopped(|sales| {
        let (sales, names) = with_names(sales, |sale| &sale.shop);
        sales
            .connect(names.key_by(|name| &name.0))
            .interval_join(0..=0, |_, _| ())
            .uid("it")
            .discard();
    });
    assert_resumes(&old, &[(100, 'a'), (100, 'a'), (5, 'a'), (5, 'a'), (5, 'a')], |sales| {
        let (sales, names) = with_names(sales, shop);
        let both = sales.connect(names.key_by(|name| &name.0));
        let pairs = both.interval_join(0..=0, |sale, name| (cents(sale), name.1));
        pairs.uid("it").state_version(2).migrate_state(1, convert).boxed()
    });

    let old = stopped(|sales| {
        let (sales, names) = with_names(sales, |sale| &sale.shop);
        let both = sales.connect(names.key_by(|name| &name.0));
        both.window(EndOfInput).join(|_, _| ()).uid("it").discard();
    });
    assert_resumes(&old, &[(205, "AAa".to_owned())], |sales| {
        let (sales, names) = with_names(sales, shop);
        (sales.connect(names.key_by(|name| &name.0)).window(EndOfInput))
            .co_group(|_, sales, names| {
                [(sales.iter().map(cents).sum::<u64>(), names.iter().map(|name| name.1).collect())]
            })
            .uid("it")
            .state_version(2)
            .migrate_state(1, convert)
            .migrate_state(1, |(shop, name): (u8, char)| (shop, name.to_ascii_uppercase()))
            .boxed()
    });
}

#[test]
fn a_migration_that_could_never_apply_is_refused_when_the_job_is_built() {
    fn refusal(body: impl FnOnce(BoxStream<New>) -> BoxStream<New>) -> Error {
        Job::build("test", |env| body(sales(env)).discard()).unwrap_err()
    }
    let total = |sales: BoxStream<New>| sales.key_by(shop).reduce(add);
    assert_contains(
        refusal(|sales| total(sales).migrate_state(1, convert).boxed()),
        "the `migrate_state` of `reduce` is invalid: it takes an earlier version\n\
         help: call `.state_version(2)` before it\n --> ",
    );
    let second = |sales| total(sales).state_version(2).migrate_state(1, convert);
    let error = refusal(|sales| second(sales).migrate_state(1, |old: Old| old.euros).boxed());
    assert_contains(error, "the operator keeps no `u32`");
    let error = refusal(|sales| second(sales).migrate_state(1, convert).boxed());
    assert_contains(error, "version 1 has a migration to");
    let error = refusal(|sales| {
        let sessions = sales.key_by(shop).window(Session::event_time(MINUTE)).reduce(add);
        sessions.state_version(2).migrate_state(1, |old: Option<Old>| old.map(convert)).boxed()
    });
    assert_contains(error, "the operator keeps no `core::option::Option<");
    let error = refusal(|sales| sales.map(|sale| sale).state_version(2).boxed());
    assert_contains(error, "the `state_version` of `map` is invalid: the operator is no window");
}

//! A new build takes over from the savepoint of an old one.

use chainfuse::checkpoint::{Checkpoint, Fate};
use chainfuse::prelude::*;
use chainfuse::{Error, Key, Record};
use tempfile::TempDir;

use crate::support::{assert_contains, at, job, output, run, sorted};

/// Twenty keys. A source with a new uid is read anew.
fn keys(env: &Env, build: &str) -> impl Stream<Item = u32> + use<> {
    env.source(iter(0..20)).uid(build)
}

#[operator]
fn count<K: Key>(_: K, #[state] count: &mut Value<u64>) -> u64 {
    *count.or_default() += 1;
    *count.or_default()
}

fn saved<T: Record>(config: Config, body: impl FnOnce(&Env) -> BoxStream<T>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    output(config.savepoint(folder.path()), body).unwrap();
    folder
}

fn counted_once() -> TempDir {
    saved(at(2), |env| keys(env, "old").key_by(|key| key).apply(count()).uid("counts").boxed())
}

fn count_again(config: Config, uid: &str) -> Result<Vec<u64>, Error> {
    output(config, |env| keys(env, "new").key_by(|key| key).apply(count()).uid(uid).boxed())
}

#[test]
fn state_follows_its_uid_and_name_through_any_other_change() {
    #[operator(uid = "counts")]
    fn renamed(
        _: (char, u32),
        #[state(name = "count")] tally: &mut Value<u64>,
        #[state] added: &mut List<u8>,
    ) -> u64 {
        added.push(0);
        tally.take().unwrap_or(0) + 10
    }
    let old = counted_once();
    for config in crate::support::configs() {
        let counts = output(config.restore_from(old.path()), |env| {
            let pairs = keys(env, "new").rebalance().map(|key| ('x', key));
            pairs.key_by(|pair| &pair.1).apply(renamed()).filter(|_| true).boxed()
        });
        assert_eq!(counts.unwrap(), [11; 20]);
    }
}

#[test]
fn state_without_a_uid_takes_a_flag_and_is_later_claimed_by_uid_hash() {
    let anonymous = |env: &Env| keys(env, "old").key_by(|key| key).apply(count()).boxed();
    let unused = tempfile::tempdir().unwrap();
    let error = output(at(1).checkpoint_dir(unused.path()), anonymous).unwrap_err();
    assert_contains(&error, "`count` keeps state, but has no uid to store it under\n --> tests/");

    let old = saved(at(2).allow_generated_ids(true), anonymous);
    let nothing = job(|env| _ = keys(env, "new").for_each(drop));
    let fates = nothing.check_from(&Checkpoint::open(old.path()).unwrap(), &at(1)).unwrap();
    let counts = output(at(3).restore_from(old.path()), |env| {
        let counts = keys(env, "new").map(|key| key).key_by(|key| key).apply(count());
        counts.uid("counts").uid_hash(fates[0].id.to_string()).boxed()
    });
    assert_eq!(counts.unwrap(), [2; 20]);
}

#[test]
fn unclaimed_state_is_an_error_unless_it_may_be_dropped() {
    let old = counted_once();
    let config = at(2).restore_from(old.path());
    let error = count_again(config.clone(), "tallies").unwrap_err();
    assert_contains(error, "`count` of operator `count` (uid \"counts\"): it is unclaimed");
    assert_eq!(count_again(config.drop_unclaimed_state(true), "tallies").unwrap(), [1; 20]);
}

#[test]
fn another_key_is_refused_even_if_state_may_be_dropped() {
    let old = counted_once();
    let error = output(at(2).restore_from(old.path()).drop_unclaimed_state(true), |env| {
        keys(env, "new")
            .map(|key| key.to_string())
            .key_by(|key| key)
            .apply(count())
            .uid("counts")
            .boxed()
    });
    assert_contains(error.unwrap_err(), "its key was u32 and is now string");
}

#[test]
fn the_maximum_parallelism_is_inherited_and_cannot_change() {
    let old = saved(at(2).max_parallelism(7), |env| {
        keys(env, "old").key_by(|key| key).apply(count()).uid("counts").boxed()
    });
    let from = |config: Config| count_again(config.restore_from(old.path()), "counts");
    assert_eq!(from(at(5)).unwrap(), [2; 20]);
    assert_contains(
        from(at(2).max_parallelism(8)).unwrap_err(),
        "its maximum parallelism was 7 and is now 8",
    );
    assert_contains(
        from(at(8)).unwrap_err(),
        "its maximum parallelism is 7, and its parallelism is now 8\nhelp: keyed state keeps the maximum",
    );
}

#[test]
fn windows_of_another_size_are_refused() {
    let in_windows = |env: &Env, size| {
        keys(env, "any")
            .key_by(|key| key)
            .window(Count::tumbling(size))
            .count()
            .uid("windows")
            .boxed()
    };
    let old = saved(at(1), |env| in_windows(env, 2));
    let error = output(at(1).restore_from(old.path()), |env| in_windows(env, 3)).unwrap_err();
    assert_contains(
        error,
        "stored as windows of 2 records every 2, and is now windows of 3 records",
    );
}

#[test]
fn a_migration_converts_each_earlier_version() {
    #[derive(Serialize, Deserialize)]
    struct Tally(String);

    impl From<u64> for Tally {
        fn from(count: u64) -> Self {
            Self(format!("{count} before"))
        }
    }

    #[operator(uid = "counts")]
    fn tally(
        _: u32,
        #[state(version = 2, from(1 = u64))] count: &mut Value<Tally>,
    ) -> Option<String> {
        count.get().map(|tally| tally.0.clone())
    }

    let old = counted_once();
    let new = |env: &Env, build| keys(env, build).key_by(|key| key).apply(tally()).boxed();
    let check = job(|env| new(env, "new").discard());
    let fates = check.check_from(&Checkpoint::open(old.path()).unwrap(), &at(1)).unwrap();
    assert_eq!(fates[0].fate, Fate::Migrated("version 1 becomes 2".to_owned()));

    let migrated = saved(at(3).restore_from(old.path()), |env| new(env, "new"));
    let config = at(1).restore_from(migrated.path());
    assert_eq!(output(config.clone(), |env| new(env, "newer")).unwrap(), ["1 before"; 20]);
    assert_contains(
        count_again(config, "counts").unwrap_err(),
        "it has version 2, and this build has version 1",
    );
}

#[test]
fn subtask_lists_are_shared_out_and_broadcast_state_is_copied() {
    #[derive(Clone)]
    struct Hoard;

    #[operator(uid = "hoard")]
    impl Hoard {
        #[input]
        fn own(key: u32, #[state] own: &mut SubtaskList<u32>) {
            own.push(key);
        }

        #[input(broadcast)]
        fn shared(key: u32, #[state] shared: &mut Broadcast<u32, ()>) {
            shared.insert(key, ());
        }

        #[finish]
        fn report(
            #[state] own: &mut SubtaskList<u32>,
            #[state] shared: &Broadcast<u32, ()>,
        ) -> (Vec<u32>, usize) {
            (own.iter().collect(), shared.iter().count())
        }
    }

    let hoard = |env: &Env, build: &str, count| {
        let [own, shared] = ["own", "shared"]
            .map(|input| env.source(iter(0..count)).uid(format!("{build} {input}")));
        own.rebalance().connect(shared.broadcast()).apply(Hoard).boxed()
    };
    let old = saved(at(3), |env| hoard(env, "old", 20));
    for subtasks in [1, 2, 5] {
        let reports = output(at(subtasks).restore_from(old.path()), |env| hoard(env, "new", 0));
        let (own, shared): (Vec<_>, Vec<_>) = reports.unwrap().into_iter().unzip();
        assert_eq!((sorted(own.concat()), shared), ((0..20).collect(), vec![20; subtasks]));
    }
}

#[test]
fn processing_timers_and_times_to_live_keep_their_deadlines() -> Result<()> {
    #[derive(Clone)]
    struct Remind;

    #[operator(uid = "remind")]
    impl Remind {
        #[input]
        fn set(
            hours: u32,
            #[state(ttl = 2 * HOUR)] note: &mut Value<u32>,
            timers: &mut ProcessingTimers,
            context: &Context,
        ) {
            note.set(hours);
            timers.set(context.now() + hours * HOUR);
        }

        #[timer(processing_time)]
        fn ring(#[state] note: &mut Value<u32>) -> (Option<u32>,) {
            (note.get().copied(),)
        }
    }

    let mut test = Harness::new(|hours: BoxStream<u32>| hours.key_by(|hours| hours).apply(Remind))?;
    [1, 3].into_iter().try_for_each(|hours| test.push(Timestamp::MIN, hours))?;
    for expected in [vec![(Some(1),)], vec![], vec![(None,)]] {
        test.restart()?;
        test.advance(HOUR)?;
        assert_eq!(test.take_output(), expected);
    }
    Ok(())
}

#[test]
fn restarts_need_checkpoints() {
    let error = run(job(|env| keys(env, "any").discard()), at(1).restarts(1)).unwrap_err();
    assert_contains(error, "`restarts` needs checkpoints to restart from");
}

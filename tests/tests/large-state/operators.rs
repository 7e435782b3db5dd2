//! Every kind of keyed state gives on disk what it gives in memory, through failures and rescaling.

use std::fmt::Debug;
use std::path::Path;

use chainfuse::prelude::*;
use fastrand::Rng;

use super::rounds::Rounds;
use super::{checkpointed, run_files};
use crate::support::{assert_contains, at, job, output, published, run, sorted};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct User {
    name: String,
    realm: Realm,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Realm {
    Guest,
    Member { number: u64 },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Event {
    user: User,
    id: u64,
    time: Timestamp,
    value: u64,
}

/// One event a millisecond, up to 50 ms out of order. Half are of a few hot keys.
fn event(number: u64, seed: u64) -> Event {
    let mut random = Rng::with_seed(seed << 32 | number);
    let keys = if random.bool() { 5 } else { 700 };
    let id = random.u64(..keys);
    let realm = if id.is_multiple_of(3) { Realm::Guest } else { Realm::Member { number: id } };
    let time = Timestamp::from_millis((number + random.u64(..50)).cast_signed());
    Event { user: User { name: format!("user {}", id / 2), realm }, id, time, value: number }
}

/// Holds each event for two seconds, and then clears all that it has left behind.
#[derive(Clone)]
struct Hold;

#[operator(uid = "hold")]
impl Hold {
    #[input]
    fn keep(
        event: Event,
        #[state] held: &mut List<(Timestamp, u64)>,
        #[state] per_digit: &mut Map<u8, u64>,
        timers: &mut EventTimers,
    ) {
        let due = event.time + 2 * SECOND;
        held.push((due, event.value));
        *per_digit.entry((event.value % 10).try_into().unwrap()).or_default() += 1;
        timers.set(due);
    }

    #[timer(event_time)]
    fn release(
        context: &Context,
        #[state] held: &mut List<(Timestamp, u64)>,
        #[state] per_digit: &mut Map<u8, u64>,
        out: &mut impl Emit<u64>,
    ) {
        for (_, value) in held.iter().filter(|(due, _)| *due == context.timestamp()) {
            let digit = (value % 10).try_into().unwrap();
            let left = per_digit.remove(&digit).unwrap() - 1;
            (left > 0).then(|| per_digit.insert(digit, left));
            out.emit(value);
        }
        held.retain(|(due, _)| *due != context.timestamp());
        assert_eq!(held.is_empty(), per_digit.is_empty());
    }
}

/// Sums each key's values until a timer that only the end of the input fires.
#[derive(Clone)]
struct SumUp;

#[operator(uid = "sum-up")]
impl SumUp {
    #[input]
    fn add(event: Event, #[state] sum: &mut Value<u64>, timers: &mut ProcessingTimers) {
        *sum.or_default() += event.value;
        timers.set(Timestamp::from_millis(i64::MAX / 2));
    }

    #[timer(processing_time)]
    fn report(#[state] sum: &mut Value<u64>) -> Option<u64> {
        sum.take()
    }
}

/// Forgets a key at every second event, so that rows come and go.
#[operator(uid = "pairs")]
fn pairs(event: Event, #[state] first: &mut Value<u64>) -> Option<(u64, u64)> {
    let pair = first.take().map(|first| (first, event.value));
    pair.is_none().then(|| first.set(event.value));
    pair
}

fn everything(source: Rounds, seed: u64, out: &Path) -> Job {
    job(|env| _ = results(env, source, seed).sink(file_sink(out).lines()).uid("out"))
}

/// The stored checkpoint of format 2 is of this job, so it cannot change.
fn results(env: &Env, source: Rounds, seed: u64) -> BoxStream<String> {
    fn lines(name: &'static str, results: impl Stream<Item: Debug>) -> BoxStream<String> {
        results.map(move |result| format!("{name} {result:?}")).boxed()
    }
    let numbers = env.source(source).uid("numbers").map(move |number| event(number, seed));
    let mut rest = Some(numbers.event_time(|it| it.time, Watermarks::bounded(SECOND / 10)).boxed());
    let mut events = || {
        let (own, others) = rest.take().unwrap().tee();
        rest = Some(others.boxed());
        own.boxed()
    };
    let mut by_user = || events().key_by(|event| &event.user);
    let mix = |mix: &mut u64, it: Event| *mix = mix.wrapping_mul(31).wrapping_add(it.value);
    let sliding = Sliding::event_time(3 * SECOND, SECOND / 2);
    let joined = by_user()
        .connect(by_user())
        .interval_join(1500..=1510, |a: &Event, b: &Event| (a.value, b.value));
    let mut all = vec![
        lines("hold", by_user().apply(Hold)),
        lines("sum", by_user().apply(SumUp)),
        lines(
            "tumbling",
            by_user().window(Tumbling::event_time(2 * SECOND)).fold(0, mix).uid("tumbling"),
        ),
        lines("panes", by_user().window(sliding).count().uid("panes")),
        lines(
            "sliding",
            by_user().window(Sliding::event_time(2 * SECOND, SECOND)).fold(0, mix).uid("sliding"),
        ),
        lines("sessions", by_user().window(Session::event_time(SECOND)).count().uid("sessions")),
        lines("threes", by_user().window(Count::sliding(3, 2)).fold(0, mix).uid("threes")),
        lines("whole", by_user().window(EndOfInput).fold(0, mix).uid("whole")),
        lines("join", joined.uid("join")),
    ];
    all.push(lines("pairs", events().key_by(|event| &event.id).apply(pairs())));
    let by_id = events().key_by(|event| &event.id);
    all.push(lines("totals", by_id.reduce(|total, next| total.value += next.value).uid("totals")));
    rest.take().unwrap().discard();
    all.into_iter().reduce(|all, more| all.union(more).boxed()).unwrap()
}

#[test]
fn results_depend_neither_on_the_budget_nor_on_failures() {
    for (seed, memory) in [(0, 0), (1, 64 << 10), (3, 1 << 20)] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let [reference, out, saved] =
            ["reference", "out", "saved"].map(|name| folder.path().join(name));
        let source = Rounds::new([3000].into_iter().chain([100; 30]));
        run(everything(source.clone(), seed, &reference), at(1)).unwrap();

        let mut subtasks = 2;
        for round in [4, 9, 15, 22, 28] {
            let config =
                checkpointed(subtasks, &saved).state_memory(memory).chaining(random.bool());
            assert_contains(
                run(everything(source.failing_before(round), seed, &out), config).unwrap_err(),
                "told to fail",
            );
            assert_ne!(run_files(&saved).len(), 0, "seed {seed}: nothing has been evicted");
            subtasks = if random.bool() { subtasks } else { random.usize(1..=3) };
        }
        run(everything(source, seed, &out), checkpointed(subtasks, &saved).state_memory(memory))
            .unwrap();

        let [found, expected] = [out, reference].map(|folder| sorted(published(&folder)));
        let differing = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((differing, found.len()), (None, expected.len()), "seed {seed}");
    }
}

#[test]
fn a_checkpoint_of_format_2_is_restored_whole() {
    let (fixture, source) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/data/savepoints/2"),
        Rounds::new([2300, 30, 30, 30, 700]),
    );
    let all = sorted(output(at(1), |env| results(env, source.clone(), 0)).unwrap());
    for config in [at(2), at(3).state_memory(0)] {
        let rest = sorted(
            output(config.restore_from(fixture), |env| results(env, source.clone(), 0)).unwrap(),
        );
        let mut unmatched = all.iter();
        assert_eq!(rest.iter().find(|line| !unmatched.any(|it| it == *line)), None);
        assert_eq!(rest.len(), 11_768);
    }
}

#[test]
fn keys_that_are_equal_find_each_other_on_disk() -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Level(f64);
    impl Eq for Level {}
    impl std::hash::Hash for Level {
        fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
            (self.0 + 0.0).to_bits().hash(hasher);
        }
    }
    let mut counts = Harness::new(|levels: BoxStream<(Level, u8)>| {
        levels.key_by(|it| &it.0).reduce(|a, b| a.1 += b.1)
    })?;
    counts.set_state_memory(0);
    [0.0, -0.0, 0.0]
        .into_iter()
        .try_for_each(|zero| counts.push(Timestamp::MIN, (Level(zero), 1)))?;
    assert_eq!((counts.take_output()[2].1, counts.state_count()), (3, 1));
    Ok(())
}

#[test]
fn a_key_that_is_too_long_for_the_disk_is_refused_with_the_limit() -> Result<()> {
    let mut last =
        Harness::new(|texts: BoxStream<String>| texts.key_by(|it| it).reduce(|_, _| {}))?;
    last.set_state_memory(0);
    last.push(Timestamp::MIN, "k".repeat(65_000))?;
    let error = last.push(Timestamp::MIN, "k".repeat(70_000)).unwrap_err();
    assert_eq!(error.operator(), Some("reduce"));
    assert_contains(error, "the limits are 65,000 bytes");
    Ok(())
}

//! Windows, joins and timers over one kind of events, and that both modes give the same for them.

use std::fmt::Debug;

use chainfuse::prelude::*;
use fastrand::Rng;

use crate::batch;
use crate::support::{at, output, sorted};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub user: String,
    pub time: Timestamp,
    pub value: u64,
}

/// So many events in the order of time, of which no two have the same. A third are of one user.
pub fn events(seed: u64, count: u64) -> Vec<Event> {
    let (mut random, mut millis) = (Rng::with_seed(seed), 0);
    let event = |value| {
        millis += random.i64(1..9);
        let user = format!("user {}", if random.u8(..3) == 0 { 0 } else { random.u8(..20) });
        Event { user, time: Timestamp::from_millis(millis), value }
    };
    (0..count).map(event).collect()
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Adds each user's values up by the tenth of a second.
#[derive(Clone)]
struct Tenths;

#[operator]
impl Tenths {
    #[input]
    fn add(event: Event, #[state] sums: &mut Map<Timestamp, u64>, timers: &mut EventTimers) {
        let last = Timestamp::from_millis(event.time.as_millis() / 100 * 100 + 99);
        *sums.entry(last).or_default() += event.value;
        timers.set(last);
    }

    #[timer(event_time)]
    fn report(
        last: Timestamp,
        #[key] user: &str,
        #[state] sums: &mut Map<Timestamp, u64>,
    ) -> (String, Timestamp, Option<u64>) {
        (user.to_owned(), last, sums.remove(&last))
    }
}

fn shown(name: &'static str, results: impl Stream<Item: Debug>) -> BoxStream<String> {
    results.map(move |result| format!("{name} {result:?}")).boxed()
}

/// The results of all the operators, each with its name. Those with state get generated ids.
pub fn everything(events: &BoxStream<Event>) -> BoxStream<String> {
    let by_user = || events.clone().key_by(|it| &it.user);
    let half = |parity| {
        events.clone().filter(move |it| it.value % 2 == parity).boxed().key_by(|it| &it.user)
    };
    let values = |user: &String, window, events: Vec<Event>| {
        [(user.clone(), window, events.iter().map(|it| it.value).collect::<Vec<_>>())]
    };
    let sum = |sum: &mut u64, event: Event| *sum += event.value;
    let minutes = by_user().window(Tumbling::event_time(ms(100))).count();
    let all = [
        shown("lists", by_user().window(Tumbling::event_time(ms(70))).process(values)),
        shown(
            "panes",
            by_user()
                .window(Sliding::event_time(ms(120), ms(40)))
                .aggregate(0, sum, |a, b| *a += b),
        ),
        shown(
            "kept",
            by_user().window(Tumbling::event_time(ms(50))).allowed_lateness(SECOND).count(),
        ),
        shown("sessions", by_user().window(Session::event_time(ms(25))).count()),
        shown("counts", by_user().window(Count::tumbling(7)).fold(0, sum)),
        shown("totals", by_user().window(EndOfInput).count()),
        shown("busy users", minutes.window_all(Tumbling::event_time(ms(300))).count()),
        shown("near", half(0).connect(half(1)).interval_join(-20..=30, |a, b| (a.value, b.value))),
        shown(
            "pairs",
            half(0)
                .connect(half(1))
                .window(Tumbling::event_time(ms(60)))
                .join(|a, b| (a.value, b.value)),
        ),
        shown("timers", by_user().apply(Tenths)),
    ];
    all.into_iter().reduce(|all, next| all.union(next).boxed()).unwrap()
}

fn results(config: Config, events: Vec<Event>) -> Vec<String> {
    let source =
        iter(events).event_time(|it| it.time, Watermarks::bounded(ms(0)).after_every_record());
    sorted(output(config, |env| everything(&env.source(source).boxed())).unwrap())
}

#[test]
fn shuffled_input_gives_what_sorted_input_gives_in_streaming_mode() {
    for (case, seed) in (0..12).enumerate() {
        let mut events = events(seed, [3, 400, 3000][case % 3]);
        let (expected, parallelism) = (results(at(1), events.clone()), 1 + case % 4);
        assert!(expected.len() > events.len());
        Rng::with_seed(seed).shuffle(&mut events);
        let config =
            batch(parallelism).chaining(seed % 5 > 0).state_memory([u64::MAX, 0][case / 6]);
        assert!(results(config, events) == expected, "seed {seed}");
    }
}

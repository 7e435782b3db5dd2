//! Jobs for the tests of the pages and of `/metrics`.

use std::thread::sleep;

use chainfuse::metrics::{Counter, Gauge, Histogram};
use chainfuse::prelude::*;

const AWKWARD: &str = "a \"b\" \\n\nü 雪 {c=\"d\"}";

struct Measure(Counter, Gauge, Histogram);

#[operator(uid = "measure")]
impl Measure {
    #[open]
    fn lengths(setup: &Setup) -> Self {
        Self(setup.counter(AWKWARD), setup.gauge(AWKWARD), setup.histogram(AWKWARD, &[2.5]))
    }

    #[input]
    fn line(&self, line: String) -> Result<String> {
        if line == "fail" {
            return Err("<i>as asked</i>".into());
        }
        self.0.inc();
        self.1.set(f64::NEG_INFINITY);
        self.2.observe(f64::from(u16::try_from(line.len())?));
        Ok(line)
    }
}

/// Prints the words of standard input, and fails at the line "fail".
#[job(parallelism = 2)]
fn awkward(env: &Env) {
    env.source(stdin_text())
        .apply(Measure::lengths())
        .name("</script><b>x")
        .map(|line| line)
        .name(AWKWARD)
        .map(|line| line)
        .name(AWKWARD)
        .sink(print());
}

/// Measures the lines of standard input, each of which is a time in seconds, and counts them by the minute.
#[job]
fn branching(env: &Env) {
    let time = |line: &String| Timestamp::from_millis(1000 * line.parse::<i64>().unwrap_or(0));
    env.source(stdin_text().event_time(time, Watermarks::bounded(SECOND)))
        .branch(|copy| copy.apply(Measure::lengths()).name("measure").for_each(drop).name("left"))
        .window_all(Tumbling::event_time(MINUTE))
        .count()
        .uid("minutes")
        .for_each(drop)
        .name("right");
}

/// Fails at its first record, however often it is restarted.
#[job(parallelism = 1)]
fn hopeless(env: &Env) {
    let lines = env.source(ticks()).map(|_| "fail".to_owned());
    lines.apply(Measure::lengths()).sink(print());
}

#[operator(uid = "ticks")]
fn ticks(_: Subtask) -> impl Iterator<Item = i64> {
    0..
}

#[operator(uid = "enrich")]
fn enrich(tick: i64) -> (i64, String) {
    (tick % 100, tick.to_string())
}

#[operator(uid = "count_visits", chain = HEAD)]
fn count_visits(_: (i64, String), #[state] visits: &mut Value<u64>) -> u64 {
    *visits.or_default() += 1;
    *visits.or_default()
}

/// Five operators, of which the last is slow.
#[job(parallelism = 2)]
fn visits(env: &Env) {
    let time = |tick: &i64| Timestamp::from_millis(1_767_225_600_000 + tick);
    env.source(ticks().event_time(time, Watermarks::bounded(SECOND)))
        .apply(enrich())
        .key_by(|(page, _)| page)
        .apply(count_visits())
        .filter(|visits| visits % 2 == 1)
        .name("odd_visits")
        .for_each(|_| sleep(SECOND / 500))
        .name("database");
}

/// Sixty operators, with forks and unions.
#[job(parallelism = 2)]
fn sixty(env: &Env) {
    let region = |name: &str| {
        let source = env.source(iter(0_i64..)).name(format!("orders_{name}")).boxed();
        let step =
            |stream: BoxStream<i64>, step| stream.map(|n| n).name(format!("{step}_{name}")).boxed();
        let clean = ["parse", "validate", "convert_currency"].into_iter().fold(source, step);
        clean.clone().filter(|n| n % 1000 == 0).name("suspicious").for_each(drop).name("audit_log");
        let sums =
            clean.key_with(|n| n % 10).window(Count::tumbling(10)).count().name("count_by_shop");
        let sums = sums.map(|it| it.key).name("flatten").boxed();
        ["attach_the_forecast_of_last_week", "round"].into_iter().fold(sums, step)
    };
    let regions = ["north", "south", "east", "west", "online"].map(region);
    let all = regions.into_iter().reduce(|all, more| all.union(more).boxed()).unwrap();
    let all = all.map(|n| n).name("merge").boxed();
    for report in ["hourly", "daily", "weekly"] {
        let ranked = all.clone().rebalance().map(|n| n).name(format!("rank_{report}"));
        ranked.map(|n| n).name("format").for_each(drop).name(format!("{report}_report"));
    }
}

#[derive(Clone)]
struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        tracing::info!("dropped");
    }
}

/// Logs after a panic, when the span of the operator has closed.
#[job(parallelism = 1)]
fn panicky(env: &Env) {
    let farewell = Farewell;
    let keyed = env.source(iter(0..10)).filter(move |_| size_of_val(&farewell) == 0).key_by(|n| n);
    keyed.reduce(|_, _| {}).for_each(|_| panic!("as asked"));
}

/// Logs in two operators.
#[job(parallelism = 2)]
fn chatty(env: &Env) {
    let first = env.source(iter(0..10)).map(|_| tracing::warn!("has it")).name("first");
    first.for_each(|()| tracing::info!("got it")).name("se\ncond");
}

/// Logs in three tasks that take turns on one thread.
#[job(parallelism = 2)]
fn keyed(env: &Env) {
    let say = |name: &'static str| {
        move |n: u64| {
            if n.is_multiple_of(1000) {
                tracing::info!("{name}");
            }
            n
        }
    };
    let first = env.source(counting(100_000)).map(say("first")).name("first");
    let second = first.key_with(|n| n / 1000).map(say("second")).name("second");
    second.key_with(|n| n / 3000).map(say("third")).name("third").discard();
}

#[operator]
fn counting(_subtask: Subtask, #[param] end: u64) -> impl Iterator<Item = u64> {
    0..end
}

/// Emits more than a chunk, so that what follows it runs while it is in its span.
#[operator]
fn spread(order: i32, out: &mut impl Emit<i32>) {
    let _span = tracing::info_span!("order", order).entered();
    (0..10_000).for_each(|n| out.emit(n));
    tracing::info!("spread it");
}

/// Logs in spans of its own, and on another thread.
#[job(parallelism = 1)]
fn nested(env: &Env) {
    let first = env.source(iter([7])).apply(spread()).filter(|&n| n == 0);
    let sink = first.for_each(|_| {
        tracing::info!("got it");
        tracing::info_span!(parent: None, "outside").in_scope(|| tracing::info!("stepped out"));
        let span = tracing::Span::current();
        std::thread::spawn(move || span.in_scope(|| tracing::info!("helped"))).join().unwrap();
    });
    sink.name("last");
}

fn main() -> ExitCode {
    if std::env::var_os("OWN_LOG").is_some() {
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
        log.without_time().with_target(false).init();
    }
    chainfuse::main()
}

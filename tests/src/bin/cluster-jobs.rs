//! Jobs for the tests on a Flink cluster.

use std::{fs, thread};

use chainfuse::metrics::{Counter, Gauge, Histogram};
use chainfuse::prelude::*;
use chainfuse_tests::topologies::{self, Crossings};

#[derive(clap::Args)]
struct Random {
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    subtasks: usize,
}

/// Writes the output of a random topology into `out`.
#[job]
fn random(env: &Env, Random { seed, subtasks }: Random) {
    let end = |stream: BoxStream<_>| _ = stream.sink(file_sink("out").json_lines());
    topologies::describe(env, (seed, subtasks, true), &Crossings::default(), end);
}

struct Measure(Counter, Gauge, Histogram);

#[operator]
impl Measure {
    #[open]
    fn lengths(setup: &Setup) -> Self {
        tracing::warn!("measuring");
        Self(setup.counter("seen"), setup.gauge("last"), setup.histogram("length", &[1.0]))
    }

    #[input]
    fn line(&self, line: String, out: &mut impl Emit<String>) {
        let length = f64::from(u16::try_from(line.len()).unwrap());
        self.0.inc();
        self.1.set(length);
        self.2.observe(length);
        out.emit(line.clone());
        out.emit(line);
    }
}

/// Prints each line that appears in `in` twice.
#[job(parallelism = 1)]
fn measured(env: &Env) {
    let lines = env.source(files("in").lines().watch(SECOND / 20)).uid("in").name("in");
    let twice = lines.apply(Measure::lengths()).name("measure").cpu_millis(250).memory_mib(300);
    twice.sink(print()).slot_sharing_group("printers");
}

#[derive(Clone)]
struct Remind;

#[operator(uid = "remind")]
impl Remind {
    #[input]
    fn set(_: i64, timers: &mut ProcessingTimers) {
        timers.set(Timestamp::from_millis(1));
    }

    #[timer(processing_time)]
    fn ring(#[key] key: &i64) -> String {
        format!("rang {key}")
    }
}

/// Counts by the second what appears in `in`, beside a source that stays silent.
#[job]
fn idle(env: &Env) {
    let watched = |folder| {
        let watermarks = Watermarks::bounded(Duration::ZERO).idle_after(SECOND / 4);
        let times = files(folder).json_lines::<i64>().watch(SECOND / 20);
        env.source(times.event_time(|&at| Timestamp::from_millis(at), watermarks)).uid(folder)
    };
    let (times, copy) = watched("in").union(watched("silent")).tee();
    let seconds = times.key_by(|_| &()).window(Tumbling::event_time(SECOND)).count().uid("count");
    let seconds = seconds.map(|it| format!("{} by {}", it.value, it.window.end().as_millis()));
    let rings = copy.key_by(|at| at).apply(Remind);
    seconds.union(rings).sink(file_sink("out").lines()).uid("out");
}

/// Writes the end of each window that a line in `in` falls into, ten a second.
#[job]
fn sliding(env: &Env) {
    let lines = env.source(files("in").lines().watch(SECOND / 20)).uid("in");
    let windows = lines.key_by(|line| line).window(Sliding::processing_time(HOUR, SECOND / 10));
    let ends = windows.count().uid("count").map(|it| it.window.end().as_millis());
    ends.sink(file_sink("out").json_lines()).uid("out");
}

/// Writes the running sum of the numbers in `in`.
#[job]
fn summing(env: &Env) {
    let numbers = env.source(files("in").json_lines::<u64>().watch(SECOND / 20)).uid("in");
    let sums = numbers.key_by(|_| &()).reduce(|sum, number| *sum += number).uid("sum");
    sums.sink(file_sink("out").lines()).uid("out");
}

/// The next version of `summing`, which spells the sum out.
#[job]
fn spelling(env: &Env) {
    let numbers = env.source(files("in").json_lines::<u64>().watch(SECOND / 20)).uid("in");
    let terms = numbers.map(|number| format!("+{number}")).key_by(|_| &());
    let sums = terms.reduce(|sum, term| *sum += &term).uid("sum").state_version(2);
    sums.migrate_state(1, |sum: u64| sum.to_string()).sink(file_sink("out").lines()).uid("out");
}

/// Copies a heading, and then the lines that appear in `in`.
#[job(parallelism = 1)]
fn copying(env: &Env) {
    let heading = env.source(iter(["-".to_owned()])).uid("heading");
    let lines = env.source(files("in").lines().watch(SECOND / 20)).uid("in");
    heading.union(lines).sink(file_sink("out").lines()).uid("out");
}

#[derive(clap::Args)]
struct Watch {
    #[arg(long)]
    watch: bool,
}

/// Counts by the second the milliseconds in `in`, which should come in order.
#[job(parallelism = 2)]
fn seconds(env: &Env, Watch { watch }: Watch) {
    let times = files("in").json_lines::<i64>();
    let times = if watch { times.watch(SECOND / 20) } else { times };
    let watermarks = Watermarks::bounded(Duration::ZERO).after_every_record();
    let times =
        env.source(times.event_time(|&at| Timestamp::from_millis(at), watermarks)).uid("in");
    let seconds = times.key_by(|_| &()).window(Tumbling::event_time(SECOND)).count().uid("count");
    let seconds = seconds.map(|it| format!("{} by {}", it.value, it.window.end().as_millis()));
    seconds.sink(file_sink("out").lines()).uid("out");
}

#[derive(clap::Args)]
struct Port {
    #[arg(long)]
    port: u16,
}

/// Copies the lines that a server on this machine sends.
#[job(parallelism = 1)]
fn listening(env: &Env, Port { port }: Port) {
    let lines = env.source(socket_text("127.0.0.1", port)).name("feed").uid("feed");
    lines.sink(file_sink("out").lines()).uid("out");
}

#[derive(Clone)]
struct Judge;

#[operator]
impl Judge {
    #[input]
    fn pass(line: String) -> String {
        line
    }

    /// Takes the next `verdict` away, and fails unless that is `pass`.
    #[finish]
    fn await_verdict() -> Result<()> {
        while fs::rename("verdict", "heard").is_err() {
            thread::sleep(SECOND / 100);
        }
        let verdict = fs::read_to_string("heard")?;
        if verdict == "pass" { Ok(()) } else { Err(verdict.into()) }
    }
}

/// Copies `in`, while a task of another failover region waits for a verdict.
#[job(parallelism = 2)]
fn judged(env: &Env) {
    env.source(files("in").lines()).rebalance().sink(file_sink("out").lines());
    env.source(files("in").lines()).rebalance().apply(Judge).parallelism(1).for_each(drop);
}

#[derive(Clone)]
struct Linger;

#[operator]
impl Linger {
    #[input]
    fn pass(line: String) -> String {
        line
    }

    #[close]
    fn stay() {
        thread::sleep(HOUR);
    }
}

/// Copies `in`, and does not end once it has published that.
#[job(parallelism = 1)]
fn lingering(env: &Env) {
    env.source(files("in").lines()).apply(Linger).sink(file_sink("out").lines());
}

#[derive(Clone)]
struct Jam;

#[operator]
impl Jam {
    #[input]
    fn pass(line: String) -> String {
        line
    }

    #[close]
    fn fail() -> Result<()> {
        Err("the door jams".into())
    }
}

/// Copies the lines that appear in `in`, and fails when it closes.
#[job(parallelism = 1)]
fn jamming(env: &Env) {
    let lines = env.source(files("in").lines().watch(SECOND / 20)).uid("in");
    lines.apply(Jam).sink(file_sink("out").lines()).uid("out");
}

struct Describe(String);

#[operator]
impl Describe {
    #[open]
    fn surroundings(setup: &Setup) -> Result<Self> {
        let read = |name, rest| {
            Ok::<_, chainfuse::BoxError>(fs::read_to_string(format!(
                "{}{rest}",
                setup.user_file(name)?.display()
            ))?)
        };
        let variable = std::env::var("CLUSTER_TEST")?;
        Ok(Self(format!("{} {} {variable}", read("file", "")?, read("folder", "/deep/inner")?)))
    }

    #[input]
    fn add(&self, flag: String) -> String {
        format!("{flag} {}", self.0)
    }
}

#[derive(clap::Args)]
struct Flag {
    #[arg(long, env = "CLUSTER_FLAG")]
    flag: String,
}

/// Writes its flag, its user files and a variable.
#[job]
fn surroundings(env: &Env, Flag { flag }: Flag) {
    env.user_file("file", "grüße.txt");
    env.user_file("folder", "folder");
    env.source(iter([flag])).apply(Describe::surroundings()).sink(file_sink("out").lines());
}

/// Sends records of megabytes between processes.
#[job(parallelism = 2)]
fn bulky(env: &Env) {
    let texts = env.source(iter(0..12_usize)).map(|n| "x".repeat(n << 20));
    texts.rebalance().map(|text| text.len() >> 20).sink(file_sink("out").json_lines());
}

/// Has another plan wherever `CLUSTER_FLAG` is not set.
#[job]
fn fickle(env: &Env) {
    let name = std::env::var("CLUSTER_FLAG").unwrap_or("other".to_owned());
    env.source(iter(0..3)).name(name).sink(print());
}

/// Ends its process without a word.
#[job(parallelism = 1)]
fn aborting(env: &Env) {
    env.source(iter(0..3)).for_each(|_| {
        eprintln!("last words");
        std::process::exit(7);
    });
}

/// Keeps its output in memory.
#[job(parallelism = 1)]
fn collecting(env: &Env) {
    env.source(iter(0..3)).sink(collect());
}

#[derive(clap::Args)]
struct DatabaseUrl {
    url: String,
}

#[derive(Serialize, Deserialize)]
struct Row {
    n: u32,
}

/// Copies the numbers in the folder `in` to the table `rows`.
#[job]
fn tabled(env: &Env, database: DatabaseUrl) {
    let numbers = env.source(files("in").json_lines()).rebalance();
    numbers.map(|n| Row { n }).sink(Postgres::new(database.url).insert("rows"));
}

/// Counts the visits of a key, and keeps a kilobyte that only this key has.
#[operator(uid = "ledger")]
fn visit(key: u64, #[state] entry: &mut Value<(u64, String)>) -> Result<String> {
    let mut random = fastrand::Rng::with_seed(key);
    let own: String = (0..64).flat_map(|_| [format!("{:016x}", random.u64(..))]).collect();
    let (visits, kept) = entry.or_default();
    if *visits > 0 && *kept != own {
        return Err(format!("the state of {key} has changed").into());
    }
    (*visits, *kept) = (*visits + 1, own);
    Ok(format!("{key} {visits}"))
}

/// Visits the keys of each range that appears in `in`, such as `[0,100]`.
#[job]
fn ledger(env: &Env) {
    let ranges = env.source(files("in").json_lines::<(u64, u64)>().watch(SECOND / 20)).uid("in");
    let keys = ranges.flat_map(|(first, end)| first..end);
    keys.key_by(|key| key).apply(visit()).sink(file_sink("out").lines()).uid("out");
}

/// Counts by the second what appears in `in`. Its writers forget the time at a restore, and its window does not.
#[job]
fn forgetful(env: &Env) {
    let times = env.source(files("in").json_lines::<i64>().watch(SECOND / 20)).uid("in");
    let times =
        times.event_time(|&at| Timestamp::from_millis(at), Watermarks::bounded(Duration::ZERO));
    let seconds = times
        .key_by(|_| &())
        .window(Tumbling::event_time(SECOND))
        .count()
        .uid("count")
        .name("count");
    let seconds = seconds.map(|it| format!("{} by {}", it.value, it.window.end().as_millis()));
    seconds.sink(file_sink("out").lines()).uid("out");
}

/// Copies `in`, beside a source that has no uid and stays silent.
#[job(parallelism = 1)]
fn anonymous(env: &Env) {
    env.source(iter(0..0)).map(|n: u8| n + 1).for_each(drop);
    env.source(files("in").lines().watch(SECOND / 20))
        .uid("in")
        .sink(file_sink("out").lines())
        .uid("out");
}

/// Sends a watermark every millisecond or so, and all its records to one reader.
#[job(parallelism = 1)]
fn ticking(env: &Env) {
    let slow = env.source(iter(0..1000)).map(|at: i64| {
        thread::sleep(SECOND / 1000);
        at
    });
    let watermarks = Watermarks::bounded(Duration::ZERO).after_every_record();
    let keyed = slow.event_time(|&at| Timestamp::from_millis(at), watermarks).key_by(|_| &());
    keyed.window(Tumbling::event_time(HOUR)).fold(0, |sum, at| *sum += at).for_each(drop);
}

fn main() -> ExitCode {
    chainfuse::main()
}

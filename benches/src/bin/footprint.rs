//! What a job costs apart from throughput: latency, start-up, idling and memory for each key.

use std::collections::HashMap;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Instant;

use chainfuse::prelude::*;
use cpu_time::ProcessTime;

#[global_allocator]
static ALLOCATOR: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

fn config() -> Config {
    Config::new().parallelism(2)
}

#[operator]
fn count((_, value): (u64, u64), #[state] count: &mut Value<u64>) -> u64 {
    *count.or_default() += 1;
    value
}

fn counted(env: &Env, records: mpsc::Receiver<(u64, u64)>) -> impl Stream<Item = u64> {
    env.source(iter(records)).key_by(|(key, _)| key).apply(count())
}

/// Times each record from when it was due, so that a sender which falls behind hides nothing.
fn latency() -> Result<()> {
    const GAP_MICROS: u64 = 10;
    let ((input, records), delays, began) = (mpsc::channel(), collect(), Instant::now());
    let due = move |n: u64| began + SECOND / 10 + Duration::from_micros(GAP_MICROS * n);
    let job = Job::build("latency", |env| {
        counted(env, records).map(move |n| due(n).elapsed()).sink(delays.clone());
    })?;
    let running = job.start(config())?;
    for n in 0..1_000_000 {
        sleep(due(n).saturating_duration_since(Instant::now()));
        input.send((n % 1000, n))?;
    }
    drop(input);
    running.wait()?;
    let mut delays = delays.take();
    delays.sort_unstable();
    let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
    println!("latency at 100,000 records a second: median {median:.0?}, 99th percentile {p99:.0?}");
    Ok(())
}

fn idling() -> Result<()> {
    let (_input, records) = mpsc::channel();
    let _running = Job::build("idle", |env| counted(env, records).discard())?.start(config())?;
    let began = ProcessTime::now();
    sleep(5 * SECOND);
    println!("idle: {:.3}% of a core", began.elapsed().as_secs_f64() / 5.0 * 100.0);
    Ok(())
}

fn start_up() -> Result<()> {
    let began = Instant::now();
    for _ in 0..100 {
        let records = iter((0..100).map(|n| (n, n)));
        Job::build("small", |env| env.source(records).key_by(|it| &it.0).apply(count()).discard())?
            .run(config())?;
    }
    println!("a small job, from its description to its end: {:.1?}", began.elapsed() / 100);
    Ok(())
}

fn memory() -> Result<()> {
    const KEYS: usize = 3_000_000;
    let pairs = || (0..KEYS as u64).map(|key| (key, 1));
    let peak_of = |name: &str, work: &dyn Fn() -> Result<()>| {
        ALLOCATOR.reset_peak_usage();
        work().map(|()| println!("{name}: {} bytes a key", ALLOCATOR.peak_usage() / KEYS))
    };
    let run = |body: &dyn Fn(&Env)| {
        Ok(Job::build("keys", body)?.run(config().parallelism(1)).map(drop)?)
    };
    peak_of("`HashMap<u64, u64>`", &|| {
        let mut map = HashMap::new();
        pairs().for_each(|(key, value)| _ = map.insert(key, value));
        Ok(())
    })?;
    peak_of("`Value<u64>`", &|| {
        run(&|env| env.source(iter(pairs())).key_by(|it| &it.0).apply(count()).discard())
    })?;
    peak_of("a rolling reduce of pairs", &|| {
        run(&|env| env.source(iter(pairs())).key_by(|it| &it.0).reduce(|a, b| a.1 += b.1).discard())
    })?;
    peak_of("a window's `count`", &|| {
        run(&|env| {
            env.source(iter(pairs())).key_by(|it| &it.0).window(EndOfInput).count().discard();
        })
    })
}

fn main() -> Result<()> {
    [latency, idling, start_up, memory].into_iter().try_for_each(|measure| measure())
}

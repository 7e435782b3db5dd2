//! Jobs off the path of the four workloads, in millions of records a second.
//!
//! Each runs with a tenth of its records too, and `growth` is how much longer all of them take.

use std::sync::Arc;
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::{Checksum, keyed, nexmark, sliding, wide};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn seconds(parallelism: usize, describe: impl Fn(&Env)) -> Result<f64> {
    let mut times = [0.0; 3];
    for time in &mut times {
        let began = Instant::now();
        Job::build("scenario", &describe)?.run(Config::new().parallelism(parallelism))?;
        *time = began.elapsed().as_secs_f64();
    }
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

fn report(name: &str, records: u32, describe: impl Fn(&Env, u64, &Checksum)) -> Result<()> {
    let time = |parallelism, records: u32| {
        seconds(parallelism, |env| describe(env, records.into(), &Checksum::default()))
    };
    let [one, two, eight] = [time(1, records)?, time(2, records)?, time(8, records)?];
    let growth = two / time(2, records / 10)?;
    let [one, two, eight] = [one, two, eight].map(|seconds| f64::from(records) / seconds / 1e6);
    println!("| {name} | {one:.1} | {two:.1} | {eight:.1} | {growth:.1} |");
    Ok(())
}

fn main() -> Result<()> {
    println!("| job | parallelism 1 | 2 | 8 | growth |");
    report("`keyed`", 30_000_000, keyed::describe)?;
    report("`keyed`, 10 million keys", 50_000_000, |env, records, checksum| {
        keyed::describe_with(env, records, 10_000_000, |_, key| key, checksum);
    })?;
    report("`keyed`, one key with half the records", 30_000_000, |env, records, checksum| {
        keyed::describe_with(env, records, 100_000, |value, key| key * (value & 1), checksum);
    })?;
    report("200-byte records with strings, keyed", 5_000_000, wide::describe)?;
    report("`sliding`", 50_000_000, sliding::describe)?;
    report("`sliding`, 60 s every 100 ms", 50_000_000, |env, records, checksum| {
        sliding::describe_with(env, records, (MINUTE, SECOND / 10), SECOND / 5, checksum);
    })?;

    let events: Arc<[_]> = nexmark::generate(10_000).take(1_000_000).collect();
    macro_rules! queries {
        ($($query:ident)*) => {$(
            report(concat!("Nexmark ", stringify!($query)), 1_000_000, |env, records, _| {
                let source = nexmark::replay(env, &events, records.try_into().unwrap_or(usize::MAX));
                nexmark::$query(source).for_each(|result| _ = std::hint::black_box(result));
            })?;
        )*};
    }
    queries!(q0 q1 q2 q3 q4 q5 q6 q7 q8 q11);
    Ok(())
}

//! Measures a checkpoint of a rolling sum, and its restore, for a growing number of keys.

use std::time::Instant;

use chainfuse::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn sums(keys: u64) -> Result<Job> {
    Ok(Job::build("sums", |env| {
        env.source(iter((0..keys).map(|key| (key, key))))
            .key_by(|(key, _)| key)
            .reduce(|total, next| total.1 += next.1)
            .uid("sums")
            .for_each(drop);
    })?)
}

fn main() -> Result<()> {
    for keys in [1_000_000, 10_000_000] {
        let folder = tempfile::tempdir()?;
        let config = Config::new().parallelism(2);
        let running = sums(keys)?.start(config.clone().checkpoint_dir(folder.path()))?;
        let monitor = running.monitor();
        running.wait()?;
        let cost = monitor.metrics().checkpoints.recent.pop().ok_or("no checkpoint was taken")?;

        let began = Instant::now();
        sums(0)?.run(config.restore_from(folder.path()))?;
        println!(
            "{keys} keys: {} bytes, pause {:.0?}, published after {:.0?}, restored in {:.0?}",
            cost.bytes,
            Duration::from_secs_f64(cost.pause_seconds),
            Duration::from_secs_f64(cost.duration_seconds),
            began.elapsed()
        );
    }
    Ok(())
}

//! Measures the checkpoints of ten million keys with 100 bytes each: the first, which is whole, later ones for which
//! 10,000 keys have changed, and a restore.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::Instant;

use chainfuse::metrics::CompletedCheckpoint;
use chainfuse::prelude::*;
use chainfuse_benches::race::median;
use chainfuse_benches::splitmix;

const KEYS: u64 = 10_000_000;
const CHANGES: u64 = 10_000;
const ROUNDS: u64 = 15;

fn notes(source: &str, keys: impl Iterator<Item = u64> + Send + 'static) -> Result<Job> {
    Ok(Job::build("notes", |env| {
        let notes = env
            .source(iter(keys))
            .uid(source)
            .map(|key| (splitmix(key), 1_u64, format!("{key:090}")));
        notes.key_by(|note| &note.0).reduce(|note, _| note.1 += 1).uid("notes").for_each(drop);
    })?)
}

#[allow(clippy::cast_precision_loss)]
fn report(name: &str, checkpoints: &[CompletedCheckpoint]) {
    let figures: [fn(&CompletedCheckpoint) -> f64; 3] = [
        |it| it.written_bytes as f64 / 1e6,
        |it| it.pause_seconds * 1e3,
        |it| it.duration_seconds * 1e3,
    ];
    let [written, pause, took] = figures.map(|figure| {
        let all = checkpoints.iter().map(figure);
        format!(
            "{:.1} (at most {:.1})",
            median(all.clone()).unwrap_or(0.0),
            all.fold(0.0, f64::max)
        )
    });
    println!("{name}: writes {written} MB, pauses {pause} ms, is published after {took} ms");
}

fn main() -> Result<()> {
    let memory =
        std::env::args().nth(1).map_or(Ok(8 << 10), |mebibytes| mebibytes.parse::<u64>())?;
    let (folder, (send, rounds)) = (tempfile::tempdir()?, mpsc::channel());
    let config =
        Config::new().parallelism(2).state_memory(memory << 20).checkpoint_dir(folder.path());
    let running = notes("all", 0..KEYS)?.start(config.clone().checkpoint_interval(HOUR))?;
    let monitor = running.monitor();
    running.wait()?;
    report("all keys", &monitor.metrics().checkpoints.recent);

    let began = Instant::now();
    let running = notes("changes", rounds.into_iter().flatten())?
        .start(config.checkpoint_interval(SECOND / 2))?;
    let monitor = running.monitor();
    for round in 0..=ROUNDS {
        while running.progress().checkpoints <= round && !running.ends_within(Duration::ZERO) {
            sleep(SECOND / 100);
        }
        if round == 0 {
            println!("a restore and a first checkpoint take {:.1?}", began.elapsed());
        }
        send.send(round * CHANGES..(round + 1) * CHANGES)?;
    }
    report("10,000 keys", &monitor.metrics().checkpoints.recent[1..]);
    Ok(())
}

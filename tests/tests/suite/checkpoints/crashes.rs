//! Real `kill -9`s. `KILLS=200 cargo test --workspace crashes` makes that many for each job.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;

use super::{RUNNING_TOTALS, SHOP, Sandbox};
use crate::inputs::{Changes, SCALE, stock_shop};
use crate::support::{files_in, finish, is_hidden, published, sorted};

const FOLDERS: &str = "--input in --output out";

/// Runs the job to its end again and again, killing it at random, and has `check` judge each output.
fn survive_kills(sandbox: &Sandbox, options: &[&str], check: impl Fn(Vec<String>)) {
    let wanted = env::var("KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (mut random, mut kills) = (Rng::with_seed(6), 0);
    let command = |random: &mut Rng| {
        format!(
            "run {FOLDERS} --checkpoint-dir saved --checkpoint-interval 20ms --parallelism {} {} {}",
            random.usize(1..=4),
            if random.bool() { "--no-chaining" } else { "" },
            random.choice(options).unwrap(),
        )
    };
    // Lives are sized by an undisturbed run, so that any machine gets through the input in several.
    let began = Instant::now();
    sandbox.succeed(&command(&mut random));
    let typical_life = began.elapsed() / 5;
    while kills < wanted {
        check(published(&sandbox.path("out")));
        for folder in ["out", "saved"] {
            fs::remove_dir_all(sandbox.path(folder)).unwrap();
        }
        for life in 0.. {
            let mut child = sandbox.start(&command(&mut random));
            thread::sleep((typical_life + Duration::from_millis(life)).mul_f64(2.0 * random.f64()));
            child.kill().unwrap();
            let ended = finish(child, b"");
            if ended.status.is_some() {
                assert_eq!(ended.status, Some(0), "{}", ended.stderr);
                break;
            }
            kills += 1;
        }
        assert!(!files_in(&sandbox.path("out")).iter().any(|file| is_hidden(file)));
    }
    check(published(&sandbox.path("out")));
}

#[test]
fn running_totals_has_every_record_exactly_once() {
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    let changes = Changes::write(&sandbox, 75_000 * SCALE);
    survive_kills(&sandbox, &[""], |lines| changes.assert_totalled_once(&lines));
}

#[test]
fn windows_joins_and_timers_give_what_they_give_without_a_crash() {
    let sandbox = Sandbox::new(SHOP);
    let expected = stock_shop(&sandbox, 4000 * SCALE);
    survive_kills(&sandbox, &["", "--roll-at-bytes 50000"], |lines| {
        assert!(sorted(lines) == expected, "the output differs");
    });
}

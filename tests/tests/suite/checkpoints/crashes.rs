//! Real `kill -9`s. `KILLS=200 cargo test --workspace crashes` makes that many for each job.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use serde_json::Value;

use super::{RUNNING_TOTALS, SHOP, Sandbox};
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

/// More input for a faster build.
const SCALE: u64 = if cfg!(debug_assertions) { 1 } else { 12 };

#[test]
fn running_totals_has_every_record_exactly_once() {
    let (sandbox, mut random) = (Sandbox::new(RUNNING_TOTALS), Rng::with_seed(1));
    let mut expected = BTreeMap::<String, Vec<i64>>::new();
    for file in 0..3 {
        let mut text = String::new();
        for _ in 0..25_000 * SCALE {
            let (key, value) = (format!("k{}", random.u16(..2000)), random.i64(1..1000));
            writeln!(text, r#"{{"key":"{key}","value":{value}}}"#).unwrap();
            expected.entry(key).or_default().push(value);
        }
        sandbox.write(&format!("in/{file}.jsonl"), text);
    }
    for values in expected.values_mut() {
        values.sort_unstable();
    }

    survive_kills(&sandbox, &[""], |lines| {
        let mut totals = BTreeMap::<String, Vec<i64>>::new();
        for line in lines {
            let line: Value = serde_json::from_str(&line).unwrap();
            let of_key = totals.entry(line["key"].as_str().unwrap().into()).or_insert(vec![0]);
            of_key.push(line["total"].as_i64().unwrap());
        }
        // Values are positive, so the steps between a key's totals are its values in some order.
        let steps =
            |totals| sorted(sorted(totals).windows(2).map(|two: &[i64]| two[1] - two[0]).collect());
        assert!(totals.into_iter().map(|(key, totals)| (key, steps(totals))).eq(expected.clone()));
    });
}

#[test]
fn windows_joins_and_timers_give_what_they_give_without_a_crash() {
    let (sandbox, mut random) = (Sandbox::new(SHOP), Rng::with_seed(2));
    let (mut orders, mut payments) = (String::new(), Vec::new());
    for id in 0..4000 * SCALE {
        let (customer, at, cents) = (random.u8(..30), 10 * id, random.u64(1..10_000));
        writeln!(orders, r#"{{"id":{id},"customer":"c{customer}","at":{at},"cents":{cents}}}"#)
            .unwrap();
        payments.push((at + random.u64(..700), id));
    }
    let payments = sorted(payments).into_iter().map(|(at, id)| format!("{id},{at}\n"));
    sandbox.write("in/orders.jsonl", orders);
    sandbox.write("in/payments.csv", payments.fold("order,at\n".to_owned(), |all, row| all + &row));

    sandbox.succeed("run --input in --output calm --parallelism 1");
    let expected = sorted(published(&sandbox.path("calm")));
    assert!(expected.iter().filter(|line| line.starts_with("takings")).count() > 1000);
    survive_kills(&sandbox, &["", "--roll-at-bytes 50000"], |lines| {
        assert!(sorted(lines) == expected, "the output differs");
    });
}

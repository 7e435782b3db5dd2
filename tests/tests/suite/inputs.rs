//! Random input for the programs `running_totals` and `shop`, and what they must make of it.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use serde::Deserialize;

use crate::support::{Sandbox, published, sorted};

/// More input for a faster build.
pub const SCALE: u64 = if cfg!(debug_assertions) { 1 } else { 12 };

/// The values of each key, in ascending order.
pub struct Changes(BTreeMap<String, Vec<i64>>);

impl Changes {
    /// Writes about `count` into three files in the folder `in`.
    pub fn write(sandbox: &Sandbox, count: u64) -> Self {
        let (mut random, mut changes) = (Rng::with_seed(1), BTreeMap::<String, Vec<i64>>::new());
        for file in 0..3 {
            let mut text = String::new();
            for _ in 0..count / 3 {
                let (key, value) = (format!("k{}", random.u16(..2000)), random.i64(1..1000));
                writeln!(text, r#"{{"key":"{key}","value":{value}}}"#).unwrap();
                changes.entry(key).or_default().push(value);
            }
            sandbox.write(&format!("in/{file}.jsonl"), text);
        }
        Self(changes.into_iter().map(|(key, values)| (key, sorted(values))).collect())
    }

    pub fn assert_totalled_once(&self, lines: &[String]) {
        #[derive(Deserialize)]
        struct Line<'a> {
            key: &'a str,
            total: i64,
        }
        let mut totals = BTreeMap::<&str, Vec<i64>>::new();
        for line in lines {
            let Line { key, total } = serde_json::from_str(line).unwrap();
            totals.entry(key).or_insert_with(|| vec![0]).push(total);
        }
        // Values are positive, so the steps between a key's totals are its values in some order.
        let steps =
            |totals| sorted(sorted(totals).windows(2).map(|two: &[i64]| two[1] - two[0]).collect());
        let found = totals.into_iter().map(|(key, totals)| (key.to_owned(), steps(totals)));
        assert!(found.eq(self.0.clone()), "changes are lost or repeated");
    }
}

/// Writes so many orders and their payments into `in`, and returns the sorted output of a calm run.
pub fn stock_shop(sandbox: &Sandbox, count: u64) -> Vec<String> {
    let (mut random, mut orders, mut payments) = (Rng::with_seed(2), String::new(), Vec::new());
    for id in 0..count {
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
    expected
}

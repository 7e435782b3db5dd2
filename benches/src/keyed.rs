//! A rolling sum over 100,000 keys.

use chainfuse::prelude::*;

use crate::{Checksum, key_and_value, share};

#[derive(Serialize, Deserialize)]
struct Payment {
    key: u64,
    value: u64,
}

#[operator]
fn payments<F: Fn(u64) -> Payment + Clone + Send + 'static>(
    subtask: Subtask,
    #[param] records: u64,
    #[param] make: F,
) -> impl Iterator<Item = Payment> {
    share(subtask, records).map(make)
}

#[operator(uid = "sum")]
fn rolling_sum(payment: Payment, #[state] sum: &mut Value<u64>) -> (Payment, u64) {
    let sum = sum.or_default();
    *sum += payment.value;
    (payment, *sum)
}

/// Describes the workload.
pub fn describe(env: &Env, records: u64, checksum: &Checksum) {
    describe_with(env, records, 100_000, |_, key| key, checksum);
}

/// The same over another number of keys, which `skew` may replace in view of the value.
pub fn describe_with(
    env: &Env,
    records: u64,
    keys: u64,
    skew: impl Fn(u64, u64) -> u64 + Clone + Send + 'static,
    checksum: &Checksum,
) {
    let make = move |index| {
        let (key, value) = key_and_value(index, keys);
        Payment { key: skew(value, key), value }
    };
    env.source(payments(records, make)).key_by(|payment| &payment.key).apply(rolling_sum()).sink(
        checksum.of(|(Payment { key, value }, sum): (_, u64)| {
            value.wrapping_mul(2 * (key + sum) - value)
        }),
    );
}

//! A rolling sum over 100,000 keys.

use chainfuse::prelude::*;

use crate::{Checksum, key_and_value, share};

#[derive(Serialize, Deserialize)]
struct Payment {
    key: u64,
    value: u64,
}

#[operator]
fn payments(subtask: Subtask, #[param] records: u64) -> impl Iterator<Item = Payment> {
    share(subtask, records).map(|index| {
        let (key, value) = key_and_value(index, 100_000);
        Payment { key, value }
    })
}

#[operator(uid = "sum")]
fn rolling_sum(payment: Payment, #[state] sum: &mut Value<u64>) -> (Payment, u64) {
    let sum = sum.or_default();
    *sum += payment.value;
    (payment, *sum)
}

/// Describes the workload.
pub fn describe(env: &Env, records: u64, checksum: &Checksum) {
    env.source(payments(records)).key_by(|payment| &payment.key).apply(rolling_sum()).sink(
        checksum.of(|(Payment { key, value }, sum): (_, u64)| {
            value.wrapping_mul(2 * (key + sum) - value)
        }),
    );
}

//! Records of some 200 bytes, most of them in strings, over 100,000 string keys.

use chainfuse::prelude::*;

use crate::{Checksum, key_and_value, share};

#[derive(Serialize, Deserialize)]
struct Visit {
    user: String,
    page: String,
    browser: String,
    millis: u64,
}

#[operator]
fn visits(subtask: Subtask, #[param] records: u64) -> impl Iterator<Item = Visit> {
    share(subtask, records).map(|index| {
        let (user, millis) = key_and_value(index, 100_000);
        Visit { user: user.to_string(), page: "p".repeat(50), browser: "b".repeat(65), millis }
    })
}

#[operator]
fn time_spent(mut visit: Visit, #[state] total: &mut Value<u64>) -> Visit {
    *total.or_default() += visit.millis;
    visit.millis = *total.or_default();
    visit
}

/// Describes the job.
pub fn describe(env: &Env, records: u64, checksum: &Checksum) {
    env.source(visits(records))
        .key_by(|visit| &visit.user)
        .apply(time_spent())
        .sink(checksum.of(|visit: Visit| (visit.page.len() + visit.browser.len()) as u64));
}

use chainfuse::prelude::*;

#[derive(Clone)]
struct Totals;

#[operator]
impl Totals {
    #[input]
    fn add(n: u64, #[state] total: &mut Value<u64>, timers: &mut EventTimers) {
        *total.or_default() += n;
        timers.set(Timestamp::MAX);
    }

    #[timer(event_time)]
    fn report(#[state] totals: &mut Value<u64>) -> u64 { //~ `totals` looks like a misspelling of `total`
        totals.take().unwrap_or(0)
    }
}

fn main() {}

use chainfuse::prelude::*;

#[derive(Clone)]
struct Account;

#[operator]
impl Account {
    #[input]
    fn deposit(cents: u64, #[state] open_balance: &mut Value<u64>) {
        *open_balance.or_default() += cents;
    }

    #[input]
    fn inquire(_: (), #[state] open_balnace: &mut Value<u64>) -> Option<u64> { //~ a misspelling of `open_balance`
        open_balnace.get().copied()
    }
}

fn main() {}

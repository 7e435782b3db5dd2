//! States in different methods whose names are close, and which are meant to be two.

#![deny(warnings)]

use chainfuse::prelude::*;

macro_rules! pairs {
    ($($operator:ident: $one:ident $other:ident;)*) => {$(
        #[derive(Clone)]
        pub struct $operator;

        #[operator]
        impl $operator {
            #[input]
            fn one(n: u64, #[state] $one: &mut Value<u64>) {
                *$one.or_default() += n;
            }

            #[input]
            fn other(n: u64, #[state] $other: &mut Value<u64>) {
                *$other.or_default() += n;
            }
        }
    )*};
}

pairs! {
    Extremes: min max;
    Sides: left right;
    Numbered: sum1 sum2;
    Letters: a b;
    Suffixed: count_a count_b;
}

#[derive(Clone)]
pub struct Deliberate;

#[operator]
impl Deliberate {
    #[input]
    fn first(
        n: u64,
        #[state] total: &mut Value<u64>,
        #[state] order: &mut Value<u64>,
        #[state] sum: &mut Value<u64>,
    ) {
        for state in [total, order, sum] {
            *state.or_default() += n;
        }
    }

    #[input]
    fn named(n: u64, #[state(name = "totals")] totals: &mut Value<u64>) {
        *totals.or_default() += n;
    }

    #[input]
    fn of_another_type(n: u64, #[state] orders: &mut List<u64>) {
        orders.push(n);
    }

    #[input]
    fn side_by_side(_: u64, #[state] sum: &mut Value<u64>, #[state] sums: &mut Value<u64>) {
        *sums.or_default() += *sum.or_default();
    }
}

fn main() {}

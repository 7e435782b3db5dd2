//! The Nexmark queries, each against a computation in plain Rust.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use chainfuse::Record;
use chainfuse::prelude::*;
use chainfuse_benches::nexmark::{
    Sale, auction, bid, generate, is_local, person, q0, q1, q2, q3, q4, q5, q6, q7, q8, q11,
    replay, sale,
};
use nexmark::event::Event;

/// A hundred seconds of events.
static EVENTS: LazyLock<Arc<[Event]>> = LazyLock::new(|| generate(200).take(20_000).collect());

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

fn all<T>(kind: fn(Event) -> Option<T>) -> impl Iterator<Item = T> {
    EVENTS.iter().cloned().filter_map(kind)
}

fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    pairs.into_iter().fold(BTreeMap::new(), |mut groups, (key, value)| {
        groups.entry(key).or_insert_with(Vec::new).push(value);
        groups
    })
}

#[track_caller]
fn check<S: Stream<Item: Record + Ord + Debug>>(
    expected: impl IntoIterator<Item = S::Item>,
    query: fn(BoxStream<Event>) -> S,
) {
    let expected = sorted(expected.into_iter().collect());
    assert!(expected.len() > 1);
    for (parallelism, chaining) in [(1, true), (3, true), (2, false)] {
        let results = collect();
        let job = Job::build("nexmark", |env| {
            query(replay(env, &EVENTS, EVENTS.len())).sink(results.clone());
        });
        job.unwrap().run(Config::new().parallelism(parallelism).chaining(chaining)).unwrap();
        assert_eq!(sorted(results.take()), expected);
    }
}

#[test]
fn q0_q1_q2_pass_convert_and_select_bids() {
    check(all(bid).map(|b| (b.auction, b.bidder, b.price)), q0);
    check(all(bid).map(|b| (b.auction, b.price * 908 / 1000)), q1);
    check(all(bid).filter(|b| b.auction % 123 == 0).map(|b| (b.auction, b.price)), q2);
}

#[test]
fn q3_local_items() {
    let names: BTreeMap<_, _> = all(person).filter(is_local).map(|p| (p.id, p.name)).collect();
    let auctions = all(auction).filter(|a| a.category == 10);
    check(auctions.filter_map(|a| Some((names.get(&a.seller)?.clone(), a.id))), q3);
}

fn plain_sales() -> impl Iterator<Item = Sale> {
    let bids = grouped(all(bid).map(|b| (b.auction, (b.date_time, b.price))));
    all(auction).filter_map(move |a| sale(&a, bids.get(&a.id)?.iter().copied()))
}

#[test]
fn q4_average_price_of_each_category() {
    let prices = grouped(plain_sales().map(|sale| (sale.0, sale.4))).into_iter();
    check(prices.map(|(category, all)| (category, all.iter().sum::<usize>() / all.len())), q4);
}

#[test]
fn q5_hot_items() {
    let counts = grouped(all(bid).flat_map(|b| {
        (1..=5).map(move |n| ((b.date_time / 2000 * 2000 + n * 2000, b.auction), ()))
    }));
    let by_end = grouped(
        counts.into_iter().map(|((end, auction), bids)| (end, (bids.len() as u64, auction))),
    );
    let hottest = by_end.into_iter().flat_map(|(end, counts)| {
        let most = counts.iter().max().unwrap().0;
        counts
            .into_iter()
            .filter(move |count| count.0 == most)
            .map(move |(count, auction)| (end, auction, count))
    });
    check(hottest, q5);
}

#[test]
fn q6_average_of_each_sellers_last_ten_prices() {
    let averages = grouped(plain_sales().map(|sale| (sale.1, (sale.2, sale.3, sale.4))))
        .into_iter()
        .flat_map(|(seller, sales)| {
            let prices: Vec<_> = sorted(sales).into_iter().map(|sale| sale.2).collect();
            (1..=prices.len()).map(move |end| {
                (seller, prices[end.saturating_sub(10)..end].iter().sum::<usize>() / end.min(10))
            })
        });
    check(averages, q6);
}

#[test]
fn q7_highest_bids() {
    let highest = grouped(all(bid).map(|b| (b.date_time / 10_000, (b.price, b.auction))))
        .into_values()
        .flat_map(|bids| {
            let most = bids.iter().max().unwrap().0;
            bids.into_iter().filter(move |bid| bid.0 == most)
        });
    check(highest, q7);
}

#[test]
fn q8_new_users_who_sell() {
    let sellers = grouped(all(auction).map(|a| ((a.seller, a.date_time / 10_000), ())));
    let new = all(person).filter(|p| sellers.contains_key(&(p.id, p.date_time / 10_000)));
    check(new.map(|p| (p.id, p.name, p.date_time / 10_000 * 10_000)), q8);
}

#[test]
fn q11_user_sessions() {
    let bids = sorted(all(bid).map(|b| (b.bidder, b.date_time)).collect());
    let sessions = bids.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 10_000);
    let session = |bids: &[(usize, u64)]| {
        (bids[0].0, bids.len() as u64, bids[0].1, bids[bids.len() - 1].1 + 10_000)
    };
    check(sessions.map(session), q11);
}

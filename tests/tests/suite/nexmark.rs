//! The Nexmark queries q0 to q8 and q11, each against a computation in plain Rust.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use chainfuse::Record;
use chainfuse::prelude::*;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, Person};

use crate::support::{at, output, sorted};

/// A hundred seconds of events.
static EVENTS: LazyLock<Vec<Event>> = LazyLock::new(|| {
    let config = NexmarkConfig {
        base_time: 1_517_400_000_000,
        first_rate: 200,
        next_rate: 200,
        ..NexmarkConfig::default()
    };
    EventGenerator::new(config).take(20_000).collect()
});

fn time(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis.cast_signed())
}

fn millis(time: Timestamp) -> u64 {
    time.as_millis().cast_unsigned()
}

#[operator]
fn events(subtask: Subtask) -> impl Iterator<Item = Event> {
    EVENTS.iter().skip(subtask.index()).step_by(subtask.count()).cloned()
}

fn bid(event: Event) -> Option<Bid> {
    if let Event::Bid(bid) = event { Some(bid) } else { None }
}

fn auction(event: Event) -> Option<Auction> {
    if let Event::Auction(auction) = event { Some(auction) } else { None }
}

fn person(event: Event) -> Option<Person> {
    if let Event::Person(person) = event { Some(person) } else { None }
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
fn check<T: Record + Ord + Debug>(
    expected: impl IntoIterator<Item = T>,
    query: impl Fn(BoxStream<Event>) -> BoxStream<T>,
) {
    let expected = sorted(expected.into_iter().collect());
    assert!(expected.len() > 1);
    for config in [at(1), at(3), at(2).chaining(false)] {
        let source = events()
            .event_time(|event| time(event.timestamp()), Watermarks::bounded(Duration::ZERO));
        assert_eq!(
            sorted(output(config, |env| query(env.source(source).boxed())).unwrap()),
            expected
        );
    }
}

#[test]
fn q0_q1_q2_pass_convert_and_select_bids() {
    check(all(bid).map(|b| (b.auction, b.bidder, b.price)), |events| {
        events.filter_map(bid).map(|b| (b.auction, b.bidder, b.price)).boxed()
    });
    check(all(bid).map(|b| (b.auction, b.price * 908 / 1000)), |events| {
        events.filter_map(bid).map(|b| (b.auction, b.price * 908 / 1000)).boxed()
    });
    check(all(bid).filter(|b| b.auction % 123 == 0).map(|b| (b.auction, b.price)), |events| {
        events
            .filter_map(bid)
            .filter(|b| b.auction % 123 == 0)
            .map(|b| (b.auction, b.price))
            .boxed()
    });
}

#[derive(Clone)]
struct Sellers;

#[operator]
impl Sellers {
    #[input]
    fn person(
        new: Person,
        #[state] name: &mut Value<String>,
        #[state] waiting: &mut List<usize>,
        out: &mut impl Emit<(String, usize)>,
    ) {
        waiting.drain().for_each(|auction| out.emit((new.name.clone(), auction)));
        name.set(new.name);
    }

    #[input]
    fn auction(
        new: Auction,
        #[state] name: &mut Value<String>,
        #[state] waiting: &mut List<usize>,
    ) -> Option<(String, usize)> {
        if name.get().is_none() {
            waiting.push(new.id);
        }
        Some((name.get()?.clone(), new.id))
    }
}

#[test]
fn q3_local_items() {
    let is_local = |p: &Person| ["or", "id", "ca"].contains(&&*p.state.to_lowercase());
    let names: BTreeMap<_, _> = all(person).filter(is_local).map(|p| (p.id, p.name)).collect();
    check(
        all(auction)
            .filter(|a| a.category == 10)
            .filter_map(|a| Some((names.get(&a.seller)?.clone(), a.id))),
        |events| {
            let auctions = events
                .clone()
                .filter_map(auction)
                .filter(|a| a.category == 10)
                .key_by(|a| &a.seller);
            events
                .filter_map(person)
                .filter(is_local)
                .key_by(|p| &p.id)
                .connect(auctions)
                .apply(Sellers)
                .boxed()
        },
    );
}

/// A category, a seller, when the auction closed, its id and its price.
type Sale = (usize, usize, u64, usize, usize);

fn sale(auction: &Auction, bids: impl Iterator<Item = (u64, usize)>) -> Option<Sale> {
    let price = bids
        .filter(|(at, _)| (auction.date_time..=auction.expires).contains(at))
        .map(|(_, price)| price)
        .max()?;
    Some((auction.category, auction.seller, auction.expires, auction.id, price))
}

#[derive(Clone)]
struct Hammer;

#[operator]
impl Hammer {
    #[input]
    fn auction(new: Auction, #[state] auction: &mut Value<Auction>, timers: &mut EventTimers) {
        timers.set(time(new.expires));
        auction.set(new);
    }

    #[input]
    fn bid(new: Bid, #[state(ttl = HOUR)] bids: &mut List<(u64, usize)>) {
        bids.push((new.date_time, new.price));
    }

    #[timer(event_time)]
    fn close(
        #[state] auction: &mut Value<Auction>,
        #[state] bids: &mut List<(u64, usize)>,
    ) -> Option<Sale> {
        sale(&auction.take()?, bids.drain())
    }
}

fn sales(events: BoxStream<Event>) -> impl Stream<Item = Sale> {
    let bids = events.clone().filter_map(bid).key_by(|b| &b.auction);
    events.filter_map(auction).key_by(|a| &a.id).connect(bids).apply(Hammer)
}

fn plain_sales() -> impl Iterator<Item = Sale> {
    let bids = grouped(all(bid).map(|b| (b.auction, (b.date_time, b.price))));
    all(auction).filter_map(move |a| sale(&a, bids.get(&a.id)?.iter().copied()))
}

#[test]
fn q4_average_price_of_each_category() {
    let prices = grouped(plain_sales().map(|sale| (sale.0, sale.4)));
    check(
        prices
            .into_iter()
            .map(|(category, prices)| (category, prices.iter().sum::<usize>() / prices.len())),
        |events| {
            let totals = sales(events)
                .key_by(|sale| &sale.0)
                .window(EndOfInput)
                .fold((0, 0), |total, sale| *total = (total.0 + sale.4, total.1 + 1));
            totals.map(|total| (total.key, total.value.0 / total.value.1)).boxed()
        },
    );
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
    check(hottest, |events| {
        (events
            .filter_map(bid)
            .key_by(|b| &b.auction)
            .window(Sliding::event_time(10 * SECOND, 2 * SECOND))
            .count())
        .window_all(Tumbling::event_time(2 * SECOND))
        .max_set_by_key(|c| c.value)
        .map(|c| (millis(c.window.end()), c.key, c.value))
        .boxed()
    });
}

#[derive(Clone)]
struct LastTen;

#[operator]
impl LastTen {
    #[input]
    fn sale(sale: Sale, #[state] waiting: &mut List<Sale>, timers: &mut EventTimers) {
        timers.set(time(sale.2));
        waiting.push(sale);
    }

    /// Sales come from many subtasks, so they are put in order by their timers.
    #[timer(event_time)]
    fn in_order(
        now: Timestamp,
        #[state] waiting: &mut List<Sale>,
        #[state] prices: &mut List<usize>,
        out: &mut impl Emit<(usize, usize)>,
    ) {
        for sale in sorted(
            waiting
                .iter()
                .filter(|sale| time(sale.2) == now)
                .map(|sale| (sale.3, sale.1, sale.4))
                .collect(),
        ) {
            prices.push(sale.2);
            if prices.len() > 10 {
                prices.pop_front();
            }
            out.emit((sale.1, prices.iter().sum::<usize>() / prices.len()));
        }
        waiting.retain(|sale| time(sale.2) > now);
    }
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
    check(averages, |events| sales(events).key_by(|sale| &sale.1).apply(LastTen).boxed());
}

#[test]
fn q7_highest_bids() {
    let highest = grouped(all(bid).map(|b| (b.date_time / 10_000, (b.price, b.auction))))
        .into_values()
        .flat_map(|bids| {
            let most = bids.iter().max().unwrap().0;
            bids.into_iter().filter(move |bid| bid.0 == most)
        });
    check(highest, |events| {
        events
            .filter_map(bid)
            .window_all(Tumbling::event_time(10 * SECOND))
            .max_set_by_key(|b| b.price)
            .map(|b| (b.price, b.auction))
            .boxed()
    });
}

#[test]
fn q8_new_users_who_sell() {
    let sellers = grouped(all(auction).map(|a| ((a.seller, a.date_time / 10_000), ())));
    let new = all(person).filter(|p| sellers.contains_key(&(p.id, p.date_time / 10_000)));
    check(new.map(|p| (p.id, p.name, p.date_time / 10_000 * 10_000)), |events| {
        let auctions = events.clone().filter_map(auction).key_by(|a| &a.seller);
        (events
            .filter_map(person)
            .key_by(|p| &p.id)
            .connect(auctions)
            .window(Tumbling::event_time(10 * SECOND)))
        .co_group(|w, people, sold| {
            sold.first().and(people.first()).map(|p| (p.id, p.name.clone(), millis(w.start())))
        })
        .boxed()
    });
}

#[test]
fn q11_user_sessions() {
    let bids = sorted(all(bid).map(|b| (b.bidder, b.date_time)).collect());
    let sessions = bids.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 10_000);
    check(
        sessions
            .map(|bids| (bids[0].0, bids.len() as u64, bids[0].1, bids[bids.len() - 1].1 + 10_000)),
        |events| {
            (events
                .filter_map(bid)
                .key_by(|b| &b.bidder)
                .window(Session::event_time(10 * SECOND))
                .count())
            .map(|c| (c.key, c.value, millis(c.window.start()), millis(c.window.end())))
            .boxed()
        },
    );
}

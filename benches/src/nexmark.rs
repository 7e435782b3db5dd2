//! The Nexmark queries q0 to q8 and q11.

use std::sync::Arc;

use chainfuse::prelude::*;
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, Person};

/// Events at `rate` for each second of their own time.
pub fn generate(rate: usize) -> impl Iterator<Item = Event> {
    EventGenerator::new(NexmarkConfig {
        base_time: 1_517_400_000_000,
        first_rate: rate,
        next_rate: rate,
        ..NexmarkConfig::default()
    })
}

#[operator]
fn copies(
    subtask: Subtask,
    #[param] all: Arc<[Event]>,
    #[param] count: usize,
) -> impl Iterator<Item = Event> {
    (subtask.index()..count).step_by(subtask.count()).map(move |index| all[index].clone())
}

/// The first `count` of `events`, in event time.
pub fn replay(env: &Env, events: &Arc<[Event]>, count: usize) -> BoxStream<Event> {
    let (source, in_order) =
        (copies(Arc::clone(events), count), Watermarks::bounded(Duration::ZERO));
    env.source(source.event_time(|event| time(event.timestamp()), in_order)).boxed()
}

fn time(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis.cast_signed())
}

fn millis(time: Timestamp) -> u64 {
    time.as_millis().cast_unsigned()
}

/// The event, if it is a bid.
pub fn bid(event: Event) -> Option<Bid> {
    if let Event::Bid(bid) = event { Some(bid) } else { None }
}

/// The event, if it is an auction.
pub fn auction(event: Event) -> Option<Auction> {
    if let Event::Auction(auction) = event { Some(auction) } else { None }
}

/// The event, if it is a person.
pub fn person(event: Event) -> Option<Person> {
    if let Event::Person(person) = event { Some(person) } else { None }
}

/// The auction, the bidder and the price of each bid.
pub fn q0(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize, usize)> {
    events.filter_map(bid).map(|b| (b.auction, b.bidder, b.price))
}

/// Prices in another currency.
pub fn q1(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize)> {
    events.filter_map(bid).map(|b| (b.auction, b.price * 908 / 1000))
}

/// The bids of some auctions.
pub fn q2(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize)> {
    events.filter_map(bid).filter(|b| b.auction % 123 == 0).map(|b| (b.auction, b.price))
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

/// Whether q3 asks for the auctions of `person`.
pub fn is_local(person: &Person) -> bool {
    ["or", "id", "ca"].iter().any(|state| person.state.eq_ignore_ascii_case(state))
}

/// Who sells what in one category and three states.
pub fn q3(events: BoxStream<Event>) -> impl Stream<Item = (String, usize)> {
    let auctions = events.clone().filter_map(auction).filter(|a| a.category == 10);
    let people = events.filter_map(person).filter(is_local);
    people.key_by(|p| &p.id).connect(auctions.key_by(|a| &a.seller)).apply(Sellers)
}

/// A category, a seller, when the auction closed, its id and its price.
pub type Sale = (usize, usize, u64, usize, usize);

/// How `auction` ends, given the time and the price of each bid.
pub fn sale(auction: &Auction, bids: impl Iterator<Item = (u64, usize)>) -> Option<Sale> {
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

/// The average price in each category.
pub fn q4(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize)> {
    sales(events)
        .key_by(|sale| &sale.0)
        .window(EndOfInput)
        .fold((0, 0), |total, sale| *total = (total.0 + sale.4, total.1 + 1))
        .map(|total| (total.key, total.value.0 / total.value.1))
}

/// The auctions with the most bids in ten seconds: the window's end, the auction and its bids.
pub fn q5(events: BoxStream<Event>) -> impl Stream<Item = (u64, usize, u64)> {
    (events.filter_map(bid).key_by(|b| &b.auction))
        .window(Sliding::event_time(10 * SECOND, 2 * SECOND))
        .count()
        .window_all(Tumbling::event_time(2 * SECOND))
        .max_set_by_key(|c| c.value)
        .map(|c| (millis(c.window.end()), c.key, c.value))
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
        let mut due: Vec<_> = waiting.iter().filter(|sale| time(sale.2) == now).collect();
        due.sort_unstable_by_key(|sale| sale.3);
        for (_, seller, _, _, price) in due {
            prices.push(price);
            if prices.len() > 10 {
                prices.pop_front();
            }
            out.emit((seller, prices.iter().sum::<usize>() / prices.len()));
        }
        waiting.retain(|sale| time(sale.2) > now);
    }
}

/// The average of each seller's last ten prices.
pub fn q6(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize)> {
    sales(events).key_by(|sale| &sale.1).apply(LastTen)
}

/// The highest bids of each ten seconds, with their auctions.
pub fn q7(events: BoxStream<Event>) -> impl Stream<Item = (usize, usize)> {
    (events.filter_map(bid).window_all(Tumbling::event_time(10 * SECOND)))
        .max_set_by_key(|b| b.price)
        .map(|b| (b.price, b.auction))
}

/// Who has joined and opened an auction within the same ten seconds, and when those started.
pub fn q8(events: BoxStream<Event>) -> impl Stream<Item = (usize, String, u64)> {
    let auctions = events.clone().filter_map(auction).key_by(|a| &a.seller);
    (events.filter_map(person).key_by(|p| &p.id).connect(auctions))
        .window(Tumbling::event_time(10 * SECOND))
        .co_group(|w, people, sold| {
            sold.first().and(people.first()).map(|p| (p.id, p.name.clone(), millis(w.start())))
        })
}

/// Each bidder's sessions: their bids, start and end.
pub fn q11(events: BoxStream<Event>) -> impl Stream<Item = (usize, u64, u64, u64)> {
    (events.filter_map(bid).key_by(|b| &b.bidder))
        .window(Session::event_time(10 * SECOND))
        .count()
        .map(|c| (c.key, c.value, millis(c.window.start()), millis(c.window.end())))
}

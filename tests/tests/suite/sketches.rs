//! Whole jobs of the kinds that people write, with their results.

use std::fs;
use std::sync::mpsc;

use chainfuse::prelude::*;

use crate::support::{DEADLINE, assert_contains, assert_yields, at, job, run, sorted};

const NOON: Timestamp = Timestamp::from_millis(1_517_400_000_000);

#[test]
fn the_best_tipped_driver_of_each_hour() {
    #[derive(Serialize, Deserialize)]
    struct Fare {
        driver: u32,
        paid_at: Timestamp,
        tip_cents: u64,
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows = [
        (1, "12:10", 300),
        (2, "12:20", 200),
        (2, "12:30", 200),
        (1, "13:05", 50),
        (3, "13:06", 50),
        (1, "12:59", 900),
        (4, "13:07", 0),
    ];
    let rows = rows.map(|(driver, time, tip)| format!("{driver},2018-01-31T{time}:00Z,{tip}\n"));
    fs::write(&file, format!("driver,paid_at,tip_cents\n{}", rows.concat())).unwrap();

    let (best, late_tips) = (collect(), collect());
    let job = job(|env| {
        let fares =
            files(file.path()).csv::<Fare>().event_time(|f| f.paid_at, Watermarks::bounded(MINUTE));
        let (hourly, late) = (env.source(fares).uid("fares"))
            .filter(|f| f.tip_cents > 0)
            .key_by(|f| &f.driver)
            .window(Tumbling::event_time(HOUR))
            .fold(0, |cents, f| *cents += f.tip_cents)
            .uid("tips")
            .split_late();
        hourly
            .window_all(Tumbling::event_time(HOUR))
            .max_set_by_key(|t| t.value)
            .uid("best")
            .sink(best.clone());
        late.map(|f| f.tip_cents).sink(late_tips.clone());
    });
    run(job, at(1)).unwrap();
    let best: Vec<_> =
        best.take().into_iter().map(|t| (t.window.start(), t.key, t.value)).collect();
    assert_eq!(sorted(best), [(NOON, 2, 400), (NOON + HOUR, 1, 50), (NOON + HOUR, 3, 50)]);
    assert_eq!(late_tips.take(), [900]);
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Ride {
    id: u32,
    is_start: bool,
    at: Timestamp,
}

/// A ride's id, and cents.
type Fare = (u32, u64);

#[derive(Clone)]
struct PairUp;

#[operator(uid = "pair-up")]
impl PairUp {
    #[input]
    fn ride(
        new: Ride,
        #[state] ride: &mut Value<Ride>,
        #[state] fare: &mut Value<Fare>,
    ) -> Option<(u32, u64)> {
        let Some(fare) = fare.take() else {
            ride.set(new);
            return None;
        };
        Some((new.id, fare.1))
    }

    #[input]
    fn fare(
        new: Fare,
        #[state] ride: &mut Value<Ride>,
        #[state] fare: &mut Value<Fare>,
    ) -> Option<(u32, u64)> {
        let Some(ride) = ride.take() else {
            fare.set(new);
            return None;
        };
        Some((ride.id, new.1))
    }
}

fn trips(
    rides: impl Stream<Item = Ride>,
    fares: impl Stream<Item = Fare>,
) -> impl Stream<Item = (u32, u64)> {
    rides.filter(|r| r.is_start).key_by(|r| &r.id).connect(fares.key_by(|f| &f.0)).apply(PairUp)
}

#[test]
fn rides_meet_their_fares() {
    assert_yields((100..500).flat_map(|id| [(id, u64::from(id) + 7); 2]), |env| {
        let [yellow, green] = ["yellow", "green"].map(|colour| {
            let rides = env.source(iter((0..1000).map(|n| Ride {
                id: n / 2,
                is_start: n % 2 == 0,
                at: NOON,
            })));
            let fares = env.source(iter((100..600).rev().map(|id| (id, u64::from(id) + 7))));
            env.scope(colour, || trips(rides, fares))
        });
        yellow.union(green).boxed()
    });
}

#[derive(Clone)]
struct LongRides {
    limit: Duration,
}

#[operator(uid = "long-rides")]
impl LongRides {
    #[input]
    fn ride(
        &self,
        ride: Ride,
        #[state(ttl = DAY)] half: &mut Value<Ride>,
        timers: &mut EventTimers,
    ) -> Option<u32> {
        let Some(other) = half.take() else {
            if ride.is_start {
                timers.set(ride.at + self.limit);
            }
            half.set(ride);
            return None;
        };
        let (start, end) = if ride.is_start { (ride, other) } else { (other, ride) };
        timers.cancel(start.at + self.limit);
        (end.at > start.at + self.limit).then_some(start.id)
    }

    #[timer(event_time)]
    fn overdue(_due: Timestamp, #[key] id: &u32, #[state] half: &mut Value<Ride>) -> Option<u32> {
        half.take().map(|_| *id)
    }
}

#[test]
fn only_long_rides_alert() -> Result<()> {
    let mut h = Harness::new(|rides: BoxStream<Ride>| {
        rides.key_by(|r| &r.id).apply(LongRides { limit: 2 * HOUR })
    })?;
    for (id, is_start, at) in [
        (7, true, NOON),
        (8, true, NOON),
        (8, false, NOON + HOUR),
        (9, false, NOON + 3 * HOUR),
        (9, true, NOON),
    ] {
        h.push(at, Ride { id, is_start, at })?;
    }
    h.restart()?;
    assert_eq!((h.take_output(), h.timer_count()), (vec![9], 1));
    h.watermark(NOON + 2 * HOUR)?;
    assert_eq!((h.take_output(), h.timer_count(), h.state_count()), (vec![7], 0, 0));
    Ok(())
}

/// An account, and cents.
type Payment = (u32, u64);

#[derive(Clone)]
struct Screen;

#[operator(uid = "screen")]
impl Screen {
    #[input]
    fn payment(
        p: Payment,
        #[state] rules: &Broadcast<u8, u64>,
        #[state(ttl = HOUR)] hits: &mut Map<u8, u32>,
        out: &mut impl Emit<(u32, u8)>,
    ) {
        for (&rule, _) in rules.iter().filter(|(_, least)| p.1 >= **least) {
            let hits = hits.entry(rule).or_default();
            *hits += 1;
            if *hits == 3 {
                out.emit((p.0, rule));
            }
        }
    }

    #[input(broadcast)]
    fn edit(
        (id, least): (u8, Option<u64>),
        #[state] rules: &mut Broadcast<u8, u64>,
        #[side] applied: &mut impl Emit<()>,
    ) {
        match least {
            Some(least) => rules.insert(id, least),
            None => rules.remove(&id),
        }
        applied.emit(());
    }
}

#[test]
fn rules_reach_every_subtask() {
    let ((pay, payments), (acknowledge, applied), alerts) =
        (mpsc::channel(), mpsc::channel(), collect());
    let job = job(|env| {
        let edits = env.source(iter([(1, Some(100)), (2, Some(0)), (2, None)]));
        let payments = env.source(iter(payments)).key_by(|p: &Payment| &p.0);
        let (found, applied) =
            payments.connect(edits.ignore_time().broadcast()).apply(Screen).split_sides();
        found.sink(alerts.clone());
        applied.for_each(move |()| acknowledge.send(()).unwrap());
    });
    let running = job.start(at(3)).unwrap();
    (0..9).for_each(|_| applied.recv_timeout(DEADLINE).unwrap());
    (0..80).for_each(|n| pay.send((n % 20, u64::from(n % 20) * 10)).unwrap());
    drop(pay);
    running.wait().unwrap();
    assert_eq!(sorted(alerts.take()), (10..20).map(|account| (account, 1)).collect::<Vec<_>>());

    let unshared = Job::build("test", |env| {
        env.source(iter([(1, 1)]))
            .key_by(|p| &p.0)
            .connect(env.source(iter([(1, None)])))
            .apply(Screen)
            .discard();
    });
    assert_contains(
        unshared.unwrap_err(),
        "input 1 of `Screen` is `#[input(broadcast)]`, but its stream is not broadcast",
    );
}

/// Alerts on a large payment within a minute of a tiny one.
#[derive(Clone)]
struct CardFraud;

#[operator(uid = "fraud")]
impl CardFraud {
    #[input]
    fn payment(
        (card, cents, _): (u32, u64, u32),
        #[state] probe: &mut Value<Timestamp>,
        timers: &mut EventTimers,
        context: &Context,
    ) -> Option<u32> {
        let probed = probe.take().inspect(|&until| timers.cancel(until));
        if cents < 100 {
            probe.set(context.timestamp() + MINUTE);
            timers.set(context.timestamp() + MINUTE);
        }
        (probed.is_some() && cents > 50_000).then_some(card)
    }

    #[timer(event_time)]
    fn forget(#[state] probe: &mut Value<Timestamp>) {
        probe.clear();
    }
}

#[test]
fn card_fraud_is_a_tiny_payment_and_soon_a_large_one() {
    let payments = [
        (1, 5, 0),
        (2, 5, 1),
        (3, 5, 2),
        (3, 900, 3),
        (1, 60_000, 30),
        (3, 60_000, 31),
        (4, 900, 70),
        (2, 60_000, 90),
    ];
    assert_yields([1], |env| {
        let timed =
            iter(payments).event_time(|p| NOON + p.2 * SECOND, Watermarks::bounded(Duration::ZERO));
        env.source(timed).key_by(|p| &p.0).apply(CardFraud).boxed()
    });
}

//! A job with every kind of state, whose output depends on neither timing nor parallelism.
//!
//! The savepoints under `data/savepoints` are its own, so its uids and stored types have to stay.

use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: String,
    at: i64,
    cents: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    order: u64,
    at: i64,
}

/// What each customer pays in each second.
#[derive(Clone)]
struct Takings;

#[operator(uid = "takings")]
impl Takings {
    #[input]
    fn paid(
        order: Order,
        #[state] seconds: &mut Map<Timestamp, u64>,
        timers: &mut EventTimers,
        context: &Context,
    ) {
        let end = Timestamp::from_millis(context.timestamp().as_millis() / 1000 * 1000 + 999);
        *seconds.entry(end).or_default() += order.cents;
        timers.set(end);
    }

    #[timer(event_time)]
    fn close(
        end: Timestamp,
        #[key] who: &str,
        #[state] seconds: &mut Map<Timestamp, u64>,
    ) -> String {
        format!("takings {who} {end} {:?}", seconds.remove(&end))
    }
}

/// Reports at the end of time what it has seen of each customer.
#[derive(Clone)]
struct Dossier;

#[operator(uid = "dossier")]
impl Dossier {
    #[input]
    fn order(
        order: Order,
        #[state(ttl = 365_000 * DAY)] dearest: &mut Value<u64>,
        #[state] round: &mut List<u64>,
        at_the_end: &mut EventTimers,
        never: &mut ProcessingTimers,
    ) {
        let dearest = dearest.or_default();
        *dearest = order.cents.max(*dearest);
        if order.cents.is_multiple_of(10) {
            round.push(order.id);
        }
        at_the_end.set(Timestamp::MAX);
        never.set(Timestamp::from_millis(1 << 47));
    }

    #[input(broadcast)]
    fn landmark(order: Order, #[state] landmarks: &mut Broadcast<u64, u64>) {
        landmarks.insert(order.id, order.cents);
    }

    #[timer(event_time)]
    fn report(
        #[key] who: &str,
        #[state] dearest: &mut Value<u64>,
        #[state] round: &mut List<u64>,
        #[state] landmarks: &Broadcast<u64, u64>,
    ) -> String {
        let round: u64 = round.iter().sum();
        let landmarks: u64 = landmarks.iter().map(|(_, cents)| cents).sum();
        format!("dossier {who} {:?} {round} {landmarks}", dearest.take())
    }

    #[timer(processing_time)]
    fn too_early() -> String {
        "a timer of the far future has fired".to_owned()
    }
}

/// Passes lines on in bundles.
#[derive(Clone)]
struct Bundle;

#[operator(uid = "bundle")]
impl Bundle {
    #[input]
    fn line(line: String, #[state] held: &mut SubtaskList<String>, out: &mut impl Emit<String>) {
        held.push(line);
        if held.len() >= 37 {
            held.drain().for_each(|line| out.emit(line));
        }
    }

    #[finish]
    fn rest(#[state] held: &mut SubtaskList<String>, out: &mut impl Emit<String>) {
        held.drain().for_each(|line| out.emit(line));
    }
}

#[cfg(feature = "async")]
#[operator(uid = "look-up")]
async fn look_up(order: &Order, #[param] pause: &Duration) -> String {
    tokio::time::sleep(20 * *pause).await;
    format!("looked-up {}", order.id)
}

fn lines<V: chainfuse::Record + std::fmt::Debug>(
    label: &'static str,
    results: impl Stream<Item = Windowed<String, V>>,
) -> BoxStream<String> {
    let line = move |Windowed { key, window, value }: Windowed<String, V>| {
        format!("{label} {key} {} {value:?}", window.end().as_millis())
    };
    results.map(line).boxed()
}

fn windows(orders: &BoxStream<Order>) -> Vec<BoxStream<String>> {
    let customers = || orders.clone().key_by(|order| &order.customer);
    let add = |sum: &mut u64, order: Order| *sum += order.cents;
    let sliding = customers().window(Sliding::event_time(3 * SECOND, SECOND));
    let sessions = customers().window(Session::event_time(SECOND / 4));
    let listed = customers()
        .window(Tumbling::event_time(SECOND))
        .process(|who, window, all| [format!("listed {who} {} {}", window.end(), all.len())]);
    let sevens = customers().window(Global).trigger(Every::records(7));
    let rolling = orders.clone().map(|order| (order.customer, 1_u64)).key_by(|count| &count.0);
    let rolling = rolling.reduce(|count, one| count.1 += one.1).uid("rolling");
    vec![
        lines("sliding", sliding.aggregate(0, add, |sum, more| *sum += more).uid("sliding")),
        lines("session", sessions.count().uid("sessions")),
        listed.uid("listed").boxed(),
        lines("sevens", sevens.count().uid("sevens").drop_pending()),
        lines("fives", customers().window(Count::tumbling(5)).count().uid("fives").drop_pending()),
        lines(
            "last-four",
            customers().window(Count::sliding(4, 3)).count().uid("last-four").drop_pending(),
        ),
        lines("all", customers().window(EndOfInput).fold(0, add).uid("all")),
        rolling.map(|(who, count)| format!("rolling {who} {count}")).boxed(),
    ]
}

fn joins(orders: &BoxStream<Order>, payments: &BoxStream<Payment>) -> Vec<BoxStream<String>> {
    let both = || {
        orders
            .clone()
            .key_by(|order| &order.id)
            .connect(payments.clone().key_by(|paid| &paid.order))
    };
    let paid =
        both().interval_join(0..=500, |order: &Order, _: &Payment| order.clone()).uid("paid");
    let prompt = (both().window(Tumbling::event_time(SECOND)))
        .join(|order: &Order, _: &Payment| format!("prompt {}", order.id));
    vec![paid.key_by(|order| &order.customer).apply(Takings).boxed(), prompt.uid("prompt").boxed()]
}

#[derive(clap::Args)]
struct Args {
    /// A folder with `orders.jsonl` and `payments.csv`, each in the order of time.
    #[arg(long)]
    input: PathBuf,
    #[arg(long)]
    output: PathBuf,
    /// The time that each record takes.
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    pause: Duration,
    /// Keeps output files open until they have this size.
    #[arg(long)]
    roll_at_bytes: Option<u64>,
}

#[job]
fn shop(env: &Env, Args { input, output, pause, roll_at_bytes }: Args) {
    let in_order = || Watermarks::bounded(Duration::ZERO);
    let orders = (files(input.join("orders.jsonl")).json_lines::<Order>())
        .event_time(|order| Timestamp::from_millis(order.at), in_order());
    let payments = (files(input.join("payments.csv")).csv::<Payment>())
        .event_time(|payment| Timestamp::from_millis(payment.at), in_order());
    let slowly = move || {
        std::thread::sleep(pause);
        true
    };
    let orders = env.source(orders).uid("orders").filter(move |_| slowly()).boxed();
    let payments = env.source(payments).uid("payments").filter(move |_| slowly()).boxed();

    let landmarks = orders.clone().filter(|order| order.id % 50 == 0).broadcast();
    let dossiers = orders
        .clone()
        .key_by(|order| &order.customer)
        .connect(landmarks)
        .apply(Dossier)
        .drop_pending();
    let others = [windows(&orders), joins(&orders, &payments)].into_iter().flatten();
    #[cfg(feature = "async")]
    let others = others.chain([orders.clone().apply(look_up(pause)).boxed()]);
    let all = others.fold(dossiers.boxed(), |all, more| all.union(more).boxed());

    let sink = roll_at_bytes
        .into_iter()
        .fold(file_sink(output).lines(), chainfuse::connectors::FileSink::roll_at_bytes);
    all.rebalance().apply(Bundle).sink(sink).uid("output");
}

fn main() -> ExitCode {
    chainfuse::main()
}

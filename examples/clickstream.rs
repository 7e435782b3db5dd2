//! Visits, the best-selling items of each hour and the revenue of each local day, from clicks that come twice and out of order.
//!
//! ```sh
//! cargo run --release --example clickstream -- run --clicks examples/data/clicks.csv --prices examples/data/prices.csv --output report
//! ```

use std::cmp::Reverse;
use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Serialize, Deserialize)]
struct Click {
    id: u64,
    at: Timestamp,
    user: String,
    item: String,
}

#[derive(Serialize, Deserialize)]
struct Price {
    since: Timestamp,
    item: String,
    cents: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    user: String,
    item: String,
    cents: u64,
}

#[derive(clap::Args)]
struct Args {
    /// CSV files with the columns id, at, user and item, at most five minutes out of order.
    #[arg(long)]
    clicks: PathBuf,
    /// CSV files with the columns since, item and cents, likewise.
    #[arg(long)]
    prices: PathBuf,
    /// The folder that gets the folders visits, top and days.
    #[arg(long)]
    output: PathBuf,
    /// The time zone of the days.
    #[arg(long, default_value = "America/New_York")]
    zone: String,
}

/// Prices each click as of its time, and adds those up by visit, by hour and by day.
#[job]
fn clickstream(env: &Env, Args { clicks, prices, output, zone }: Args) {
    let clicks =
        files(clicks).csv::<Click>().event_time(|it| it.at, Watermarks::bounded(5 * MINUTE));
    let prices =
        files(prices).csv::<Price>().event_time(|it| it.since, Watermarks::bounded(5 * MINUTE));
    let clicks =
        env.source(clicks).uid("clicks").key_by(|it| &it.id).deduplicate(HOUR).uid("unique");
    let prices = env.source(prices).uid("prices").key_by(|it| &it.item);
    let sale = |click: &Click, price: Option<&Price>| Sale {
        user: click.user.clone(),
        item: click.item.clone(),
        cents: price.map_or(0, |it| it.cents),
    };
    let sales = clicks.key_by(|it| &it.item).connect(prices).as_of_join(sale).uid("priced").boxed();
    let (add, merge) =
        (|sum: &mut u64, sale: Sale| *sum += sale.cents, |sum: &mut u64, more| *sum += more);
    let folder = |name| output.join(name);

    let visits = sales.clone().key_by(|it| &it.user).window(Session::event_time(30 * MINUTE));
    visits
        .aggregate(0, add, merge)
        .uid("visits")
        .sink(file_sink(folder("visits")).json_lines())
        .uid("visits out");

    let hours = sales.clone().key_by(|it| &it.item).window(Tumbling::event_time(HOUR));
    let hours = hours.aggregate(0, add, merge).uid("hours").window_all(Tumbling::event_time(HOUR));
    let top = hours.top_n(10, |it| (it.value, Reverse(it.key.clone()))).uid("top");
    top.sink(file_sink(folder("top")).json_lines()).uid("top out");

    let days = sales.window_all(Calendar::days(zone)).aggregate(0, add, merge).uid("days");
    days.sink(file_sink(folder("days")).json_lines()).uid("days out");
}

fn main() -> ExitCode {
    chainfuse::main()
}

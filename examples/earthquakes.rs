//! Counts earthquakes for each network and hour, from a file that is out of order.
//!
//! ```sh
//! cargo run --release --example earthquakes -- run --input examples/data/earthquakes.csv --out-of-order 168h
//! ```

use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
struct Earthquake {
    time: Timestamp,
    net: String,
    mag: Option<f64>,
    place: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct HourlyCount {
    net: String,
    hour: Timestamp,
    count: u64,
}

#[derive(clap::Args)]
struct Args {
    /// CSV files with the columns time, net, mag and place.
    #[arg(long)]
    input: PathBuf,

    /// How far an event may lie behind a later one, such as 90s or 168h. Later ones are dropped.
    #[arg(long, default_value = "168h", value_parser = humantime::parse_duration)]
    out_of_order: Duration,
}

/// Prints the number of earthquakes that each network recorded in each hour.
#[job]
fn earthquakes(env: &Env, args: Args) {
    let watermarks = Watermarks::bounded(args.out_of_order).after_every_record();
    env.source(files(args.input).csv::<Earthquake>().event_time(|quake| quake.time, watermarks))
        .uid("input")
        .key_by(|quake| &quake.net)
        .window(Tumbling::event_time(HOUR))
        .count()
        .uid("count")
        .map(|count| HourlyCount { net: count.key, hour: count.window.start(), count: count.value })
        .sink(print());
}

fn main() -> ExitCode {
    chainfuse::main()
}

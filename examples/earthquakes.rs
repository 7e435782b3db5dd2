//! Counts earthquakes for each network and hour, from a file that is out of order.
//!
//! ```sh
//! cargo run --release --example earthquakes -- run --input examples/data/earthquakes.csv --out-of-order 168h
//! ```

use std::path::PathBuf;

use chainfuse::connectors::FileSource;
use chainfuse::connectors::formats::{Csv, Text};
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
    #[command(flatten)]
    input: Input,

    /// How far an event may lie behind a later one, such as 90s or 168h. Later ones are dropped.
    #[arg(long, default_value = "168h", value_parser = humantime::parse_duration)]
    out_of_order: Duration,
}

/// Prints the number of earthquakes that each network recorded in each hour.
#[job]
fn earthquakes(env: &Env, Args { input, out_of_order }: Args) {
    let time = |quake: &Earthquake| quake.time;
    let watermarks = Watermarks::bounded(out_of_order).after_every_record();
    let quakes = if input.is_json_lines() {
        let source = input.as_saved(files(&input.path).json_lines());
        env.source(source.event_time(time, watermarks)).uid("input").boxed()
    } else {
        env.source(input.as_csv().event_time(time, watermarks)).uid("input").boxed()
    };
    quakes
        .key_by(|quake| &quake.net)
        .window(Tumbling::event_time(HOUR))
        .count()
        .uid("count")
        .drop_late()
        .map(|count| HourlyCount { net: count.key, hour: count.window.start(), count: count.value })
        .sink(print());
}

fn main() -> ExitCode {
    chainfuse::main()
}

/// The files, with a flag for each option that their source may ask for.
#[derive(clap::Args)]
struct Input {
    /// CSV or JSON Lines files with the fields time, net, mag and place.
    #[arg(long = "input")]
    path: PathBuf,

    /// Reads JSON Lines, as it does anyway for a name with .jsonl, .ndjson or .json.
    #[arg(long)]
    json_lines: bool,

    /// Their encoding, such as windows-1252.
    #[arg(long, default_value = "utf-8")]
    encoding: String,

    /// The lines above the header, or above the first record.
    #[arg(long, default_value_t = 0)]
    skip_rows: u64,

    /// The longest line, in bytes.
    #[arg(long, default_value_t = 16 << 20)]
    max_line_bytes: usize,

    /// The zone of times that have no offset, such as UTC.
    #[arg(long)]
    time_zone: Option<String>,

    /// The form of the times, such as '%d/%m/%Y %H:%M'.
    #[arg(long)]
    time_pattern: Option<String>,

    /// What times count if they are numbers, such as 1s.
    #[arg(long, value_parser = humantime::parse_duration)]
    time_unit: Option<Duration>,

    /// What lies between CSV fields, such as ';' or '\t'.
    #[arg(long, default_value = ",", value_parser = |text: &str| text.replace("\\t", "\t").parse::<char>())]
    separator: char,

    /// Says whether the first CSV row is a header.
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set)]
    header: bool,

    /// Reads 1,5 in CSV as one and a half.
    #[arg(long)]
    decimal_comma: bool,

    /// What stands for no value in CSV, such as NA.
    #[arg(long)]
    null_text: Vec<String>,
}

impl Input {
    fn is_json_lines(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit('.').find(|part| !["gz", "zst"].contains(part));
        self.json_lines || matches!(extension, Some("jsonl" | "ndjson" | "json"))
    }

    fn as_saved<F: Text>(&self, source: FileSource<Earthquake, F>) -> FileSource<Earthquake, F> {
        let source = source.encoding(&self.encoding).skip_rows(self.skip_rows);
        let mut source = source.max_line_bytes(self.max_line_bytes);
        if let Some(zone) = &self.time_zone {
            source = source.time_zone(zone);
        }
        if let Some(pattern) = &self.time_pattern {
            source = source.time_pattern(pattern);
        }
        if let Some(unit) = self.time_unit {
            source = source.time_unit(unit);
        }
        source
    }

    fn as_csv(&self) -> FileSource<Earthquake, Csv> {
        let source = files(&self.path).csv().separator(self.separator).header(self.header);
        let source = self.null_text.iter().fold(self.as_saved(source), FileSource::null_text);
        if self.decimal_comma { source.decimal_comma() } else { source }
    }
}

//! Reads the earthquakes as CSV and as JSON Lines, with a bare loop and as a job.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use chainfuse::connectors::Source;
use chainfuse::prelude::*;
use chainfuse_benches::race::race;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/data/earthquakes.csv");
const COPIES: usize = 600;
const ROUNDS: usize = 21;

#[derive(Serialize, Deserialize)]
struct Earthquake {
    time: Timestamp,
    net: String,
    mag: Option<f64>,
    place: String,
}

impl Earthquake {
    fn weight(&self) -> u64 {
        let text = (self.net.len() + self.place.len()) as u64;
        self.time.as_millis().unsigned_abs() + text + u64::from(self.mag.is_some())
    }
}

fn csv_loop(path: &Path) -> Result<u64> {
    csv::Reader::from_path(path)?.deserialize().map(|row| Ok(Earthquake::weight(&row?))).sum()
}

fn json_loop(path: &Path) -> Result<u64> {
    let (mut file, mut line, mut sum) = (BufReader::new(File::open(path)?), String::new(), 0);
    while file.read_line(&mut line)? > 0 {
        sum += serde_json::from_str::<Earthquake>(&line)?.weight();
        line.clear();
    }
    Ok(sum)
}

fn job(source: impl Source<Item = Earthquake>) -> Result<u64> {
    let sums = collect();
    let job = Job::build("formats", |env| {
        let weights = env.source(source).map(|quake| quake.weight()).window_all(EndOfInput);
        weights.reduce(|sum, weight| *sum += weight).sink(sums.clone());
    })?;
    job.run(Config::new().parallelism(1))?;
    Ok(sums.take().iter().sum())
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (csv, json) = (folder.path().join("a.csv"), folder.path().join("a.jsonl"));
    let sample = std::fs::read_to_string(SAMPLE)?;
    let (header, rows) = sample.split_once('\n').ok_or("no header")?;
    std::fs::write(&csv, format!("{header}\n{}", rows.repeat(COPIES)))?;
    let (mut lines, mut records) = (BufWriter::new(File::create(&json)?), 0);
    for quake in csv::Reader::from_path(&csv)?.deserialize::<Earthquake>() {
        writeln!(lines, "{}", serde_json::to_string(&quake?)?)?;
        records += 1;
    }
    lines.flush()?;

    let (by_loop, by_job) = (|| csv_loop(&csv), || job(files(&csv).csv()));
    race(records, ROUNDS, &[("CSV, a bare loop", &by_loop), ("CSV, a job", &by_job)])?;
    let (by_loop, by_job) = (|| json_loop(&json), || job(files(&json).json_lines()));
    race(records, ROUNDS, &[("JSON Lines, a bare loop", &by_loop), ("JSON Lines, a job", &by_job)])
}

//! The log in each form that a job can read.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use chainfuse::connectors::Source;
use chainfuse::prelude::*;

use crate::log::{self, Click, SERVERS};
use crate::peers::write_line;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Csv,
    #[cfg(feature = "parquet")]
    Parquet,
    #[cfg(feature = "kafka")]
    Kafka,
}

/// The input, in the working directory or on a broker.
#[derive(Debug, Clone, clap::Args)]
pub struct Input {
    /// What Chainfuse reads. The peers always read JSON Lines.
    #[arg(long, default_value = "json")]
    pub format: Format,
    /// For Kafka: a broker that has an empty topic `clicks` with four partitions.
    #[arg(long, default_value = "127.0.0.1:9092")]
    pub brokers: String,
    /// Writes the clicks in no order of time, which only batch mode can take.
    #[arg(long)]
    pub shuffled: bool,
}

impl Input {
    /// Writes so many `clicks`, as JSON Lines and in the format.
    pub fn write(&self, clicks: u64) -> Result<()> {
        // A stride that shares no factor with `clicks` visits each index once.
        let stride = if self.shuffled { 2_654_435_761 } else { 1 };
        let of_server = move |server| {
            log::part(
                (0..clicks).skip(server).step_by(SERVERS).map(move |it| it * stride % clicks),
                clicks,
            )
        };
        fs::create_dir("logs")?;
        for server in 0..SERVERS {
            let mut log = BufWriter::new(File::create(format!("logs/{server}.jsonl"))?);
            of_server(server).try_for_each(|click| write_line(&mut log, &click))?;
            log.flush()?;
        }
        if let Format::Json = self.format {
            return Ok(());
        }
        let job = Job::build("convert", |env| {
            let copies = (0..SERVERS)
                .map(|it| (env.source(iter(of_server(it))), file_sink(format!("other/{it}"))));
            match self.format {
                Format::Json => {}
                Format::Csv => copies.for_each(|(log, folder)| _ = log.sink(folder.csv())),
                #[cfg(feature = "parquet")]
                Format::Parquet => copies.for_each(|(log, folder)| _ = log.sink(folder.parquet())),
                #[cfg(feature = "kafka")]
                Format::Kafka => {
                    let topic =
                        Kafka::new(&self.brokers).sink("clicks").messages(|click: Click| {
                            let message = KafkaMessage::new(serde_json::to_vec(&click)?);
                            Ok(message.key(click.user).timestamp(click.time))
                        });
                    env.source(iter(log::part(0..clicks, clicks))).sink(topic);
                }
            }
        });
        Ok(job?.run(Config::new().parallelism(1)).map(drop)?)
    }

    pub fn read(&self, env: &Env) -> BoxStream<Click> {
        fn timed(env: &Env, log: impl Source<Item = Click>) -> BoxStream<Click> {
            env.source(log.event_time(|click| click.time, Watermarks::bounded(SECOND))).boxed()
        }
        match self.format {
            Format::Json => timed(env, files("logs").json_lines()),
            Format::Csv => timed(env, files("other").csv()),
            #[cfg(feature = "parquet")]
            Format::Parquet => timed(env, files("other").parquet()),
            #[cfg(feature = "kafka")]
            Format::Kafka => {
                let topic = Kafka::new(&self.brokers).source("clicks").until_latest();
                let topic =
                    topic.event_time(|record| record.timestamp, Watermarks::bounded(SECOND));
                env.source(topic).filter_map(|it| serde_json::from_slice(&it.value?).ok()).boxed()
            }
        }
    }
}

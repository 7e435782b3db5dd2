//! Copies rows from files in one format to files in another.

use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Serialize, Deserialize)]
struct Row {
    id: u64,
    text: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Csv,
    Parquet,
}

#[derive(clap::Args)]
struct Args {
    #[arg(long)]
    input: PathBuf,
    #[arg(long)]
    output: PathBuf,
    #[arg(long, default_value = "json")]
    read: Format,
    #[arg(long, default_value = "json")]
    write: Format,
    #[arg(long)]
    watch: bool,
    #[arg(long)]
    overwrite: bool,
    #[arg(long)]
    partitions: Option<u64>,
}

#[job]
fn convert(env: &Env, args: Args) {
    macro_rules! read {
        ($format:ident) => {{
            let rows = files(&args.input).$format::<Row>();
            env.source(if args.watch { rows.watch(SECOND / 20) } else { rows }).uid("in").boxed()
        }};
    }
    let rows = match args.read {
        Format::Json => read!(json_lines),
        Format::Csv => read!(csv),
        Format::Parquet => read!(parquet),
    };
    macro_rules! write_as {
        ($format:ident) => {{
            let sink = file_sink(&args.output).$format::<Row>();
            let sink = if args.overwrite { sink.overwrite() } else { sink };
            let sink = match args.partitions {
                Some(count) => sink.partition_by(move |row| format!("part {}", row.id % count)),
                None => sink,
            };
            rows.sink(sink).uid("out");
        }};
    }
    match args.write {
        Format::Json => write_as!(json_lines),
        Format::Csv => write_as!(csv),
        Format::Parquet => write_as!(parquet),
    }
}

fn main() -> ExitCode {
    chainfuse::main()
}

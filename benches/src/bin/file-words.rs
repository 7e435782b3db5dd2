//! Counts the words of a 1 GB file, with a plain loop and as a job.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::words::{Pool, split};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Of about 80 bytes each.
const LINES: usize = 12_500_000;

fn by_loop(path: &Path) -> Result<usize> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), String::new());
    let mut counts = HashMap::<String, u64>::new();
    while file.read_line(&mut line)? > 0 {
        for word in line.split_ascii_whitespace() {
            match counts.get_mut(word) {
                Some(count) => *count += 1,
                None => _ = counts.insert(word.to_owned(), 1),
            }
        }
        line.clear();
    }
    Ok(counts.len())
}

fn by_job(path: &Path, parallelism: usize) -> Result<usize> {
    let counts = collect();
    let job = Job::build("words", |env| {
        let words = env.source(files(path).lines()).apply(split());
        words.key_by(|word| word).window(EndOfInput).count().sink(counts.clone());
    })?;
    job.run(Config::new().parallelism(parallelism))?;
    Ok(counts.take().len())
}

fn main() -> Result<()> {
    let (file, pool) = (tempfile::NamedTempFile::new()?, Pool::new(u64::MAX));
    let mut text = BufWriter::new(&file);
    pool.lines().iter().cycle().take(LINES).try_for_each(|line| writeln!(text, "{line}"))?;
    text.flush()?;
    println!("{} bytes", file.as_file().metadata()?.len());
    for parallelism in [None, Some(1), Some(2)] {
        let began = Instant::now();
        let (name, words) = match parallelism {
            None => ("a plain loop".to_owned(), by_loop(file.path())?),
            Some(count) => (format!("parallelism {count}"), by_job(file.path(), count)?),
        };
        println!("{name}: {words} different words in {:.1?}", began.elapsed());
    }
    Ok(())
}

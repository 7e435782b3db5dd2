//! The same answers from a plain loop on one thread, and from `DuckDB`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use chainfuse::prelude::{Result, Serialize, Timestamp};

use crate::jobs::{Everyday, GAP, Numbered, Page, Visit};
use crate::log::Click;

const BUFFER_BYTES: usize = 1 << 16;

fn read(input: &Path, mut take: impl FnMut(Click) -> Result<()>) -> Result<()> {
    let mut line = String::new();
    for file in fs::read_dir(input)? {
        let mut lines = BufReader::with_capacity(BUFFER_BYTES, File::open(file?.path())?);
        while lines.read_line(&mut line)? > 0 {
            Some(serde_json::from_str(&line)?)
                .filter(Click::is_served)
                .map_or(Ok(()), &mut take)?;
            line.clear();
        }
    }
    Ok(())
}

pub fn write_line(to: &mut impl Write, record: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *to, record)?;
    Ok(writeln!(to)?)
}

pub fn plain_loop(job: Everyday, input: &Path, output: &Path) -> Result<()> {
    let mut to = BufWriter::with_capacity(BUFFER_BYTES, File::create(output.join("all.jsonl"))?);
    match job {
        Everyday::Pages => {
            let mut pages = HashMap::new();
            read(input, |Click { url, time, bytes, .. }| {
                let start = time.as_millis() - time.as_millis().rem_euclid(60_000);
                let page = pages.entry((url, Timestamp::from_millis(start))).or_insert((0, 0));
                (page.0, page.1) = (page.0 + 1, page.1 + bytes);
                Ok(())
            })?;
            pages.into_iter().try_for_each(|((url, minute), (views, bytes))| {
                write_line(&mut to, &Page { url, minute, views, bytes })
            })?;
        }
        Everyday::Visits => {
            let mut users = HashMap::<_, Vec<_>>::new();
            read(input, |Click { user, time, .. }| {
                users.entry(user).or_default().push(time);
                Ok(())
            })?;
            for (user, mut times) in users {
                times.sort_unstable();
                for run in times.chunk_by(|&earlier, &later| later - earlier <= GAP) {
                    let visit =
                        Visit { user: user.clone(), start: run[0], clicks: run.len() as u64 };
                    write_line(&mut to, &visit)?;
                }
            }
        }
        Everyday::Numbered => {
            let mut counts = HashMap::new();
            read(input, |click| {
                let count = counts.entry(click.user.clone()).or_default();
                write_line(&mut to, &Numbered::new(click, count))
            })?;
        }
    }
    Ok(to.into_inner()?.sync_all()?)
}

/// The statement that answers `job` over the folder `logs`, into the folder `out`.
pub fn sql(job: Everyday) -> String {
    let query = match job {
        Everyday::Pages => {
            "select url, date_trunc('minute', time) as minute, count(*) as views, sum(bytes)::bigint as bytes \
             from served group by 1, 2"
        }
        Everyday::Visits => {
            "select user, min(time) as start, count(*) as clicks from ( \
                select user, time, sum(is_first) over own as visit from ( \
                    select user, time, coalesce(time > lag(time) over own + interval 600 seconds, true)::int as is_first \
                    from served window own as (partition by user order by time) \
                ) window own as (partition by user order by time) \
             ) group by user, visit"
        }
        Everyday::Numbered => {
            "select time, user, url, agent, row_number() over (partition by user) as nth from served"
        }
    };
    let columns = "{time: timestamp, user: text, url: text, referrer: text, agent: text, status: int, bytes: bigint}";
    format!(
        "copy (with served as (from read_ndjson('logs/*', columns = {columns}) where status < 400) {query}) \
         to 'out/all.jsonl' (format json)"
    )
}

/// A statement that sums up the folder `out`, whatever the order of its lines.
pub fn digest(job: Everyday) -> String {
    let sums = match job {
        Everyday::Pages => "sum(hash(url, minute::timestamp, views, bytes))",
        Everyday::Visits => "sum(hash(user, start::timestamp, clicks))",
        // The order among files is free, and so is which of a user's clicks gets which number.
        Everyday::Numbered => "sum(hash(user, time::timestamp, url, agent)), sum(hash(user, nth))",
    };
    format!(
        "select count(*), {sums} from read_ndjson('out/*.jsonl', timestampformat = 'none', dateformat = 'none')"
    )
}

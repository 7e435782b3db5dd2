//! renoir. Batches are of fixed size: the default mode takes a lock for every record.

use peers::*;
use renoir::operator::{Operator, StreamElement};
use renoir::{Stream, prelude::*};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

fn source<I>(
    ctx: &StreamContext,
    make: impl FnOnce(u64, u64) -> I + Clone + Send + 'static,
) -> Stream<impl Operator<Out = I::Item> + 'static>
where
    I: Iterator<Item: Send> + Send + 'static,
{
    ctx.stream_par_iter(make).batch_mode(BatchMode::fixed(16_384))
}

fn sum(terms: Stream<impl Operator<Out = u64> + 'static>) -> StreamOutput<Vec<u64>> {
    let add = |sum: &mut u64, x: u64| *sum = sum.wrapping_add(x);
    terms.fold_assoc(0, add, add).collect_vec()
}

fn chain(ctx: &StreamContext, Job { n, hand, .. }: Job) -> StreamOutput<Vec<u64>> {
    use chain::*;
    let records = source(ctx, move |index, peers| indices(n, index, peers).map(splitmix));
    if hand {
        let (mut input, mut ready, mut at) = (Vec::new(), Vec::new(), 0);
        let mut held = None;
        return sum(records.rich_map_custom(move |mut prev| {
            while at == ready.len() {
                if let Some(control) = held.take() {
                    return control;
                }
                while input.len() < 1024 && held.is_none() {
                    match prev.next() {
                        StreamElement::Item(x) => input.push(x),
                        control => held = Some(control),
                    }
                }
                fused(&mut input, &mut ready);
                at = 0;
            }
            at += 1;
            StreamElement::Item(ready[at - 1])
        }));
    }
    sum(records
        .map(map::<1>)
        .map(map::<2>)
        .map(map::<3>)
        .filter(keep)
        .map(map::<4>)
        .flat_map(expand)
        .map(map::<5>)
        .map(map::<6>))
}

fn keyed(ctx: &StreamContext, Job { n, hand, .. }: Job) -> StreamOutput<Vec<u64>> {
    let records = source(ctx, move |index, peers| indices(n, index, peers).map(keyed::record));
    if hand {
        // Keyed state is always hashed with wyhash; this table has the hasher of the other peers.
        let mut sums = FxHashMap::<u64, u64>::default();
        return sum(records
            .repartition_by(Replication::Unlimited, |record| record.0)
            .rich_map_custom(move |mut prev| {
                prev.next().map(|(key, value)| {
                    let sum = sums.entry(key).or_default();
                    *sum += value;
                    (key, value, *sum)
                })
            })
            .map(|(key, value, sum)| keyed::term(key, value, sum)));
    }
    let mut total = 0;
    sum(records
        .group_by(|record| record.0)
        .rich_map(move |(_, (_, value))| {
            total += value;
            (value, total)
        })
        .unkey()
        .map(|(key, (value, sum))| keyed::term(key, value, sum)))
}

fn words(ctx: &StreamContext, job: Job, lines: words::Lines) -> StreamOutput<Vec<u64>> {
    let text = source(ctx, move |index, peers| {
        indices(job.n, index, peers).map(move |i| words::line(lines, i))
    });
    fn merge(
        counts: Stream<impl Operator<Out = (Box<str>, u64)> + 'static>,
    ) -> StreamOutput<Vec<u64>> {
        sum(counts
            .group_by_sum(|(word, _)| word.clone(), |(_, count)| count)
            .unkey()
            .map(|(word, count)| words::term(&word, count)))
    }
    if job.hand {
        // One table for each replica, under a unit key.
        return merge(
            text.key_by(|_| ())
                .fold(words::Counts::default(), |counts, line| {
                    words::split(line).for_each(|word| words::add(counts, word, 1))
                })
                .drop_key()
                .flatten(),
        );
    }
    // `group_by_count` wants an owned key for every word. `key_by` and `fold` pre-aggregate
    // in the same way over borrowed words.
    merge(
        text.flat_map(words::split)
            .key_by(|word| *word)
            .fold(0, |count, _| *count += 1)
            .unkey()
            .map(|(word, count)| (word.into(), count)),
    )
}

type Event = (u64, u64, i64);

fn timestamped(
    events: Stream<impl Operator<Out = Event> + 'static>,
) -> Stream<impl Operator<Out = (u64, u64)> + 'static> {
    const EVERY: i64 = sliding::WATERMARK_EVERY as i64;
    let mut due = EVERY;
    let watermark = move |_: &Event, &time: &i64| {
        (time >= due).then(|| {
            due = time - time % EVERY + EVERY;
            time
        })
    };
    events.add_timestamps(|event| event.2, watermark).map(|(key, value, _)| (key, value))
}

fn sliding(ctx: &StreamContext, Job { n, .. }: Job) -> StreamOutput<Vec<u64>> {
    use sliding::*;
    let events = source(ctx, move |index, peers| {
        // renoir starts a key's windows at the first timestamp it sees for that key, and drops
        // whatever arrives with an earlier one. A zero for each key, at the start of the first
        // window, aligns them.
        let anchors = (0..KEYS).map(|key| (key, 0, SLIDE as i64 - SIZE as i64));
        let events = indices(n, index, peers).map(event);
        anchors.chain(events.map(|(key, value, time)| (key, value, time as i64)))
    });
    sum(timestamped(events)
        .group_by(|event| event.0)
        .window(EventTimeWindow::sliding(SIZE as i64, SLIDE as i64))
        .fold(0, |sum, event: &(u64, u64)| *sum += event.1)
        // A window's end is visible only as the timestamp of its result.
        .rich_map_custom(|mut prev| match prev.next() {
            StreamElement::Timestamped((_, 0), _) => StreamElement::Item(0),
            StreamElement::Timestamped((key, sum), end) => {
                StreamElement::Item(term(key, end as u64, sum))
            }
            control => control.map(|_| unreachable!()),
        }))
}

/// Sums each slide in the source and builds the windows from those partial sums.
fn sliding_by_hand(ctx: &StreamContext, Job { n, .. }: Job) -> StreamOutput<Vec<u64>> {
    use sliding::*;
    let partial = source(ctx, move |index, peers| {
        let (mut next, mut end) = (index, 0);
        std::iter::from_fn(move || {
            let (mut pane, start) = (new_pane(), end as i64);
            end += SLIDE;
            while next < n {
                let (key, value, time) = event(next);
                if time >= end {
                    break;
                }
                *pane.entry(key).or_default() += value;
                next += peers;
            }
            (next < n || !pane.is_empty())
                .then(|| pane.into_iter().map(move |(key, sum)| (key, sum, start)))
        })
        .flatten()
    });
    let mut open = BTreeMap::<u64, Pane>::new();
    let mut windows = Windows::default();
    let mut ready = VecDeque::new();
    sum(timestamped(partial)
        .repartition_by(Replication::Unlimited, |event| event.0)
        .rich_map_custom(move |mut prev| {
            loop {
                if let Some(element) = ready.pop_front() {
                    return element;
                }
                let element = prev.next();
                let until = match element {
                    StreamElement::Timestamped((key, sum), start) => {
                        let pane = open.entry(start as u64 + SLIDE).or_insert_with(new_pane);
                        *pane.entry(key).or_default() += sum;
                        continue;
                    }
                    StreamElement::Watermark(time) => time as u64,
                    StreamElement::FlushAndRestart => u64::MAX,
                    _ => 0,
                };
                while windows.next_end() <= until && !(open.is_empty() && windows.is_empty()) {
                    let pane = open.remove(&windows.next_end()).unwrap_or_default();
                    windows.push(pane, |key, end, sum| {
                        ready.push_back(StreamElement::Item((key, end, sum)))
                    });
                }
                ready.push_back(element.map(|_| unreachable!()));
            }
        })
        .map(|(key, end, sum)| term(key, end, sum)))
}

fn main() {
    peers::main(|job| {
        let ctx = StreamContext::new(RuntimeConfig::local(job.parallelism).unwrap());
        let output = match job.workload {
            Workload::Chain => chain(&ctx, job),
            Workload::Keyed => keyed(&ctx, job),
            Workload::Words(lines) => words(&ctx, job, lines),
            Workload::Sliding if job.hand => sliding_by_hand(&ctx, job),
            Workload::Sliding => sliding(&ctx, job),
        };
        ctx.execute_blocking();
        output.get().unwrap().into_iter().fold(0, u64::wrapping_add)
    })
}

//! Forks, unions, several inputs, side outputs and partitioners at run time.

use std::collections::BTreeMap;
use std::thread;

use chainfuse::prelude::*;

use crate::support::{
    Tag, assert_contains, assert_yields, at, configs, job, numbers, output, run, sorted,
};

/// The numbers below 600 that each subtask got, when `from` subtasks sent them to `to` subtasks.
fn dealt(from: usize, to: usize, partition: fn(BoxStream<u64>) -> BoxStream<u64>) -> Vec<Vec<u64>> {
    let tagged = output(at(to), |env| {
        partition(env.source(numbers(600)).parallelism(from).boxed())
            .apply(Tag::with_subtask())
            .boxed()
    });
    let mut shares = vec![Vec::new(); to];
    for (n, subtask) in sorted(tagged.unwrap()) {
        shares[subtask].push(n);
    }
    shares
}

fn those(keep: impl Fn(u64) -> bool) -> Vec<u64> {
    (0..600).filter(|&n| keep(n)).collect()
}

#[test]
fn each_partitioner_deals_as_in_flink() {
    let thirds = [0, 1, 2].map(|rest| those(|n| n % 3 == rest));
    assert_eq!(dealt(3, 3, |s| s.forward().boxed()), thirds);
    assert_eq!(dealt(1, 3, |s| s.rebalance().boxed()), thirds);
    assert_eq!(
        dealt(2, 3, |s| s.partition_custom(|n, of| usize::try_from(*n).unwrap() % of).boxed()),
        thirds
    );
    assert_eq!(dealt(2, 3, |s| s.global().boxed()), [those(|_| true), vec![], vec![]]);
    assert_eq!(dealt(2, 3, |s| s.broadcast().boxed()), vec![those(|_| true); 3]);
    assert_eq!(dealt(4, 2, |s| s.rescale().boxed()), [those(|n| n % 4 < 2), those(|n| n % 4 >= 2)]);
    assert_eq!(
        dealt(2, 3, |s| s.rescale().boxed()),
        [those(|n| n % 4 == 0), those(|n| n % 4 == 2), those(|n| n % 2 == 1)]
    );

    let shuffled = dealt(1, 3, |s| s.shuffle().boxed());
    assert!(shuffled.iter().all(|share| share.len() > 100) && shuffled != thirds, "{shuffled:?}");
    assert_eq!(sorted(shuffled.concat()), those(|_| true));
}

#[test]
fn the_last_partitioner_wins() {
    assert_eq!(dealt(2, 2, |s| s.broadcast().global().boxed()), [those(|_| true), vec![]]);
    assert_eq!(
        dealt(2, 2, |s| s.broadcast().forward().boxed()),
        [those(|n| n % 2 == 0), those(|n| n % 2 == 1)]
    );
}

#[test]
fn a_custom_partitioner_out_of_range_fails_the_job() {
    for config in configs() {
        let error = output(config, |env| env.source(numbers(9)).partition_custom(|_, _| 7).boxed())
            .unwrap_err();
        assert_contains(error, "`partition_custom` picked subtask 7");
    }
}

#[test]
fn every_way_of_a_fork_gets_every_record() {
    for config in configs() {
        let all = collect();
        let job = job(|env| {
            let (main, copy) =
                (env.source(numbers(700)).union(env.source(numbers(300)).rebalance()))
                    .branch(|copy| copy.map(|n| (0, n)).sink(all.clone()))
                    .branch(|copy| _ = copy.map(|n| (1, n)).sink(all.clone()))
                    .branch(|copy| copy.key_by(|n| n).map(|n| (2, n)).sink(all.clone()))
                    .branch(|copy| {
                        copy.branch(|inner| inner.map(|n| (3, n)).sink(all.clone()))
                            .map(|n| (4, n))
                            .sink(all.clone())
                    })
                    .tee();
            main.map(|n| (5, n)).sink(all.clone());
            copy.clone().map(|n| (6, n)).sink(all.clone());
            drop(copy);
        });
        run(job, config).unwrap();
        let expected = (0..7).flat_map(|way| (0..700).chain(0..300).map(move |n| (way, n)));
        assert_eq!(sorted(all.take()), sorted(expected.collect()));
    }
}

#[test]
fn a_fork_of_a_keyed_stream_stays_keyed() {
    let counts = collect();
    let job = job(|env| {
        (env.source(numbers(10)).map(|n| (n % 2, 1)).key_by(|pair| &pair.0))
            .branch(|copy| copy.window(EndOfInput).reduce(|a, b| a.1 += b.1).sink(counts.clone()))
            .window(EndOfInput)
            .reduce(|a, b| a.1 -= b.1)
            .sink(counts.clone());
    });
    run(job, at(3)).unwrap();
    assert_eq!(sorted(counts.take()), [(0, -3), (0, 5), (1, -3), (1, 5)]);
}

#[derive(Clone)]
struct Describe;

#[operator]
impl Describe {
    #[input]
    fn number(n: u64, #[side] big: &mut impl Emit<u64>) -> Option<String> {
        if n > 1 {
            big.emit(n);
        }
        (n <= 1).then(|| format!("number {n}"))
    }

    #[input]
    fn other_number(
        n: u64,
        out: &mut impl Emit<String>,
        #[side] _unread: &mut impl Emit<()>,
        #[side] big: &mut impl Emit<u64>,
    ) {
        out.emit(format!("other {n}"));
        big.emit(100 + n);
    }

    #[input]
    fn letter(letter: &char) -> String {
        format!("letter {letter}")
    }
}

#[test]
fn inputs_go_by_position_and_side_outputs_by_name() {
    let expected = ["number 0", "number 1", "other 0", "letter x", "big 2", "big 100"];
    for strategy in [ALWAYS, HEAD_WITH_SOURCES] {
        assert_yields(expected.map(String::from), |env| {
            let inputs = env
                .source(numbers(3))
                .connect(env.source(numbers(1)))
                .connect(env.source(iter(['x'])));
            let (main, big, _) = inputs.apply(Describe).chain(strategy).split_sides();
            main.union(big.map(|n| format!("big {n}"))).boxed()
        });
    }
}

fn this_thread() -> String {
    format!("{:?}", thread::current().id())
}

#[operator]
fn thread_ids(_: Subtask) -> impl Iterator<Item = String> {
    std::iter::repeat_with(this_thread).take(100_000)
}

#[derive(Clone)]
struct Witness;

#[operator(chain = HEAD_WITH_SOURCES)]
impl Witness {
    #[input]
    fn first(thread: String) -> (u8, bool) {
        (0, thread == this_thread())
    }

    #[input]
    fn second(thread: String) -> (u8, bool) {
        (1, thread == this_thread())
    }

    #[input]
    fn third(thread: String) -> (u8, bool) {
        (2, thread == this_thread())
    }
}

#[test]
fn chained_sources_run_in_their_readers_task_and_take_turns() {
    let seen = output(at(1), |env| {
        let [a, b, c] = [(); 3].map(|()| env.source(thread_ids()));
        a.connect(b).connect(c.rebalance()).apply(Witness).boxed()
    });
    let (mut lead, mut counts) = (0_i32, BTreeMap::new());
    for record in seen.unwrap() {
        *counts.entry(record).or_insert(0) += 1;
        lead += [1, -1, 0][usize::from(record.0)];
        // Chunk sizes vary with timing, so the bound is loose. Reading one after the other gives 100,000.
        assert!(lead.abs() < 50_000, "one source is {lead} records ahead");
    }
    assert_eq!(counts, [((0, true), 100_000), ((1, true), 100_000), ((2, false), 100_000)].into());
}

#[test]
fn an_endless_chained_source_starves_no_other_input() {
    #[derive(Clone)]
    struct Others;
    #[operator(chain = HEAD_WITH_SOURCES)]
    impl Others {
        #[input]
        fn endless(_: u64) {}
        #[input]
        fn chained(n: u64) -> u64 {
            n
        }
        #[input]
        fn remote(n: u64) -> u64 {
            n
        }
    }
    let (sender, received) = std::sync::mpsc::channel();
    let job = job(|env| {
        let inputs = env
            .source(iter(0..))
            .connect(env.source(numbers(5000)))
            .connect(env.source(numbers(5000)).rebalance());
        inputs.apply(Others).for_each(move |n| sender.send(n).unwrap());
    });
    let _running = job.start(at(1)).unwrap();
    let all = (0..10_000).map(|_| received.recv_timeout(crate::support::DEADLINE).unwrap());
    assert_eq!(all.sum::<u64>(), 4999 * 5000);
}

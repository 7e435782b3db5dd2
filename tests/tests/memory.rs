//! Memory does not grow with the input. One test, since the allocator counts the whole process.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use chainfuse::prelude::*;

#[global_allocator]
static ALLOCATOR: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

/// The records of either job would take 48 MB at once.
const RECORDS: u64 = 750_000;
const BOUND: usize = 8 << 20;

fn peak_of(config: Config, body: impl FnOnce(&Env) -> BoxStream<[u64; 8]>) -> usize {
    ALLOCATOR.reset_peak_usage();
    let job = Job::build("memory", |env| {
        body(env).key_with(|record| record[0] % 100).for_each(|record| {
            if record[0].is_multiple_of(10_000) {
                std::thread::sleep(Duration::from_millis(5));
            }
        });
    });
    assert_eq!(job.unwrap().run(config).unwrap().records_out, RECORDS);
    ALLOCATOR.peak_usage()
}

#[test]
fn memory_does_not_grow_with_the_input() {
    a_slow_sink_and_a_huge_expansion_stay_bounded();
    windows_and_joins_release_their_state();
    a_json_array_is_read_a_record_at_a_time();
    for is_on_source in [true, false] {
        a_backfill_from_a_folder_holds_only_the_open_windows(is_on_source);
    }
    subtasks_go_through_one_file_side_by_side();
    cancelled_timers_are_released();
    large_records_are_few_in_flight();
    state_keeps_to_its_budget_also_in_a_checkpoint_and_a_restore();
}

/// Each job has 120 MB of state.
fn state_keeps_to_its_budget_also_in_a_checkpoint_and_a_restore() {
    const KEYS: i64 = 30_000;
    type Notes = BoxStream<(i64, String)>;
    let jobs: [fn(Notes) -> BoxStream<i64>; 4] = [
        |notes| notes.key_by(|it| &it.0).reduce(|_, _| {}).uid("state").map(|it| it.0).boxed(),
        |notes| {
            let sessions = notes.key_by(|it| &it.0).window(Session::event_time(DAY));
            sessions.reduce(|_, _| {}).uid("state").map(|it| it.0).boxed()
        },
        |notes| {
            let long_keys = notes.map(|(key, note)| format!("{key}{note}")).key_by(|key| key);
            long_keys
                .window(Tumbling::event_time(DAY))
                .fold(0, |count, _| *count += 1)
                .uid("state")
                .map(|it| it.value)
                .boxed()
        },
        |notes| {
            let (left, right) = notes.tee();
            let both = left.key_by(|it| &it.0).connect(right.map(|it| it.0).key_by(|key| key));
            both.interval_join(0..=1 << 40, |_, key: &i64| *key).uid("state").boxed()
        },
    ];
    for (number, state) in jobs.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        ALLOCATOR.reset_peak_usage();
        for (subtasks, keys) in [(2, KEYS), (3, 0)] {
            let job = Job::build("budget", |env| {
                let keys = iter(0..keys)
                    .event_time(|&n| Timestamp::from_millis(n), Watermarks::bounded(SECOND));
                state(env.source(keys).map(|key| (key, "x".repeat(4000))).boxed()).for_each(drop);
            });
            let config = Config::new()
                .parallelism(subtasks)
                .state_memory(8 << 20)
                .checkpoint_dir(folder.path());
            assert_eq!(job.unwrap().run(config).unwrap().records_out, keys.cast_unsigned());
        }
        assert!(ALLOCATOR.peak_usage() < 60 << 20, "job {number}: {}", ALLOCATOR.peak_usage());
    }
}

/// Each record is a key of its own, so the half of the file that is ahead would all be in state.
fn subtasks_go_through_one_file_side_by_side() {
    let peak = |lines: i64| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text: Vec<_> = (0..lines).map(|time| format!("{time:<400}")).collect();
        std::fs::write(&file, text.join("\n")).unwrap();
        drop(text);
        let time_of = |&millis: &i64| Timestamp::from_millis(millis);
        let source =
            files(file.path()).json_lines().event_time(time_of, Watermarks::bounded(SECOND));
        let (open, most) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicI64::new(0)));
        let (entering, noted) = (Arc::clone(&open), Arc::clone(&most));
        let job = Job::build("memory", |env| {
            let counted = env.source(source).map(move |time| {
                noted.fetch_max(entering.fetch_add(1, SeqCst), SeqCst);
                time
            });
            let windows = counted.key_by(|key| key).window(Tumbling::event_time(SECOND)).count();
            windows.for_each(move |_| _ = open.fetch_sub(1, SeqCst));
        });
        job.unwrap().run(Config::new().parallelism(2)).unwrap();
        most.load(SeqCst)
    };
    let records = peak(400_000);
    assert!(records < 150_000, "{records} records in open windows");
}

/// An even number sets a deadline a day ahead, and the next cancels it.
#[derive(Clone)]
struct Deadline;

#[operator]
impl Deadline {
    #[input]
    fn event(
        _: u64,
        #[state] due: &mut Value<Timestamp>,
        timers: &mut ProcessingTimers,
        at: &Context,
    ) {
        match due.take() {
            Some(time) => timers.cancel(time),
            None => timers.set(*due.or_insert_with(|| at.now() + DAY)),
        }
    }

    #[timer(processing_time)]
    fn missed(#[key] key: &u64) -> u64 {
        *key
    }
}

fn cancelled_timers_are_released() {
    for keys in [1, u64::MAX] {
        // The first and the last deadline stay.
        let key = move |n: &u64| if *n == 1 { u64::MAX } else { n / 2 % keys };
        let (numbers, missed) = (iter(1..RECORDS - 1), collect());
        ALLOCATOR.reset_peak_usage();
        let job = Job::build("memory", |env| {
            env.source(numbers).key_with(key).apply(Deadline).sink(missed.clone());
        });
        job.unwrap().run(Config::new().parallelism(1)).unwrap();
        assert!(ALLOCATOR.peak_usage() < 1 << 20, "{} bytes", ALLOCATOR.peak_usage());
        assert_eq!(missed.take(), [u64::MAX, key(&(RECORDS - 2))]);
    }
}

type Texts<'a> = &'a dyn Fn(&Env) -> BoxStream<String>;

/// Chunks and batches have grown to their full length when the large records begin.
fn large_records_are_few_in_flight() {
    const SMALL: usize = 50_000;
    const LARGE: usize = 1 << 20;
    let make = |n| "x".repeat(if n < SMALL { 1 } else { LARGE });
    let numbers = || 0..SMALL + 1000;
    let sources: [Texts<'_>; 3] = [
        &|env| env.source(iter(numbers())).map(make).boxed(),
        &|env| env.source(iter(numbers())).filter_map(move |n| Some(make(n))).boxed(),
        &|env| env.source(iter(numbers().map(make))).boxed(),
    ];
    for source in sources {
        ALLOCATOR.reset_peak_usage();
        let job = Job::build("memory", |env| {
            let slowly =
                |text: String| std::thread::sleep(SECOND / 500 * u32::from(text.len() > 1));
            source(env).rebalance().for_each(slowly);
        });
        job.unwrap().run(Config::new().parallelism(1)).unwrap();
        assert!(ALLOCATOR.peak_usage() < 300 * LARGE, "{} bytes", ALLOCATOR.peak_usage());
    }
}

/// Two servers have a file for each period, and the names are not in the order of time.
fn a_backfill_from_a_folder_holds_only_the_open_windows(is_on_source: bool) {
    let peak = |periods: i64| {
        let folder = tempfile::tempdir().unwrap();
        for (period, server) in (0..periods).flat_map(|period| [(period, 0), (period, 1)]) {
            let times = (5000 * period + server..5000 * (period + 1)).step_by(2);
            let lines: Vec<_> = times.map(|time| time.to_string()).collect();
            std::fs::write(folder.path().join(format!("{server}-{period}")), lines.join("\n"))
                .unwrap();
        }
        ALLOCATOR.reset_peak_usage();
        let time_of = |&millis: &i64| Timestamp::from_millis(millis);
        let (source, watermarks) = (files(folder.path()).json_lines(), Watermarks::bounded(SECOND));
        let job = Job::build("memory", |env| {
            let times = if is_on_source {
                env.source(source.event_time(time_of, watermarks)).boxed()
            } else {
                env.source(source).event_time(time_of, watermarks).boxed()
            };
            times.key_by(|key| key).window(Tumbling::event_time(SECOND)).count().for_each(drop);
        });
        let records = job.unwrap().run(Config::new().parallelism(1)).unwrap().records_out;
        assert_eq!(records, 5000 * periods.cast_unsigned());
        ALLOCATOR.peak_usage()
    };
    let (short, long) = (peak(4), peak(40));
    assert!(long < 2 * short, "{short} and {long} bytes");
}

fn a_json_array_is_read_a_record_at_a_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let record = format!("{{\"text\":\"{}\"}}", "x".repeat(1000));
    std::fs::write(&file, format!("[{}]", vec![record; 20_000].join(","))).unwrap();
    ALLOCATOR.reset_peak_usage();
    let source = files(file.path()).json_lines::<std::collections::BTreeMap<String, String>>();
    let job = Job::build("memory", |env| _ = env.source(source).for_each(drop));
    assert_eq!(job.unwrap().run(Config::new()).unwrap().records_in, 20_000);
    assert!(ALLOCATOR.peak_usage() < BOUND, "{} bytes", ALLOCATOR.peak_usage());
}

fn a_slow_sink_and_a_huge_expansion_stay_bounded() {
    for chaining in [true, false] {
        let config = Config::new().parallelism(2).chaining(chaining);
        let long_input =
            peak_of(config.clone(), |env| env.source(iter(0..RECORDS)).map(|n| [n; 8]).boxed());
        let expansion = peak_of(config, |env| {
            env.source(iter([RECORDS])).flat_map(|end| (0..end).map(|n| [n; 8])).boxed()
        });
        assert!(long_input < BOUND && expansion < BOUND, "{long_input} and {expansion} bytes");
    }
}

/// Every key is new, so whatever is kept for one adds up.
fn windows_and_joins_release_their_state() {
    let peak = |records: i64| {
        ALLOCATOR.reset_peak_usage();
        let job = Job::build("memory", |env| {
            let source = iter(0..records)
                .event_time(|&n| Timestamp::from_millis(n), Watermarks::bounded(SECOND));
            let times = env.source(source).boxed();
            let keyed = || times.clone().key_with(|n| n / 4);
            keyed().window(Sliding::event_time(2 * SECOND, SECOND)).count().discard();
            keyed().window(Session::event_time(SECOND)).allowed_lateness(SECOND).count().discard();
            keyed().connect(keyed()).interval_join(-500..=500, |_, _| ()).discard();
        });
        job.unwrap().run(Config::new().parallelism(1)).unwrap();
        ALLOCATOR.peak_usage()
    };
    let (short, long) = (peak(30_000), peak(300_000));
    assert!(long < 2 * short && long < BOUND, "{short} and {long} bytes");
}

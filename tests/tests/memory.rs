//! Memory does not grow with the input. One test, since the allocator counts the whole process.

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
    a_backfill_from_a_folder_holds_only_the_open_windows();
}

/// Two servers have a file for each period, and the names are not in the order of time.
fn a_backfill_from_a_folder_holds_only_the_open_windows() {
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
        let source =
            files(folder.path()).json_lines().event_time(time_of, Watermarks::bounded(SECOND));
        let job = Job::build("memory", |env| {
            env.source(source)
                .key_by(|key| key)
                .window(Tumbling::event_time(SECOND))
                .count()
                .for_each(drop);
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

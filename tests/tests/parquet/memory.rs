//! The Parquet sink keeps to its bound. One test, since the allocator counts the whole process.

use std::fs;

use chainfuse::prelude::*;

#[global_allocator]
static ALLOCATOR: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const BOUND: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
struct Sale {
    shop: u64,
    number: u64,
    text: String,
}

#[test]
fn a_subtask_holds_about_64_mib_however_many_partitions_it_has() {
    // Each run has 120 MB of text that does not compress.
    const SALES: u64 = 120_000;
    let mut random = fastrand::Rng::with_seed(1);
    let letters: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    let letters = &*letters.leak();
    for shops in [1, 3, 2000] {
        let folder = tempfile::tempdir().unwrap();
        let sale = move |number: u64| {
            let start = fastrand::Rng::with_seed(number).usize(..letters.len() - 1000);
            Sale { shop: number % shops, number, text: letters[start..][..1000].to_owned() }
        };
        let sink = file_sink(folder.path())
            .parquet()
            .partition_by(|it: &Sale| format!("shop={}", it.shop));
        let job = Job::build("write", |env| _ = env.source(iter(0..SALES)).map(sale).sink(sink));
        ALLOCATOR.reset_peak_usage();
        job.unwrap().run(Config::new().parallelism(1)).unwrap();
        let peak = ALLOCATOR.peak_usage();
        assert!(peak < BOUND, "{peak} bytes for {shops} partitions");

        let folders = fs::read_dir(folder.path()).unwrap();
        let files_written: usize =
            folders.map(|it| it.unwrap().path().read_dir().unwrap().count()).sum();
        assert_eq!(files_written as u64, shops);
        let job = Job::build("read", |env| {
            env.source(files(folder.path()).parquet()).for_each(move |read: Sale| {
                let written = sale(read.number);
                assert!((read.shop, read.text) == (written.shop, written.text));
            });
        });
        assert_eq!(job.unwrap().run(Config::new()).unwrap().records_out, SALES);
    }
}

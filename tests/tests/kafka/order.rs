//! Random topics through order-sensitive operators, against a model that has one thread.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::thread;

use chainfuse::prelude::*;
use fastrand::Rng;

use crate::broker::Broker;
use crate::support::{Sandbox, finish, published, sorted, wait_until};

/// The bound of the job's watermarks, in milliseconds.
const DISORDER: i64 = 300;

const RECORDS: usize = 3000;

/// A partition, and a number that is both value and time. Its last two digits are its key.
type Entry = (i32, i64);

/// Each key keeps to one partition. Their clocks drift far apart, and some fall silent early.
fn entries(random: &mut Rng, partitions: i32) -> Vec<Entry> {
    let keys = random.i32(1..=20);
    let paces: Vec<_> = (0..partitions).map(|_| random.i64(5..80)).collect();
    let mut clocks = vec![1000; paces.len()];
    let entry = |index| {
        let key = random.i32(0..if index < RECORDS / 3 { keys } else { (keys + 3) / 4 });
        let partition = usize::try_from(key % partitions).unwrap();
        clocks[partition] += random.i64(0..paces[partition]);
        let time = clocks[partition] - random.i64(0..DISORDER - 100);
        (key % partitions, time / 100 * 100 + i64::from(key))
    };
    (0..RECORDS).map(entry).collect()
}

fn digest(numbers: &[i64]) -> i64 {
    numbers.iter().fold(0, |digest, &number| digest.wrapping_mul(31).wrapping_add(number))
}

fn grouped(numbers: impl Iterator<Item = i64>, by: fn(i64) -> i64) -> BTreeMap<i64, Vec<i64>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    numbers.for_each(|number| groups.entry(by(number)).or_default().push(number));
    groups
}

/// What the job `digests` has to write.
fn model(entries: &[Entry]) -> Vec<String> {
    let numbers = || entries.iter().map(|&(_, number)| number);
    // The first second that the last watermark leaves open. Its timer is the last to be repeated.
    let open_second = (numbers().max().unwrap() - DISORDER) / 1000;
    let mut lines = Vec::new();
    for (key, numbers) in grouped(numbers(), |number| number % 100) {
        let prefixes = (1..=numbers.len()).map(|length| &numbers[..length]);
        lines.extend(prefixes.map(|prefix| format!("running {key} {}", digest(prefix))));
        lines.extend(numbers.chunks(7).map(|seven| format!("seven {key} {}", digest(seven))));

        let mut seconds = grouped(numbers.into_iter(), |number| number / 1000);
        lines.extend(seconds.iter().map(|(at, all)| format!("second {key} {at} {}", digest(all))));
        for second in *seconds.keys().next().unwrap()..=open_second {
            seconds.entry(second).or_default();
        }
        lines.extend(seconds.iter().map(|(at, all)| format!("tick {key} {at} {}", digest(all))));
    }
    sorted(lines)
}

/// Runs the job at one parallelism until it is killed, and then at another to the end.
fn check(seed: u64, [before, after]: [usize; 2], is_fused: bool) {
    let (broker, sandbox) = (Broker::shared(), Sandbox::new(env!("CARGO_BIN_EXE_digests")));
    let mut random = Rng::with_seed(seed);
    let partitions = random.i32(1..=6);
    let (topic, entries) = (broker.topic(partitions), entries(&mut random, partitions));
    let mut flags = format!(
        "run --brokers {} --input {topic} --output out --checkpoint-dir saved \
         --checkpoint-interval 30ms",
        broker.address
    );
    flags += if is_fused { "" } else { " --no-chaining" };
    flags += if random.bool() { "" } else { " --time-in-payload" };
    if random.bool() {
        write!(flags, " --decoders {}", random.usize(1..=5)).unwrap();
    }
    let case = format!("seed {seed}, parallelism {before} and then {after}: {flags}");
    let mut thirds = entries.chunks(RECORDS / 3);
    let mut feed = || broker.write(&topic, thirds.next().unwrap().iter().copied());

    feed();
    let mut child = sandbox.start(&format!("{flags} --parallelism {before}"));
    wait_until(|| {
        !published(&sandbox.path("out")).is_empty() || child.try_wait().unwrap().is_some()
    });
    feed();
    thread::sleep(Duration::from_millis(random.u64(..100)));
    child.kill().unwrap();
    let killed = finish(child, b"");
    assert_eq!(killed.status, None, "{case}\n{}", killed.stderr);
    feed();
    let ended = sandbox.call(&format!("{flags} --parallelism {after} --bounded"));
    assert_eq!(ended.status, Some(0), "{case}\n{}", ended.stderr);

    let (lines, expected) = (sorted(published(&sandbox.path("out"))), model(&entries));
    let difference = lines.iter().zip(&expected).find(|(line, expected)| line != expected);
    assert_eq!((difference, lines.len()), (None, expected.len()), "{case}");
}

#[test]
fn results_equal_the_model_at_any_parallelism_across_a_kill_and_a_rescale() {
    let rescales = [[1, 3], [2, 5], [3, 2], [4, 1], [5, 4]];
    let cases = rescales.into_iter().flat_map(|rescale| [(rescale, true), (rescale, false)]);
    for (seed, (rescale, is_fused)) in (0..).zip(cases) {
        check(seed, rescale, is_fused);
    }
}

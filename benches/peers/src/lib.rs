//! What every Rust peer shares: the data, the user functions and the command line.
//! The definitions are in `benches/workloads.md`.

use rustc_hash::FxHashMap;
use std::{collections::VecDeque, hint::black_box, time::Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// Output `i` of splitmix64 seeded with 0.
#[inline(always)]
pub fn splitmix(i: u64) -> u64 {
    let z = i.wrapping_add(1).wrapping_mul(GAMMA);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The record indices that source instance `index` of `peers` generates.
#[inline(always)]
pub fn indices(n: u64, index: u64, peers: u64) -> impl Iterator<Item = u64> + Send + Clone {
    (0..n.saturating_sub(index).div_ceil(peers)).map(move |j| index + j * peers)
}

/// Record `i` as (key, value), over `keys` keys.
#[inline(always)]
fn pair(i: u64, keys: u64) -> (u64, u64) {
    let r = splitmix(i);
    (((r >> 32) * keys) >> 32, (r & 0xFFFF) + 1)
}

/// A cheap routing hash, unrelated to the one the state tables use.
#[inline(always)]
pub fn route(key: u64) -> u64 {
    key.wrapping_mul(GAMMA) >> 32
}

pub mod chain {
    /// Map number `K`, from 1 to 6.
    #[inline(always)]
    pub fn map<const K: u64>(x: u64) -> u64 {
        let y = x.wrapping_mul(0xD134_2543_DE82_EF95 + 2 * K);
        y ^ (y >> (26 + K))
    }

    #[inline(always)]
    pub fn keep(x: &u64) -> bool {
        x & 3 != 0
    }

    #[inline(always)]
    pub fn expand(x: u64) -> impl Iterator<Item = u64> + Send + Clone {
        (0..1 + (x & 1)).map(move |j| x ^ j.wrapping_neg())
    }

    /// All eight operators over a batch, with no data-dependent branch.
    #[inline]
    pub fn fused(input: &mut Vec<u64>, out: &mut Vec<u64>) {
        input.iter_mut().for_each(|x| *x = map::<3>(map::<2>(map::<1>(*x))));
        out.resize(2 * input.len(), 0);
        let (slots, mut len) = (out.as_mut_slice(), 0);
        for x in input.drain(..) {
            let kept = keep(&x) as usize;
            let x = map::<4>(x);
            slots[len..len + 2].copy_from_slice(&[x, !x]);
            len += kept + (kept & x as usize);
        }
        out.truncate(len);
        out.iter_mut().for_each(|x| *x = map::<6>(map::<5>(*x)));
    }
}

pub mod keyed {
    #[inline(always)]
    pub fn record(i: u64) -> (u64, u64) {
        super::pair(i, 100_000)
    }

    /// (key + sum)² - (key + sum - value)², which telescopes over a key's outputs.
    #[inline(always)]
    pub fn term(key: u64, value: u64, sum: u64) -> u64 {
        value.wrapping_mul(2 * (key + sum) - value)
    }
}

pub mod words {
    use super::*;

    const VOCABULARY: u64 = 50_000;
    const POOL: u64 = 1_000_000;

    pub type Lines = &'static [&'static str];
    pub type Counts = FxHashMap<Box<str>, u64>;

    fn word(j: u64) -> String {
        let r = splitmix(j);
        let head = (0..4).map(|d| j / 26u64.pow(d));
        let tail = (0..(r >> 48) % 7).map(|d| (r >> (8 * d)) & 0xFF);
        head.chain(tail).map(|c| (b'a' + (c % 26) as u8) as char).collect()
    }

    pub(crate) fn build(n: u64) -> Lines {
        let vocabulary: Vec<_> = (0..VOCABULARY).map(word).collect();
        let mut text = String::new();
        for w in 0..10 * n.min(POOL) {
            let r = splitmix(w);
            let mask = (1 << (r >> 60)) - 1;
            text += &vocabulary[((mask + (r & mask)) % VOCABULARY) as usize];
            text.push(if w % 10 == 9 { '\n' } else { ' ' });
        }
        text.leak().lines().collect::<Vec<_>>().leak()
    }

    #[inline(always)]
    pub fn line(lines: Lines, i: u64) -> &'static str {
        lines[(i % POOL) as usize]
    }

    #[inline(always)]
    pub fn split(line: &str) -> impl Iterator<Item = &str> + Send + Clone {
        line.split_ascii_whitespace()
    }

    /// Allocates only the first time a word is seen.
    #[inline(always)]
    pub fn add(counts: &mut Counts, word: &str, by: u64) {
        match counts.get_mut(word) {
            Some(count) => *count += by,
            None => drop(counts.insert(word.into(), by)),
        }
    }

    pub fn hash(word: &str) -> u64 {
        word.bytes().fold(0u64, |h, b| h.wrapping_mul(31).wrapping_add(b as u64))
    }

    pub fn term(word: &str, count: u64) -> u64 {
        splitmix(splitmix(hash(word)).wrapping_add(count))
    }
}

pub mod sliding {
    use super::*;

    pub const KEYS: u64 = 1_000;
    pub const SIZE: u64 = 10_000;
    pub const SLIDE: u64 = 1_000;
    pub const WATERMARK_EVERY: u64 = 200;
    pub const EVENTS_PER_MS: u64 = 100;

    /// Event `i` as (key, value, timestamp).
    #[inline(always)]
    pub fn event(i: u64) -> (u64, u64, u64) {
        let (key, value) = pair(i, KEYS);
        (key, value, i / EVENTS_PER_MS)
    }

    #[inline(always)]
    pub fn term(key: u64, end: u64, sum: u64) -> u64 {
        splitmix(splitmix((key << 32) + end).wrapping_add(sum))
    }

    /// Sums per key over one slide.
    pub type Pane = FxHashMap<u64, u64>;

    pub fn new_pane() -> Pane {
        Pane::with_capacity_and_hasher(2 * KEYS as usize, Default::default())
    }

    /// Turns consecutive panes, from time 0, into sliding windows.
    #[derive(Clone, Default)]
    pub struct Windows {
        panes: VecDeque<Pane>,
        totals: Pane,
        end: u64,
    }

    impl Windows {
        /// Takes the next pane and emits (key, window end, sum) for the window it completes.
        pub fn push(&mut self, pane: Pane, mut emit: impl FnMut(u64, u64, u64)) {
            for (key, sum) in &pane {
                *self.totals.entry(*key).or_default() += sum;
            }
            self.panes.push_back(pane);
            if self.panes.len() as u64 > SIZE / SLIDE {
                for (key, sum) in self.panes.pop_front().unwrap() {
                    *self.totals.get_mut(&key).unwrap() -= sum;
                }
                // Values are positive, so a zero total is an empty window.
                self.totals.retain(|_, sum| *sum != 0);
            }
            self.end += SLIDE;
            self.totals.iter().for_each(|(key, sum)| emit(*key, self.end, *sum));
        }

        pub fn is_empty(&self) -> bool {
            self.totals.is_empty()
        }

        /// The end of the pane that `push` expects next.
        pub fn next_end(&self) -> u64 {
            self.end + SLIDE
        }
    }
}

#[derive(Clone, Copy)]
pub enum Workload {
    Chain,
    Keyed,
    Words(words::Lines),
    Sliding,
}

#[derive(Clone, Copy)]
pub struct Job {
    pub workload: Workload,
    /// Hand-written operators instead of the stock ones.
    pub hand: bool,
    pub parallelism: u64,
    pub n: u64,
}

/// Reads `PEER WORKLOAD PARALLELISM N`, times `run` and prints the result.
pub fn main(run: impl FnOnce(Job) -> u64) {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [peer, name, parallelism, n] = &args[..] else {
        panic!("expected PEER WORKLOAD PARALLELISM N");
    };
    let parallelism = parallelism.parse().expect("PARALLELISM");
    let n = n.parse().expect("N");
    let workload = match name.as_str() {
        "chain" => Workload::Chain,
        "keyed" => Workload::Keyed,
        "words" => Workload::Words(words::build(n)),
        "sliding" => Workload::Sliding,
        _ => panic!("unknown workload {name}"),
    };
    let job = Job { workload, hand: peer.ends_with("-hand"), parallelism, n };
    let start = Instant::now();
    let checksum = black_box(run(black_box(job)));
    let seconds = start.elapsed().as_secs_f64();
    println!(
        r#"{{"peer":"{peer}","workload":"{name}","parallelism":{parallelism},"records":{n},"seconds":{seconds:.4},"checksum":"{checksum:016x}"}}"#
    );
}

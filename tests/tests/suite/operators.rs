//! Each kind of operator, fused and cut.

use std::collections::HashSet;
use std::fmt::Display;
use std::num::ParseIntError;
use std::rc::Rc;
use std::sync::mpsc::{self, Sender};

use chainfuse::prelude::*;

use crate::support::{DEADLINE, assert_yields, at, configs, job, numbers, output, run, sorted};

fn texts<const N: usize>(texts: [&str; N]) -> [String; N] {
    texts.map(String::from)
}

#[test]
fn sources_run_once_unless_they_take_a_subtask() {
    #[operator]
    fn once() -> impl Iterator<Item = u64> {
        0..1000
    }
    #[operator]
    fn parsed(#[param] text: String) -> Result<Vec<u64>, ParseIntError> {
        text.split(' ').map(str::parse).collect()
    }
    #[operator]
    fn of_unknown_length() -> impl Iterator<Item = Result<u64, ParseIntError>> {
        "1 2".split(' ').map(str::parse)
    }
    assert_yields(0..1000, |env| env.source(once()).boxed());
    assert_yields(0..1000, |env| env.source(numbers(1000)).boxed());
    assert_yields([4, 5], |env| env.source(parsed("4 5".to_owned())).boxed());
    assert_yields([1, 2], |env| env.source(of_unknown_length()).boxed());
}

#[test]
fn the_signature_decides_the_kind() {
    #[operator]
    fn parse(text: &str) -> Result<u64, ParseIntError> {
        text.parse()
    }
    #[operator]
    fn is_even(n: &u64) -> bool {
        n.is_multiple_of(2)
    }
    #[operator]
    fn predecessor(n: u64) -> Option<u64> {
        n.checked_sub(1)
    }
    #[operator]
    fn twice(n: u64, out: &mut impl Emit<u64>) {
        out.emit(n);
        out.emit(n);
    }
    #[operator]
    fn digits(n: u64) -> impl Iterator<Item = u8> {
        n.to_string().into_bytes().into_iter()
    }
    assert_yields(*b"119999", |env| {
        let even = env.source(iter(texts(["0", "1", "2", "100"]))).apply(parse()).apply(is_even());
        even.apply(predecessor()).apply(twice()).apply(digits()).boxed()
    });
}

#[test]
fn the_option_map_keeps_what_is_returned() {
    #[operator(map)]
    fn is_even(n: &u64) -> bool {
        n.is_multiple_of(2)
    }
    #[operator(map)]
    fn some(even: bool) -> Option<bool> {
        even.then_some(true)
    }
    #[operator(map)]
    fn ok(even: Option<bool>) -> Result<bool, String> {
        even.ok_or_else(|| "odd".to_owned())
    }
    assert_yields([Ok(true), Err("odd".to_owned())], |env| {
        env.source(numbers(2)).apply(is_even()).apply(some()).apply(ok()).boxed()
    });
}

#[test]
fn a_filter_keeps_the_order_of_small_and_large_records() {
    let small = output(at(1), |env| env.source(numbers(5000)).filter(|n| n % 3 != 0).boxed());
    let large = output(at(1), |env| {
        env.source(numbers(5000)).map(|n| [n; 9]).filter(|n| n[0] % 3 != 0).map(|n| n[8]).boxed()
    });
    let expected: Vec<_> = (0..5000).filter(|n| n % 3 != 0).collect();
    assert_eq!((small.unwrap(), large.unwrap()), (expected.clone(), expected));
}

#[test]
fn parameters_are_cloned_borrowed_or_kept() {
    #[operator]
    fn label(
        n: u64,
        #[param] prefix: &str,
        #[param] suffix: String,
        #[param] wanted: &[u64],
    ) -> Option<String> {
        wanted.contains(&n).then(|| format!("{prefix}{n}{suffix}"))
    }
    #[operator(parallelism = 1)]
    fn first_only(text: &String, #[param] seen: &mut HashSet<String>) -> bool {
        seen.insert(text.clone())
    }
    assert_yields(texts(["<1>", "<3>"]), |env| {
        let labels = env.source(iter([1, 2, 3, 1])).apply(label("<", ">".to_owned(), [1, 3]));
        labels.apply(first_only(HashSet::new())).boxed()
    });
}

#[test]
fn operators_can_be_generic_and_recursive() {
    #[operator]
    fn show<T>(value: T) -> String
    where
        T: Display,
    {
        value.to_string()
    }
    #[operator]
    fn add<const N: u64>(n: u64) -> u64 {
        n + N
    }
    #[operator]
    fn call(n: u64, #[param] function: &impl Fn(u64) -> u64) -> u64 {
        function(n)
    }
    #[operator]
    fn factorial(n: u64) -> u64 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }
    #[operator]
    fn length(text: impl AsRef<str>) -> usize {
        text.as_ref().len()
    }
    assert_yields([2, 3], |env| {
        let numbers =
            env.source(numbers(2)).apply(add::<2>()).apply(call(|n| 2 * n)).apply(factorial());
        numbers.apply(show()).apply(length()).boxed()
    });
}

#[test]
fn closures_need_no_types() {
    assert_yields([('a', 1), ('a', 2), ('b', 1)], |env| {
        env.source(iter(texts(["Ab", "", "a!"])))
            .filter(|line| !line.is_empty())
            .map(|line| line.to_lowercase())
            .flat_map(|line| line.chars().collect::<Vec<_>>())
            .filter_map(|letter| letter.is_alphabetic().then_some((letter, 1)))
            .key_by(|pair| &pair.0)
            .reduce(|total, next| total.1 += next.1)
            .boxed()
    });
}

#[test]
fn a_reduce_rolls_or_waits_for_the_end() {
    #[operator]
    fn sum(total: &mut (u64, u64), next: &(u64, u64)) {
        total.1 += next.1;
    }
    let ones = |env: &Env| env.source(numbers(3000)).map(|n| (n % 3, 1)).key_with(|pair| pair.0);
    let rolling = (0..3).flat_map(|key| (1..=1000).map(move |count| (key, count)));
    assert_yields(rolling, |env| ones(env).apply(sum()).boxed());
    assert_yields([(0, 1000), (1, 1000), (2, 1000)], |env| {
        ones(env).window(EndOfInput).apply(sum()).boxed()
    });
}

/// Not `Send`, so it has to be created on the thread that uses it.
struct Count {
    records: u64,
    name: Rc<String>,
    log: Sender<String>,
}

#[operator]
impl Count {
    #[open]
    fn logging(#[param] log: Sender<String>, setup: &Setup) -> Result<Self> {
        let name = Rc::new(format!("{}", setup.subtask().index()));
        log.send(format!("open {name}"))?;
        Ok(Self { records: 0, name, log })
    }

    #[input]
    fn count(&mut self, _: u64) {
        self.records += 1;
    }

    #[finish]
    fn total(&self) -> u64 {
        self.records
    }

    #[close]
    fn close(self) -> Result<()> {
        Ok(self.log.send(format!("close {}", self.name))?)
    }
}

#[test]
fn each_subtask_opens_finishes_and_closes_its_own_instance() {
    let (log, logged) = mpsc::channel();
    let totals = output(at(2), |env| env.source(numbers(5)).apply(Count::logging(log)).boxed());
    assert_eq!(sorted(totals.unwrap()), [2, 3]);
    assert_eq!(sorted(logged.try_iter().collect()), ["close 0", "close 1", "open 0", "open 1"]);
}

#[test]
fn sinks_are_functions_or_blocks() {
    #[operator]
    fn send(n: u64, #[param] to: &Sender<u64>) -> Result<()> {
        Ok(to.send(n)?)
    }
    #[derive(Clone)]
    struct Total(u64, Sender<u64>);
    #[operator]
    impl Total {
        #[input]
        fn add(&mut self, n: &u64) {
            self.0 += n;
        }
        #[finish]
        fn send(&self) -> Result<()> {
            Ok(self.1.send(self.0)?)
        }
    }
    for config in configs() {
        let (sender, received) = mpsc::channel();
        let job = job(|env| {
            env.source(numbers(101))
                .branch(|copy| copy.sink(send(sender.clone())))
                .sink(Total(0, sender));
        });
        let summary = run(job, config).unwrap();
        assert_eq!(received.try_iter().sum::<u64>(), 2 * 5050);
        assert_eq!((summary.records_in, summary.records_out), (101, 202));
    }
}

#[test]
fn an_operator_opens_a_user_file_by_name() {
    struct Suffix(String);
    #[operator]
    impl Suffix {
        #[open]
        fn from_file(#[param] name: &str, setup: &Setup) -> Result<Self> {
            Ok(Self(std::fs::read_to_string(setup.user_file(name)?)?))
        }
        #[input]
        fn append(&self, n: u64) -> String {
            format!("{n}{}", self.0)
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "th").unwrap();
    let suffixed = |name: &'static str| {
        output(at(1), |env| {
            env.user_file("suffix", file.path());
            env.source(iter([4])).apply(Suffix::from_file(name)).boxed()
        })
    };
    assert_eq!(suffixed("suffix").unwrap(), ["4th"]);
    crate::support::assert_contains(
        suffixed("prefix").unwrap_err(),
        "there is no user file \"prefix\"",
    );
}

#[test]
fn a_sink_is_flushed_while_its_input_is_silent() {
    #[derive(Clone)]
    struct Buffered(Vec<u8>, mpsc::Sender<u8>);

    #[operator]
    impl Buffered {
        #[input]
        fn write(&mut self, n: u8) {
            self.0.push(n);
        }

        #[flush]
        fn flush(&mut self) -> Result<()> {
            Ok(self.0.drain(..).try_for_each(|n| self.1.send(n))?)
        }
    }

    let ((input, records), (sink, written)) = (mpsc::channel(), mpsc::channel());
    let job = job(|env| _ = env.source(iter(records)).sink(Buffered(Vec::new(), sink)));
    let running = job.start(at(1)).unwrap();
    input.send(1).unwrap();
    assert_eq!(written.recv_timeout(DEADLINE), Ok(1));
    input.send(2).unwrap();
    drop(input);
    running.wait().unwrap();
    assert_eq!(written.try_recv(), Ok(2));
}

//! A job's body is ordinary Rust, also where it has nothing to do with streams.

#![deny(warnings)]

use std::collections::HashMap;
use std::num::ParseIntError;

use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

/// Has methods with the names of ours.
struct Kitchen(usize);

impl Kitchen {
    fn parallelism(&mut self, cooks: usize) -> &mut Self {
        self.0 = cooks;
        self
    }

    fn sink<T: Default>(&self) -> T {
        T::default()
    }

    fn source(&self, env: &Env) -> impl Stream<Item = u64> + use<> {
        env.source(numbers()).apply(two()).apply(fused()).parallelism(2)
    }

    fn name(&self) -> &usize {
        &self.0
    }
}

fn handler<T>(function: fn(T) -> T) -> fn(T) -> T {
    function
}

#[derive(clap::Args)]
struct Args {
    #[arg(long)]
    width: String,
}

#[job]
fn ordinary(env: &Env, Args { width }: Args) -> Result<(), ParseIntError> {
    let width: usize = width.parse()?;
    let undecided = Kitchen(0).parallelism(0).sink();
    let _: u8 = undecided;
    let mut kitchen = Kitchen(1);
    kitchen.parallelism(0).source(env).discard();

    let mut counts = HashMap::new();
    for round in 0..width {
        let mut text = format!("a b {round}").into_bytes();
        text.iter_mut().filter(|byte| **byte == b'a').for_each(|byte| *byte = b'c');
        let words = text.split(|byte| *byte == b' ').map(<[u8]>::len);
        counts.insert(kitchen.name().to_string(), words.chain([1]).sum::<usize>());
    }
    let extended = Some(&String::from("temporary"));
    let square: fn(u32) -> u32 = handler(|n| n.pow(2));
    let total: fn(&[u32]) -> u32 = |all| all.iter().map(|n| n + 1).sum();
    assert_eq!((extended.map(String::len), square(total(&[1])), counts.len()), (Some(9), 4, 1));

    let mut grown = env.source(numbers()).boxed();
    for _ in 0..width {
        grown = grown.apply(fused()).boxed();
    }
    #[cfg(any())]
    grown.clone().rebalance().apply(fused()).sink(missing());
    let Some(finish) = Some(|stream: BoxStream<u64>| stream.discard()) else { return Ok(()) };
    finish(grown);
    return Ok(());
}

#[job]
fn no_streams_yet(_: &Env) {
    todo!()
}

mod private {
    use chainfuse::prelude::*;

    #[derive(Serialize, Deserialize)]
    pub(crate) struct Hidden;

    /// More visible than its record type.
    #[operator]
    pub fn hide(_: u64) -> Hidden {
        Hidden
    }
}

fn main() -> Result<()> {
    let job = Job::build("ordinary", |env| {
        let hide = env.source(numbers()).apply(private::hide());
        hide.discard();
        ordinary(env, Args { width: "3".to_owned() })
    });
    job?.run(Config::new())?;
    Ok(())
}

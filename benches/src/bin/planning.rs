//! Times the describing and planning of large jobs.

use std::time::Instant;

use chainfuse::prelude::*;

fn row(env: &Env, operators: u64) {
    let source = env.source(iter([0_u64])).boxed();
    (0..operators).fold(source, |row, n| row.map(move |x| x + n).boxed()).sink(print());
}

fn fan(env: &Env, operators: u64) {
    let source = env.source(iter([0_u64])).boxed();
    let ways = (0..operators).map(|n| source.clone().map(move |x| x + n).boxed());
    ways.fold(source.clone(), |all, way| all.union(way).boxed()).sink(print());
}

fn main() -> Result<()> {
    println!("| Shape | Operators | Chained | Not chained |\n| --- | --: | --: | --: |");
    for (shape, describe) in [("row", row as fn(&Env, u64)), ("fan", fan)] {
        for operators in [1_000, 10_000, 100_000] {
            let time = |chaining| -> Result<_> {
                let start = Instant::now();
                Job::build(shape, |env| describe(env, operators))?
                    .plan(&Config::new().parallelism(1).chaining(chaining))?;
                Ok(start.elapsed())
            };
            println!("| {shape} | {operators} | {:.1?} | {:.1?} |", time(true)?, time(false)?);
        }
    }
    Ok(())
}

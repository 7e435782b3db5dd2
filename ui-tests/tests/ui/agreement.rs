//! The compiler and the planner refuse the same jobs, in the same words.

use chainfuse::plan::Plan;

use crate::diagnostics::{DEPENDENCIES, check};
use crate::generate::{Generated, generate};
use crate::scratch::Scratch;

const JOBS: u64 = 400;

/// The planner may know more obstacles and a boxed input's name, and it may meet two operators
/// with one uid in another order. The rest of the first line has to be its own.
fn reasons(message: &str) -> Vec<&str> {
    let first_line = message.trim_start_matches("evaluation panicked: ").lines().next().unwrap();
    match (first_line.split_once(" share the "), first_line.split_once(" must chain to ")) {
        (Some((_, value)), _) => vec![value],
        (_, Some((operator, rest))) => rest
            .split(", but ")
            .skip(1)
            .flat_map(|why| why.split(", and "))
            .chain([operator])
            .collect(),
        _ => vec![first_line],
    }
}

#[test]
fn on_seeded_random_jobs() {
    let jobs: Vec<Generated> = (0..JOBS).map(generate).collect();
    let package = Scratch::new("random", "2024", DEPENDENCIES);
    let lines: Vec<_> = jobs.iter().map(|job| &*job.source).collect();
    package.write(
        "src/lib.rs",
        &format!("use {{chainfuse::prelude::*, chainfuse_ui_tests::*}};\n{}", lines.join("\n")),
    );
    let diagnostics = check(&package);

    let (mut refused, mut accepted, mut left_to_start_up) = (0, 0, 0);
    for (line, Generated { source, topology, settings, hides_facts }) in (2..).zip(jobs) {
        let said: Vec<_> = diagnostics.iter().filter(|each| each.line == line).collect();
        let planned = Plan::new(topology, settings).map(drop);
        match (&said[..], planned) {
            ([], Ok(())) => accepted += 1,
            ([], Err(_)) if hides_facts => left_to_start_up += 1,
            ([only], Err(refusal)) => {
                let refusal = refusal.to_string().to_lowercase();
                let agrees = reasons(&only.message)
                    .iter()
                    .all(|reason| refusal.contains(&reason.to_lowercase()));
                assert!(agrees, "{source}\nthe compiler: {}\nthe planner: {refusal}", only.message);
                refused += 1;
            }
            (_, planned) => panic!("{source}\nthe compiler: {said:#?}\nthe planner: {planned:?}"),
        }
    }
    println!(
        "{refused} refused by both, {accepted} accepted by both, {left_to_start_up} left to start-up"
    );
    assert!(refused > JOBS / 4 && accepted > JOBS / 4);
}

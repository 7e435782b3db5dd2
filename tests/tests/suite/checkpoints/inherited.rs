//! The end of the input for state that a subtask has inherited.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainfuse::prelude::*;

use super::resumed::{run_until_stopped, stops};
use crate::support::{at, folder, sorted, wait_until};

/// Holds all its lines until the end, and then adds one that says so.
#[derive(Clone)]
struct Bundle;

#[operator(uid = "bundle")]
impl Bundle {
    #[input]
    fn hold(line: String, #[state] held: &mut SubtaskList<String>) {
        held.push(line);
    }

    #[finish]
    fn rest(#[state] held: &mut SubtaskList<String>, out: &mut impl Emit<String>) {
        held.drain().chain(["finished".to_owned()]).for_each(|line| out.emit(line));
    }
}

/// Holds the second subtask back until the first has read all that it has.
#[derive(Clone)]
struct SecondWaits(Arc<AtomicBool>);

#[operator]
impl SecondWaits {
    #[input]
    fn pass(&self, line: String) -> String {
        wait_until(|| line != "b" || self.0.load(Ordering::Acquire));
        line
    }

    #[finish]
    fn release(&self) {
        self.0.store(true, Ordering::Release);
    }
}

#[test]
fn finish_runs_for_inherited_state_and_then_never_again() {
    // The second file is too long for its source to end before the stop.
    let (first, second) = ("a\n".repeat(4), format!("b\nstop\n{}", "c\n".repeat(100)));
    let expected = sorted(first.lines().chain(second.lines()).collect());
    for (before, after) in (1..=4).flat_map(|before| (1..=4).map(move |after| (before, after))) {
        for is_fused in [true, false] {
            let root = folder(&[("in/a", first.as_bytes()), ("in/b", second.as_bytes())]);
            let run = |parallelism, first_has_ended: bool| {
                let config = at(parallelism).chaining(is_fused);
                run_until_stopped(config.checkpoint_dir(root.path().join("saved")), |env, brake| {
                    let source = files(root.path().join("in")).lines();
                    let waits = SecondWaits(Arc::new(first_has_ended.into()));
                    let lines =
                        env.source(source).uid("in").parallelism(2).apply(waits).parallelism(2);
                    lines.filter(stops(brake)).parallelism(2).apply(Bundle).boxed()
                })
                .unwrap()
            };
            let case = format!("{before} then {after}, fused: {is_fused}");
            let mut lines = [run(before, false), run(after, true)].concat();
            let finishes = lines.extract_if(.., |line| line == "finished").count();
            assert_eq!(sorted(lines), expected, "{case}");
            assert!(before != after || finishes == before, "{finishes} finishes at {case}");
            assert_eq!([run(after, true), run(before, true)].concat(), [""; 0], "{case}");
        }
    }
}

//! Random jobs against a plain loop, with a `kill -9` and a rescale on the way.
//!
//! `SEEDS=200 cargo test --workspace guarantees::random` runs that many.

use std::io::Write;
use std::net::TcpListener;
use std::{env, fs};

use chainfuse_tests::sequences::{Event, Input, Scenario};
use fastrand::Rng;

use crate::support::{Sandbox, files_in, finish, published, sorted, wait_until};

#[test]
fn order_sensitive_jobs_equal_their_model() {
    for seed in 0..env::var("SEEDS").map_or(30, |count| count.parse().unwrap()) {
        let (scenario, sandbox) =
            (Scenario::new(seed), Sandbox::new(env!("CARGO_BIN_EXE_sequences")));
        // Every kind of input meets every parallelism, before the kill or after it.
        let (mut random, before) = (Rng::with_seed(seed), 1 + seed / 5 % 5);
        let after = 1 + (before + random.u64(..4)) % 5;
        let [first, second] = [before, after].map(|subtasks| {
            let chaining = if random.bool() { "--no-chaining" } else { "" };
            format!(
                "run --seed {seed} --parallelism {subtasks} {chaining} \
                 --checkpoint-dir saved --checkpoint-interval 10ms"
            )
        });
        let events = scenario.events();
        let (head, tail) = events.split_at(random.usize(events.len() / 4..events.len()));
        let first = format!("{first} --reach {}", head.len() - 1);
        if let Input::File | Input::Folder = scenario.input {
            scenario.write_files(&sandbox.path("in")).unwrap();
            let mut child = sandbox.start(&format!("{first} --stall"));
            wait_until(|| sandbox.path("reached").exists());
            child.kill().unwrap();
            assert_eq!(finish(child, b"").status, None);
            sandbox.succeed(&second);
        } else {
            feed(&sandbox, scenario.input, &first, head, true);
            feed(&sandbox, scenario.input, &second, tail, false);
        }

        let (found, expected) = (sorted(published(&sandbox.path("out"))), scenario.expected());
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((difference, found.len()), (None, expected.len()), "{first}, then {second}");
        assert!(!expected.is_empty());
    }
}

/// Gives a source that cannot replay its `events`. If it `is_killed`, a checkpoint covers them first.
fn feed(sandbox: &Sandbox, input: Input, command: &str, events: &[Event], is_killed: bool) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut child =
        sandbox.start(&format!("{command} --port {}", server.local_addr().unwrap().port()));
    let mut pipe: Box<dyn Write> = match input {
        Input::Socket => Box::new(server.accept().unwrap().0),
        _ => Box::new(child.stdin.take().unwrap()),
    };
    pipe.write_all(events.iter().map(Event::line).collect::<String>().as_bytes()).unwrap();
    if is_killed {
        wait_until(|| fs::exists(sandbox.path("reached")).unwrap());
        // The first to complete may have begun earlier.
        let covering = newest_checkpoint(sandbox) + 2;
        wait_until(|| newest_checkpoint(sandbox) >= covering);
        child.kill().unwrap();
    }
    drop(pipe);
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.success(), !is_killed, "{}", String::from_utf8_lossy(&ended.stderr));
}

fn newest_checkpoint(sandbox: &Sandbox) -> u64 {
    let number = |name: &str| name.strip_prefix("checkpoint-")?.parse().ok();
    let files = files_in(&sandbox.path("saved"));
    files.iter().filter_map(|file| number(file.file_name()?.to_str()?)).max().unwrap_or(0)
}

//! Jobs whose input, output and checkpoints are all in a bucket.

use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;

use crate::inputs::{Changes, SCALE, stock_shop};
use crate::server::Server;
use crate::support::{Sandbox, assert_contains, finish, signal, sorted, wait_until};

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");

/// Runs the job to its end again and again, killing it at random, and has `check` judge each output. In some of
/// its lives the server restarts.
fn survive_kills(sandbox: &Sandbox, options: &[&str], check: impl Fn(Vec<String>)) {
    let (server, wanted) =
        (Server::start(), env::var("KILLS").map_or(10, |kills| kills.parse().unwrap()));
    let (mut random, mut kills) = (Rng::with_seed(6), 0);
    server.put_input(sandbox);
    let command = |round: usize, random: &mut Rng| {
        format!(
            "run --input @in --output @{round}/out --checkpoint-dir @{round}/saved --checkpoint-interval 20ms \
             --parallelism {} {}",
            random.usize(1..=3),
            random.choice(options).unwrap()
        )
    };
    let began = Instant::now();
    server.expect(0, sandbox, &command(0, &mut random));
    let typical_life = began.elapsed() / 3;
    for round in (1..).take(100) {
        for life in 0.. {
            let mut child = server.spawn(sandbox, &command(round, &mut random));
            let lifetime =
                (typical_life + Duration::from_millis(10 * life)).mul_f64(2.0 * random.f64());
            if kills % 5 == 1 {
                thread::sleep(lifetime / 2);
                server.restart();
            }
            thread::sleep(lifetime);
            child.kill().unwrap();
            let ended = finish(child, b"");
            if ended.status.is_some() {
                assert_eq!(ended.status, Some(0), "{}", ended.stderr);
                break;
            }
            kills += 1;
        }
        check(server.published(&format!("{round}/out")));
        assert_eq!(
            server.keys(&format!("{round}/out")).iter().find(|key| key.contains("/.")),
            None
        );
        if kills >= wanted {
            return;
        }
    }
    panic!("the job has been killed only {kills} times");
}

#[test]
fn running_totals_has_every_record_exactly_once() {
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    let changes = Changes::write(&sandbox, 60_000 * SCALE);
    survive_kills(&sandbox, &["", "--state-memory 30KiB"], |lines| {
        changes.assert_totalled_once(&lines);
    });
}

#[test]
fn so_has_output_whose_files_stay_open_over_checkpoints() {
    let sandbox = Sandbox::new(SHOP);
    let expected = stock_shop(&sandbox, 4000 * SCALE);
    survive_kills(&sandbox, &["--roll-at-bytes 50000"], |lines| {
        assert!(sorted(lines) == expected, "the output differs");
    });
}

#[test]
fn a_second_process_fences_the_first_also_while_that_is_frozen() {
    let (server, sandbox) = (Server::start(), Sandbox::new(RUNNING_TOTALS));
    let changes = Changes::write(&sandbox, 300_000 * SCALE);
    server.put_input(&sandbox);
    for (round, is_frozen) in [(1, true), (2, false)] {
        let run = format!(
            "run --input @in --output @{round}/out --checkpoint-dir @{round}/saved --checkpoint-interval 5ms"
        );
        let first = server.spawn(&sandbox, &format!("{run} --restarts 2"));
        wait_until(|| server.keys(&format!("{round}/out")).iter().any(|key| !key.contains("/.")));
        if is_frozen {
            signal(&first, "STOP");
        }
        server.expect(0, &sandbox, &run);
        if is_frozen {
            signal(&first, "CONT");
        }
        let fenced = finish(first, b"");
        assert_eq!(fenced.status, Some(1), "{}", fenced.stderr);
        assert_contains(fenced.stderr, "another process has taken over these checkpoints");
        server.expect(0, &sandbox, &run);
        changes.assert_totalled_once(&server.published(&format!("{round}/out")));
    }
}

#[test]
fn a_savepoint_is_written_shown_checked_and_restored_and_damage_is_refused() {
    let (server, sandbox) = (Server::start(), Sandbox::new(RUNNING_TOTALS));
    Changes::write(&sandbox, 9000);
    let job = "--input in --output out";
    server.expect(0, &sandbox, &format!("run {job} --savepoint @point --state-memory 0"));
    let listed = server.expect(0, &sandbox, "state list @point/ --operator totals").stdout;
    assert_eq!(
        listed,
        server
            .expect(0, &sandbox, "state list @point/checkpoint-00000001 --operator totals")
            .stdout
    );
    assert_contains(
        server.expect(0, &sandbox, &format!("check {job} --from @point")).stdout,
        "kept      `total`",
    );
    server.expect(0, &sandbox, &format!("run {job} --from @point --checkpoint-dir local"));
    assert_eq!(
        server
            .expect(0, &sandbox, "state list local --operator totals")
            .stdout
            .matches("entries")
            .count(),
        1
    );

    let run = server.keys("point").into_iter().find(|key| key.contains("rows-")).unwrap();
    let content = server.get(&run);
    server.put(&run, &content[..content.len() - 1]);
    assert_contains(
        server.expect(1, &sandbox, &format!("run {job} --from @point")).stderr,
        &format!("{run} is damaged"),
    );
    server.put("point/checkpoint-00000001", "");
    assert_contains(
        server.expect(1, &sandbox, "state list @point").stderr,
        "checkpoint-00000001 is damaged",
    );
    assert_contains(server.expect(1, &sandbox, "state list @nothing").stderr, "holds no savepoint");
}

#[test]
fn errors_and_logs_name_neither_the_endpoint_nor_the_credentials() {
    let (mut server, sandbox) = (Server::start(), Sandbox::new(RUNNING_TOTALS));
    sandbox.write("in", "");
    let fail = |server: &Server, folder: &str| {
        let ended = server.expect(
            1,
            &sandbox,
            &format!("run --input in --output out --log-level trace --checkpoint-dir {folder}"),
        );
        for secret in [
            "127.0.0.1",
            &server.port.to_string(),
            "tester",
            "only-for-tests",
            "stranger",
            "hunter2",
        ] {
            assert!(!ended.stderr.contains(secret), "{}", ended.stderr);
        }
        ended.stderr
    };
    assert_contains(
        fail(&server, "s3://missing/saved"),
        "cannot use s3://missing/saved: there is no such bucket",
    );
    assert_contains(
        fail(&server, "s3://chainfuse/saved?signature=hunter2"),
        "not of the form s3://BUCKET/KEY",
    );
    server.variables.push(("AWS_ACCESS_KEY_ID".to_owned(), "stranger".to_owned()));
    assert_contains(
        fail(&server, "@saved"),
        "the server answers 403 InvalidAccessKeyId\nhelp: check AWS_ACCESS_KEY_ID",
    );
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    server.variables.push(("AWS_ENDPOINT_URL".to_owned(), format!("http://{closed}")));
    assert_contains(fail(&server, "@saved"), "the server cannot be reached");
}

#[test]
fn a_run_after_a_cluster_offers_the_last_local_checkpoint_and_not_its_own_claim() {
    let (server, sandbox) = (Server::start(), Sandbox::new(RUNNING_TOTALS));
    let changes = Changes::write(&sandbox, 100);
    server.put_input(&sandbox);
    let run = "run --input @in --output @out --checkpoint-dir @saved";
    server.expect(0, &sandbox, run);
    server.put("saved/job/chainfuse-last-checkpoint", r#"{"job":"job","takenAt":1,"origin":null}"#);
    let said = server.expect(1, &sandbox, run).stderr;
    let own = said.split_whitespace().find(|word| word.contains("/checkpoint-")).unwrap();
    server.expect(0, &sandbox, &format!("{run} --from {own}"));
    server.expect(0, &sandbox, run);
    changes.assert_totalled_once(&server.published("out"));
}
